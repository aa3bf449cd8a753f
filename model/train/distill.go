package train

import (
	"math"
	"math/rand/v2"
	"slices"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/features"
	"github.com/convtune/convtune/internal/decide/stats"
	"github.com/convtune/convtune/profile"
)

const (
	borrowSize   = 0.35 // the chance of taking a size from another row
	outlierRatio = 2    // of a measured time to its estimate
	minTimes     = 20   // of a backend, for the teacher to label it where it was not timed
)

// synthesize returns up to n unmeasured shapes that are distributed like rows,
// for the teacher to label. Each has the kernel of a parent row, at other sizes,
// and the refusals of that row which no rule explains.
func synthesize(rows []*row, backends []profile.Backend, n int) (synthetic, parents []*row) {
	rng, largest := newRand(0), 0.0
	rules, times := allRules(backends), make([]int, len(backends))
	for _, r := range rows {
		largest = max(largest, r.shape.MACs())
		for b, c := range r.cells {
			times[b] += int(bit(c.state == timed))
		}
	}
	// Few rows show few pairings of kernel and channels, so more are made up.
	borrowChannels := min(0.6, 2000/float64(len(rows)))
	for i := 0; i < 2*n && len(synthetic) < n; i++ {
		parent, donor := rows[i%len(rows)], rows[rng.IntN(len(rows))]
		shape := parent.shape
		if rng.Float64() < borrowChannels && sameBackends(parent, donor) {
			shape.C, shape.M, shape.Groups = donor.shape.C, donor.shape.M, donor.shape.Groups
		}
		shape, err := crossWith(shape, rows[rng.IntN(len(rows))].shape, rng).Normalize()
		if err != nil || shape.MACs() > 2*largest {
			continue
		}
		r := &row{shape: shape, terms: features.Of(shape), cells: slices.Clone(parent.cells)}
		for b, rule := range rules {
			if !rule.Allows(shape) {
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

func sameBackends(a, b *row) bool {
	return slices.EqualFunc(a.cells, b.cells, func(x, y cell) bool { return x.hasTime() == y.hasTime() })
}

// crossWith takes some of a shape's sizes from donor, and then perturbs them all.
func crossWith(s, donor conv.Shape, rng *rand.Rand) conv.Shape {
	borrow := func() bool { return rng.Float64() < borrowSize }
	if borrow() {
		s.N = donor.N
	}
	if borrow() && (s.H == 1) == (donor.H == 1) {
		s.H, s.W = donor.H, donor.W
	}
	if borrow() && s.Groups == 1 && donor.Groups == 1 {
		s.M = donor.M
	}
	near := stats.Rand{Rand: rng}.Perturb(s)
	// Synthetic shapes must be distributed like the measured ones, which have
	// few distinct batches, and often as many channels out as in.
	near.N = s.N
	if s.C == s.M {
		near.M = near.C
	}
	return near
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
