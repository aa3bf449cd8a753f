package overrides

import (
	"slices"

	"github.com/convtune/convtune/features"
)

// region returns the tightest round bounds on some shapes. A few tests that part a search's
// gains from its losses also pass shapes unlike either, on which a backend may be a hundred times slower.
func (ts terms) region(shapes []features.Values) (bounds []Test) {
	for _, f := range ts.bounded {
		bins := newColumn(f, shapes).bins
		low, high := int(slices.Min(bins))-1, int(slices.Max(bins))
		if term, alone := ts.Scope().Lookup(f.String()); alone && low >= 0 && !thresholds[low].less(ratio{term.Min, 1}) {
			bounds = append(bounds, Test{f, thresholds[low], true})
		}
		if high < len(thresholds) {
			bounds = append(bounds, Test{f, thresholds[high], false})
		}
	}
	return bounds
}

// unimplied returns the bounds that do not plainly follow from one of the tests, or from another bound.
func unimplied(bounds, tests []Test) []Test {
	kept := []Test{}
	for i, b := range bounds {
		if !slices.ContainsFunc(slices.Concat(tests, kept, bounds[i+1:]), func(t Test) bool { return t.implies(b) }) {
			kept = append(kept, b)
		}
	}
	return kept
}

// implies goes by factors being at least 1.
func (t Test) implies(other Test) bool {
	subset := func(a, b []features.Term) bool {
		return !slices.ContainsFunc(a, func(term features.Term) bool { return !slices.Contains(b, term) })
	}
	if t.above { // then other is the stricter of the two opposite tests
		t, other = other, t
	}
	return t.above == other.above && subset(other.Num, t.Num) && subset(t.Den, other.Den) && !other.threshold.less(t.threshold)
}
