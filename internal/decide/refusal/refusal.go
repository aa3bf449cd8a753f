// Package refusal learns where a backend can't run, from the shapes that it ran and refused.
//
// A rule is a list of clauses, such as m%8==0 || kh==1. Each holds for every shape that
// ran, and fails for more refused ones than chance would explain. Clauses are found
// one at a time, by beam search, and judged by minimum description length.
package refusal

import (
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/convtune/convtune/internal/text/expr"
)

const (
	maxShapes  = 8192 // of a backend; a limit that none of so many meets is too rare to matter
	maxClauses = 32
	// minSaving is the bits that a clause must save. Random refusals give one
	// that saves so many with a chance of less than 2^-minSaving.
	minSaving = 5
)

// Outcome is what came of a backend on a shape.
type Outcome uint8

// The outcomes.
const (
	Untried Outcome = iota
	Ran
	Refused
)

// learn returns the clauses of each backend.
func (in space) learn(shapes int, fieldsOf func(shape int) []int64, backends int, outcome func(shape, backend int) Outcome) [][]expr.Expr {
	rules := make([][]expr.Expr, backends)
	refusing, used := evidence(shapes, backends, outcome)
	if len(refusing) == 0 {
		return rules
	}
	fields := make([][]int64, len(used))
	for row, shape := range used {
		fields[row] = fieldsOf(shape)
	}
	t := newTable(in, fields)
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for _, b := range refusing {
		group.Go(func() error {
			with := func(o Outcome) rowSet { return where(t.rows, func(row int) bool { return outcome(used[row], b) == o }) }
			for _, c := range t.learn(rows{with(Ran), with(Refused)}) {
				rules[b] = append(rules[b], t.conditions(c)...)
			}
			return nil
		})
	}
	_ = group.Wait() // no call fails
	return rules
}

// evidence returns the backends that refuse anything, and the shapes to learn their rules from.
func evidence(shapes, backends int, outcome func(shape, backend int) Outcome) (refusing, used []int) {
	needed := make([]bool, shapes)
	for b := range backends {
		var tried []int
		for shape := 0; shape < shapes && len(tried) < maxShapes; shape++ {
			if outcome(shape, b) != Untried {
				tried = append(tried, shape)
			}
		}
		if slices.ContainsFunc(tried, func(shape int) bool { return outcome(shape, b) == Refused }) {
			refusing = append(refusing, b)
			for _, shape := range tried {
				needed[shape] = true
			}
		}
	}
	return refusing, slices.Collect(where(shapes, func(shape int) bool { return needed[shape] }).rows())
}

// rows are some of those that a backend tried.
type rows struct{ ran, refused rowSet }

// clause holds where any of its literals does.
type clause []literal

// excluded returns the rows in which the clause fails.
func (c clause) excluded(r rows) rows {
	for _, l := range c {
		r = rows{r.ran.andNot(l.rows), r.refused.andNot(l.rows)}
	}
	return r
}

func (c clause) cost() (bits float64) {
	for _, l := range c {
		bits += l.cost
	}
	return bits
}

// learn keeps adding the clause that best explains the refusals that are left.
func (t *table) learn(all rows) (rule []clause) {
	unexplained := func(rule []clause) rows {
		r := all
		for _, c := range rule {
			r.refused = r.refused.andNot(c.excluded(r).refused)
		}
		return r
	}
	for len(rule) < maxClauses {
		best := newSearch(t, unexplained(rule)).run()
		if best.saving < minSaving {
			break
		}
		rule = append(rule, best.clause)
	}
	// An early clause may have strained to explain what later ones do, or be needless.
	for i := 0; i < len(rule) && len(rule) > 1; i++ {
		others := slices.Delete(slices.Clone(rule), i, i+1)
		s := newSearch(t, unexplained(others))
		s.best = s.judge(rule[i])
		if best := s.polish(); best.saving >= 0 {
			rule[i] = best.clause
		} else {
			rule, i = others, i-1
		}
	}
	return rule
}
