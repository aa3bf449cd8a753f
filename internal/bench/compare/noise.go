package compare

import (
	"math"

	"github.com/convtune/convtune/internal/bench"
	"github.com/convtune/convtune/internal/decide/stats"
	"github.com/convtune/convtune/profile"
)

// Differences here are natural logarithms of ratios, so 0.05 is about 5%.
const (
	minNoise        = 0.03
	maxIgnoredDrift = 0.07
	resolutionUS    = 0.5 // a smaller difference is a tie whatever its ratio
	// minPairs is how many pairs of times it takes to estimate their scatter.
	minPairs = 20
	// Scatter cannot be told from a change that moves many layers by different
	// amounts, so it explains at most 40% of a millisecond or more, and a
	// doubling of anything shorter.
	longUS, maxLongNoise, maxShortNoise = 1000, 0.336, 0.693
	// busyNoise is ten times: a short run that waits for its core takes many times as long.
	busyNoise = 2.3
)

// noise is how much two timings of the same code differ. It is learned from the
// comparison itself, since most layers of most runs do not change, and since
// the spread within a run misses what varies between runs.
type noise struct {
	drift    map[string]float64 // by backend: the median difference
	overall  float64            // what the scatter of all the pairs explains
	byDecade map[int]float64    // the same for times of one magnitude, as short ones scatter more
	busy     bool               // either run warned that other processes had its cores
}

func estimateNoise(pairs []pair, backends []string) noise {
	n := noise{drift: map[string]float64{}, byDecade: map[int]float64{}}
	var all []float64
	decades := map[int][]float64{}
	for _, backend := range backends {
		var diffs []float64
		var sizes []int
		for _, p := range pairs {
			for _, both := range p.medians(backend) {
				if was, now := both.was, both.now; !bench.IsRough(was) && !bench.IsRough(now) {
					diffs, sizes = append(diffs, logRatio(was, now)), append(sizes, decade(was.TimeUS))
				}
			}
		}
		if len(diffs) < minPairs/4 {
			continue
		}
		n.drift[backend] = stats.Median(diffs)
		for i, d := range diffs {
			deviation := math.Abs(d - n.drift[backend])
			all, decades[sizes[i]] = append(all, deviation), append(decades[sizes[i]], deviation)
		}
	}
	if len(all) < minPairs {
		return noise{}
	}
	// The largest of n normal draws is near sqrt(2 ln n) deviations; timings have heavier tails.
	const sigmasPerMAD, margin = 1.4826, 2
	tolerancePerMAD := sigmasPerMAD * (math.Sqrt(2*math.Log(float64(len(all)))) + margin)
	n.overall = tolerancePerMAD * stats.Median(all)
	for size, deviations := range decades {
		if len(deviations) >= minPairs {
			n.byDecade[size] = tolerancePerMAD * stats.Median(deviations)
		}
	}
	return n
}

// tolerance returns the largest difference between two times that is a tie.
func (n noise) tolerance(a, b profile.Measurement) float64 {
	scatter, known := n.byDecade[decade(a.TimeUS)]
	if !known {
		scatter = n.overall
	}
	limit := maxShortNoise
	if a.TimeUS >= longUS {
		limit = maxLongNoise
	}
	recorded := math.Hypot(uncertainty(a), uncertainty(b))
	if bench.IsRough(a) || bench.IsRough(b) { // it has no spread to go by
		recorded = max(recorded, limit)
	}
	if n.busy {
		recorded = max(recorded, busyNoise)
	}
	return max(minNoise, math.Log1p(resolutionUS/min(a.TimeUS, b.TimeUS)), min(scatter, limit), recorded)
}

// uncertainty is four standard errors of a median, from its interquartile range.
func uncertainty(m profile.Measurement) float64 {
	const errorPerIQR = 0.93 // of one normal draw
	return 4 * errorPerIQR * m.SpreadUS / m.TimeUS / math.Sqrt(float64(max(m.Runs, 1)))
}

// isTie reports whether one backend's two times tie. A slight drift of the
// whole run, too small to report, does not help a layer over the line.
func (n noise) isTie(was, now profile.Measurement) bool {
	limit, diff, drift := n.tolerance(was, now), logRatio(was, now), n.drift[backendOf(was.Backend)]
	return math.Abs(diff) <= limit || math.Abs(drift) <= min(limit, maxIgnoredDrift) && math.Abs(diff-drift) <= limit
}

func logRatio(from, to profile.Measurement) float64 {
	return math.Log(to.TimeUS) - math.Log(from.TimeUS)
}

func decade(us float64) int { return int(math.Floor(math.Log10(us))) }
