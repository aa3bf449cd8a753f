package program

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/cpu/vector"
	"github.com/convtune/convtune/internal/decide/resolve"
	"github.com/convtune/convtune/internal/testutil"
)

func build(o Options, outputs func(*Builder) []*Value) (*Program, error) {
	b := testutil.Must(NewBuilder(context.Background(), o))
	return b.Compile(outputs(b)...)
}

// maker draws a graph from the blocks that networks are made of. All its values are N, C, H, W.
type maker struct {
	*Builder
	*rand.Rand
	made []*Value
}

func newMaker(b *Builder, seed uint64) *maker {
	return &maker{Builder: b, Rand: rand.New(rand.NewPCG(seed, 2))}
}

func (m *maker) floats(scale float64, dims ...int) []float32 {
	elements := make([]float32, vector.Size(dims))
	for i := range elements {
		elements[i] = float32(scale * m.NormFloat64())
	}
	return elements
}

func (m *maker) random(scale float64, dims ...int) *Value {
	return Constant(vector.ArrayOf(m.floats(scale, dims...), dims...))
}

func (m *maker) by(f *vector.Function, x *Value, c float32) *Value { return m.Map(f, x, Scalar(c)) }

// like returns a value with the sizes of x, but for any along an axis.
func (m *maker) like(x *Value, axis int) *Value {
	fitting := slices.DeleteFunc(append(slices.Clone(m.made), x), func(v *Value) bool {
		return !slices.Equal(vector.With(v.Dims, axis, 1), vector.With(x.Dims, axis, 1))
	})
	return fitting[m.IntN(len(fitting))]
}

func (m *maker) convolve(x *Value, k, pad int) *Value {
	d := x.Dims
	s := conv.Shape{N: d[0], C: d[1], H: d[2], W: d[3], M: []int{d[1], d[1], 1 + m.IntN(20)}[m.IntN(3)], KH: k, KW: k, PH: pad, PW: pad}
	if s.Transposed = m.IntN(8) == 0; s.M == s.C && m.IntN(3) == 0 {
		s.Groups = s.C
	}
	s = testutil.Must(s.Normalize())
	var bias *Value
	if m.IntN(2) == 0 {
		bias = m.random(1, s.M)
	}
	weights := m.random(1/math.Sqrt(float64(s.WeightLen()/s.M)), s.WeightLen())
	return m.Conv(Geometry{Shape: s}, []int{s.N, s.M, s.OutH(), s.OutW()}, x, weights, bias)
}

// activate writes one in pieces, as exporters do. Some are only nearly an activation.
func (m *maker) activate(x *Value) *Value {
	off := []float32{0, 0, 0.25}[m.IntN(3)]
	switch m.IntN(10) {
	case 0:
		return m.Map(vector.Mul, x, m.Map(vector.Sigmoid, m.by(vector.Mul, x, 1+off)))
	case 1:
		return m.by(vector.Div, m.Map(vector.Mul, x, m.Map(vector.Clamp(0, 6), m.by(vector.Add, x, 3+off))), 6)
	case 2:
		erf := m.Map(vector.Erf, m.by(vector.Div, x, math.Sqrt2))
		return m.by(vector.Mul, m.Map(vector.Mul, x, m.by(vector.Add, erf, 1)), 0.5+off)
	case 3:
		return m.Map(vector.Mul, m.Map(vector.Tanh, m.Map(vector.Softplus, m.by(vector.Sub, x, off))), x)
	case 4:
		return m.tanhGELU(x, 0.044715+off)
	case 5:
		bounds := []*vector.Function{vector.Max, vector.Min, vector.PReLU}
		return m.by(bounds[m.IntN(3)], m.by(bounds[m.IntN(3)], x, float32(m.IntN(3)-1)), off)
	}
	return m.Map([]*vector.Function{vector.ReLU, vector.Clamp(-1, 2), vector.LeakyReLU(0.1), vector.Tanh}[m.IntN(4)], x)
}

func (m *maker) tanhGELU(x *Value, cubic float32) *Value {
	inner := m.Map(vector.Add, x, m.by(vector.Mul, m.Map(vector.Mul, x, m.Map(vector.Mul, x, x)), cubic))
	return m.Map(vector.Mul, m.by(vector.Mul, x, 0.5), m.by(vector.Add, m.Map(vector.Tanh, m.by(vector.Mul, inner, 0.7978846)), 1))
}

// resample blends or compares random pairs of places.
func (m *maker) resample(x *Value, axes ...int) *Value {
	var tables []Table
	for _, axis := range axes {
		n, step := x.Dims[axis], m.IntN(5)
		tables = append(tables, Table{axis, 1 + m.IntN(2*n), 2, func(t *vector.Table, i int) {
			t.Add(i%n, 0.25)
			t.Add(i*step%n, 0.75)
		}})
	}
	return m.Resample(x, m.IntN(2) == 0, tables...)
}

func (m *maker) block(x *Value) *Value {
	d, axis := x.Dims, []int{1, 1, 1, 0, 2, 3}[m.IntN(6)]
	switch m.IntN(22) {
	case 0, 1, 2:
		half := m.IntN(2)
		return m.convolve(x, 1+2*half, half)
	case 3:
		return m.convolve(m.Pad(x, []int{0, 0, 2, m.IntN(3)}, []int{0, m.IntN(5) / 4, m.IntN(3), 2}, Scalar(float32(m.IntN(4)/3))), 3, 0)
	case 4, 5:
		return m.activate(x)
	case 6:
		return m.Map(vector.Add, m.random(1, d[1], 1, 1), m.Map(vector.Mul, x, m.random(1, d[1], 1, 1)))
	case 7, 8:
		if y := m.like(x, axis); y.Dims[axis] == d[axis] {
			return m.Map([]*vector.Function{vector.Add, vector.Add, vector.Sub, vector.Max}[m.IntN(4)], y, x)
		}
	case 9:
		return m.Concat(axis, m.like(x, axis), x, m.like(x, axis))
	case 10:
		first := m.IntN(d[axis])
		left, right := m.Slice(x, axis, 0, first, 1), m.Slice(x, axis, first, d[axis]-first, 1)
		m.made = append(m.made, right)
		return m.Concat(axis, left, right, m.activate(right))
	case 11:
		return m.Slice(x, axis, 0, (d[axis]+1)/2, 1+m.IntN(2))
	case 12:
		if d[1]%2 == 0 { // a channel shuffle
			y, first := m.Reshape(m.Transpose(m.Reshape(x, d[0], 2, d[1]/2, d[2], d[3]), 0, 2, 1, 3, 4), d...), m.IntN(d[1])
			return m.Slice(y, 1, first, d[1]-first, 1)
		}
		return m.Transpose(x, 0, 3, 1, 2)
	case 13:
		return m.Map(vector.Mul, x, m.Map(vector.Sigmoid, []func(*Value, ...int) *Value{m.Sum, m.Max}[m.IntN(2)](x, m.Perm(4)[:2]...)))
	case 15:
		order := m.Perm(4)
		if x = m.Transpose(m.activate(x), order...); x.Dims[3] == 1 {
			return x
		} else if m.IntN(2) == 0 {
			return m.Map(vector.Softmax, x)
		}
		return m.Map(vector.Normalize(x.Dims[3], 1), x, m.random(1, x.Dims[3]), Scalar[float32](1))
	case 16:
		centred := m.Map(vector.Sub, x, m.Slice(x, axis, 0, 1, 1))
		return m.Map(vector.Add, x, m.Map(vector.Tanh, m.Sum(m.by(vector.Mul, centred, 0.01), m.Perm(4)[:1+m.IntN(3)]...)))
	case 17:
		flat := func(v *Value) *Value { return m.Reshape(m.Transpose(v, 0, 2, 3, 1), d[0], 1, d[2]*d[3], v.Dims[1]) }
		return m.Concat(3, flat(m.activate(x)), flat(m.convolve(x, 1, 0)))
	case 18:
		return m.resample(x, m.Perm(4)[:1+m.IntN(2)]...)
	case 19: // two reshapings that may share a copy
		y := m.Transpose(x, m.Perm(4)...)
		m.made = append(m.made, m.activate(m.Reshape(y, 1, 1, 1, y.Size())))
		return m.Reshape(y, d...)
	case 20:
		return m.Concat(axis, m.activate(m.Slice(x, axis, 0, min(d[axis], 2), 1)), x)
	case 14:
		order := m.Perm(d[axis])
		return m.Pick(x, axis, d[axis], func(i int) int { return order[i] })
	}
	rows := m.Transpose(x, 0, 2, 3, 1)
	given := []*Value{rows, m.Reshape(rows, x.Size()/d[1], d[1])}[m.IntN(2)]
	y := m.Reshape(m.MatMul(given, m.random(1/math.Sqrt(float64(d[1])), d[1], d[1]), m.IntN(2) == 0), rows.Dims...)
	return m.Transpose(m.activate(m.Map(vector.Add, y, m.random(1, d[1]))), 0, 3, 1, 2)
}

// runRandom runs a seed's graph. With a constant for its input, each operation is computed alone as it is made.
func runRandom(t *testing.T, seed uint64, o Options, constant bool) (results [][]float32, steps int) {
	var input []float32
	o.MaxBytes = 1 << 30
	p, err := build(o, func(b *Builder) []*Value {
		m := newMaker(b, seed)
		x := m.random(1, 1+m.IntN(4)/3, 1+m.IntN(20), 1+m.IntN(9), 1+m.IntN(9))
		if seed%8 == 0 { // large enough that a few channels are treated apart
			x = m.random(1, 1, 1+m.IntN(5), 20+m.IntN(30), 20+m.IntN(30))
		}
		if in := b.Input(vector.Float32, x.Dims); !constant {
			input, x = x.Words, in
		}
		for range 2 + m.IntN(14) {
			if m.made = append(m.made, x); m.IntN(5) == 0 || x.Size() > 20_000 {
				x = m.made[m.IntN(len(m.made))]
			}
			x = m.block(x)
		}
		outputs := []*Value{x, m.made[m.IntN(len(m.made))], m.made[m.IntN(len(m.made))]}
		for _, v := range outputs { // a run does not clear them
			results = append(results, slices.Repeat([]float32{float32(math.NaN())}, v.Size()))
		}
		return outputs
	})
	if err != nil {
		t.Fatalf("seed %d: %v", seed, err)
	}
	before, w := slices.Clone(input), new(Workspace)
	for range 2 { // the second finds the arena dirty
		if err := p.Run(t.Context(), w, results, [][]float32{input}, nil); err != nil || !slices.Equal(input, before) {
			t.Fatalf("seed %d: the run failed (%v), or changed its input", seed, err)
		}
	}
	return results, len(p.Steps)
}

func TestRewritesAndPlacementChangeNoResult(t *testing.T) {
	seeds, steps := uint64(testutil.Trials(1000)), map[bool]int{}
	for seed := range seeds {
		want, _ := runRandom(t, seed, Options{}, true)
		for _, plain := range []bool{true, false} {
			got, n := runRandom(t, seed, Options{NoRewrites: plain, ConvOptions: resolve.ConvOptions{Threads: 1 + int(seed%2)}}, false)
			steps[plain] += n
			for i := range want {
				tolerance := 2e-4 * (1 + max(slices.Max(want[i]), -slices.Min(want[i])))
				if !slices.EqualFunc(got[i], want[i], func(a, b float32) bool { return max(a-b, b-a) <= tolerance }) {
					t.Fatalf("seed %d, without rewrites %v: output %d differs", seed, plain, i)
				}
			}
		}
	}
	if steps[false] > steps[true]*9/10 {
		t.Errorf("the rewrites leave %d steps of %d", steps[false], steps[true])
	}
}

func TestBlocksTakeOnlyTheirConvolutions(t *testing.T) {
	layer := func(m *maker, x *Value, pad int) *Value {
		s := testutil.Must(conv.Shape{C: x.Dims[1], H: x.Dims[2], W: x.Dims[3], M: 8, KH: 3, KW: 3, PH: pad, PW: pad}.Normalize())
		m.Origin = &Origin{Operator: "Conv"}
		defer func() { m.Origin = &Origin{Operator: "other"} }()
		return m.Conv(Geometry{Shape: s}, []int{1, 8, s.OutH(), s.OutW()}, x, m.random(1, s.WeightLen()), nil)
	}
	for name, block := range map[string]func(m *maker, x *Value) *Value{
		"BatchNorm, a residual and ReLU": func(m *maker, x *Value) *Value {
			y := m.Map(vector.Add, m.Map(vector.Mul, layer(m, x, 1), m.random(1, 8, 1, 1)), m.random(1, 8, 1, 1))
			return m.Map(vector.ReLU, m.Map(vector.Add, x, y))
		},
		"SiLU in pieces": func(m *maker, x *Value) *Value { return m.Map(vector.Mul, x, m.Map(vector.Sigmoid, x)) },
		"HardSwish in pieces": func(m *maker, x *Value) *Value {
			return m.by(vector.Div, m.Map(vector.Mul, x, m.Map(vector.Clamp(0, 6), m.by(vector.Add, x, 3))), 6)
		},
		"ReLU6 in pieces":        func(m *maker, x *Value) *Value { return m.by(vector.Min, m.by(vector.Max, x, 0), 6) },
		"a PReLU with one slope": func(m *maker, x *Value) *Value { return m.by(vector.PReLU, x, 0.25) },
		"uneven padding": func(m *maker, x *Value) *Value {
			return layer(m, m.Pad(x, []int{0, 0, 0, 0}, []int{0, 0, 1, 1}, Scalar[float32](0)), 0)
		},
		"a linear layer on rows, with GELU": func(m *maker, x *Value) *Value {
			m.Origin = &Origin{Operator: "Conv"}
			y := m.MatMul(m.Reshape(m.Transpose(x, 0, 2, 3, 1), 81, 8), m.random(1, 8, 8), true)
			m.Origin = &Origin{Operator: "other"}
			return m.Transpose(m.Map(vector.GELU, m.Reshape(y, 1, 9, 9, 8)), 0, 3, 1, 2)
		},
		"TensorFlow's transposes, around a bias, a residual, SiLU and padding": func(m *maker, x *Value) *Value {
			y := m.Map(vector.Add, m.Transpose(layer(m, x, 1), 0, 2, 3, 1), m.random(1, 8))
			y = m.Map(vector.Add, m.Transpose(x, 0, 2, 3, 1), y)
			y = m.Pad(m.Map(vector.Mul, y, m.Map(vector.Sigmoid, y)), []int{0, 0, 0, 0}, []int{0, 1, 1, 0}, Scalar[float32](0))
			return layer(m, m.Transpose(y, 0, 3, 1, 2), 0)
		},
		"GELU on tokens": func(m *maker, x *Value) *Value {
			y := m.Map(vector.GELU, m.Transpose(m.Reshape(x, 1, 8, 81), 0, 2, 1))
			return m.Reshape(m.Transpose(y, 0, 2, 1), 1, 8, 9, 9)
		},
		"a detector's heads": func(m *maker, x *Value) *Value {
			head := func() *Value { return m.Reshape(m.Transpose(layer(m, x, 1), 0, 2, 3, 1), 1, 1, 81, 8) }
			return m.Transpose(m.Concat(2, head(), head()), 0, 3, 1, 2)
		},
		"a dense block": func(m *maker, x *Value) *Value {
			y := layer(m, x, 1)
			return m.Concat(1, x, y, layer(m, m.Concat(1, x, y), 1))
		},
	} {
		p := testutil.Must(build(Options{MaxBytes: 1 << 30}, func(b *Builder) []*Value {
			m := newMaker(b, 1)
			return []*Value{layer(m, block(m, layer(m, b.Input(vector.Float32, []int{1, 3, 9, 9}), 1)), 1)}
		}))
		var operators []string
		for _, s := range p.Steps {
			operators = append(operators, s.Operator)
		}
		if got := strings.Join(slices.Compact(operators), " "); got != "(reorder) Conv (reorder)" {
			t.Errorf("%s: the steps are %s", name, got)
		}
	}
}

func TestNaNsReachTheSameResultsWithRewrites(t *testing.T) {
	nan := float32(math.NaN())
	for seed := range uint64(testutil.Trials(200)) {
		var results [2][]float32
		for i := range results {
			var x []float32
			p := testutil.Must(build(Options{MaxBytes: 1 << 30, NoRewrites: i == 0}, func(b *Builder) []*Value {
				m := newMaker(b, seed)
				dims := []int{1, 1 + m.IntN(12), 5 + m.IntN(30), 5 + m.IntN(30)}
				x = m.floats(1, dims...)
				x[m.IntN(len(x))] = nan
				y := m.activate(m.convolve(m.activate(m.resample(b.Input(vector.Float32, dims), 2+m.IntN(2))), 1, 0))
				y = []func(*Value, ...int) *Value{m.Sum, m.Max}[m.IntN(2)](m.activate(y), m.Perm(4)[:m.IntN(3)]...)
				results[i] = make([]float32, y.Size())
				return []*Value{y}
			}))
			if err := p.Run(t.Context(), new(Workspace), results[i:i+1], [][]float32{x}, nil); err != nil {
				t.Fatal(err)
			}
		}
		if !slices.EqualFunc(results[0], results[1], func(a, b float32) bool { return math.IsNaN(float64(a)) == math.IsNaN(float64(b)) }) {
			t.Fatalf("seed %d: the NaNs differ", seed)
		}
	}
}

func TestGELUInPiecesIsOneFunction(t *testing.T) {
	for cubic, want := range map[float32]*vector.Function{0.044715: vector.TanhGELU, 0.05: vector.Mul} {
		b := testutil.Must(NewBuilder(t.Context(), Options{}))
		y := newMaker(b, 1).tanhGELU(b.Input(vector.Float32, []int{9}), cubic)
		if joinActivations(&dag{values: b.values}); y.function() != want {
			t.Errorf("with a factor of %v, the function is of kind %d", cubic, y.function().Kind)
		}
	}
}

func TestTheArenaHoldsOnlyWhatIsLive(t *testing.T) {
	const size = 64 * 64
	p := testutil.Must(build(Options{MaxBytes: 1 << 30}, func(b *Builder) []*Value {
		x := b.Input(vector.Float32, []int{64, 64})
		for range 50 {
			x = b.Pick(x, 0, 64, func(i int) int { return 63 - i })
		}
		return []*Value{x}
	}))
	if len(p.Steps) < 50 || p.ArenaBytes() != 2*4*size {
		t.Errorf("%d steps have an arena of %d bytes, want two tensors' worth", len(p.Steps), p.ArenaBytes())
	}
}

func TestLongSumsAreSharedAndDoNotDrift(t *testing.T) {
	const length = 1 << 20
	for along, dims := range [][]int{{length, 8}, {1, length}} {
		p := testutil.Must(build(Options{MaxBytes: 1 << 30}, func(b *Builder) []*Value { return []*Value{b.Sum(b.Input(vector.Float32, dims), along)} }))
		sums := make([]float32, dims[1-along])
		err := p.Run(t.Context(), new(Workspace), [][]float32{sums}, [][]float32{slices.Repeat([]float32{5.1}, vector.Size(dims))}, nil)
		if mean, tasks := sums[0]/length, p.Steps[0].loop.Tasks(); err != nil || math.Abs(float64(mean)-5.1) > 3e-5 || tasks < 32 {
			t.Errorf("the mean along axis %d is %v, from %d tasks: %v", along, mean, tasks, err)
		}
	}
}

func TestALinearLayerMayFeedAConvolution(t *testing.T) {
	_, err := build(Options{MaxBytes: 1 << 30}, func(b *Builder) []*Value {
		m := newMaker(b, 1)
		tokens := m.MatMul(b.Input(vector.Float32, []int{1, 56 * 56, 32}), m.random(1, 32, 256), false)
		s := testutil.Must(conv.Shape{C: 256, H: 56, W: 56, M: 256, KH: 3, KW: 3, PH: 1, PW: 1, Groups: 256}.Normalize())
		image := m.Reshape(m.Transpose(tokens, 0, 2, 1), 1, 256, 56, 56)
		return []*Value{m.Conv(Geometry{Shape: s}, image.Dims, image, m.random(1, s.WeightLen()), nil)}
	})
	if err != nil {
		t.Error(err)
	}
}
