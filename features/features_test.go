package features_test

import (
	"cmp"
	"testing"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/features"
	"github.com/convtune/convtune/fuzzer"
	"github.com/convtune/convtune/internal/testutil"
	"github.com/convtune/convtune/internal/text/expr"
)

// Exports are generated from the formulas, so these must say what Of does.
func TestFormulasAgreeWithValues(t *testing.T) {
	for _, s := range append(testutil.Must(fuzzer.Shapes(1, 500, fuzzer.Bounds{})), testutil.ExtremeShapes(1, 500)...) {
		for i, got := range features.Of(s) {
			term := features.Term(i)
			want := conv.Expression(expr.MustParse(cmp.Or(term.Formula(), term.String()))).Value(s)
			if got != float64(want) || term.Positive() && got < 1 {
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
