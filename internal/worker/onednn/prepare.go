package onednn

import (
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/worker/protocol"
)

// Prepare packs the weights for s, in PyTorch's order. The bias may be nil.
//
// oneDNN chooses its layouts for the kernel alone, though reordering to them can
// cost more than it gains. So where a run would reorder, Prepare times that plan
// against one on the caller's layout, and keeps the faster.
func (l *Library) Prepare(s conv.Shape, weights, bias []float32, layout conv.Layout) (*Plan, error) {
	pr, err := newProblem(s, weights, bias, layout)
	if err != nil {
		return nil, err
	}
	plan, _, err := l.choose(pr)
	return plan, err
}

func newProblem(s conv.Shape, weights, bias []float32, layout conv.Layout) (problem, error) {
	s, err := s.Normalize()
	if err != nil {
		return problem{}, err
	}
	if bias == nil {
		bias = make([]float32, s.M)
	}
	if len(weights) != s.WeightLen() || len(bias) != s.M {
		return problem{}, fmt.Errorf("onednn: the shape needs %d weights and %d biases, not %d and %d",
			s.WeightLen(), s.M, len(weights), len(bias))
	}
	return problem{Layer: protocol.Layer{Shape: s, Weights: weights, Bias: bias}, layout: layout}, nil
}

// choose returns the faster plan, and the route that it takes.
func (l *Library) choose(pr problem) (*Plan, route, error) {
	preferred, err := l.build(pr, preferredLayout)
	if err != nil || len(preferred.steps) == 1 {
		return preferred, preferredLayout, err
	}
	if direct, err := l.build(pr, callersLayout); err == nil {
		if (preferred.isReference() || !direct.isReference()) && isFaster(direct, preferred) {
			return direct, callersLayout, preferred.Close()
		}
		_ = direct.Close()
	}
	return preferred, preferredLayout, nil
}

// isReference reports whether the kernel is oneDNN's scalar last resort, which
// can take minutes on a layer that the others do in a moment.
func (p *Plan) isReference() bool { return strings.Contains(p.implementation, "ref:") }

// isFaster reports whether a's best run is faster than b's. They alternate, for
// as long as the result is in doubt and the time spent is small.
func isFaster(a, b *Plan) bool {
	const (
		minRounds, maxRounds = 2, 12 // the first round pays for page faults
		timeLimit            = 40 * time.Millisecond
		clearLead            = 1.5
	)
	var src, dst []float32
	if !a.ownTensors {
		src, dst = make([]float32, a.shape.InputLen()), make([]float32, a.shape.OutputLen())
	}
	for i := range src {
		src[i] = 1 // untouched pages would all be one page of zeros, always in cache
	}
	best := [2]float64{math.Inf(1), math.Inf(1)}
	began := time.Now()
	for round := 1; round <= maxRounds; round++ {
		for i, plan := range []*Plan{a, b} {
			if start := time.Now(); plan.Run(dst, src) == nil {
				best[i] = min(best[i], float64(time.Since(start)))
			}
		}
		decided := max(best[0], best[1]) > clearLead*min(best[0], best[1])
		if round >= minRounds && (decided || round > minRounds && time.Since(began) > timeLimit) {
			break
		}
	}
	return best[0] < best[1]
}
