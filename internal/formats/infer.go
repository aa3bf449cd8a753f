package formats

import (
	"fmt"
	"slices"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/decide/refusal"
	"github.com/convtune/convtune/internal/decide/stats"
	"github.com/convtune/convtune/profile"
)

// Backends are commonly limited by these relations, and by bounds on these fields.
var (
	usualRelations = []string{"cin==1", "cout==1", "kh==kw", "sh==sw", "ph<kh", "pw<kw", "pb==ph", "pr==pw"}
	usualBounds    = []string{"transposed", "groups", "dh", "dw", "sh", "sw", "kh", "kw", "ph", "pw", "n"}
)

// InferBackends returns the table's backends, whose rules are left for training to learn.
func (t *Table) InferBackends() (backends []profile.Backend) {
	for _, name := range slices.Sorted(slices.Values(t.Backends)) {
		backends = append(backends, profile.Backend{Name: name, Inferred: true, Sparse: t.Sparse})
	}
	return backends
}

// cells returns the shapes on which a backend has a time, and those that it could not run.
func cells(backend string, samples []profile.Sample) (filled, empty []profile.Shape) {
	for _, s := range samples {
		if m, _ := s.Of(backend); m.Status == profile.OK || m.Status == profile.LowerBound {
			filled = append(filled, s.Key())
		} else if m.Status.Failed() {
			empty = append(empty, s.Key())
		}
	}
	return filled, empty
}

// StrictRule is for code that must never name a backend in vain. It adds to what the
// refusals teach that a convolution is of a kind on which the backend has been seen to run.
func StrictRule(op *profile.Operator, b profile.Backend, samples []profile.Sample) conv.Rule {
	filled, empty := cells(b.Name, samples)
	rule := slices.Clone(b.Rule)
	if len(filled) == 0 {
		return rule
	}
	for _, c := range learnRule(op, filled, empty) {
		if !slices.Contains(rule, c) {
			rule = append(rule, c)
		}
	}
	if op != nil {
		return rule
	}
	for _, c := range conditionsMetBy(filled) {
		field, comparison, _ := c.Parts()
		isRelation := slices.Contains(usualRelations, c.String())
		isSize := field == "n" || field == "groups" && comparison != "==" || (field == "ph" || field == "pw") && !isRelation
		// A backend with no empty cell has shown no limit, but for the kinds that the table lacks.
		explains, untested := countExcluded(conv.Rule{c}, empty) > 0, !isSize && comparison != ">=" && (comparison == "==" || len(empty) > 0)
		if (explains && !isSize || untested) && !slices.Contains(rule, c) {
			rule = append(rule, c)
		}
	}
	return rule
}

func learnRule(op *profile.Operator, filled, empty []profile.Shape) conv.Rule {
	shapes, outcomes := slices.Concat(filled, empty), map[profile.Shape]refusal.Outcome{}
	for _, s := range empty {
		outcomes[s] = refusal.Refused
	}
	for _, s := range filled {
		outcomes[s] = refusal.Ran
	}
	slices.SortFunc(shapes, stats.Shuffled)
	return refusal.Learn(op, shapes, 1, func(i, _ int) refusal.Outcome { return outcomes[shapes[i]] })[0]
}

// conditionsMetBy returns the usual conditions, as tight as the shapes allow.
func conditionsMetBy(shapes []profile.Shape) conv.Rule {
	lowest, highest := shapes[0].Values(), shapes[0].Values()
	for _, s := range shapes {
		for i, v := range s.Values() {
			lowest[i], highest[i] = min(lowest[i], v), max(highest[i], v)
		}
	}
	var texts []string
	for _, field := range usualBounds {
		if i := slices.Index(conv.Columns(), field); lowest[i] == highest[i] {
			texts = append(texts, fmt.Sprint(field, "==", lowest[i]))
		} else {
			texts = append(texts, fmt.Sprint(field, "<=", highest[i]), fmt.Sprint(field, ">=", lowest[i]))
		}
	}
	all, err := conv.ParseRule(append(texts, usualRelations...)...)
	if err != nil {
		panic(err) // the conditions are this file's own
	}
	return slices.DeleteFunc(all, func(c conv.Condition) bool { return countExcluded(conv.Rule{c}, shapes) > 0 })
}

func countExcluded(rule conv.Rule, shapes []profile.Shape) (n int) {
	for _, s := range shapes {
		if !profile.Allows(rule, s) {
			n++
		}
	}
	return n
}
