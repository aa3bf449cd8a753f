package model

import (
	"math"
	"slices"

	"github.com/convtune/convtune/features"
)

// Cost estimates one backend's time: a piecewise-linear function of the work in
// a layer, times corrections from gradient-boosted trees.
type Cost struct {
	// Tariffs are the linear segments. The first whose tests hold applies. There
	// are none for a backend that was never timed.
	Tariffs     []Tariff     `json:"tariffs,omitempty"`
	Corrections []Correction `json:"corrections,omitempty"`
	// Error is the typical size of log(estimate / time).
	Error float64 `json:"error,omitempty"`
}

// Tariff is one linear segment of a [Cost]. For a shape that passes all its
// tests, the time is the dot product of Rates with the shape's [Spec.Work].
type Tariff struct {
	When  []Test    `json:"when,omitempty"`
	Rates []float64 `json:"rates"` // microseconds for a unit of each of [Spec.Work]
}

// Correction is one oblivious regression tree. It multiplies an estimate by
// exp(Percent[j]/100), where bit i of j is set if the shape fails test i.
type Correction struct {
	Tests   []Test `json:"tests"`
	Percent []int  `json:"percent"`
}

// estimator is the costs of a model, arranged for speed. Their hundreds of tests
// share a few dozen features, which are computed once a shape.
type estimator struct {
	features []features.Feature
	tests    [][]indexedTest // by backend: those of all its corrections, in order
}

type indexedTest struct {
	feature   int
	threshold float64
}

func newEstimator(costs []Cost) estimator {
	e, known := estimator{tests: make([][]indexedTest, len(costs))}, map[string]int{}
	for b, cost := range costs {
		for _, tree := range cost.Corrections {
			for _, t := range tree.Tests {
				name := t.Feature.String()
				if _, ok := known[name]; !ok {
					known[name], e.features = len(e.features), append(e.features, t.Feature)
				}
				e.tests[b] = append(e.tests[b], indexedTest{known[name], t.Threshold})
			}
		}
	}
	return e
}

// base returns microseconds before corrections, or 0 if no segment applies.
func (c *Cost) base(v *features.Values, work []float64) (time float64) {
	fails := func(t Test) bool { return !t.Holds(v) }
	if i := slices.IndexFunc(c.Tariffs, func(t Tariff) bool { return !slices.ContainsFunc(t.When, fails) }); i >= 0 {
		for j, rate := range c.Tariffs[i].Rates {
			time += rate * work[j]
		}
	}
	return time
}

// correction returns the factor for a shape with the given feature values.
func (c *Cost) correction(tests []indexedTest, values []float64) float64 {
	percent := 0
	for _, tree := range c.Corrections {
		leaf := 0
		for bit := len(tree.Tests) - 1; bit >= 0; bit-- {
			failed := 0 // in this form it compiles without a branch
			if t := tests[bit]; values[t.feature] > t.threshold {
				failed = 1
			}
			leaf = leaf<<1 | failed
		}
		percent, tests = percent+tree.Percent[leaf], tests[len(tree.Tests):]
	}
	return math.Exp(float64(min(max(percent, -maxPercent), maxPercent)) / 100)
}

func appendValues(values []float64, of []features.Feature, v *features.Values) []float64 {
	for i := range of {
		values = append(values, of[i].Value(v))
	}
	return values
}
