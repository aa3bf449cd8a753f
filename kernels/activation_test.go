package kernels

import (
	"math"
	"testing"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/cpu/simd"
	"github.com/convtune/convtune/internal/testutil"
)

func TestActivationsHoldOverTheWholeRange(t *testing.T) {
	src := []float32{0, float32(math.NaN()), float32(math.Inf(1)), 3e38, -3e38, 1e9, -1e9, 1e-30, -1e-30}
	for x := float32(-110); x < 110; x += 0.0371 {
		src = append(src, x)
	}
	identity, _ := Lookup("blocked")
	s := conv.Shape{C: 1, H: 1, W: len(src), M: 1, KH: 1, KW: 1}
	for _, set := range simd.Available() {
		for _, a := range activations {
			dst := make([]float32, len(src))
			plan := testutil.Must(identity.prepare(target{set: set, caches: detectCaches()}, s, []float32{1}, nil, Options{Activation: a.Activation}))
			if err := plan.Run(dst, src); err != nil {
				t.Fatal(err)
			}
			for i, x := range src {
				got, want := float64(dst[i]), a.want(float64(x))
				slack := 1e-6*math.Abs(want) + 1e-35
				if a.Activation == HardSwish() { // its gate cancels near -3
					slack += 1e-6
				}
				if a.Activation == GELU() { // and this one's below 0
					slack += 2e-6
				}
				if got != want && !(math.Abs(got-want) <= slack) && (!math.IsNaN(got) || !math.IsNaN(want)) {
					t.Errorf("%s, %+v: f(%g) = %g, want %g", set.Name, a.Activation, x, got, want)
				}
			}
		}
	}
}
