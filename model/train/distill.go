package train

import (
	"math"
	"slices"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/profile"
)

const (
	borrowSize   = 0.35 // the chance of taking a size from another row
	outlierRatio = 2    // of a measured time to its estimate
	minTimes     = 20   // of a backend, for the teacher to label it where it was not timed
)

// synthesize returns up to n unmeasured shapes that are distributed like rows,
// for the teacher to label. Each is like a parent row, at other sizes,
// and has the refusals of that row which no rule explains.
func (p *prior) synthesize(rows []*row, rules []conv.Rule, n int) (synthetic, parents []*row) {
	rng, largest := newRand(0), 0.0
	times := make([]int, len(rules))
	for _, r := range rows {
		largest = max(largest, p.op.Work(r.shape))
		for b, c := range r.cells {
			times[b] += int(bit(c.state == timed))
		}
	}
	for i := 0; i < 2*n && len(synthetic) < n; i++ {
		parent := rows[i%len(rows)]
		shape, err := p.op.Normalize(p.vary(parent, rows, rng))
		if err != nil || p.op.Work(shape) > 2*largest {
			continue
		}
		r := &row{shape: shape, terms: p.op.Terms().Of(shape), cells: slices.Clone(parent.cells)}
		for b, rule := range rules {
			if !profile.Allows(rule, shape) {
				r.cells[b] = cell{}
			} else if r.cells[b].state == untimed && times[b] >= minTimes {
				r.cells[b].state = timed
			}
		}
		if slices.ContainsFunc(r.cells, cell.hasTime) {
			synthetic, parents = append(synthetic, r), append(parents, parent)
		}
	}
	return synthetic, parents
}

// inheritOutliers slows a backend on a synthetic row as much as it was slower than its estimate on
// the parent, if that is by far. The teacher smooths such times away, and the tree would ignore the risk.
func inheritOutliers(synthetic, parents []*row, estimates map[*row][]cell) {
	for i, r := range synthetic {
		for b, estimate := range estimates[parents[i]] {
			if excess := parents[i].cells[b].us / estimate.us; estimate.hasTime() && excess > outlierRatio {
				r.cells[b].us *= excess
			}
		}
	}
}

// preventUnseenWins keeps a backend that won no measured row as far behind on
// synthetic ones as it ever was. From few rows, the teacher can predict false wins for it.
func preventUnseenWins(synthetic, rows []*row) {
	closest := slices.Repeat([]float64{math.Inf(1)}, len(rows[0].cells))
	for _, r := range rows {
		for b, c := range r.cells {
			if c.hasTime() {
				closest[b] = min(closest[b], c.us/r.cells[r.best].us)
			}
		}
	}
	for _, r := range synthetic {
		fastest := math.Inf(1) // of those that have won
		for b, c := range r.cells {
			if c.hasTime() && closest[b] <= 1 {
				fastest = min(fastest, c.us)
			}
		}
		for b, c := range r.cells {
			if c.hasTime() && closest[b] > 1 && !math.IsInf(fastest, 1) {
				r.cells[b].us = max(c.us, fastest*closest[b])
			}
		}
	}
}
