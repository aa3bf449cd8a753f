package kernels

import (
	"errors"
	"math"
	"runtime"
	"slices"
	"testing"

	"github.com/convtune/convtune/internal/cpu/simd"
	"github.com/convtune/convtune/internal/testutil"
)

// These tests cover what a long-running process needs.

// denormal is a variable, so that arithmetic on it happens at run time.
var denormal = math.Float32frombits(1 << 22)

func TestDenormalsAreFlushedOnlyDuringARun(t *testing.T) {
	if len(simd.Available()) == 1 {
		t.Skip("flushing needs assembly")
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	s := mustParse(t, "c=16,h=40,w=40,m=16,k=3,p=1,g=16")
	for _, b := range backends {
		for _, factors := range [][2]float32{{denormal, 1e30}, {1e30, denormal}, {1e-20, 1e-20}} {
			if !b.Rule.Allows(s) || !b.IsDirect() && factors[1] == denormal {
				continue // transforming weights may make them normal
			}
			src, weights := slices.Repeat(factors[:1], s.InputLen()), slices.Repeat(factors[1:], s.WeightLen())
			dst := make([]float32, s.OutputLen())
			if err := testutil.Must(b.Prepare(s, weights, nil, Options{Threads: 2})).Run(dst, src); err != nil {
				t.Fatal(err)
			}
			if slices.Max(dst) != 0 {
				t.Errorf("%s: %g times %g gave %g, want 0", b.Name, factors[0], factors[1], slices.Max(dst))
			}
			if math.Float32bits(denormal*1.5) != 3<<21 {
				t.Fatalf("%s left the thread flushing denormals", b.Name)
			}
		}
	}
}

func TestExtremeShapesTakeLittleMemoryOrAreRefused(t *testing.T) {
	for _, text := range []string{
		"c=8192,h=1,w=1,m=1,k=3,s=4096,p=256,d=256",
		"c=1,h=2,w=2,m=1,k=3,s=16000000,transposed=1",
		"c=8192,h=3,w=3,m=16,k=3,s=4096,p=8192,d=4096",
		"c=64,h=9000,w=9000,m=8,k=3,d=4000,s=3,transposed=1",
		"c=512,h=1440,w=2560,m=64,k=3,d=128,p=128",
		"c=16,h=1,w=1,m=16,k=1,p=1000000,g=16",
		"c=16,h=900,w=900,m=16,k=3,dh=8000000,ph=8000000,g=16",
	} {
		s := mustParse(t, text)
		weights := make([]float32, s.WeightLen())
		for _, b := range backends {
			for _, layout := range layouts {
				if !b.Rule.Allows(s) {
					continue
				}
				var before, after runtime.MemStats
				runtime.ReadMemStats(&before)
				p, err := b.Prepare(s, weights, nil, Options{Layout: layout})
				runtime.ReadMemStats(&after)
				switch taken := after.TotalAlloc - before.TotalAlloc; {
				case taken > 16<<20:
					t.Errorf("%s, %v, %s: setting up took %d MiB", b.Name, layout, text, taken>>20)
				case err != nil && (b.Name == "blocked" || !errors.Is(err, ErrMemory)):
					t.Errorf("%s, %v, %s: %v", b.Name, layout, text, err)
				case err == nil && p.ScratchBytes() > 160<<20:
					t.Errorf("%s, %v, %s: a run takes %d MiB", b.Name, layout, text, p.ScratchBytes()>>20)
				}
			}
		}
	}
}

func TestPackedWeightsOutOfProportionAreRefused(t *testing.T) {
	s := mustParse(t, "c=400000,h=8,w=8,m=400000,k=3,g=400000")
	b, _ := Lookup("winograd6")
	if _, err := b.Prepare(s, make([]float32, s.WeightLen()), nil, Options{}); !errors.Is(err, ErrMemory) {
		t.Errorf("got error %v for weights that grow thirty times over, or more", err)
	}
}

func TestThreadsAreLimitedToTheProcessors(t *testing.T) {
	eachPlan(t, "c=64,h=112,w=112,m=64,k=3,p=1", 1000, func(t *testing.T, _ Backend, p *Plan) {
		if p.threads > runtime.GOMAXPROCS(0) {
			t.Errorf("%d threads on %d processors", p.threads, runtime.GOMAXPROCS(0))
		}
	})
}
