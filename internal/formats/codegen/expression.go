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
	terms, needed := feature.Vocabulary(), map[string]bool{}
	for _, t := range slices.Concat(feature.Num, feature.Den) {
		need(terms.Scope(), terms.Name(t), needed)
	}
	for t := range features.Term(terms.Len()) {
		set[t] = needed[terms.Name(t)]
	}
	return set
}

// need marks a variable, and the terms that it is computed from.
func need(scope *expr.Scope, name string, needed map[string]bool) {
	needed[name] = true
	if v, _ := scope.Lookup(name); !isGiven(v) {
		for other := range v.Formula.Names() {
			if term, _ := scope.Lookup(other); term.Formula != (expr.Expr{}) {
				need(scope, other, needed)
			}
		}
	}
}

// isGiven reports whether the generated Shape has the variable, as a field or a method.
func isGiven(v expr.Variable) bool {
	return v.Formula == expr.Expr{} || v.Name == "oh" || v.Name == "ow"
}

// given returns such a variable, in a's type.
func (f *File) given(name string, a Arithmetic) string {
	if member, ok := f.members[name]; ok {
		return fmt.Sprintf(a.convert, f.access+member)
	}
	f.Uses[name] = true
	value := cmp.Or(f.methods[name], f.access+f.convMember(name))
	if end, ok := map[string][2]string{"pb": {"ph", "extra_b"}, "pr": {"pw", "extra_r"}}[name]; ok {
		value = fmt.Sprintf(f.group, f.access+f.convMember(end[0])+" + "+f.access+f.convMember(end[1]))
	}
	return fmt.Sprintf(a.convert, value)
}

// Declare returns the statement that computes a term. The others of its [TermsOf] must be in scope.
func (f *File) Declare(t features.Term, a Arithmetic) string {
	v, _ := f.scope.Lookup(f.terms.Name(t))
	return f.declare(v, a)
}

func (f *File) declare(v expr.Variable, a Arithmetic) string {
	formula := func(in Arithmetic, term string) string {
		return f.scope.Formula(v, f.syntax(func(name string) string {
			if other, _ := f.scope.Lookup(name); other.Formula == (expr.Expr{}) {
				return f.given(name, in)
			}
			return fmt.Sprintf(term, f.Local(name))
		}))
	}
	var value string
	switch {
	case isGiven(v):
		value = f.given(v.Name, a)
	case a == f.Integers || isExactInFloats(v.Formula):
		value = formula(a, "%s")
	default:
		value = fmt.Sprintf(a.convert, formula(f.Integers, f.truncate))
	}
	return fmt.Sprintf(a.declare, f.Local(v.Name), value) + f.Comment(v.Doc)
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
	return f.returning(all, f.scope.Condition)
}

// returning declares the variables that e reads, so that it can be returned as its author wrote it.
func (f *File) returning(e expr.Expr, code func(expr.Expr, expr.Syntax) string) (lines []string) {
	needed := map[string]bool{}
	value := code(e, f.syntax(func(name string) string {
		need(f.scope, name, needed)
		return f.Local(name)
	}))
	for _, v := range f.scope.Variables {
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
