package kernels

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/reference"
	"github.com/convtune/convtune/kernels/internal/simd"
)

const tolerance = 1e-4 // of the largest output

// example is a convolution with random tensors and its expected output.
type example struct {
	shape              conv.Shape
	layout             conv.Layout
	src, weights, bias []float32
	want               map[int]float64 // by index; a sample if the layer is large
	largest            float64
}

func randomFloats(r *rand.Rand, n int) []float32 {
	v := make([]float32, n)
	for i := range v {
		v[i] = 2*r.Float32() - 1
	}
	return v
}

func newExample(r *rand.Rand, s conv.Shape, layout conv.Layout) example {
	e := example{
		shape: s, layout: layout, want: map[int]float64{},
		src: randomFloats(r, s.InputLen()), weights: randomFloats(r, s.WeightLen()), bias: randomFloats(r, s.M),
	}
	at := func(v []float32) func(int) float32 { return func(i int) float32 { return v[i] } }
	p := reference.Problem{Shape: s, Layout: layout, Input: at(e.src), Weight: at(e.weights), Bias: at(e.bias)}
	n := s.OutputLen()
	samples := min(n, 20000, max(500, 2_000_000*s.M/s.WeightLen()))
	for i := range samples {
		if samples < n && i > 0 {
			i = n - 1 - r.IntN(n)*min(i-1, 1) // both ends, then anywhere
		}
		e.want[i] = p.At(i)
		e.largest = max(e.largest, math.Abs(e.want[i]))
	}
	return e
}

// check runs one backend on fenced buffers, and returns its relative error.
func (e example) check(t testing.TB, b Backend, set *simd.Set, threads int, atEnd bool) float64 {
	t.Helper()
	name := fmt.Sprintf("%s, %s, %v, %d threads, %v", b.Name, set.Name, e.layout, threads, e.shape)
	plan, err := b.prepare(set, e.shape, e.weights, e.bias, Options{e.layout, threads})
	if err != nil {
		t.Fatalf("%s: %v", name, err)
	}
	src, dst := newFenced(t, len(e.src), atEnd), newFenced(t, e.shape.OutputLen(), atEnd)
	defer src.release(t, name)
	defer dst.release(t, name)
	copy(src.data, e.src)
	poisonScratch()
	if err := plan.Run(dst.data, src.data); err != nil {
		t.Fatalf("%s: %v", name, err)
	}
	for i, v := range dst.data {
		if v != v {
			t.Fatalf("%s: output %d is NaN: never written, or computed from stray memory", name, i)
		}
	}
	worst := 0.0
	for i, want := range e.want {
		miss := math.Abs(float64(dst.data[i])-want) / e.largest
		if miss > tolerance {
			t.Fatalf("%s: output %d = %g, want %g", name, i, dst.data[i], want)
		}
		worst = max(worst, miss)
	}
	return worst
}

// poisonScratch makes any use of what an earlier Run left behind show as NaN.
func poisonScratch() {
	j := jobs.get()
	defer jobs.put(j)
	for _, w := range j.workspaces {
		if len(w.floats) > 1<<18 {
			w.floats = nil // not worth poisoning again and again
		}
		fill(w.floats, float32(math.NaN()))
	}
}

func fill(v []float32, value float32) {
	if len(v) > 0 {
		v[0] = value
		for n := 1; n < len(v); n *= 2 {
			copy(v[n:], v[:n])
		}
	}
}

// withTinyCache returns the set with a tiny cache, so that small shapes are cut into
// as many windows and chunks as large ones are.
func withTinyCache(set *simd.Set) *simd.Set {
	small := *set
	small.Name, small.Cache = set.Name+" with a small cache", 2048
	return &small
}

func randomShape(r *rand.Rand) conv.Shape {
	pick := func(options ...int) int { return options[r.IntN(len(options))] }
	for {
		s := conv.Shape{
			N: pick(1, 1, 2, 3), H: 1 + r.IntN(pick(1, 6, 24)), W: 1 + r.IntN(pick(3, 20, 20, 90, 700)),
			Groups: pick(1, 1, 1, 2, 3, 9), KH: 1 + r.IntN(5), KW: 1 + r.IntN(5), SH: pick(1, 1, 2, 3), SW: pick(1, 1, 2, 2, 4),
			DH: pick(1, 1, 2, 6), DW: pick(1, 1, 2, 3), PH: r.IntN(4), PW: r.IntN(4),
			ExtraB: pick(0, 0, -1, 2), ExtraR: pick(0, 0, -2, 1), Transposed: r.IntN(4) == 0,
		}
		s.C, s.M = s.Groups*(1+r.IntN(pick(4, 20, 70))), s.Groups*(1+r.IntN(pick(4, 40, 150)))
		switch r.IntN(5) {
		case 0:
			s.KH, s.KW, s.SH, s.SW, s.DH, s.DW = 3, 3, 1, 1, 1, 1
		case 1:
			s.Groups = 1 + r.IntN(pick(10, 150))
			s.C = s.Groups * pick(1, 1, 4, 8)
			s.M = s.C
		case 2:
			s.KH, s.KW, s.PH, s.PW, s.ExtraB, s.ExtraR, s.SW = 1, 1, 0, 0, 0, 0, s.SH
		}
		if s.Transposed {
			s.OPH, s.OPW = r.IntN(s.SH), r.IntN(s.SW)
		}
		if s, err := s.Normalize(); err == nil && s.MACs() < 1.5e6 && s.OutputLen() < 60000 {
			return s
		}
	}
}

func TestRandomShapesMatchTheReference(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	shapes := 300
	if testing.Short() {
		shapes = 60
	}
	for range shapes {
		s := randomShape(r)
		for _, layout := range []conv.Layout{conv.NCHW, conv.NHWC} {
			e := newExample(r, s, layout)
			for _, b := range backends {
				if !b.Rule.Allows(s) {
					continue
				}
				for _, set := range simd.Available() {
					if r.IntN(2) == 0 {
						set = withTinyCache(set)
					}
					e.check(t, b, set, 1+r.IntN(3), r.IntN(2) == 0)
				}
			}
		}
	}
}
