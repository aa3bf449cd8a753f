package kernels

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/cpu/simd"
	"github.com/convtune/convtune/internal/testutil"
)

func newLayer(r *rand.Rand, backend string, s conv.Shape) Layer {
	b, _ := Lookup(backend)
	weights := randomFloats(r, s.WeightLen())
	for i := range weights {
		weights[i] /= float32(math.Sqrt(float64(len(weights) / s.M)))
	}
	return Layer{b, s, weights, randomFloats(r, s.M), Options{Layout: conv.NHWC, Sparse: r.IntN(2) == 0, Activation: activations[r.IntN(2)].Activation}}
}

// randomSeries returns layers of any kind, each of which reads the one before.
func randomSeries(r *rand.Rand) (layers []Layer) {
	for length := 2 + r.IntN(4); len(layers) < length; {
		s := randomShape(r)
		if len(layers) == 0 {
			s.H, s.W = s.H+r.IntN(30), min(s.W+r.IntN(30), 70)
		} else {
			before, multiplier := layers[len(layers)-1].Shape, min(s.M/s.Groups, 2)
			if s.N, s.C, s.H, s.W = before.N, before.M, before.OutH(), before.OutW(); s.Groups > 3 {
				s.Groups, s.M = s.C, s.C*multiplier
			}
		}
		s, err := s.Normalize()
		if name := []string{"blocked", "native", "depthwise"}[r.IntN(3)]; err == nil && s.MACs() < 2e6 && s.OutputLen() < 1e5 {
			if l := newLayer(r, name, s); l.Backend.Rule.Allows(s) {
				layers = append(layers, l)
			}
		} else if r.IntN(50) == 0 {
			layers = nil // little can follow
		}
	}
	return layers
}

func layerByLayer(t target, layers []Layer, x, residual []float32) []float32 {
	for i, l := range layers {
		y, plan := make([]float32, l.Shape.OutputLen()), testutil.Must(l.Backend.prepare(t, l.Shape, l.Weights, l.Bias, l.Options))
		if i == len(layers)-1 {
			_ = plan.RunAdd(y, x, residual)
		} else {
			_ = plan.Run(y, x)
		}
		x = y
	}
	return x
}

func checkClose(t *testing.T, name any, got, want []float32) {
	t.Helper()
	for i := range want {
		if !(math.Abs(float64(got[i]-want[i])) <= tolerance) {
			t.Fatalf("%+v: output %d = %g, want %g", name, i, got[i], want[i])
		}
	}
}

func TestAChainGivesWhatItsLayersDo(t *testing.T) {
	r, series := rand.New(rand.NewPCG(3, 4)), 150
	if testing.Short() {
		series = 20
	}
	for range series {
		layers := randomSeries(r)
		first, last := layers[0].Shape, layers[len(layers)-1].Shape
		x, residual := randomFloats(r, first.InputLen()), randomFloats(r, last.OutputLen())
		for _, set := range simd.Available() {
			on := target{set: set, caches: []caches{detectCaches(), {256, 2048, 4096}, {8192, 8192, 8192}}[r.IntN(3)]}
			b := band{1 + r.IntN(min(last.OutH(), 6)), 1 + r.IntN(last.OutW())}
			plan, name := testutil.Must(on.chain(layers, b, 1+r.IntN(3))), []any{set.Name, on.caches, b}
			for _, l := range layers {
				name = append(name, l.Backend.Name, l.Shape)
			}
			src, dst := newFenced(t, plan.src, r.IntN(2) == 0), newFenced(t, plan.dst, r.IntN(2) == 0)
			src.set(x)
			dst.set(residual)
			poisonScratch()
			for _, part := range r.Perm(plan.Parts()) {
				if err := plan.RunPart(part, dst.data, src.data, dst.data); err != nil {
					t.Fatal(name, err)
				}
			}
			checkClose(t, name, dst.get(), layerByLayer(on, layers, x, residual))
			inParts := dst.get()
			if dst.set(residual); plan.RunAdd(dst.data, src.data, dst.data) != nil || !slices.Equal(dst.get(), inParts) {
				t.Fatal(name, "the result depends on the order of the parts")
			}
			src.release(t, "the input")
			dst.release(t, "the output")
		}
	}
}

func invertedResiduals(t *testing.T, side string) (layers []Layer) {
	r := rand.New(rand.NewPCG(1, 1))
	for range 2 {
		for _, layer := range []string{"blocked c=16,m=128,k=1", "depthwise c=128,m=128,g=128,k=3,p=1", "blocked c=128,m=16,k=1"} {
			backend, shape, _ := strings.Cut(layer, " ")
			layers = append(layers, newLayer(r, backend, mustParse(t, shape+",h="+side+",w="+side)))
		}
	}
	return layers
}

func TestChainsHoldTheWideTensorsOfLargeLayers(t *testing.T) {
	usual := caches{8 << 10, 128 << 10, 2 << 20}
	if cuts := usual.cutChains(invertedResiduals(t, "8"), 1); len(cuts) > 0 {
		t.Errorf("layers that fit the cache are chained: %+v", cuts)
	}
	for _, threads := range []int{1, 2, 16} {
		cuts := usual.cutChains(invertedResiduals(t, "512"), threads)
		for _, wide := range []int{0, 1, 3, 4} {
			if !slices.ContainsFunc(cuts, func(c cut) bool { return c.first <= wide && wide < c.end-1 }) {
				t.Errorf("on %d threads, layer %d writes its whole output: %+v", threads, wide, cuts)
			}
		}
	}
}

func TestATunedBandSizesItsChain(t *testing.T) {
	pixels := func(configuration string) int {
		layers := invertedResiduals(t, "512")[:3]
		layers[0].Backend, _ = Lookup(configuration)
		b := caches{8 << 10, 128 << 10, 2 << 20}.cutChains(layers, 1)[0].band
		return b.rows * b.cols
	}
	if small, large := pixels("banded:band=50:width=100"), pixels("banded:band=100:width=100"); large <= small {
		t.Errorf("the bands have %d and %d pixels", small, large)
	}
}

func TestChainsRunOnThreadsAndTimeTheirLayers(t *testing.T) {
	layers, r := invertedResiduals(t, "160")[:3], rand.New(rand.NewPCG(1, 1))
	chains := testutil.Must(Chains(layers, 2))
	if len(chains) != 1 || chains[0].Layers != 3 {
		t.Fatalf("got %+v, want one chain of all", chains)
	}
	x, y, times := randomFloats(r, layers[0].Shape.InputLen()), make([]float32, layers[2].Shape.OutputLen()), make([]time.Duration, 3)
	if err := chains[0].Profile(times, y, x, x); err != nil || slices.Min(times) <= 0 {
		t.Errorf("got the times %v, and error %v", times, err)
	}
	checkClose(t, "the chain", y, layerByLayer(testutil.Must(thisProcessor(new(Options))), layers, x, x))

	if _, err := Chains([]Layer{layers[0], layers[0]}, 1); err == nil || !strings.Contains(err.Error(), "layer 1: ") {
		t.Errorf("layers that don't fit together got the error %v", err)
	}
}
