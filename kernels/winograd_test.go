package kernels

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/convtune/convtune/internal/cpu/simd"
	"github.com/convtune/convtune/internal/testutil"
	"github.com/convtune/convtune/internal/worker/reference"
)

// An output may differ from its definition only by a small part of what its own window holds.
func TestAnInputTouchesOnlyTheOutputsThatReadIt(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 4))
	at := func(v []float32) func(int) float32 { return func(i int) float32 { return v[i] } }
	abs := func(v []float32) func(int) float32 { return func(i int) float32 { return max(v[i], -v[i]) } }
	spoil := func(value float64) func([]float32) {
		return func(v []float32) { v[r.IntN(len(v))], v[r.IntN(len(v))] = float32(value), float32(value) }
	}
	mask := func(v []float32) {
		clear(v)
		fill(v[r.IntN(len(v)-40):][:40], 1)
	}
	for _, text := range []string{
		"n=2,c=16,h=15,w=20,m=16,k=3,p=1", "c=10,h=13,w=9,m=14,k=3,p=4,g=2", "c=4,h=12,w=17,m=3,k=5,p=2",
		"c=3,h=14,w=14,m=70,k=4", "c=8,h=2,w=90,m=8,kh=1,kw=7", "c=8,h=20,w=5,m=8,kh=3,kw=1,ph=1", "c=5,h=9,w=9,m=4,k=3,p=1,transposed=1",
	} {
		for _, change := range []func([]float32){spoil(math.NaN()), spoil(math.Inf(1)), spoil(-3.4e38), spoil(-9999), mask} {
			s, layout := mustParse(t, text), layouts[r.IntN(2)]
			src, weights, zeros := randomFloats(r, s.InputLen()), randomFloats(r, s.WeightLen()), make([]float32, s.M)
			change(src)
			want, bound := make([]float64, s.OutputLen()), make([]float64, s.OutputLen())
			for i := range want {
				want[i] = reference.Problem{Shape: s, Layout: layout, Input: at(src), Weight: at(weights), Bias: at(zeros)}.At(i)
				bound[i] = 1e-3 * reference.Problem{Shape: s, Layout: layout, Input: abs(src), Weight: func(int) float32 { return 1 }, Bias: at(zeros)}.At(i)
			}
			for _, b := range slices.DeleteFunc(Backends(), func(b Backend) bool { return b.IsDirect() || !b.Rule.Allows(s) }) {
				for _, set := range simd.Available() {
					got := make([]float32, len(want)) // also the residual, which the guard must not add twice
					plan := testutil.Must(b.prepare(target{set: set, caches: detectCaches()}, s, weights, nil, Options{Layout: layout, Threads: 2}))
					if err := plan.RunAdd(got, src, got); err != nil {
						t.Fatal(err)
					}
					for i, x := range got {
						if finite := math.Abs(want[i]) <= math.MaxFloat32; finite != (x-x == 0) || finite && math.Abs(float64(x)-want[i]) > bound[i] {
							t.Fatalf("%s, %s, %v, %s: output %d is %g, want %g", b.Name, set.Name, layout, text, i, x, want[i])
						}
					}
				}
			}
		}
	}
}
