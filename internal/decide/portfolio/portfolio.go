// Package portfolio chooses a few backends or configurations that work well
// together: on each shape, one of them is nearly as fast as the best of all.
package portfolio

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/convtune/convtune/internal/decide/stats"
	"github.com/convtune/convtune/profile"
)

// DefaultSize is how many configurations a model keeps, unless it is told otherwise.
const DefaultSize = 8

const (
	maxRows       = 3000
	maxCandidates = 160
	nearBest      = 1.05 // a regret that speaks for a candidate
	// cannotRun is the loss of a shape that is left without a backend. It is far
	// above any log of a regret, so that covering the shapes comes first.
	cannotRun = 20
	// minGain is the mean loss that one more member must save.
	minGain = 2e-4
)

// Choose returns up to n of a profile's backends or their configurations, the most
// useful first. It minimises the geomean regret of a perfect choice among them, by
// greedy addition with swaps. The order of the samples does not matter.
func Choose(p profile.Profile, samples []profile.Sample, n int) []profile.Backend {
	samples = slices.DeleteFunc(slices.Clone(samples), func(s profile.Sample) bool { _, ok := s.Best(); return !ok })
	if len(samples) > maxRows {
		slices.SortFunc(samples, func(a, b profile.Sample) int { return stats.Shuffled(a.Key(), b.Key()) })
		samples = samples[:maxRows]
	}
	candidates := candidates(p, samples, max(maxCandidates, n))
	var chosen []profile.Backend
	for _, i := range cover(impute(losses(candidates, samples)), n) {
		chosen = append(chosen, candidates[i])
	}
	return chosen
}

// candidates returns those that were most often near the best. A backend's first goes
// before any second, since it may be all that runs some shapes.
func candidates(p profile.Profile, samples []profile.Sample, n int) []profile.Backend {
	near := map[string]int{}
	for _, s := range samples {
		best, _ := s.Best()
		for _, m := range s.Measurements {
			if stats.HasMedian(m) && m.TimeUS <= nearBest*best.TimeUS {
				near[m.Backend]++
			} else if stats.HasTime(m) {
				near[m.Backend] += 0
			}
		}
	}
	var firsts, others []profile.Backend
	seen := map[string]bool{}
	for _, name := range slices.SortedFunc(maps.Keys(near), func(a, b string) int { return cmp.Or(near[b]-near[a], cmp.Compare(a, b)) }) {
		backend, _ := profile.SplitName(name)
		switch b, known := p.Backend(name); {
		case !known:
		case !seen[backend]:
			seen[backend], firsts = true, append(firsts, b)
		default:
			others = append(others, b)
		}
	}
	return append(firsts, others...)[:min(n, len(firsts)+len(others))]
}

// losses returns a column for each candidate, with the log of its regret on each
// sample. That is NaN where it could run, but was not timed.
func losses(candidates []profile.Backend, samples []profile.Sample) [][]float64 {
	columns, index := make([][]float64, len(candidates)), map[string]int{}
	for i, b := range candidates {
		columns[i], index[b.Name] = make([]float64, len(samples)), i
		for row, s := range samples {
			if columns[i][row] = math.NaN(); !profile.Allows(b.Rule, s.Key()) {
				columns[i][row] = cannotRun
			}
		}
	}
	for row, s := range samples {
		best, _ := s.Best()
		for _, m := range s.Measurements {
			if i, ok := index[m.Backend]; ok && stats.HasTime(m) {
				columns[i][row] = math.Log(max(m.TimeUS/best.TimeUS, 1))
			} else if ok && m.Status.Failed() {
				columns[i][row] = cannotRun
			}
		}
	}
	return columns
}

// cover returns the indices of up to n columns whose least values have the least sum.
func cover(columns [][]float64, n int) (chosen []int) {
	for len(chosen) < min(n, len(columns)) {
		next, gain := bestAddition(columns, chosen)
		if gain < minGain*float64(len(columns[0])) {
			break
		}
		chosen = append(chosen, next)
		// An early choice was a compromise, which the later ones may have made needless.
		for swapped := len(chosen) <= 16; swapped; {
			swapped = false
			for place, member := range chosen {
				rest := slices.Delete(slices.Clone(chosen), place, place+1)
				if other, gain := bestAddition(columns, rest); gain > gainOver(least(columns, rest), columns[member])+1e-9 {
					chosen[place], swapped = other, true
				}
			}
		}
	}
	return chosen
}

func bestAddition(columns [][]float64, chosen []int) (best int, maxGain float64) {
	current := least(columns, chosen)
	for i, column := range columns {
		if gain := gainOver(current, column); gain > maxGain {
			best, maxGain = i, gain
		}
	}
	return best, maxGain
}

func least(columns [][]float64, chosen []int) []float64 {
	losses := slices.Repeat([]float64{cannotRun}, len(columns[0]))
	for _, i := range chosen {
		for row, loss := range columns[i] {
			losses[row] = min(losses[row], loss)
		}
	}
	return losses
}

func gainOver(current, column []float64) (gain float64) {
	for row, loss := range column {
		if loss < current[row] {
			gain += current[row] - loss
		}
	}
	return gain
}
