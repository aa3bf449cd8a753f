package expr_test

import (
	"testing"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/testutil"
	"github.com/convtune/convtune/internal/text/expr"
)

// Generated code leaves out the checks that these ranges make needless.
func TestValidShapesKeepToTheRanges(t *testing.T) {
	for _, s := range testutil.ExtremeShapes(1, 3000) {
		value := func(e expr.Expr) int64 { return conv.Expression(e).Value(s) }
		var checkParts func(e expr.Expr)
		checkParts = func(e expr.Expr) {
			if e.Op() > expr.Name {
				x, y := e.Args()
				checkParts(x)
				checkParts(y)
			}
			if v := value(e); max(v, -v) > 1<<53 {
				t.Fatalf("on %v, the partial result %v is %d", s, e, v)
			}
		}
		for _, v := range expr.Conv.Variables {
			if got := value(expr.Var(v.Name)); got < v.Min || got > v.Max {
				t.Fatalf("on %v, %s is %d, outside %d to %d", s, v.Name, got, v.Min, v.Max)
			}
			checkParts(v.Formula)
		}
		if oh, ow := value(expr.Var("oh")), value(expr.Var("ow")); oh != int64(s.OutH()) || ow != int64(s.OutW()) {
			t.Fatalf("the output of %v is %dx%d, but its formulas give %dx%d", s, s.OutH(), s.OutW(), oh, ow)
		}
	}
}
