package kernels

import (
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/cpu/simd"
	"github.com/convtune/convtune/internal/testutil"
	"github.com/convtune/convtune/internal/worker/reference"
)

// int8Case is a layer with its tensors, and the results by definition.
type int8Case struct {
	shape   conv.Shape
	weights []int16
	options Int8Options
	tensors Int8Tensors
	want    []float64 // for every channel of the output tensor
}

func randomInt8Shape(r *rand.Rand) conv.Shape {
	pick := func(choices ...int) int { return choices[r.IntN(len(choices))] }
	s := conv.Shape{N: pick(1, 1, 2), H: 1 + r.IntN(9), W: 1 + r.IntN(pick(9, 9, 40)), C: 1 + r.IntN(pick(4, 40)), M: 1 + r.IntN(pick(20, 140)), Groups: 1}
	switch s.KH, s.KW = pick(1, 3), pick(1, 3); r.IntN(6) {
	case 0:
		s.KH, s.KW, s.SH, s.SW = 1, 1, pick(1, 1, 2), pick(1, 1, 2)
	case 1:
		s.KH, s.KW, s.PH, s.PW = 3, 3, r.IntN(3), r.IntN(3)
	case 2:
		s.Groups = 2 + r.IntN(5)
		s.C, s.M = s.Groups*(1+r.IntN(9)), s.Groups*(1+r.IntN(pick(4, 20, 70)))
		fallthrough
	default:
		if s.Groups == 1 && r.IntN(3) > 0 {
			s.C, s.Groups = s.M, s.M
		}
		s.KH, s.KW, s.SH, s.SW = 1+r.IntN(6), 1+r.IntN(5), 1+r.IntN(3), 1+r.IntN(3)
		s.DH, s.DW, s.PH, s.PW, s.ExtraB, s.ExtraR = pick(1, 1, 2, 5), pick(1, 1, 3), r.IntN(7), r.IntN(5), r.IntN(2), r.IntN(2)
	}
	if s.Groups == 1 && r.IntN(2) == 0 {
		s.C = roundUp(s.C, 4)
	}
	if s, err := s.Normalize(); err == nil && s.MACs() < 2e5 {
		return s
	}
	return randomInt8Shape(r)
}

func newInt8Case(r *rand.Rand, s conv.Shape) *int8Case {
	c := &int8Case{shape: s, weights: make([]int16, s.WeightLen()), options: Int8Options{Threads: 1 + r.IntN(3), Signed: r.IntN(3) == 0, Rectified: r.IntN(3) > 0}}
	o, t, low, span, extreme := &c.options, &c.tensors, 0, []int{256, 256, 511}[r.IntN(3)], r.IntN(4) == 0
	if o.Signed {
		low = -128
	}
	sparse := r.IntN(2)
	draw := func(n int) int {
		if extreme { // these saturate any sum of 16 bits
			return min(r.IntN(8), 1) * (n - 1)
		}
		return r.IntN(n)
	}
	tensor := func(channels, pixels int) (Channels, []byte, func(i int) int) {
		place := Channels{First: r.IntN(2) * r.IntN(5)}
		place.Total = place.First + channels + r.IntN(2)*r.IntN(5)
		data := make([]byte, place.Total*pixels, place.Total*pixels+r.IntN(2)*simd.Slack)
		for i := range data {
			data[i] = byte(low + draw(256)>>(r.IntN(4)*sparse))
		}
		return place, data, func(i int) int { return int(data[i/channels*place.Total+place.First+i%channels]-byte(low)) + low }
	}
	for i := range c.weights {
		c.weights[i] = int16(draw(span) - span/2)
	}
	var input, residual func(int) int
	pixels := s.OutputLen() / s.M
	o.Input, t.Input, input = tensor(s.C, s.InputLen()/s.C)
	o.Output, t.Bytes, _ = tensor(s.M, pixels)
	o.Residual, t.Residual, residual = tensor(s.M, pixels)
	t.Zero, t.Sums, t.Floats = low+r.IntN(256), make([]int32, len(t.Bytes)), make([]float32, len(t.Bytes))
	form := r.IntN(6)
	for range s.M {
		if o.Bias = append(o.Bias, r.Int32N(2000)-1000); form > 0 {
			// With powers of two, there are ties and no other rounding.
			o.Scale, o.Offset = append(o.Scale, float32(math.Ldexp(1, []int{-7, -9, -11, 20}[r.IntN(3+sparse)]))), append(o.Offset, float32(r.IntN(3))/4)
		}
	}
	identity := func(x int) int { return x }
	activations := []func(int) int{identity, func(x int) int { return clamp(x, low+20, low+200) }, func(x int) int { return low + (x*x+x/3)&255 }}
	if form > 1 {
		o.Requantize = &Requantization{Zero: low + r.IntN(256), Activation: activations[r.IntN(3)]}
	}
	if form > 3 {
		o.Requantize.Sum = &Int8Sum{0.75, 0.5, float32(r.IntN(80) - 90), low + r.IntN(100), activations[r.IntN(3)]}
	}
	sums := reference.Problem{
		Shape: s, Layout: conv.NHWC, Input: func(i int) float32 { return float32(input(i) - t.Zero) },
		Weight: func(i int) float32 { return float32(c.weights[i]) }, Bias: func(i int) float32 { return float32(o.Bias[i]) },
	}
	saturate := func(x float64) int { return int(min(max(x, float64(low)), float64(low+255))) }
	c.want = c.results(t)
	for i := range s.OutputLen() {
		y := sums.At(i)
		if form > 0 {
			y = float64(float32(float64(float32(y))*float64(o.Scale[i%s.M]) + float64(o.Offset[i%s.M])))
		}
		if q := o.Requantize; q != nil {
			x := q.Activation(saturate(math.RoundToEven(y) + float64(q.Zero)))
			if q.Sum != nil {
				x = q.Sum.Activation(saturate(math.RoundToEven(0.75*float64(x)+0.5*float64(residual(i))+float64(q.Sum.Offset)) + float64(q.Sum.Zero)))
			}
			y = float64(byte(x))
		}
		c.want[i/s.M*o.Output.Total+o.Output.First+i%s.M] = y
	}
	return c
}

func (c *int8Case) results(t *Int8Tensors) (all []float64) {
	for i, b := range t.Bytes {
		if c.options.Requantize != nil {
			all = append(all, float64(b))
		} else {
			all = append(all, float64(t.Sums[i])+float64(t.Floats[i]))
		}
	}
	return all
}

func (c *int8Case) check(t *testing.T, b Int8Backend, set *simd.Int8Set, sizes caches) {
	t.Helper()
	plan, err := b.prepare(set, sizes, c.shape, c.weights, c.options)
	if errors.Is(err, ErrWeights) && (slices.Max(c.weights) > 127 || slices.Min(c.weights) < -128) {
		return
	} else if err != nil {
		t.Fatal(err)
	}
	tensors := c.tensors
	tensors.Sums, tensors.Floats = slices.Clone(tensors.Sums), slices.Clone(tensors.Floats)
	tensors.Bytes = append(make([]byte, 0, cap(tensors.Bytes)), tensors.Bytes...)
	if err := plan.Run(tensors); err != nil {
		t.Fatal(err)
	}
	for i, got := range c.results(&tensors) {
		if got != c.want[i] {
			t.Fatalf("%s on %s, %v, with %+v and %+v: output %d is %v, not %v", b.Name, set.Name, c.shape, sizes, c.options, i, got, c.want[i])
		}
	}
	if slices.Max(append(tensors.Bytes[len(tensors.Bytes):cap(tensors.Bytes)], 0)) > 0 {
		t.Fatalf("%s on %s, %v: it wrote beyond the output", b.Name, set.Name, c.shape)
	}
}

func TestInt8BackendsAreExact(t *testing.T) {
	r, cases := rand.New(rand.NewPCG(8, 8)), 1200
	if testing.Short() {
		cases = 150
	}
	for _, set := range simd.AvailableInt8() {
		t.Log(set.Name)
	}
	for range cases {
		c := newInt8Case(r, randomInt8Shape(r))
		sizes := []caches{detectCaches(), {64, 512, 1024}}[r.IntN(2)] // small ones make many windows
		for _, b := range int8Backends {
			for _, set := range simd.AvailableInt8() {
				if b.Rule.Allows(c.shape) {
					c.check(t, b, set, sizes)
				}
			}
		}
	}
}

func TestInt8SumsAreExactAtTheirLargest(t *testing.T) {
	s := testutil.Must(conv.Shape{C: 900, H: 4, W: 4, M: 2, KH: 3, KW: 3}.Normalize())
	for _, largest := range []int16{127, 255} {
		weights := slices.Concat(slices.Repeat([]int16{largest}, 8100), slices.Repeat([]int16{-largest}, 8100))
		c := int8Case{shape: s, weights: weights, options: Int8Options{Rectified: true}, tensors: Int8Tensors{Input: slices.Repeat([]byte{255}, s.InputLen())}}
		c.tensors.Sums, c.tensors.Floats, c.tensors.Bytes = make([]int32, 8), make([]float32, 8), make([]byte, 8)
		c.want = slices.Repeat([]float64{8100 * 255 * float64(largest), -8100 * 255 * float64(largest)}, 4)
		for _, b := range int8Backends[1:] {
			for _, set := range simd.AvailableInt8() {
				c.check(t, b, set, detectCaches())
			}
		}
	}
}

func TestInt8RefusesWhatMakesNoSense(t *testing.T) {
	s, one := conv.Shape{C: 1, H: 1, W: 2, M: 1, KH: 1, KW: 1}, []float32{1}
	both := make([]byte, 3, 100)
	for _, tt := range []struct {
		want    string
		weight  int16
		options Int8Options
		tensors Int8Tensors
	}{
		{"beyond 255", 256, Int8Options{}, Int8Tensors{}},
		{"needs a scale", 1, Int8Options{Requantize: new(Requantization)}, Int8Tensors{}},
		{"not finite", 1, Int8Options{Scale: []float32{float32(math.NaN())}}, Int8Tensors{}},
		{"has 2 elements", 1, Int8Options{Bias: []int32{1, 2}}, Int8Tensors{}},
		{"from -128 to 127", 1, Int8Options{Signed: true, Scale: one, Requantize: &Requantization{Zero: 128}}, Int8Tensors{}},
		{"from 0 to 255", 1, Int8Options{}, Int8Tensors{Input: both[:2], Sums: make([]int32, 2), Zero: -1}},
		{"the output has 0 elements", 1, Int8Options{}, Int8Tensors{Input: both[:2], Bytes: make([]byte, 2)}},
		{"overlap", 1, Int8Options{Scale: one, Requantize: new(Requantization)}, Int8Tensors{Input: both[:2], Bytes: both[1:]}},
	} {
		plan, err := int8Backends[2].Prepare(s, []int16{tt.weight}, tt.options)
		if err == nil {
			err = plan.Run(tt.tensors)
		}
		if err == nil || !strings.Contains(err.Error(), tt.want) {
			t.Errorf("got %v, but want an error with %q", err, tt.want)
		}
	}
}
