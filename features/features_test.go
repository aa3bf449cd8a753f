package features_test

import (
	"go/ast"
	"go/constant"
	"go/parser"
	"go/token"
	"strconv"
	"testing"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/features"
	"github.com/convtune/convtune/fuzzer"
	"github.com/convtune/convtune/internal/testutil"
)

// evaluate computes an integer formula as Go would.
func evaluate(e ast.Expr, known map[string]int) constant.Value {
	switch e := e.(type) {
	case *ast.ParenExpr:
		return evaluate(e.X, known)
	case *ast.BasicLit:
		return constant.MakeFromLiteral(e.Value, e.Kind, 0)
	case *ast.Ident:
		if value, ok := known[e.Name]; ok {
			return constant.MakeInt64(int64(value))
		}
	case *ast.BinaryExpr:
		op := e.Op
		if op == token.QUO {
			op = token.QUO_ASSIGN // go/constant's name for integer division
		}
		return constant.BinaryOp(evaluate(e.X, known), op, evaluate(e.Y, known))
	}
	return constant.MakeUnknown()
}

// Exports are generated from the formulas, so these must say what Of does.
func TestFormulasAgreeWithValues(t *testing.T) {
	shapes, err := fuzzer.Shapes(1, 500, fuzzer.Bounds{})
	if err != nil {
		t.Fatal(err)
	}
	for _, s := range shapes {
		known := map[string]int{"oh": s.OutH(), "ow": s.OutW()}
		for i, name := range conv.Columns() {
			known[name] = s.Values()[i]
		}
		for i, got := range features.Of(s) {
			term := features.Term(i)
			if term.Formula() != "" {
				formula, err := parser.ParseExpr(term.Formula())
				if err != nil {
					t.Fatal(err)
				}
				if known[term.String()], err = strconv.Atoi(evaluate(formula, known).String()); err != nil {
					t.Fatalf("%v uses a name that is not yet defined", term)
				}
			}
			if want := known[term.String()]; got != float64(want) || term.Positive() && got < 1 {
				t.Fatalf("%v of %v is %v; its formula gives %d", term, s, got, want)
			}
		}
	}
}

func TestFeatureValue(t *testing.T) {
	s, err := conv.Parse("c=24,h=10,w=20,m=6,k=3,g=2")
	if err != nil {
		t.Fatal(err)
	}
	v := features.Of(s)
	for text, want := range map[string]float64{"1": 1, "cin": 12, "cin*taps/cout": 36, "1/(groups*oh)": 0.0625, "cin_mod8": 4} {
		f, err := features.Parse(text)
		if err != nil || f.Value(&v) != want || f.String() != text {
			t.Errorf("%s read as %v = %v (%v), want %v", text, f, f.Value(&v), err, want)
		}
	}
}

func TestParseRefuses(t *testing.T) {
	for _, text := range []string{"", "x", "cin*", "cin/", "cin/padding", "cin/(n", "n/n/n", "n*n*n*n*n*n*n*n*n*n*n*n*n", "n;exit()"} {
		if f, err := features.Parse(text); err == nil {
			t.Errorf("%q read as %v", text, f)
		}
	}
}

func TestZeroFieldsMeanOne(t *testing.T) {
	literal := conv.Shape{C: 3, H: 8, W: 9, M: 4, KH: 3, KW: 2}
	if got, want := features.Of(literal), features.Of(testutil.Must(literal.Normalize())); got != want {
		t.Errorf("the terms are %v, want %v", got, want)
	}
}
