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

// work lists what a convolution algorithm may spend its time on.
var work = mustParse(
	// Calls.
	"1", "n", "n*groups",
	// Multiply-adds: plain, with vectors filled up, and counted by input pixel.
	"n*pixels*taps*cin*m", "n*pixels*taps*c*cout8", "n*pixels*taps*c*cout16", "n*pixels*taps*groups*cin8*cout8",
	"n*oh*ow8*taps*cin*m", "n*area*taps*cin*m", "n*area*cin*m",
	// Weights, read or repacked.
	"taps*cin*m", "n*taps*cin*m", "taps*groups*cin8*cout8", "cin*m",
	// Input, output and unfolded input.
	"n*area*c", "n*area*groups*cin8", "n*pixels*m", "n*pixels*groups*cout8", "n*pixels*taps*c", "n*oh*taps*c",
	// Transformed tiles.
	"n*tiles4*cin*m", "n*tiles6*cin*m", "n*tiles6*c", "n*tiles6*m",
)

// segmentTests are the tests by which libraries commonly switch algorithms.
var segmentTests = slices.Concat(
	atMost("groups", 1), atMost("cin", 1, 3, 7, 16), atMost("cout", 1, 7, 16), atMost("n", 1),
	atMost("taps", 1, 8, 9, 25), atMost("kh", 1), atMost("kw", 1, 3, 7), atMost("stride", 1), atMost("dilation", 1),
	atMost("cin_mod8", 0), atMost("cout_mod8", 0), atMost("cout_mod16", 0), atMost("padding", 0),
	atMost("transposed", 0), atMost("asymmetry", 0), atMost("pixels", 1, 16, 200), atMost("ow", 3, 8),
)

func atMost(feature string, thresholds ...float64) (tests []model.Test) {
	for _, t := range thresholds {
		tests = append(tests, model.Test{Feature: mustParse(feature)[0], Threshold: t})
	}
	return tests
}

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

func workOf(v *features.Values, into []float64) []float64 {
	for _, f := range work {
		into = append(into, f.Value(v))
	}
	return into
}

// fitSegments fits one backend's time as a piecewise-linear function of work.
// With rng it weights the rows at random, as a bootstrap for the ensemble.
func fitSegments(rows []*row, backend int, tests []model.Test, rng *rand.Rand) []model.Tariff {
	var all []observation
	for _, r := range rows {
		if c := r.cells[backend]; c.hasTime() && len(all) < 10*segmentRows {
			o := observation{&r.terms, workOf(&r.terms, nil), c.us, 1}
			if rng != nil {
				o.weight = 0.2 + 0.8*rng.ExpFloat64()
			}
			all = append(all, o)
		}
	}
	if len(all) == 0 {
		return nil
	}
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
	rates := make([]float64, len(work))
	for j := range rates {
		perTime := 0.0
		for _, o := range all {
			perTime += o.work[j] / o.us
		}
		rates[j] = float64(len(all)) / perTime / float64(len(work))
	}
	return rates
}

// normalEquations holds the normal equations of a least-squares problem Xr = y, as the
// Gram matrix of [X y]. The zero value is a problem without rows.
type normalEquations struct{ gram *mat.SymDense }

// equations sets up a fit on relative error. Given earlier rates, it weights
// the rows so that the fit approaches a robust one on log error.
func equations(sample []observation, rates []float64) normalEquations {
	x := mat.NewDense(len(sample), len(work)+1, nil)
	for i, o := range sample {
		scale := math.Sqrt(o.weight) / o.us
		if rates != nil {
			ratio := min(max(o.us/floats.Dot(rates, o.work), 0.1), 10)
			scale *= math.Sqrt(ratio / max(1, math.Abs(math.Log(ratio))/0.25))
		}
		line := x.RawRowView(i)
		floats.ScaleTo(line[:len(work)], scale, o.work)
		line[len(work)] = scale * o.us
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
