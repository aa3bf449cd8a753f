package codegen

import (
	"cmp"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"slices"
	"strings"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/features"
)

// TermSet marks some of the terms.
type TermSet [features.NumTerms]bool

// TermsOf returns the terms in a feature, and those that they are computed from.
func TermsOf(feature features.Feature) (set TermSet) {
	for todo := slices.Concat(feature.Num, feature.Den); len(todo) > 0; todo = todo[1:] {
		set[todo[0]] = true
		for _, name := range word.FindAllString(todo[0].Formula(), -1) {
			if term, err := features.Parse(name); err == nil && !slices.Contains(conv.Columns(), name) {
				todo = append(todo, term.Num...)
			}
		}
	}
	return set
}

// Declare returns the statement that computes a term. The others of its [TermsOf] must be in scope.
func (f *File) Declare(t features.Term, a Arithmetic) string {
	value := f.print(parse(cmp.Or(t.Formula(), t.String())), a, func(name string) string {
		if t.Formula() == "" || slices.Contains(conv.Columns(), name) {
			return fmt.Sprintf(a.convert, f.inline(name))
		}
		return name
	})
	return fmt.Sprintf(a.declare, t, value) + f.Comment(t.Doc())
}

// simpler has conditions that code can test without an addition or a division.
var simpler = map[string]string{"pb==ph": "extra_b == 0", "pr==pw": "extra_r == 0", "cin==1": "c == groups", "cout==1": "m == groups"}

// Rule returns a support rule as one condition, which needs no term in scope.
func (f *File) Rule(rule conv.Rule) string {
	conditions := make([]string, len(rule))
	for i, c := range rule {
		switch left, op, right := c.Parts(); c.String() {
		case "transposed==0":
			conditions[i] = f.isPlain
		case "transposed==1":
			conditions[i] = f.field("transposed")
		default:
			conditions[i] = f.print(parse(cmp.Or(simpler[c.String()], left+" "+op+" "+right)), f.Integers, f.inline)
		}
	}
	return strings.Join(conditions, f.And)
}

// inline returns a column or a term as an integer, computed from the shape's fields.
func (f *File) inline(name string) string {
	f.Uses[name] = true
	formula := map[string]string{"pb": "ph + extra_b", "pr": "pw + extra_r"}[name]
	if term, err := features.Parse(name); err == nil {
		formula = term.Num[0].Formula()
	}
	if formula != "" {
		return "(" + f.print(parse(formula), f.Integers, f.inline) + ")"
	}
	return cmp.Or(f.helpers[name], f.field(name))
}

// print translates an integer expression that is in Go's syntax and divides no negative number.
func (f *File) print(e ast.Expr, a Arithmetic, operand func(name string) string) string {
	switch e := e.(type) {
	case *ast.Ident:
		return operand(e.Name)
	case *ast.ParenExpr:
		return "(" + f.print(e.X, a, operand) + ")"
	case *ast.UnaryExpr:
		return e.Op.String() + f.print(e.X, a, operand)
	case *ast.BinaryExpr:
		x, y := f.print(e.X, a, operand), f.print(e.Y, a, operand)
		divisor, _ := e.Y.(*ast.Ident)
		switch {
		case e.Op == token.REM:
			return fmt.Sprintf(a.remainder, x, y)
		case e.Op == token.QUO && a == f.Integers:
			return fmt.Sprintf(a.quotient, x, y)
		case e.Op == token.QUO && divisor.String() != "groups": // which leaves no remainder
			f.Uses["floor"] = true
			return fmt.Sprintf(a.quotient, x, y)
		}
		return x + " " + e.Op.String() + " " + y
	}
	return e.(*ast.BasicLit).Value
}

func parse(expression string) ast.Expr {
	e, err := parser.ParseExpr(expression)
	if err != nil {
		panic(err) // formulas are constants, and a condition is checked when it is read
	}
	return e
}
