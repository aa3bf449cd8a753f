package measure

import (
	"math"
	"math/rand/v2"
	"slices"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/protocol"
	"github.com/convtune/convtune/profile"
)

const (
	// tensorSeed is constant so that workers can keep their tensors.
	tensorSeed = 1
	// tolerance admits float32 Winograd and FFT, whose errors reach 1e-4,
	// while a single missed tap costs 1e-2 or more.
	tolerance = 1e-3

	probeSize = 24
	probeMACs = 2e7 // fewer outputs are probed if they would cost more than this
)

// probe is a few elements of a convolution's true output.
type probe struct {
	indices []int
	want    []float64
	scale   float64
}

func newProbe(s conv.Shape, layout conv.Layout) *probe {
	depth := float64(s.C / s.Groups * s.KH * s.KW)
	p := &probe{indices: probeIndices(s, layout, min(probeSize, 2+int(probeMACs/depth)))}
	// A few outputs may all be small by chance, while their rounding errors
	// are not. The floor is well under an output's usual size, sqrt(depth)/3.
	p.scale = math.Sqrt(depth) / 100
	problem := protocol.Reference(s, layout, tensorSeed)
	for _, i := range p.indices {
		want := problem.At(i)
		p.want, p.scale = append(p.want, want), max(p.scale, math.Abs(want))
	}
	return p
}

// probeIndices picks up to n outputs: the corners, a point on each border, and
// random ones. Tails and borders are where kernels go wrong.
func probeIndices(s conv.Shape, layout conv.Layout, n int) []int {
	random := rand.New(rand.NewPCG(uint64(s.InputLen()), uint64(s.WeightLen())))
	oh, ow := s.OutH(), s.OutW()
	at := func(y, x int) int {
		image, channel := random.IntN(s.N), random.IntN(s.M)
		if layout == conv.NHWC {
			return ((image*oh+y)*ow+x)*s.M + channel
		}
		return ((image*s.M+channel)*oh+y)*ow + x
	}
	indices := []int{
		0, s.OutputLen() - 1, at(0, ow-1), at(oh-1, 0),
		at(0, random.IntN(ow)), at(oh-1, random.IntN(ow)), at(random.IntN(oh), 0), at(random.IntN(oh), ow-1),
	}
	for len(indices) < n {
		indices = append(indices, random.IntN(s.OutputLen()))
	}
	slices.Sort(indices[:n])
	return slices.Compact(indices[:n])
}

// check returns the largest error over the largest output, or a fault if that
// is beyond tolerance.
func (p *probe) check(values []protocol.Value) (float64, error) {
	worst := 0.0
	for i, got := range values {
		relative := math.Abs(float64(got)-p.want[i]) / p.scale
		if math.IsNaN(relative) || relative > tolerance {
			return 0, newFault(profile.Wrong, "output %d is %.6g, but should be %.6g", p.indices[i], got, p.want[i])
		}
		worst = max(worst, relative)
	}
	return worst, nil
}
