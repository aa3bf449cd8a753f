package codegen

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/features"
	"github.com/convtune/convtune/internal/text/expr"
)

// TermSet marks some of the terms.
type TermSet [features.NumTerms]bool

// TermsOf returns the terms in a feature, and those that they are computed from.
func TermsOf(feature features.Feature) (set TermSet) {
	needed := map[string]bool{}
	for _, t := range slices.Concat(feature.Num, feature.Den) {
		need(t.String(), needed)
	}
	for t := range set {
		set[t] = needed[features.Term(t).String()]
	}
	return set
}

// need marks a variable, and the terms that it is computed from.
func need(name string, needed map[string]bool) {
	needed[name] = true
	if v, _ := expr.Conv.Lookup(name); !isGiven(name) {
		for other := range v.Formula.Names() {
			if term, _ := expr.Conv.Lookup(other); term.Formula != (expr.Expr{}) {
				need(other, needed)
			}
		}
	}
}

// isGiven reports whether the generated Shape has the variable, as a field or a method.
func isGiven(name string) bool {
	v, _ := expr.Conv.Lookup(name)
	return v.Formula == expr.Expr{} || name == "oh" || name == "ow"
}

// given returns such a variable, in a's type.
func (f *File) given(name string, a Arithmetic) string {
	f.Uses[name] = true
	value := cmp.Or(f.methods[name], f.field(name))
	if end, ok := map[string][2]string{"pb": {"ph", "extra_b"}, "pr": {"pw", "extra_r"}}[name]; ok {
		value = fmt.Sprintf(f.group, f.field(end[0])+" + "+f.field(end[1]))
	}
	return fmt.Sprintf(a.convert, value)
}

// Declare returns the statement that computes a term. The others of its [TermsOf] must be in scope.
func (f *File) Declare(t features.Term, a Arithmetic) string {
	v, _ := expr.Conv.Lookup(t.String())
	return f.declare(v, a)
}

func (f *File) declare(v expr.Variable, a Arithmetic) string {
	formula := func(in Arithmetic, term string) string {
		return expr.Conv.Formula(v, f.syntax(func(name string) string {
			if other, _ := expr.Conv.Lookup(name); other.Formula == (expr.Expr{}) {
				return f.given(name, in)
			}
			return fmt.Sprintf(term, name)
		}))
	}
	var value string
	switch {
	case isGiven(v.Name):
		value = f.given(v.Name, a)
	case a == f.Integers || isExactInFloats(v.Formula):
		value = formula(a, "%s")
	default:
		value = fmt.Sprintf(a.convert, formula(f.Integers, f.truncate))
	}
	return fmt.Sprintf(a.declare, v.Name, value) + f.Comment(v.Doc)
}

// isExactInFloats reports whether a formula only multiplies two variables, or divides
// channels by groups, which leaves no remainder.
func isExactInFloats(formula expr.Expr) bool {
	x, y := formula.Args()
	return x.Op() == expr.Name && (formula.Op() == expr.Mul && y.Op() == expr.Name || formula.Op() == expr.Quo && y == expr.Var("groups"))
}

var helperNames = map[expr.Op]string{expr.Add: "add", expr.Mul: "mul", expr.Quo: "quo", expr.Rem: "rem", expr.Min: "min", expr.Max: "max"}

// syntax returns the language's, and records the helpers that it calls.
func (f *File) syntax(name func(string) string) expr.Syntax {
	return expr.Syntax{
		Operators: f.operators, Floors: f.floors, Name: name,
		Bit: func(condition string) string {
			f.Uses["bit"] = true
			return fmt.Sprintf(f.bit, condition)
		},
		Call: func(op expr.Op, x, y string) string {
			f.Uses[helperNames[op]] = true
			return f.helper(helperNames[op]) + "(" + x + ", " + y + ")"
		},
	}
}

// returnRule returns statements that return whether a rule allows the shape.
func (f *File) returnRule(rule conv.Rule) []string {
	all := expr.Int(1)
	for _, c := range rule {
		all = expr.And.Of(all, expr.Expr(c))
	}
	return f.returning(all, expr.Conv.Condition)
}

// returning declares the variables that e reads, so that it can be returned as its author wrote it.
func (f *File) returning(e expr.Expr, code func(expr.Expr, expr.Syntax) string) (lines []string) {
	needed := map[string]bool{}
	value := code(e, f.syntax(func(name string) string {
		need(name, needed)
		return name
	}))
	for _, v := range expr.Conv.Variables {
		if needed[v.Name] {
			lines = append(lines, f.declare(v, f.Integers))
		}
	}
	if len(value) > maxLine {
		value = fmt.Sprintf(f.continued, breakLines(value))
	}
	return append(lines, strings.Split(fmt.Sprintf(f.Return, value), "\n")...)
}

const maxLine = 100

// breakLines ends a line after each logical operator that is outside all brackets.
func breakLines(code string) string {
	words, depth := strings.SplitAfter(code, " "), 0
	for i, word := range words {
		depth += strings.Count(word, "(") - strings.Count(word, ")")
		if word = strings.TrimSpace(word); depth == 0 && slices.Contains([]string{"&&", "||", "and", "or"}, word) {
			words[i] = word + "\n    "
		}
	}
	return strings.Join(words, "")
}
