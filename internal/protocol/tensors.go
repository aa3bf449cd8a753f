package protocol

import (
	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/reference"
)

// The tensors are three parts of one sequence. Its period is prime, so no
// usual stride lines up with it, and short, so a worker can tile one table.
const (
	period       = 65521
	weightOffset = 20000
	biasOffset   = 40000
)

// element returns term k of the sequence: a multiple of 2^-15 in (-1, 1).
func element(k int) float32 {
	j := uint64(k) % period
	return float32(int(j*j*j%period)-period/2) / 32768
}

// Reference returns the convolution that a load request describes.
func Reference(s conv.Shape, layout conv.Layout, seed int) reference.Problem {
	return reference.Problem{
		Shape: s, Layout: layout,
		Input:  func(i int) float32 { return element(seed + i) },
		Weight: func(i int) float32 { return element(seed + weightOffset + i) },
		Bias:   func(i int) float32 { return element(seed + biasOffset + i) },
	}
}

// tensorCache keeps terms of the sequence from one shape to the next, so that most
// shapes cost neither arithmetic nor page faults.
type tensorCache struct {
	first int
	terms []float32
}

// take returns n terms, beginning with term first.
func (s *tensorCache) take(first, n int) []float32 {
	if first != s.first || n > len(s.terms) {
		s.first, s.terms = first, make([]float32, bufferLen(n))
		for i := range period {
			s.terms[i] = element(first + i)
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
