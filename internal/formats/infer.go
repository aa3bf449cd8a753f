package formats

import (
	"fmt"
	"math"
	"slices"
	"strings"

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
	type place struct{ sample, measurement int32 }
	places := map[string][]place{} // found in one pass, as there may be thousands of backends
	for i, s := range samples {
		for j, m := range s.Measurements {
			places[m.Backend] = append(places[m.Backend], place{int32(i), int32(j)})
		}
	}
	backends := make([]profile.Backend, len(names))
	var own []profile.Sample
	for i, name := range slices.Sorted(slices.Values(names)) {
		own = own[:0]
		for _, at := range places[name] {
			s := &samples[at.sample]
			own = append(own, profile.Sample{Shape: s.Shape, Measurements: s.Measurements[at.measurement:][:1]})
		}
		backends[i] = profile.Backend{Name: name, Rule: inferRule(cells(name, own)), Inferred: true}
	}
	return backends
}

// cells returns the shapes on which a backend has a time, and those that it refused.
func cells(backend string, samples []profile.Sample) (filled, empty []conv.Shape) {
	for _, s := range samples {
		if m, _ := s.Of(backend); m.Status == profile.OK || m.Status == profile.LowerBound {
			filled = append(filled, s.Shape)
		} else if m.Status == profile.Unsupported {
			empty = append(empty, s.Shape)
		}
	}
	return filled, empty
}

// StrictRule is for code that must never name a backend in vain. It adds to an
// inferred rule that the shape is of a kind on which the backend has been seen to run.
func StrictRule(b profile.Backend, samples []profile.Sample) conv.Rule {
	filled, empty := cells(b.Name, samples)
	rule := slices.Clone(b.Rule)
	if len(filled) == 0 {
		return rule
	}
	for _, c := range conditionsMetBy(filled) {
		field, op, _ := c.Parts()
		isRelation := slices.Contains(usualRelations, c.String())
		isSize := field == "n" || field == "groups" && op != "==" || (field == "ph" || field == "pw") && !isRelation
		// A backend with no empty cell has shown no limit, but for the kinds that the table lacks.
		explains, untested := countExcluded(conv.Rule{c}, empty) > 0, !isSize && op != ">=" && (op == "==" || len(empty) > 0)
		if (explains && !isSize || untested) && !slices.Contains(rule, c) {
			rule = append(rule, c)
		}
	}
	return rule
}

// twins pairs the fields of the two axes, which a backend nearly always limits alike.
var twins = strings.NewReplacer("h", "w", "w", "h", "pb", "pr", "pr", "pb")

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
		if i := slices.IndexFunc(candidates, func(c conv.Condition) bool { return c != best[0] && c.String() == twins.Replace(best[0].String()) }); i >= 0 {
			best = conv.Rule{best[0], candidates[i]}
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
