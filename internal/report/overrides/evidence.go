package overrides

import (
	"fmt"
	"math"

	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/convtune/convtune/internal/decide/stats"
	"github.com/convtune/convtune/profile"
)

const (
	maxHarmed = 0.01 // the share of all shapes that a list may harm
	risk      = 0.01 // the chance that a bound is wrong
	minTested = 10   // unseen shapes for an exception, below which a t-test says little
)

// minHeldOut is the fewest shapes that can show a list to be safe, if it harms none of them.
var minHeldOut = int(math.Ceil(math.Log(risk) / math.Log(1-maxHarmed)))

// Bounds hold for shapes that are drawn as the profile's were.
type Bounds struct {
	Confidence float64 `json:"confidence"`
	MinSpeedup float64 `json:"min_geomean_speedup"`
	// MaxHarmed is the share of shapes that may be slower by over the tolerance, or fail.
	MaxHarmed float64 `json:"max_harmed_share"`

	tolerance float64
}

func (b Bounds) String() string {
	return fmt.Sprintf("with %.0f%% confidence, at least %.3f times as fast, and at most %.0f%% of like shapes slower by over %.4g%%",
		100*b.Confidence, b.MinSpeedup, 100*b.MaxHarmed, 100*(b.tolerance-1))
}

// outcome is what using another backend than the default does to a shape.
type outcome struct {
	known  bool    // false if the backend was never tried
	gain   float64 // the log of the speed-up
	harmed bool
	failed bool
}

// outcomeOf counts a run that was cut short as harm, since it may be slower by any amount.
func outcomeOf(s profile.Sample, backend string, tolerance float64) outcome {
	current, _ := s.Of(s.Default)
	switch m, _ := s.Of(backend); {
	case m.Status.Failed():
		return outcome{known: true, harmed: true, failed: true}
	case stats.HasMedian(m):
		return outcome{known: true, gain: math.Log(current.TimeUS / m.TimeUS), harmed: m.TimeUS > tolerance*current.TimeUS}
	case stats.HasTime(m):
		return outcome{known: true, gain: math.Log(min(current.TimeUS/m.TimeUS, 1)), harmed: true}
	}
	return outcome{}
}

// admit makes the list of those exceptions that unseen shapes show to be safe, and to gain.
//
// It tests ever longer prefixes of the proposal, and stops at the first that may harm too
// many shapes. Tests in a fixed sequence need no correction for their number (Angelopoulos
// et al., "Learn then Test", 2021). A shape counts as harmed if any exception of the prefix
// would harm it, first or not, so the bound holds whichever of them are dropped.
func (l *List) admit(proposed []Exception, heldOut []profile.Sample) {
	harmed, trials := map[int]bool{}, len(heldOut)
	for _, e := range proposed {
		var gains []float64 // on the shapes that no exception before it takes
		var harms []int
		covered, known, failed := 0, 0, false
		for i, s := range heldOut {
			if !l.applies(e, s.Key(), s.Default) {
				continue
			}
			o := outcomeOf(s, e.Use, l.Tolerance)
			if covered++; !o.known {
				continue
			}
			if known, failed = known+1, failed || o.failed; o.harmed {
				harms = append(harms, i)
			}
			if l.find(s.Key(), s.Default) < 0 {
				gains = append(gains, o.gain)
			}
		}
		if known < minTested {
			continue
		}
		for _, i := range harms {
			harmed[i] = true
		}
		// A backend that was tried on half of the shapes shows as much harm as half as many shapes would.
		trials = min(trials, len(heldOut)*known/covered)
		if (distuv.Binomial{N: float64(trials), P: maxHarmed}).CDF(float64(len(harmed))) > risk {
			return
		}
		if !failed && len(gains) >= minTested && leastMean(gains, risk) > 0 {
			l.Exceptions = append(l.Exceptions, e)
		}
	}
}

// leastMean returns a lower confidence bound on the mean, which is wrong with the given chance.
func leastMean(values []float64, chance float64) float64 {
	n := float64(len(values))
	mean, deviation := stat.MeanStdDev(values, nil)
	return mean + distuv.StudentsT{Sigma: 1, Nu: n - 1}.Quantile(chance)*stat.StdErr(deviation, n)
}

// conclude fills in the figures of a list that was admitted from so many proposed exceptions.
func (l *List) conclude(heldOut []profile.Sample, proposed int) {
	var all []stats.Change
	var gains []float64
	covered := make([][]stats.Change, len(l.Exceptions))
	for _, s := range heldOut {
		chosen := l.Override(s.Key(), s.Default)
		o := outcomeOf(s, chosen, l.Tolerance)
		if gains = append(gains, o.gain); !o.known {
			continue
		}
		current, _ := s.Of(s.Default)
		m, _ := s.Of(chosen)
		c := stats.Change{
			Shape: s.Shape, Fields: s.Fields, Network: s.Network, Default: s.Default, DefaultUS: current.TimeUS,
			Chosen: chosen, TimeUS: m.TimeUS, AtLeast: m.Status == profile.LowerBound,
		}
		if c.AtLeast && c.TimeUS < c.DefaultUS { // which shows neither a gain nor a loss
			continue
		}
		if all = append(all, c); chosen != s.Default {
			i := l.find(s.Key(), s.Default)
			covered[i] = append(covered[i], c)
		}
	}
	for i := range l.Exceptions {
		l.Exceptions[i].HeldOut = stats.SpeedupOf(covered[i])
	}
	l.HeldOut, l.Bounds = stats.SpeedupOf(all), Bounds{Confidence: 1 - risk, MinSpeedup: 1, tolerance: l.Tolerance}
	if len(l.Exceptions) > 0 {
		// Any subset of the proposal might have been admitted, so they share the risk.
		l.Bounds.MinSpeedup, l.Bounds.MaxHarmed = math.Exp(leastMean(gains, math.Ldexp(risk, -proposed))), maxHarmed
	}
}
