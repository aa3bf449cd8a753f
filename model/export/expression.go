package export

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"slices"
	"strings"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/features"
)

// column returns the integer expression for one of [conv.Columns].
func (l *language) column(name string) string {
	switch name {
	case "pb":
		return "(" + l.field("PH") + " + " + l.field("ExtraB") + ")"
	case "pr":
		return "(" + l.field("PW") + " + " + l.field("ExtraR") + ")"
	case "transposed":
		return l.transposedBit
	case "groups":
		return l.field("Groups")
	}
	return l.field(strings.ToUpper(name))
}

// rule returns a support rule as one condition.
func (l *language) rule(rule conv.Rule) string {
	conditions := make([]string, len(rule))
	for i, c := range rule {
		conditions[i] = l.condition(c)
	}
	return strings.Join(conditions, l.and)
}

// totals are the columns that cin and cout are one group's share of.
var totals = map[string]string{"cin": "c", "cout": "m"}

func (l *language) condition(c conv.Condition) string {
	switch c.String() {
	case "transposed==0":
		return l.isPlain
	case "transposed==1":
		return l.isTransposed
	case "pb==ph":
		return l.field("ExtraB") + " == 0"
	case "pr==pw":
		return l.field("ExtraR") + " == 0"
	}
	left, op, right := c.Parts()
	perGroup := totals[left] != "" || totals[right] != "" // then both sides are multiplied by groups
	side := func(operand string) string {
		if total := totals[operand]; total != "" {
			return l.column(total)
		}
		if slices.Contains(conv.Columns(), operand) {
			operand = l.column(operand)
		}
		if !perGroup {
			return operand
		}
		return strings.TrimPrefix(operand+" * "+l.column("groups"), "1 * ")
	}
	return side(left) + " " + op + " " + side(right)
}

// define returns the expression for a term, and the other terms that it names.
func (l *language) define(t features.Term) (value string, needs []features.Term, err error) {
	switch name := t.String(); {
	case name == "oh":
		return l.outH, nil, nil
	case name == "ow":
		return l.outW, nil, nil
	case t.Formula() == "":
		return fmt.Sprintf(l.double, l.column(name)), nil, nil
	}
	formula, err := parser.ParseExpr(t.Formula())
	if err != nil {
		return "", nil, fmt.Errorf("the formula of %s: %w", t, err)
	}
	return l.translate(formula, &needs), needs, nil
}

// translate turns integer arithmetic into the same arithmetic on doubles.
func (l *language) translate(e ast.Expr, needs *[]features.Term) string {
	switch e := e.(type) {
	case *ast.ParenExpr:
		return "(" + l.translate(e.X, needs) + ")"
	case *ast.Ident:
		if slices.Contains(conv.Columns(), e.Name) {
			return fmt.Sprintf(l.double, l.column(e.Name))
		}
		for t := range features.Term(features.NumTerms) {
			if t.String() == e.Name {
				*needs = append(*needs, t)
			}
		}
		return e.Name
	case *ast.BinaryExpr:
		x, y := l.translate(e.X, needs), l.translate(e.Y, needs)
		divisor, _ := e.Y.(*ast.Ident)
		switch {
		case e.Op == token.REM:
			return fmt.Sprintf(l.modulo, x, y)
		case e.Op == token.QUO && divisor.String() != "groups": // which leaves no remainder
			return fmt.Sprintf(l.floor, x, y)
		}
		return x + " " + e.Op.String() + " " + y
	}
	return e.(*ast.BasicLit).Value
}
