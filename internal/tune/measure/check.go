package measure

import (
	"math"
	"math/rand/v2"
	"slices"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/decide/workload"
	"github.com/convtune/convtune/internal/worker/protocol"
	"github.com/convtune/convtune/internal/worker/reference"
	"github.com/convtune/convtune/profile"
)

const (
	// tensorSeed is constant so that workers can keep their tensors.
	tensorSeed = 1

	probeSize = 24
	probeMACs = 2e7 // fewer elements are probed if they would cost more than this
)

// tolerance admits float32 Winograd and FFT, whose errors reach 1e-4, and a sum that
// is rounded to the dtype after each tap, as col2im's is. A missed tap of a 3×3
// kernel costs 1e-1 or more.
func tolerance(s conv.Shape, w workload.Workload) float64 {
	if w.DType == workload.Int8 {
		return 0
	}
	return 1e-3 + max(8, math.Sqrt(float64(s.KH*s.KW)))*w.Roundoff()
}

// probe is a few elements of a pass's true result.
type probe struct {
	indices   []int
	want      []float64
	scale     float64
	tolerance float64
}

// tensor is the sizes of a result, as if it were images.
type tensor struct {
	layout     conv.Layout
	n, c, h, w int
}

func newProbe(s conv.Shape, settings profile.Settings) *probe {
	w := workload.Of(settings)
	at, _ := protocol.Reference(s, settings, tensorSeed).Result(w.Pass)
	result, depth := tensor{settings.Layout, s.N, s.M, s.OutH(), s.OutW()}, s.C/s.Groups*s.KH*s.KW
	switch w.Pass {
	case workload.BackwardData:
		result, depth = tensor{settings.Layout, s.N, s.C, s.H, s.W}, s.M/s.Groups*s.KH*s.KW
	case workload.BackwardWeights:
		result = tensor{conv.NCHW, 1, s.WeightLen() / (s.KH * s.KW), s.KH, s.KW}
		depth = int(s.MACs() / float64(s.WeightLen()))
	}
	random := rand.New(rand.NewPCG(uint64(s.InputLen()), uint64(s.WeightLen())))
	p := &probe{indices: result.probeIndices(random, min(probeSize, 2+probeMACs/depth)), tolerance: tolerance(s, w)}
	// A few elements may all be small by chance, while their rounding errors
	// are not. The floor is well under an element's usual size, sqrt(depth)/3.
	p.scale = math.Sqrt(float64(depth)) / 100
	for _, i := range p.indices {
		want := at(i)
		if w.DType == workload.Int8 { // a reply has float32s
			want = float64(float32(want))
		}
		p.want, p.scale = append(p.want, want), max(p.scale, math.Abs(want))
	}
	return p
}

// probeIndices picks up to n elements: the corners, a point on each border, and
// random ones. Tails and borders are where kernels go wrong.
func (t tensor) probeIndices(random *rand.Rand, n int) []int {
	size := t.n * t.c * t.h * t.w
	at := func(y, x int) int {
		return reference.Index(t.layout, t.c, t.h, t.w, random.IntN(t.n), random.IntN(t.c), y, x)
	}
	indices := []int{
		0, size - 1, at(0, t.w-1), at(t.h-1, 0),
		at(0, random.IntN(t.w)), at(t.h-1, random.IntN(t.w)), at(random.IntN(t.h), 0), at(random.IntN(t.h), t.w-1),
	}
	for len(indices) < n {
		indices = append(indices, random.IntN(size))
	}
	slices.Sort(indices[:n])
	return slices.Compact(indices[:n])
}

// check returns the largest error over the largest element, or a fault if that
// is beyond tolerance.
func (p *probe) check(values []protocol.Value) (float64, error) {
	worst := 0.0
	for i, got := range values {
		relative := math.Abs(float64(got)-p.want[i]) / p.scale
		if math.IsNaN(relative) || relative > p.tolerance {
			return 0, newFault(profile.Wrong, "output %d is %.6g, but should be %.6g", p.indices[i], got, p.want[i])
		}
		worst = max(worst, relative)
	}
	return worst, nil
}
