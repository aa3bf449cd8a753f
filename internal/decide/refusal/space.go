package refusal

import (
	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/text/expr"
	"github.com/convtune/convtune/profile"
)

// space is what an operator's rules may speak of.
type space struct {
	scope *expr.Scope
	sizes []expr.Expr // the products that are most often limited; others are found less surely
}

// convolution's sizes are those of the tensors, of a GEMM's matrices, and of the work.
var convolution = space{expr.Conv, []expr.Expr{
	expr.MustParse("cin*taps"), expr.MustParse("n*pixels"), expr.MustParse("c*m"), expr.MustParse("c*h*w"), expr.MustParse("n*c*h*w"),
	expr.MustParse("n*m*pixels"), expr.MustParse("m*cin*taps"), expr.MustParse("cin*taps*pixels"), expr.MustParse("n*m*cin*taps*pixels"),
}}

// spaceOf takes any other operator's sizes to be the products of two of its first fields, as a matrix's is.
func spaceOf(op *profile.Operator) space {
	const maxMultiplied = 6
	if op == nil {
		return convolution
	}
	in := space{scope: op.Scope()}
	var fields []expr.Expr
	for _, v := range in.scope.Variables {
		if v.Min < 1 || len(fields) == maxMultiplied {
			continue
		}
		for _, earlier := range fields {
			in.sizes = append(in.sizes, expr.Mul.Of(earlier, expr.Var(v.Name)))
		}
		fields = append(fields, expr.Var(v.Name))
	}
	return in
}

// Learn returns a rule for each of some backends of an operator. The shapes must be in
// random order, since only the first few thousand that a backend tried may count.
func Learn(op *profile.Operator, shapes []profile.Shape, backends int, outcome func(shape, backend int) Outcome) []conv.Rule {
	rules := make([]conv.Rule, backends)
	for b, clauses := range spaceOf(op).learn(len(shapes), func(i int) []int64 { return fieldsOf(shapes[i]) }, backends, outcome) {
		for _, c := range clauses {
			rules[b] = append(rules[b], conv.Condition(c))
		}
	}
	return rules
}

func fieldsOf(s profile.Shape) (fields []int64) {
	for _, v := range s.Values() {
		fields = append(fields, int64(v))
	}
	return fields
}
