package overrides

import (
	"slices"
	"sort"

	"github.com/convtune/convtune/features"
)

const maxFactors = 3

// plainTerms are those that a maintainer has at hand. The first few are tested only alone.
var plainTerms = mustParse("transposed*dilation*kh*stride*n*groups*cin*cout*c*ow*pixels*taps").Num

func mustParse(text string) features.Feature {
	f, err := features.Parse(text)
	if err != nil {
		panic(err)
	}
	return f
}

const aloneTerms = 3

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
func newColumns(shapes []features.Values) (columns []column) {
	seen := map[string]bool{}
	for _, f := range candidateFeatures() {
		c := newColumn(f, shapes)
		if slices.Min(c.bins) < slices.Max(c.bins) && !seen[string(c.bins)] {
			seen[string(c.bins)], columns = true, append(columns, c)
		}
	}
	return columns
}

func candidateFeatures() (all []features.Feature) {
	var extend func(f features.Feature, from int)
	extend = func(f features.Feature, from int) {
		if all = append(all, f); len(f.Num)+len(f.Den) == maxFactors {
			return
		}
		for i := from; i < len(plainTerms); i++ {
			extend(features.Feature{Num: append(slices.Clip(f.Num), plainTerms[i]), Den: f.Den}, i+1)
			extend(features.Feature{Num: f.Num, Den: append(slices.Clip(f.Den), plainTerms[i])}, i+1)
		}
	}
	for i, term := range plainTerms {
		if f := (features.Feature{Num: []features.Term{term}}); i < aloneTerms {
			all = append(all, f)
		} else {
			extend(f, i+1)
		}
	}
	slices.SortStableFunc(all, func(a, b features.Feature) int { return len(a.Num) + len(a.Den) - len(b.Num) - len(b.Den) })
	return all
}
