package train

import (
	"slices"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/decide/refusal"
	"github.com/convtune/convtune/internal/text/expr"
	"github.com/convtune/convtune/profile"
)

// withLearnedRules returns the backends with what rows show of where they can't run.
func withLearnedRules(op *profile.Operator, backends []profile.Backend, rows []*row) []profile.Backend {
	backends = slices.Clone(backends)
	shapes := make([]profile.Shape, len(rows))
	for i, r := range rows {
		shapes[i] = r.shape
	}
	rules := refusal.Learn(op, shapes, len(backends), func(i, b int) refusal.Outcome {
		switch c := rows[i].cells[b]; {
		case c.hasTime():
			return refusal.Ran
		case (c.cannotRun() || c.state == unlisted) && profile.Allows(backends[b].Rule, shapes[i]):
			return refusal.Refused
		}
		return refusal.Untried
	})
	for b, rule := range rules {
		if backends[b].Sparse { // alternatives there mostly describe where it lost
			rule = slices.DeleteFunc(rule, func(c conv.Condition) bool { return expr.Expr(c).Op() == expr.Or })
		}
		backends[b].Learned = rule
	}
	return backends
}

// allRules returns each backend's conditions, declared or not, in a form that is quick to test.
func allRules(op *profile.Operator, backends []profile.Backend) []conv.Rule {
	scope, rules := op.Scope(), make([]conv.Rule, len(backends))
	for b, backend := range backends {
		for _, c := range slices.Concat(backend.Rule, backend.Learned) {
			rules[b] = append(rules[b], conv.Condition(scope.Bind(expr.Expr(c))))
		}
	}
	return rules
}

// forTrees returns the rows that a tree can learn from, without the refusals that
// a rule explains. Those cost nothing, as a model passes over the backend.
func forTrees(rows []*row, op *profile.Operator, backends []profile.Backend) []*row {
	rules := allRules(op, backends)
	kept, _ := partition(rows, (*row).hasBest)
	for i, r := range kept {
		for b, c := range r.cells {
			if !c.cannotRun() || profile.Allows(rules[b], r.shape) {
				continue
			}
			if kept[i] == r {
				kept[i] = new(*r)
				kept[i].cells = slices.Clone(r.cells)
			}
			kept[i].cells[b] = cell{}
		}
	}
	return kept
}
