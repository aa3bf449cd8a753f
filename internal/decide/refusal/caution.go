package refusal

import (
	"slices"

	"github.com/convtune/convtune/internal/text/expr"
)

// cautious narrows each literal of a clause to what the shapes that ran need of it.
func (t *table) cautious(c clause, all rows) clause {
	c = slices.Clone(c)
	for i, l := range c {
		needed := slices.Collect(slices.Concat(c[:i], c[i+1:]).excluded(all).ran.rows())
		if len(needed) == 0 {
			continue
		}
		x, y := l.Args()
		op, isBound := map[expr.Op]expr.Op{expr.Le: expr.Le, expr.Gt: expr.Ge}[l.Op()]
		if fixed, ok := t.fixed(l, needed); ok {
			c[i] = fixed
		} else if v := t.variable(x); isBound && v != nil && y.Op() == expr.Number {
			low, high := v.span(needed)
			c[i] = t.literal(limit{factors: []*variable{v}, op: op, value: map[expr.Op]float64{expr.Le: high, expr.Ge: low}[op], cost: l.cost})
		}
	}
	return c
}

// fixed states the values of a literal's variables, if each has only one in some rows.
// So groups==dh, which is short but a coincidence, becomes groups==1 && dh==1.
func (t *table) fixed(l literal, rows []int) (literal, bool) {
	result := literal{rows: l.rows, cost: l.cost}
	for _, name := range slices.Compact(slices.Sorted(l.Names())) {
		v := t.variable(expr.Var(name))
		if v == nil {
			return l, false
		}
		low, high := v.span(rows)
		if low != high {
			return l, false
		}
		result.Expr = and(result.Expr, expr.Eq.Of(v.Expr, expr.Int(int64(low))))
		result.rows = result.rows.and(where(t.rows, func(row int) bool { return v.values[row] == low }))
	}
	return result, true
}

// conditions spells a clause out. A literal of one field is repeated for the
// field's twins, since the rows can't tell which of them matters.
func (t *table) conditions(c clause) []expr.Expr {
	var either expr.Expr
	for i, l := range c {
		parts := t.withTwins(l.Expr)
		if len(c) == 1 {
			return parts
		}
		var all expr.Expr
		for _, part := range parts {
			all = and(all, part)
		}
		if i > 0 {
			all = expr.Or.Of(either, all)
		}
		either = all
	}
	return []expr.Expr{either}
}

// withTwins returns comparisons that must all hold.
func (t *table) withTwins(e expr.Expr) []expr.Expr {
	if x, y := e.Args(); e.Op() == expr.And {
		return append(t.withTwins(x), t.withTwins(y)...)
	}
	parts, names := []expr.Expr{e}, slices.Collect(e.Names())
	if v := t.variable(expr.Var(names[0])); v != nil && len(names) == 1 {
		for _, twin := range v.twins {
			parts = append(parts, e.Replace(func(string) expr.Expr { return twin }))
		}
	}
	return parts
}

// and joins two conditions, of which the first may be none.
func and(x, y expr.Expr) expr.Expr {
	if x == (expr.Expr{}) {
		return y
	}
	return expr.And.Of(x, y)
}
