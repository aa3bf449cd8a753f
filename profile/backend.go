package profile

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/text/expr"
)

// Backend is one implementation of an operator.
//
// One that has Params stands for all its configurations. Each of those is a Backend
// too, without parameters, and has a name such as gemm:mr=4:kc=64. Measurements, pins
// and models name configurations.
type Backend struct {
	Name     string    `json:"name"`
	Version  string    `json:"version,omitempty"`  // a change makes its measurements stale
	Rule     conv.Rule `json:"rule,omitempty"`     // the shapes that it supports; empty for all
	Inferred bool      `json:"inferred,omitempty"` // it comes from an imported table, so any Rule is a guess
	Params   Params    `json:"params,omitempty"`   // which Rule and Workspace may name
	// Sparse means that its table lists only the fastest of similar backends, as a
	// MIOpen find-db does. Where it is unsupported, it may merely have lost.
	Sparse bool `json:"sparse,omitempty"`
	// Learned is what a model learned from the backend's refusals. Like an inferred
	// Rule it is a guess: where it fails, the backend is ranked as a last resort.
	Learned conv.Rule `json:"learned,omitempty"`
	// Workspace is the working memory of a run, in bytes.
	Workspace conv.Expression `json:"workspace,omitzero"`
}

// check reports a name in the rules or the workspace that has no meaning, or two.
func (b Backend) check(scope *expr.Scope) error {
	var names []string
	for _, param := range b.Params {
		if v, clash := scope.Lookup(param.Name); clash {
			return fmt.Errorf("a parameter can't be called %s, which is the shape's %s", v.Name, v.Doc)
		}
		names = append(names, param.Name)
	}
	return cmp.Or(checkNames(scope.Checker(names...), b.Workspace, slices.Concat(b.Rule, b.Learned)), b.Params.check())
}

// Conditions returns those that the backend certainly needs, and those that it is only thought to need.
func (b Backend) Conditions() (declared, guessed conv.Rule) {
	if b.Inferred {
		return nil, slices.Concat(b.Rule, b.Learned)
	}
	return b.Rule, b.Learned
}

// Configure returns the configuration that has these values, in the order of Params.
// It is not valid if the rule then allows no shape at all, as mr*nv<=12 may not.
func (b Backend) Configure(values []int64) (configuration Backend, valid bool) {
	if len(b.Params) == 0 {
		return b, true
	}
	value := func(name string) expr.Expr {
		if i := b.Params.index(name); i >= 0 {
			return expr.Int(values[i])
		}
		return expr.Var(name)
	}
	c := Backend{Name: b.Name, Version: b.Version, Workspace: conv.Expression(expr.Expr(b.Workspace).Replace(value))}
	for i, param := range b.Params {
		c.Name += ":" + param.Name + "=" + strconv.FormatInt(values[i], 10)
	}
	for _, condition := range b.Rule {
		if e := expr.Expr(condition).Replace(value); e.Op() != expr.Number {
			c.Rule = append(c.Rule, conv.Condition(e))
		} else if e.Int() == 0 {
			return c, false
		}
	}
	return c, true
}

// Configurations yields the valid ones. A backend without parameters is its own.
func (b Backend) Configurations() iter.Seq[Backend] {
	return func(yield func(Backend) bool) {
		values := make([]int64, len(b.Params))
		for n := range b.Params.Count() {
			for i, param := range slices.Backward(b.Params) {
				values[i], n = param.Values[n%len(param.Values)], n/len(param.Values)
			}
			if c, valid := b.Configure(values); valid && !yield(c) {
				return
			}
		}
	}
}

// Supports reports whether the rule of any configuration allows a shape.
func (b Backend) Supports(s Shape) bool {
	_, ok := b.FirstFor(s)
	return ok
}

// FirstFor returns the first configuration whose rule allows a shape, if there is one.
func (b Backend) FirstFor(s Shape) (Backend, bool) {
	if len(b.Params) == 0 {
		return b, Allows(b.Rule, s)
	}
	// Only the parameters that a condition names are worth varying.
	varied := b
	varied.Params = make(Params, len(b.Params))
	for i, param := range b.Params {
		varied.Params[i] = Param{param.Name, param.Values[:1]}
	}
	for i, c := range b.Rule {
		general := true
		for name := range expr.Expr(c).Names() {
			if j := b.Params.index(name); j >= 0 {
				general, varied.Params[j] = false, b.Params[j]
			}
		}
		if general && !Allows(b.Rule[i:i+1], s) {
			return Backend{}, false
		}
	}
	for c := range varied.Configurations() {
		if Allows(c.Rule, s) {
			return c, true
		}
	}
	return Backend{}, false
}

// Has reports whether name is that of one of the backend's configurations, as [Backend.Configure] spells it.
func (b Backend) Has(name string) bool {
	rest, ok := strings.CutPrefix(name, b.Name)
	if !ok {
		return false
	}
	for _, param := range b.Params {
		var key, text string
		if rest, ok = strings.CutPrefix(rest, ":"); !ok {
			return false
		}
		key, rest, _ = strings.Cut(rest, "=")
		text, _, _ = strings.Cut(rest, ":")
		v, err := strconv.ParseInt(text, 10, 64)
		if rest = rest[len(text):]; key != param.Name || err != nil || !slices.Contains(param.Values, v) {
			return false
		}
	}
	return rest == ""
}

// Configuration returns the valid one of the given name, whose parameters may be in any order.
func (b Backend) Configuration(name string) (Backend, bool) {
	if len(b.Params) == 0 || !strings.HasPrefix(name, b.Name+":") {
		return b, len(b.Params) == 0 && name == b.Name
	}
	backend, given := SplitName(name)
	values := make([]int64, len(b.Params))
	for i, param := range b.Params {
		v, ok := given[param.Name]
		if values[i] = v; !ok || !slices.Contains(param.Values, v) {
			return Backend{}, false
		}
	}
	c, valid := b.Configure(values)
	return c, valid && backend == b.Name && len(given) == len(values)
}

// SplitName takes a configuration's name apart. Any other name has no parameters.
func SplitName(name string) (backend string, params map[string]int64) {
	backend, rest, found := strings.Cut(name, ":")
	if !found {
		return name, nil
	}
	params = map[string]int64{}
	for item := range strings.SplitSeq(rest, ":") {
		key, text, _ := strings.Cut(item, "=")
		v, err := strconv.ParseInt(text, 10, 64)
		if _, twice := params[key]; twice || err != nil || key == "" {
			return name, nil
		}
		params[key] = v
	}
	return backend, params
}

// Selects reports whether a user's pattern takes in the named backend or configuration.
// So gemm selects all of that backend's configurations, and gemm:mr=4 some.
func Selects(pattern, name string) bool {
	if pattern == name || !strings.Contains(name, ":") {
		return pattern == name
	}
	wanted, values := SplitName(pattern)
	backend, params := SplitName(name)
	for key, v := range values {
		if other, ok := params[key]; !ok || other != v {
			return false
		}
	}
	return wanted == backend
}

// Narrow returns the backend with only the values that some of a user's patterns
// [Selects], and whether any does. The error is for a value that it does not have.
func (b Backend) Narrow(patterns []string) (narrowed Backend, selected bool, err error) {
	narrowed = b
	narrowed.Params = slices.Clone(b.Params)
	var wanted []map[string]int64
	for _, pattern := range patterns {
		name, values := SplitName(pattern)
		if Selects(pattern, b.Name) {
			return b, true, nil
		} else if name != b.Name {
			continue
		}
		for key, v := range values {
			if i := b.Params.index(key); i < 0 || !slices.Contains(b.Params[i].Values, v) {
				return b, false, fmt.Errorf("%.100s is not a configuration of %s, whose parameters are %q", pattern, b.Name, b.Params)
			}
		}
		wanted = append(wanted, values)
	}
	for i, param := range b.Params {
		narrowed.Params[i].Values = slices.DeleteFunc(slices.Clone(param.Values), func(v int64) bool {
			return !slices.ContainsFunc(wanted, func(values map[string]int64) bool { other, ok := values[param.Name]; return !ok || other == v })
		})
	}
	return narrowed, len(wanted) > 0, nil
}
