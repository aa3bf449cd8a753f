package program

import (
	"math"
	"slices"
	"testing"
	"time"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/cpu/vector"
	"github.com/convtune/convtune/internal/decide/resolve"
	"github.com/convtune/convtune/internal/testutil"
)

// invertedResidual widens x beyond any L2. Its tensors may have other uses, which no chain can serve.
func (m *maker) invertedResidual(x *Value) *Value {
	layer := func(x *Value, channels, k, groups int) *Value {
		s := testutil.Must(conv.Shape{C: x.Dims[1], H: x.Dims[2], W: x.Dims[3], M: channels, KH: k, KW: k, PH: k / 2, PW: k / 2, Groups: groups}.Normalize())
		weights := m.random(1/math.Sqrt(float64(s.WeightLen()/s.M)), s.WeightLen())
		y := m.Conv(Geometry{Shape: s}, vector.With(x.Dims, 1, channels), x, weights, nil)
		if m.IntN(8) == 0 {
			m.made = append(m.made, y)
		}
		return y
	}
	wide := 120 + 8*m.IntN(2)
	expanded := m.Map(vector.ReLU, layer(x, wide, 1, 1))
	filtered := layer(expanded, wide, 3, wide)
	if m.IntN(6) == 0 {
		filtered = m.Map(vector.Add, filtered, expanded)
	}
	switch y := layer(m.Map(vector.ReLU, filtered), x.Dims[1], 1, 1); m.IntN(4) {
	case 0:
		return m.Concat(1, x, y)
	case 1:
		return m.Map(vector.Add, y, m.Map(vector.Tanh, x))
	default:
		return m.Map(vector.Add, y, x)
	}
}

func TestChainsChangeNoResult(t *testing.T) {
	spared := map[bool]int{} // wide tensors that no step writes
	for seed := range uint64(testutil.Trials(12)) {
		results := map[bool][][]float32{}
		for _, plain := range []bool{true, false} {
			var input []float32
			o := Options{MaxBytes: 1 << 30, NoRewrites: plain, ConvOptions: resolve.ConvOptions{Threads: 1 + int(seed%2)}}
			p := testutil.Must(build(o, func(b *Builder) []*Value {
				m := newMaker(b, seed)
				x := b.Input(vector.Float32, []int{1, 4, 100, 90})
				input = m.floats(1, x.Dims...)
				m.made = append(m.made, m.invertedResidual(m.invertedResidual(x)))
				for _, v := range m.made {
					results[plain] = append(results[plain], make([]float32, v.Size()))
				}
				return m.made
			}))
			for _, b := range p.buffers {
				if b.first == unused && b.size >= 120*100*90 && !b.external {
					spared[plain]++
				}
			}
			var times []time.Duration
			if seed%3 == 0 {
				times = make([]time.Duration, len(p.Steps))
			}
			if err := p.Run(t.Context(), new(Workspace), results[plain], [][]float32{input}, times); err != nil {
				t.Fatal(err)
			}
		}
		for i, want := range results[true] {
			if !slices.EqualFunc(results[false][i], want, func(a, b float32) bool { return max(a-b, b-a) <= 1e-4 }) {
				t.Fatalf("seed %d: output %d differs", seed, i)
			}
		}
	}
	if spared[false] == 0 || spared[true] > 0 {
		t.Errorf("%d wide tensors are never whole, and %d without rewrites", spared[false], spared[true])
	}
}

func TestAZeroTimesAnInfiniteWeightIsNaN(t *testing.T) {
	s := testutil.Must(conv.Shape{C: 64, H: 1, W: 1, M: 96, KH: 1, KW: 1}.Normalize())
	weights, y := make([]float32, s.WeightLen()), make([]float32, s.M)
	weights[0] = float32(math.Inf(1))
	p := testutil.Must(build(Options{MaxBytes: 1 << 30}, func(b *Builder) []*Value {
		x := b.Map(vector.ReLU, b.Input(vector.Float32, []int{1, s.C, 1, 1}))
		return []*Value{b.Conv(Geometry{Shape: s}, []int{1, s.M, 1, 1}, x, Constant(vector.ArrayOf(weights, len(weights))), nil)}
	}))
	if err := p.Run(t.Context(), new(Workspace), [][]float32{y}, [][]float32{make([]float32, s.C)}, nil); err != nil || y[0] == y[0] || y[1] != 0 {
		t.Errorf("got %v and %v, with error %v; want NaN and 0", y[0], y[1], err)
	}
}
