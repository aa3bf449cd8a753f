package refusal

import (
	"cmp"
	"math"
	"slices"

	"github.com/convtune/convtune/internal/text/expr"
)

const (
	beamWidth   = 10
	maxLiterals = 8 // in a clause
	maxFactors  = 6 // in a product
	factorCost  = 1 // in bits, besides the variable's
)

// search looks for one clause.
type search struct {
	*table
	all          rows
	ran, refused int
	best         candidate // of those that exclude no run
}

// candidate is a clause, with the numbers of rows that it excludes.
type candidate struct {
	clause
	ran, refused int
	saving       float64
}

func newSearch(t *table, all rows) *search {
	return &search{table: t, all: all, ran: all.ran.count(), refused: all.refused.count(), best: candidate{saving: math.Inf(-1)}}
}

// gain returns the bits saved in saying which rows were refused, by setting some apart. It
// is minus the log of the chance that so many of those would be refusals, if refusals were random.
func (s *search) gain(ran, refused int) float64 {
	if refused*s.ran <= ran*s.refused {
		return 0
	}
	bits := func(a, b int) float64 { return s.logFactorials[a+b] - s.logFactorials[a] - s.logFactorials[b] }
	return bits(s.ran, s.refused) - bits(ran, refused) - bits(s.ran-ran, s.refused-refused)
}

func (s *search) judge(c clause) candidate {
	r := c.excluded(s.all)
	ran, refused := r.ran.count(), r.refused.count()
	return candidate{c, ran, refused, s.gain(ran, refused) - c.cost()}
}

// run returns the best clause that it finds.
func (s *search) run() candidate {
	if s.ran == 0 || s.refused == 0 {
		return s.best
	}
	beam := []candidate{s.judge(nil)}
	for range maxLiterals {
		var next []candidate
		for i, c := range beam {
			next = s.extend(c.clause, next)
			if i < 3 {
				s.bound(c.clause)
			}
		}
		beam = next
	}
	return s.polish()
}

// polish drops or replaces literals of the best clause, since each was chosen without regard to the later ones.
func (s *search) polish() candidate {
	for last := math.Inf(-1); s.best.saving > last; {
		last = s.best.saving
		c := s.best.clause
		for i := range c {
			rest := slices.Delete(slices.Clone(c), i, i+1)
			if shorter := s.judge(rest); len(rest) > 0 && shorter.ran == 0 && shorter.saving > s.best.saving {
				s.best = shorter
			}
			s.extend(rest, nil)
			s.bound(rest)
		}
	}
	s.best.clause = s.cautious(s.best.clause, s.all)
	return s.best
}

// extend tries each literal after c. It keeps the best finished clause, and returns
// the beam with the most promising of those that still exclude a run.
func (s *search) extend(c clause, beam []candidate) []candidate {
	within := c.excluded(s.all)
	ran, refused, cost := within.ran.count(), within.refused.count(), c.cost()
	try := func(l literal, opposite bool, next candidate) {
		next.saving = s.gain(next.ran, next.refused) - cost - l.cost
		finished := next.ran == 0
		switch {
		case next.ran == ran, s.gain(0, next.refused)-cost-l.cost <= max(s.best.saving, 0):
			return // nothing could come of it
		case !finished && len(beam) == beamWidth && next.saving <= beam[beamWidth-1].saving:
			return
		case opposite:
			l = l.not()
		}
		if next.clause = append(slices.Clip(c), l); finished {
			s.best = next
		} else {
			beam = insert(beam, next)
		}
	}
	for _, l := range s.literals {
		ranIn, refusedIn := within.ran.countIn(l.rows), within.refused.countIn(l.rows)
		try(l, false, candidate{ran: ran - ranIn, refused: refused - refusedIn})
		try(l, true, candidate{ran: ranIn, refused: refusedIn})
	}
	return beam
}

// insert keeps the beam in order. Equal counts nearly always mean the same clause in another form.
func insert(beam []candidate, c candidate) []candidate {
	if i := slices.IndexFunc(beam, func(other candidate) bool { return other.ran == c.ran && other.refused == c.refused }); i < 0 {
		beam = append(beam, c)
	} else if c.saving > beam[i].saving {
		beam[i] = c
	}
	slices.SortStableFunc(beam, func(a, b candidate) int { return cmp.Compare(b.saving, a.saving) })
	return beam[:min(len(beam), beamWidth)]
}

// limit is a bound on a product of variables, at the furthest value that ran.
type limit struct {
	factors []*variable
	op      expr.Op // Le or Ge
	value   float64
	cost    float64
	saving  float64
}

// bound tries to finish c with a limit. There are too many products to list, so it
// adds, replaces or drops a factor for as long as that helps.
func (s *search) bound(c clause) {
	within := c.excluded(s.all)
	if s.gain(0, within.refused.count())-c.cost()-boundCost <= max(s.best.saving, 0) {
		return
	}
	ran, refused := slices.Collect(within.ran.rows()), slices.Collect(within.refused.rows())
	for _, op := range [...]expr.Op{expr.Le, expr.Ge} {
		best := limit{saving: math.Inf(-1)}
		for last := math.NaN(); best.saving != last && len(ran) > 0; {
			last = best.saving
			factors := best.factors
			for i := range min(len(factors)+1, maxFactors) {
				rest := slices.Concat(factors[:i], factors[min(i+1, len(factors)):])
				if l := s.bestLimit(rest, op, ran, refused); l.saving > best.saving {
					best = l
				}
			}
		}
		if best.factors != nil && best.saving-c.cost() > s.best.saving {
			s.best = s.judge(append(slices.Clip(c), s.literal(best)))
		}
	}
}

// bestLimit tries the product of some factors, alone and with each variable.
func (s *search) bestLimit(factors []*variable, op expr.Op, ran, refused []int) limit {
	best, products := limit{saving: math.Inf(-1)}, s.products(factors)
	sign := map[expr.Op]float64{expr.Le: 1, expr.Ge: -1}[op]
	for row := range products {
		products[row] *= sign
	}
	try := func(factors []*variable, values []float64) {
		furthest, beyond := math.Inf(-1), 0
		for _, row := range ran {
			if value := products[row] * values[row]; value > furthest {
				furthest = value
			}
		}
		for _, row := range refused {
			if products[row]*values[row] > furthest {
				beyond++
			}
		}
		l := limit{factors: factors, op: op, value: sign * furthest, cost: boundCost}
		for _, v := range factors {
			l.cost += v.cost + factorCost
		}
		// Larger numbers are not exact.
		if l.saving = s.gain(0, beyond) - l.cost; l.saving > best.saving && math.Abs(furthest) < 1<<53 {
			best = l
		}
	}
	if len(factors) > 0 {
		try(factors, s.products(nil))
	}
	for _, v := range s.variables {
		if v.least > 0 && v.Op() == expr.Name || len(factors) == 0 {
			try(append(slices.Clip(factors), v), v.values)
		}
	}
	return best
}

func (t *table) products(factors []*variable) []float64 {
	products := slices.Repeat([]float64{1}, t.rows)
	for _, v := range factors {
		for row, value := range v.values {
			products[row] *= value
		}
	}
	return products
}

func (t *table) literal(l limit) literal {
	e, products := l.factors[0].Expr, t.products(l.factors)
	for _, v := range l.factors[1:] {
		e = expr.Mul.Of(e, v.Expr)
	}
	holds := func(row int) bool { return products[row] == l.value || (products[row] < l.value) == (l.op == expr.Le) }
	return literal{l.op.Of(e, expr.Int(int64(l.value))), where(t.rows, holds), l.cost}
}
