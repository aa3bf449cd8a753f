package protocol

import (
	"math"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/decide/workload"
	"github.com/convtune/convtune/internal/worker/reference"
	"github.com/convtune/convtune/profile"
)

// The tensors are four parts of one sequence. Its period is prime, so no
// usual stride lines up with it, and short, so a worker can tile one table.
const (
	period         = 65521
	weightOffset   = 20000
	biasOffset     = 40000
	gradientOffset = 60000
)

// element returns term k of the sequence: a multiple of 2^-15 in (-1, 1).
func element(k int) float32 {
	j := uint64(k) % period
	return float32(int(j*j*j%period)-period/2) / 32768
}

// term returns element k of the tensor that starts at an offset. Those of int8 are whole. Its input is mostly
// small, as after a ReLU. Its weights have 7 bits, as libraries that take a saturating instruction on AVX2 ask.
func term(dtype string, offset, k int) float32 {
	x := element(offset + k)
	if dtype != workload.Int8 {
		return x
	}
	switch offset {
	case 0:
		x = float32(256 * math.Pow(float64(max(x, 0)), 16))
	case weightOffset:
		x *= 64
	default:
		x *= 32768
	}
	return float32(math.Floor(float64(x)))
}

// Reference returns the convolution that a load request describes.
func Reference(s conv.Shape, settings profile.Settings, seed int) reference.Problem {
	w := workload.Of(settings)
	from := func(offset int) func(int) float32 {
		return func(i int) float32 { return w.Round(term(w.DType, offset, seed+i)) }
	}
	return reference.Problem{
		Shape: s, Layout: settings.Layout,
		Input: from(0), Weight: from(weightOffset), Bias: from(biasOffset), Gradient: from(gradientOffset),
	}
}

// tensorCache keeps terms of the sequence from one shape to the next, so that most
// shapes cost neither arithmetic nor page faults.
type tensorCache struct {
	first int
	terms []float32
}

// take returns n terms of a tensor, beginning with term first.
func (s *tensorCache) take(dtype string, offset, first, n int) []float32 {
	if first != s.first || n > len(s.terms) {
		s.first, s.terms = first, make([]float32, bufferLen(n))
		for i := range period {
			s.terms[i] = term(dtype, offset, first+i)
		}
		for filled := period; filled < len(s.terms); filled *= 2 {
			copy(s.terms[filled:], s.terms[:filled])
		}
	}
	return s.terms[:n:n]
}

// bufferLen returns a buffer length that holds n elements and seldom has to grow.
// It is always large enough for Go to start the buffer on a page, which gives
// vector code the alignment that a runtime would.
func bufferLen(n int) int { return n + min(n, 1<<22) + period }
