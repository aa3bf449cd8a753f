package train

import (
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/convtune/convtune/features"
	"github.com/convtune/convtune/internal/decide/stats"
	"github.com/convtune/convtune/model"
)

const (
	segmentRows        = 1500 // enough to choose a test or fit rates
	minSegmentRows     = 12
	maxSegmentDepth    = 6
	minLikelihoodRatio = 30 // the log-likelihood ratio that justifies another segment
	priorRows          = 2  // how many rows a parent's rates count for
)

// observation is one backend's time on one shape.
type observation struct {
	terms  *features.Values
	work   []float64
	us     float64
	weight float64
}

func workOf(work []features.Feature, v *features.Values, into []float64) []float64 {
	for _, f := range work {
		into = append(into, f.Value(v))
	}
	return into
}

// observe returns a backend's times. With rng it weights them at random, as a bootstrap for the ensemble.
func observe(rows []*row, backend int, work []features.Feature, rng *rand.Rand) (all []observation) {
	for _, r := range rows {
		if c := r.cells[backend]; c.hasTime() && len(all) < 10*segmentRows {
			o := observation{&r.terms, workOf(work, &r.terms, nil), c.us, 1}
			if rng != nil {
				o.weight = 0.2 + 0.8*rng.ExpFloat64()
			}
			all = append(all, o)
		}
	}
	return all
}

// fitSegments fits one backend's time as a piecewise-linear function of work.
func fitSegments(all []observation, tests []model.Test) []model.Tariff {
	return splitSegment(all, nil, tests, evenRates(all), normalEquations{})
}

// splitSegment returns the segments for observations that passed the tests in when.
func splitSegment(all []observation, when, tests []model.Test, rates []float64, prior normalEquations) []model.Tariff {
	sample := first(all, segmentRows)
	for range 3 {
		rates = equations(sample, rates).plus(1, prior).solve(rates)
	}
	whole := equations(sample, nil)
	prior = whole.prior(rates, priorRows/float64(len(sample)))
	test, found := bestSegmentTest(sample, tests, whole, prior, rates)
	if !found || len(when) == maxSegmentDepth {
		for i, r := range rates {
			rates[i] = digits(r, 3)
		}
		return []model.Tariff{{When: when, Rates: rates}}
	}
	yes, no := partition(all, func(o observation) bool { return test.Holds(o.terms) })
	return append(
		splitSegment(yes, append(slices.Clip(when), test), tests, rates, prior),
		splitSegment(no, when, tests, rates, prior)...)
}

// bestSegmentTest returns the test after which separate rates fit best, if that is
// better than chance would give.
func bestSegmentTest(sample []observation, tests []model.Test, whole, prior normalEquations, rates []float64) (best model.Test, found bool) {
	squaredError := func(n normalEquations) float64 { return n.squaredError(n.plus(1, prior).solve(rates)) }
	const noise = 0.02 // no fit is credited with a smaller relative error
	floor := noise * noise * float64(len(sample))
	minError := (squaredError(whole)+floor)*math.Exp(-minLikelihoodRatio/float64(min(len(sample), 500))) - floor
	for _, test := range tests {
		few, many := partition(sample, func(o observation) bool { return test.Holds(o.terms) })
		if len(few) > len(many) {
			few = many
		}
		if len(few) < minSegmentRows {
			continue
		}
		part := equations(few, nil)
		if sum := squaredError(part) + squaredError(whole.plus(-1, part)); sum < minError {
			best, minError, found = test, sum, true
		}
	}
	return best, found
}

// evenRates is a first guess that shares the time among all kinds of work.
func evenRates(all []observation) []float64 {
	rates := make([]float64, len(all[0].work))
	for j := range rates {
		perTime := 0.0
		for _, o := range all {
			perTime += o.work[j] / o.us
		}
		rates[j] = float64(len(all)) / perTime / float64(len(rates))
	}
	return rates
}

// normalEquations holds the normal equations of a least-squares problem Xr = y, as the
// Gram matrix of [X y]. The zero value is a problem without rows.
type normalEquations struct{ gram *mat.SymDense }

// equations sets up a fit on relative error. Given earlier rates, it weights
// the rows so that the fit approaches a robust one on log error.
func equations(sample []observation, rates []float64) normalEquations {
	kinds := len(sample[0].work)
	x := mat.NewDense(len(sample), kinds+1, nil)
	for i, o := range sample {
		scale := math.Sqrt(o.weight) / o.us
		if rates != nil {
			ratio := min(max(o.us/floats.Dot(rates, o.work), 0.1), 10)
			scale *= math.Sqrt(ratio / max(1, math.Abs(math.Log(ratio))/0.25))
		}
		line := x.RawRowView(i)
		floats.ScaleTo(line[:kinds], scale, o.work)
		line[kinds] = scale * o.us
	}
	var gram mat.SymDense
	gram.SymOuterK(1, x.T())
	return normalEquations{&gram}
}

// plus returns the equations with those of other added, times weight.
func (n normalEquations) plus(weight float64, other normalEquations) normalEquations {
	if other.gram == nil {
		return n
	}
	var sum mat.SymDense
	sum.ScaleSym(weight, other.gram)
	sum.AddSym(&sum, n.gram)
	return normalEquations{&sum}
}

// prior returns equations, of the given weight, that rates satisfy exactly.
func (n normalEquations) prior(rates []float64, weight float64) normalEquations {
	var gram mat.SymDense
	gram.ScaleSym(weight, n.gram)
	for i := range rates {
		target := 0.0
		for j, r := range rates {
			target += gram.At(i, j) * r
		}
		gram.SetSym(i, len(rates), target)
	}
	return normalEquations{&gram}
}

// solve returns the best non-negative rates, by coordinate descent from start.
func (n normalEquations) solve(start []float64) []float64 {
	rates, gram := slices.Clone(start), mat.DenseCopyOf(n.gram)
	for range 40 {
		for j := range rates {
			line := gram.RawRowView(j)
			if line[j] > 0 {
				rates[j] = max(0, rates[j]+(line[len(rates)]-floats.Dot(line[:len(rates)], rates))/line[j])
			}
		}
	}
	return rates
}

// squaredError returns the sum of squared errors.
func (n normalEquations) squaredError(rates []float64) float64 {
	r := mat.NewVecDense(len(rates)+1, append(slices.Clip(rates), -1))
	return mat.Inner(r, n.gram, r)
}

// logTime returns the log of the time that the segments give.
func logTime(segments []model.Tariff, v *features.Values, amounts []float64) float64 {
	fails := func(t model.Test) bool { return !t.Holds(v) }
	i := slices.IndexFunc(segments, func(t model.Tariff) bool { return !slices.ContainsFunc(t.When, fails) })
	return math.Log(max(floats.Dot(segments[i].Rates, amounts), stats.MinTimeUS))
}
