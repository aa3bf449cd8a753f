package model

import (
	"math"
	"slices"

	"github.com/convtune/convtune/features"
)

// Cost estimates one backend's time: a price for each kind of work, which
// depends on the kind of layer, times learned corrections.
type Cost struct {
	// Tariffs are tried in order. There are none for a backend that was never timed.
	Tariffs     []Tariff     `json:"tariffs,omitempty"`
	Corrections []Correction `json:"corrections,omitempty"`
	// Error is the typical size of log(estimate / time).
	Error float64 `json:"error,omitempty"`
}

// Tariff prices the shapes that pass all its tests.
type Tariff struct {
	When  []Test    `json:"when,omitempty"`
	Rates []float64 `json:"rates"` // microseconds for a unit of each of [Spec.Work]
}

// Correction is a table of percentages, in log units, to add to an estimate.
// Bit i of the index is set if the shape fails test i.
type Correction struct {
	Tests   []Test `json:"tests"`
	Percent []int  `json:"percent"`
}

// estimate returns microseconds, or 0 if no tariff applies.
func (c *Cost) estimate(v *features.Values, work []float64) float64 {
	fails := func(t Test) bool { return !t.Holds(v) }
	i := slices.IndexFunc(c.Tariffs, func(t Tariff) bool { return !slices.ContainsFunc(t.When, fails) })
	if i < 0 {
		return 0
	}
	time, percent := 0.0, 0
	for j, rate := range c.Tariffs[i].Rates {
		time += rate * work[j]
	}
	for _, table := range c.Corrections {
		cell := 0
		for bit := range table.Tests {
			if !table.Tests[bit].Holds(v) {
				cell |= 1 << bit
			}
		}
		percent += table.Percent[cell]
	}
	return time * math.Exp(float64(min(max(percent, -maxPercent), maxPercent))/100)
}
