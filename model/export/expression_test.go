package export

import (
	"fmt"
	"math/rand/v2"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/testutil"
	"github.com/convtune/convtune/internal/text/expr"
	"github.com/convtune/convtune/model"
	"github.com/convtune/convtune/profile"
)

func randomExpr(r *rand.Rand, depth int) expr.Expr {
	arithmetic := []expr.Op{expr.Mul, expr.Quo, expr.Rem, expr.Add, expr.Sub}
	op := expr.Neg + expr.Op(r.IntN(int(expr.Or-expr.Neg)+1))
	if r.IntN(2) == 0 {
		op = arithmetic[r.IntN(len(arithmetic))]
	}
	switch {
	case depth == 0 && r.IntN(3) > 0:
		return expr.Var(expr.Conv.Variables[r.IntN(len(expr.Conv.Variables))].Name)
	case depth == 0:
		return expr.Int([]int64{0, 1, -1, 2, 3, -3, 8, 1<<31 - 1, -1 << 31, 1 << 40, 1 << 62, expr.Limit, -expr.Limit}[r.IntN(13)])
	case op == expr.Neg || op == expr.Not:
		return op.Of(randomExpr(r, depth-1), expr.Expr{})
	}
	return op.Of(randomExpr(r, depth-1), randomExpr(r, r.IntN(depth)))
}

// expressions has a backend for each expression, as its workspace. Every third has a rule too.
var expressions = sync.OnceValue(func() testCase {
	var all []expr.Expr
	for text := range strings.FieldsSeq(`7 transposed -(-pb) kh--kw !!kh kh==kh kh/0 kh%0 (1-c)/2 (1-c)%3 c/-2 c%-3 c/pb c%pb
		(kh<3)*2147483647*2 2147483647*2*kh (kh<3)==(kw<3) !(kh==1)==0 kh==1||kw==1&&sh==1 (kh==1||kw==1)&&sh==1 1&&ph ph||0
		pixels*area*taps*4611686018427387904 -9223372036854775807-ph min(1,kh<2) max(pb,-1,pr) c-(m-h) c/(m/h) c*(m/h)`) {
		all = append(all, expr.MustParse(text))
	}
	for _, v := range expr.Conv.Variables {
		all = append(all, expr.Var(v.Name))
	}
	r := rand.New(rand.NewPCG(5, 6))
	for range 500 {
		all = append(all, randomExpr(r, 1+r.IntN(5)))
	}
	spec := model.Spec{Nodes: []model.Node{{}}}
	for i, e := range all {
		b := profile.Backend{Name: fmt.Sprint("b", i), Workspace: conv.Expression(e)}
		if i%3 == 0 && i > 100 {
			b.Rule = conv.Rule{conv.Condition((expr.Eq + expr.Op(r.IntN(int(expr.Or-expr.Eq)+1))).Of(randomExpr(r, 2), randomExpr(r, 2)))}
		}
		spec.Backends, spec.Nodes[0].Ranking = append(spec.Backends, b), append(spec.Nodes[0].Ranking, b.Name)
	}
	return testCase{name: "embedded", model: testutil.Must(model.New(spec))}
})

// checkExpressions runs a program that prints a line for each backend of each shape's ranking, with its workspace.
func checkExpressions(t *testing.T, cmd *exec.Cmd) {
	t.Helper()
	given := slices.Concat(shapes()[99_950:100_050], testutil.ExtremeShapes(1, 100))
	cmd.Stdin = strings.NewReader(asLines(given))
	got := strings.Split(run(t, cmd), "\n")
	for _, s := range given {
		s = testutil.Must(s.Normalize())
		for _, b := range expressions().model.Info().Backends {
			if !b.Rule.Allows(s) {
				continue
			}
			if want := fmt.Sprint(b.Name, " ", b.Workspace.Value(s)); got[0] != want {
				t.Fatalf("on %v, got %q, want %q for rule %v and workspace %v", s, got[0], want, b.Rule, b.Workspace)
			}
			got = got[1:]
		}
	}
	if len(got) != 1 {
		t.Errorf("the program printed %d lines too many", len(got)-1)
	}
}

func TestExpressionsInGo(t *testing.T) {
	checkExpressions(t, goModule(t, []testCase{expressions()}, `package main
		import ("bufio"; "fmt"; "os"; "strconv"; "strings"; "empty/embedded")
		func main() {
			out := bufio.NewWriter(os.Stdout)
			defer out.Flush()
			for _, s := range readShapes() {
				for _, b := range embedded.Rank(s, -1) { fmt.Fprintln(out, b, b.Workspace(s)) }
			}
		}`+readShapes))
}

func TestOrdinaryRulesNeedNoHelpers(t *testing.T) {
	b := ruled("a", "groups==1", "cout%8==0 || kh==1", "4*cin*taps/sh<=pixels")
	m := randomTree(profile.Profile{Backends: []profile.Backend{b}}, 1, nil)
	b.Rule[2] = ruled("", "4*cin*kh/sh<=pixels").Rule[0]
	plain := randomTree(profile.Profile{Backends: []profile.Backend{b}}, 1, nil)
	for extension, want := range map[string]string{
		"go": "return groups == 1 && (cout%8 == 0 || kh == 1) && 4*cin*kh/sh <= pixels\n",
		"h":  "return groups == 1 && (cout % 8 == 0 || kh == 1) && 4 * cin * kh / sh <= pixels;\n",
		"py": "return groups == 1 and (cout % 8 == 0 or kh == 1) and 4 * cin * kh // sh <= pixels\n",
	} {
		const helper = "the largest size of"
		if code := string(testutil.Must(languages[extension](plain, Options{}))); !strings.Contains(code, want) || strings.Contains(code, helper) {
			t.Errorf("want %q and no helper in\n%s", want, code)
		}
		if code := string(testutil.Must(languages[extension](m, Options{}))); !strings.Contains(code, helper) {
			t.Errorf("cin*taps may overflow for all that their ranges say, but there is no helper in\n%s", code)
		}
	}
}
