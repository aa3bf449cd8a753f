package formats

import (
	"fmt"
	"math"
	"slices"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/profile"
)

// A condition is adopted if chance would leave so many cells empty less often than this.
const significance = 1e-3

// Backends are commonly limited by these relations, and by bounds on these fields.
var (
	usualRelations = []string{"cin==1", "cout==1", "kh==kw", "sh==sw", "ph<kh", "pw<kw", "pb==ph", "pr==pw"}
	usualBounds    = []string{"transposed", "groups", "dh", "dw", "sh", "sw", "kh", "kw", "ph", "pw", "n"}
)

// InferBackends guesses each backend's support rule from the samples in which
// it has a time. A rule allows every one of those, and excludes only kinds of
// shape that lack a time too consistently for chance.
func InferBackends(names []string, samples []profile.Sample) []profile.Backend {
	backends := make([]profile.Backend, len(names))
	for i, name := range slices.Sorted(slices.Values(names)) {
		var filled, empty []conv.Shape
		for _, s := range samples {
			if _, ok := s.Of(name); ok {
				filled = append(filled, s.Shape)
			} else if len(s.Measurements) > 0 {
				empty = append(empty, s.Shape)
			}
		}
		backends[i] = profile.Backend{Name: name, Rule: inferRule(filled, empty), Inferred: true}
	}
	return backends
}

// inferRule keeps adding the condition that explains most of the empty cells left.
func inferRule(filled, empty []conv.Shape) (rule conv.Rule) {
	if len(filled) == 0 || len(empty) == 0 {
		return nil
	}
	candidates := conditionsMetBy(filled)
	for len(empty) > 0 {
		var best conv.Rule
		explained := 0
		for i := range candidates {
			if n := countExcluded(candidates[i:i+1], empty); n > explained {
				best, explained = candidates[i:i+1], n
			}
		}
		emptyShare := float64(len(empty)) / float64(len(empty)+len(filled))
		if math.Pow(emptyShare, float64(explained)) > significance {
			break
		}
		rule = append(rule, best...)
		empty = slices.DeleteFunc(empty, func(s conv.Shape) bool { return !best.Allows(s) })
	}
	return rule
}

// conditionsMetBy returns the usual conditions, as tight as the shapes allow.
func conditionsMetBy(shapes []conv.Shape) conv.Rule {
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

func countExcluded(rule conv.Rule, shapes []conv.Shape) (n int) {
	for _, s := range shapes {
		if !rule.Allows(s) {
			n++
		}
	}
	return n
}
