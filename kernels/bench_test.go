package kernels

import (
	"math/rand/v2"
	"testing"

	"github.com/convtune/convtune/internal/testutil"
)

// BenchmarkRun times every backend on one layer of each common kind.
func BenchmarkRun(b *testing.B) {
	for _, layer := range []struct{ name, shape string }{
		{"stem", "c=3,h=224,w=224,m=64,k=7,s=2,p=3"},
		{"3x3", "c=128,h=28,w=28,m=128,k=3,p=1"},
		{"pointwise", "c=256,h=14,w=14,m=1024,k=1"},
		{"depthwise", "c=144,h=56,w=56,m=144,k=3,p=1,g=144"},
		{"transposed", "c=128,h=28,w=28,m=64,k=4,s=2,p=1,transposed=1"},
	} {
		s, r := mustParse(b, layer.shape), rand.New(rand.NewPCG(1, 2))
		dst, src, weights := make([]float32, s.OutputLen()), randomFloats(r, s.InputLen()), randomFloats(r, s.WeightLen())
		for _, layout := range layouts {
			for _, backend := range backends {
				if !backend.Rule.Allows(s) {
					continue
				}
				b.Run(layer.name+"/"+layout.String()+"/"+backend.Name, func(b *testing.B) {
					plan := testutil.Must(backend.Prepare(s, weights, nil, Options{Layout: layout}))
					for b.Loop() {
						_ = plan.Run(dst, src) // the lengths are right
					}
					b.ReportMetric(2*s.MACs()*float64(b.N)/float64(b.Elapsed()), "GFLOP/s")
				})
			}
		}
	}
}
