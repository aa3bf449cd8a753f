package program

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/cpu/vector"
	"github.com/convtune/convtune/internal/decide/resolve"
	"github.com/convtune/convtune/internal/testutil"
)

// quantizer draws graphs as ONNX Runtime's quantiser writes them. Their scales are powers of two,
// so bytes and floats must give the same results to the last bit.
type quantizer struct {
	*maker
	least float32
}

func (q quantizer) power(low, high int) float32 {
	return float32(math.Ldexp(1, low+q.IntN(high-low+1)))
}

func (q quantizer) round(x *Value, scale, zero float32) *Value {
	s, z := Scalar(scale), Scalar(q.least+zero)
	return q.Map(vector.Dequantize, q.Map(vector.Quantize(q.least, q.least+255), x, s, z), s, z)
}

func (q quantizer) requantize(x *Value) *Value {
	return q.round(x, q.power(-5, -4), float32(q.IntN(2)*q.IntN(200)))
}

// weights has a scale for each place along an axis, or one for all.
func (q quantizer) weights(axis int, dims ...int) *Value {
	elements, scales := make([]float32, vector.Size(dims)), make([]float32, []int{1, dims[axis]}[q.IntN(2)])
	for i := range elements {
		elements[i] = float32(q.IntN(255) - 127)
	}
	for i := range scales {
		scales[i] = q.power(-9, -7)
	}
	scale := Constant(vector.ArrayOf(scales, vector.With(slices.Repeat([]int{1}, len(dims)-axis), 0, len(scales))...))
	return Dequantized(q.Map(vector.Dequantize, Constant(vector.ArrayOf(elements, dims...)), scale, Scalar(float32(q.IntN(8)/7*9))), scale)
}

func (q quantizer) bias(dims ...int) *Value {
	return q.by(vector.Div, q.Map(vector.Round, q.random(64, dims...)), 128)
}

func (q quantizer) convolve(x *Value, m, k, pad, groups int) *Value {
	d := x.Dims
	s := testutil.Must(conv.Shape{N: d[0], C: d[1], H: d[2], W: d[3], M: m, KH: k, KW: k, PH: pad, PW: pad, Groups: groups}.Normalize())
	return q.Conv(Geometry{Shape: s}, []int{s.N, m, s.OutH(), s.OutW()}, x, q.weights(0, m, s.C/groups, k, k), q.bias(m))
}

func (q quantizer) pool(x *Value, maximum bool) *Value {
	var tables []Table
	for axis := 2; axis < 4; axis++ {
		n := x.Dims[axis]
		tables = append(tables, Table{axis, n, 2, func(t *vector.Table, i int) {
			t.Add(i, 0.5)
			t.Add(min(i+1, n-1), 0.5)
		}})
	}
	return q.Resample(x, maximum, tables...)
}

func (q quantizer) shuffle(x *Value, groups int) *Value {
	d := x.Dims
	if d[1]%groups != 0 {
		return x
	}
	return q.Reshape(q.Transpose(q.Reshape(x, d[0], groups, d[1]/groups, d[2], d[3]), 0, 2, 1, 3, 4), d...)
}

func (q quantizer) block(x *Value) *Value {
	c, half := x.Dims[1], q.IntN(2)
	switch q.IntN(13) {
	case 0, 1:
		return q.convolve(x, 1+q.IntN(70), 1+2*half, half, 1)
	case 2:
		return q.Map(vector.Clamp(0, 2), q.convolve(x, c, 3, 1, c))
	case 3:
		sum := q.Map(vector.Add, q.requantize(q.convolve(x, c, 1, 0, 1)), x)
		return []*Value{sum, q.Map(vector.ReLU, sum)}[half]
	case 4:
		return q.Map(vector.Mul, x, q.requantize(q.Map(vector.Sigmoid, x)))
	case 5:
		return q.Concat(1, q.like(x, 1), x)
	case 6:
		return q.pool(x, half == 0)
	case 7:
		return q.shuffle(x, 2+q.IntN(3))
	case 8:
		return q.Map(vector.Mul, x, q.requantize(q.Sum(x, 2, 3)))
	case 9:
		first := q.IntN(c)
		return q.Slice(x, 1, first, c-first, 1)
	case 10:
		padded := q.Pad(x, []int{0, 0, 1, 0}, []int{0, 0, 1, 2}, Scalar[float32](0))
		return q.convolve([]*Value{padded, q.requantize(padded)}[half], c, 3, 0, 1)
	case 11:
		return q.Map(vector.Add, x, q.bias(c, 1, 1))
	}
	weights := q.weights(q.IntN(2), c, c)
	y := q.MatMul(q.Transpose(x, 0, 2, 3, 1), []*Value{weights, q.Transpose(weights, 1, 0)}[q.IntN(2)], half == 0)
	return q.Transpose(q.Map(vector.Add, y, q.bias(c)), 0, 3, 1, 2)
}

func TestBytesGiveWhatFloatsDo(t *testing.T) {
	run := func(seed uint64, o Options) (results [][]float32) {
		var input []float32
		o.MaxBytes = 1 << 30
		p, err := build(o, func(b *Builder) []*Value {
			q := quantizer{newMaker(b, seed), -128 * float32(seed/2%2)}
			x := q.random(2, 1+q.IntN(4)/3, 1+q.IntN([]int{3, 40}[q.IntN(2)]), 1+q.IntN(7), 1+q.IntN(7))
			input, x = x.Words, q.requantize(b.Input(vector.Float32, x.Dims))
			for i := 1 + q.IntN(8); i > 0 && x.Dims[1] < 100; i-- {
				q.made = append(q.made, x)
				x = q.requantize(q.block(x))
			}
			outputs := []*Value{x, q.made[q.IntN(len(q.made))]}
			results = [][]float32{make([]float32, x.Size()), make([]float32, outputs[1].Size())}
			return outputs
		})
		if err == nil {
			err = p.Run(t.Context(), new(Workspace), results, [][]float32{input}, nil)
		}
		if err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
		return results
	}
	for seed := range uint64(testutil.Trials(600)) {
		want := run(seed, Options{NoRewrites: true, ConvOptions: resolve.ConvOptions{DirectOnly: true}})
		got := run(seed, Options{ConvOptions: resolve.ConvOptions{Threads: 1 + int(seed%2)}})
		if !slices.EqualFunc(got, want, slices.Equal) {
			t.Fatalf("seed %d: the outputs differ", seed)
		}
	}
}

func TestQuantisedBlocksStayInBytes(t *testing.T) {
	for want, block := range map[string]func(q quantizer, x *Value) *Value{
		"Conv": func(q quantizer, x *Value) *Value {
			return q.Map(vector.Mul, x, q.requantize(q.Map(vector.Sigmoid, x)))
		},
		"Conv Conv": func(q quantizer, x *Value) *Value {
			return q.Map(vector.ReLU, q.Map(vector.Add, x, q.requantize(q.convolve(x, 8, 3, 1, 8))))
		},
		"Conv ConvOfTransposedWeights": func(q quantizer, x *Value) *Value {
			return q.Transpose(q.MatMul(q.Transpose(x, 0, 2, 3, 1), q.Transpose(q.weights(0, 8, 8), 1, 0), false), 0, 3, 1, 2)
		},
		"Conv pool": func(q quantizer, x *Value) *Value { return q.pool(x, true) },
		"Conv Conv shuffle": func(q quantizer, x *Value) *Value {
			return q.shuffle(q.round(q.Concat(1, x, q.requantize(q.convolve(x, 8, 1, 0, 1))), 1, 0), 2)
		},
	} {
		p := testutil.Must(build(Options{MaxBytes: 1 << 30}, func(b *Builder) []*Value {
			q := quantizer{newMaker(b, 1), 0}
			x := q.round(q.convolve(q.requantize(b.Input(vector.Float32, []int{1, 8, 1, 1})), 8, 3, 3, 1), 1, 0)
			return []*Value{q.convolve(q.round(block(q, x), 1, 0), 8, 5, 0, 1)}
		}))
		convolutions := 0
		for _, s := range p.Steps {
			if convolutions += strings.Count(s.Backend, "int8"); !s.Int8 {
				t.Errorf("%s: a step is in floats", want)
			}
		}
		if len(p.Steps) != len(strings.Fields(want))+2 || convolutions != strings.Count(want, "Conv")+1 {
			t.Errorf("%s: there are %d steps, with %d convolutions in int8", want, len(p.Steps), convolutions)
		}
	}
}
