package train

import (
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/convtune/convtune/features"
	"github.com/convtune/convtune/internal/decide/operator"
	"github.com/convtune/convtune/internal/decide/stats"
	"github.com/convtune/convtune/internal/text/expr"
	"github.com/convtune/convtune/profile"
)

const (
	maxDerivedWork = 24
	maxWorkFactors = 12 // as for any feature
	maxRatios      = 60
	// fewValues is the most that a field can have, over many rows, and be taken for a choice, not a size.
	fewValues = 8
)

// derivePrior knows nothing but the fields, and finds the rest in the rows.
func derivePrior(declaration *profile.Operator, rows []*row) *prior {
	p := &prior{op: operator.For(declaration)}
	terms, sample := p.op.Terms(), first(rows, segmentRows)
	var sizes, size []features.Term
	for t := range features.Term(terms.Len()) {
		values := make([]float64, len(sample))
		for i, r := range sample {
			values[i] = r.terms[t]
		}
		slices.Sort(values)
		v, _ := terms.Scope().Lookup(terms.Name(t))
		isField := v.Formula == expr.Expr{}
		if isField {
			p.fields = append(p.fields, p.term(t))
		}
		if values[0] == values[len(values)-1] {
			continue
		}
		switch p.segmentTests = append(p.segmentTests, atMost(p.term(t), values[0])...); {
		case !terms.Positive(t):
			continue
		case isField:
			size = append(size, t)
		default:
			p.rounded = append(p.rounded, t)
		}
		sizes, p.segmentTests = append(sizes, t), append(p.segmentTests, atMost(p.term(t), quantileEdges(values, 5)...)...)
	}
	for i, a := range size {
		for _, b := range size[:i] {
			p.ratios = append(p.ratios, terms.Feature([]features.Term{b, a}, nil), terms.Feature([]features.Term{b}, []features.Term{a}))
		}
	}
	p.ratios = first(p.ratios, maxRatios)
	p.ranges = append(slices.Clip(p.fields), terms.Feature(first(size, maxWorkFactors), nil))
	p.work = findWork(terms, sample, sizes, p.size())
	p.starts, p.vary = slices.Concat(first(p.work[1:], 8), first(p.ratios, 6)), newVariation(declaration, rows).of
	return p
}

// findWork returns the products of terms that the backends' times are most nearly linear in.
// It adds one at a time, which is the one that best matches what a fit leaves of some backend's times.
func findWork(terms *features.Vocabulary, rows []*row, sizes []features.Term, size features.Feature) []features.Feature {
	work, backends := []features.Feature{terms.Feature(nil, nil)}, len(rows[0].cells)
	if len(size.Num) > 0 {
		work = append(work, size)
	}
	for turn, inVain := 0, 0; len(work) < maxDerivedWork && inVain < backends; turn++ {
		inVain++
		all := observe(rows, turn%backends, work, nil)
		if len(all) < minSegmentRows {
			continue
		}
		rates := evenRates(all)
		for range 3 {
			rates = equations(all, rates).solve(rates)
		}
		residuals := make([]float64, len(all))
		for i, o := range all {
			residuals[i] = max(1-floats.Dot(rates, o.work)/o.us, -1)
		}
		// match is the cosine between the residuals and a product, both relative to the time.
		match := func(e exponents) float64 {
			f, dot, square := e.feature(terms), 0.0, 0.0
			for i, o := range all {
				x := f.Value(o.terms) / o.us
				dot, square = dot+x*residuals[i], square+x*x
			}
			return dot / math.Sqrt(square) / floats.Norm(residuals, 2)
		}
		best, score := exponents{}, 2/math.Sqrt(float64(len(all))) // chance gives less
		for _, f := range work {
			e, s := climb(exponentsOf(f), sizes, match)
			if s > score && !slices.ContainsFunc(work, func(known features.Feature) bool { return exponentsOf(known) == e }) {
				best, score = e, s
			}
		}
		if best != (exponents{}) {
			work, inVain = append(work, best.feature(terms)), 0
		}
	}
	return work
}

// climb adds or drops one factor of a product at a time, for as long as that raises its score.
func climb(from exponents, factors []features.Term, score func(exponents) float64) (best exponents, highest float64) {
	for best, highest = from, math.Inf(-1); ; from = best {
		for _, t := range factors {
			for _, step := range [...]int8{1, -1} {
				e := from
				if e[t] += step; e[t] < 0 || e[t] > 3 || e.factors() > maxWorkFactors {
					continue
				}
				if s := score(e); s > highest {
					best, highest = e, s
				}
			}
		}
		if best == from {
			return best, highest
		}
	}
}

// variation makes up shapes that are distributed like some rows.
type variation struct {
	names     []string
	low, high []int
	isSize    []bool
	twins     [][]int // by field: the earlier ones that it often equals, as a width does a height
}

func newVariation(declaration *profile.Operator, rows []*row) *variation {
	v := &variation{names: declaration.FieldNames()}
	columns := make([][]int, len(v.names))
	for _, r := range rows {
		for i, value := range r.shape.Values() {
			columns[i] = append(columns[i], value)
		}
	}
	for i, column := range columns {
		distinct := slices.Compact(slices.Sorted(slices.Values(column)))
		v.low, v.high = append(v.low, distinct[0]), append(v.high, distinct[len(distinct)-1])
		v.isSize, v.twins = append(v.isSize, len(distinct) > fewValues), append(v.twins, nil)
		for j, other := range columns[:i] {
			equal := 0
			for row := range column {
				equal += int(bit(column[row] == other[row]))
			}
			if 4*equal > len(rows)*(1+2*int(bit(!v.isSize[i]))) { // choices are often equal by chance
				v.twins[i] = append(v.twins[i], j)
			}
		}
	}
	return v
}

func (v *variation) of(parent *row, rows []*row, rng *rand.Rand) profile.Shape {
	was, values, donor := parent.shape.Values(), parent.shape.Values(), rows[rng.IntN(len(rows))].shape.Values()
	for i := range values {
		if twin := slices.IndexFunc(v.twins[i], func(j int) bool { return was[j] == was[i] }); twin >= 0 {
			values[i] = values[v.twins[i][twin]]
			continue
		}
		if rng.Float64() < borrowSize {
			values[i] = donor[i]
		}
		if random := (stats.Rand{Rand: rng}); v.isSize[i] && values[i] > 0 && random.Chance(60) {
			if resized := random.Resize(values[i]); v.low[i] <= resized && resized <= v.high[i] {
				values[i] = resized
			}
		}
	}
	return profile.NewFields(v.names, values)
}
