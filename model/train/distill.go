package train

import (
	"math"
	"math/rand/v2"
	"slices"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/features"
	"github.com/convtune/convtune/profile"
)

const (
	jitter     = 0.4  // standard deviation of the log of a size's change
	borrowSize = 0.35 // the chance of taking a size from another row
)

// synthesize returns up to n unmeasured shapes that are distributed like rows,
// for the teacher to label. Each has the kernel of some row, at other sizes,
// and takes from that row which backends run it.
func synthesize(rows []*row, backends []profile.Backend, n int) []*row {
	rng, largest := newRand(0), 0.0
	for _, r := range rows {
		largest = max(largest, r.shape.MACs())
	}
	// Few rows show few pairings of kernel and channels, so more are made up.
	borrowChannels := min(0.6, 2000/float64(len(rows)))
	synthetic := make([]*row, 0, n)
	for i := 0; i < 2*n && len(synthetic) < n; i++ {
		parent, donor := rows[i%len(rows)], rows[rng.IntN(len(rows))]
		shape := parent.shape
		if rng.Float64() < borrowChannels && sameBackends(parent, donor) {
			shape.C, shape.M, shape.Groups = donor.shape.C, donor.shape.M, donor.shape.Groups
		}
		shape, err := vary(shape, rows[rng.IntN(len(rows))].shape, rng).Normalize()
		if err != nil || shape.MACs() > 2*largest {
			continue
		}
		r := &row{shape: shape, terms: features.Of(shape), cells: slices.Clone(parent.cells)}
		for b, backend := range backends {
			if !backend.Inferred && !backend.Rule.Allows(shape) {
				r.cells[b] = cell{}
			}
		}
		if slices.ContainsFunc(r.cells, cell.hasTime) {
			synthetic = append(synthetic, r)
		}
	}
	return synthetic
}

func sameBackends(a, b *row) bool {
	return slices.EqualFunc(a.cells, b.cells, func(x, y cell) bool { return x.hasTime() == y.hasTime() })
}

// vary borrows some sizes from donor and changes them all a little. It keeps
// what backends care about: depthwise, square, 1-D and aligned layers stay so.
func vary(s, donor conv.Shape, rng *rand.Rand) conv.Shape {
	borrow := func() bool { return rng.Float64() < borrowSize }
	factor := func() float64 { return math.Exp(jitter * rng.NormFloat64()) }
	if borrow() {
		s.N = donor.N
	}
	if borrow() && (s.H == 1) == (donor.H == 1) {
		s.H, s.W = donor.H, donor.W
	}
	if borrow() && s.Groups == 1 && donor.Groups == 1 {
		s.M = donor.M
	}
	zoom := factor()
	s.H, s.W = scale(s.H, zoom), scale(s.W, zoom)

	cin, cout, in, out := s.C/s.Groups, s.M/s.Groups, factor(), factor()
	if cin == cout {
		out = in
	}
	if s.Groups > 1 {
		s.Groups = max(2, scaleChannels(s.Groups, factor()))
	}
	s.C, s.M = s.Groups*scaleChannels(cin, in), s.Groups*scaleChannels(cout, out)
	return s
}

func scale(size int, factor float64) int {
	if size == 1 {
		return 1
	}
	return max(1, int(math.Round(float64(size)*factor)))
}

func scaleChannels(channels int, factor float64) int {
	if channels <= 4 {
		return channels
	}
	for _, vector := range [...]int{16, 8} {
		if channels%vector == 0 {
			return vector * max(1, int(math.Round(float64(channels/vector)*factor)))
		}
	}
	return scale(channels, factor)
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
