package overrides

import (
	"slices"
	"sort"

	"github.com/convtune/convtune/features"
)

const maxFactors = 3

// thresholds are round numbers and their inverses, rising: ... 1/3, 1/2, 1, 2, 3, 4, 6, 8, 12, ...
var thresholds = func() []ratio {
	all := []ratio{{0, 1}, {1, 1}}
	for power := int64(1); power < 1<<30; power *= 2 {
		all = append(all, ratio{2 * power, 1}, ratio{3 * power, 1})
		if power < 1<<15 {
			all = append(all, ratio{1, 2 * power}, ratio{1, 3 * power})
		}
	}
	sort.Slice(all, func(i, j int) bool { return all[i].less(all[j]) })
	return all
}()

// column is a feature of each shape, as the index of the first threshold that it is not above.
type column struct {
	features.Feature
	bins []uint8
}

func newColumn(f features.Feature, shapes []features.Values) column {
	c := column{f, make([]uint8, len(shapes))}
	for i := range shapes {
		value := f.Value(&shapes[i])
		c.bins[i] = uint8(sort.Search(len(thresholds), func(j int) bool {
			return value <= float64(thresholds[j].num)/float64(thresholds[j].den)*(1+1e-12) // despite rounding
		}))
	}
	return c
}

// newColumns returns every product and quotient of a few plain terms, the shortest first.
// It leaves out inverses, and features that are constant or only repeat another's order.
func (ts terms) newColumns(shapes []features.Values) (columns []column) {
	seen := map[string]bool{}
	var largest features.Values
	for _, s := range shapes {
		for t, value := range s {
			largest[t] = max(largest[t], value)
		}
	}
	for _, f := range ts.candidates() {
		if mayOverflow(slices.Concat(f.Num, f.Den), &largest) {
			continue
		}
		c := newColumn(f, shapes)
		if slices.Min(c.bins) < slices.Max(c.bins) && !seen[string(c.bins)] {
			seen[string(c.bins)], columns = true, append(columns, c)
		}
	}
	return columns
}

// mayOverflow reports whether a test of these factors could leave 64 bits within the region of some shapes.
func mayOverflow(factors []features.Term, largest *features.Values) bool {
	product, unbounded := 1.0, false
	for _, t := range factors {
		product, unbounded = product*2*largest[t], unbounded || largest[t] > float64(thresholds[len(thresholds)-1].num)
	}
	return len(factors) > 1 && (unbounded || product > 1<<61)
}

func (ts terms) candidates() (all []features.Feature) {
	var extend func(num, den []features.Term, from int)
	extend = func(num, den []features.Term, from int) {
		if all = append(all, ts.Feature(num, den)); len(num)+len(den) == maxFactors {
			return
		}
		for i := from; i < len(ts.factors); i++ {
			extend(append(slices.Clip(num), ts.factors[i]), den, i+1)
			extend(num, append(slices.Clip(den), ts.factors[i]), i+1)
		}
	}
	for _, t := range ts.alone {
		all = append(all, ts.Feature([]features.Term{t}, nil))
	}
	for i, t := range ts.factors {
		extend([]features.Term{t}, nil, i+1)
	}
	slices.SortStableFunc(all, func(a, b features.Feature) int { return len(a.Num) + len(a.Den) - len(b.Num) - len(b.Den) })
	return all
}
