package expr

import (
	"math/big"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

var testScope = NewScope([]Variable{{Name: "a"}, {Name: "type"}, {Name: "twice", Formula: MustParse("2*a")}})

func TestValues(t *testing.T) {
	for text, want := range map[string]int64{
		"1+2*3": 7, "(1+2)*3": 9, "10-3-2": 5, "100/10/5": 2, "a--1": 8, "type<-1": 1, "-a%4": -3, "a/type": -3, "010": 10,
		"a/0": 0, "a%0": 7, "min(a, 3, twice)": 3, "max(a,type)": 7, "(a>1)*4": 4, "!a": 0, "!!a": 1,
		"a==7 || a==8 && type>0": 1, "(a==7 || a==8) && type>0": 0, "a && type": 1, "twice%14==0": 1,
		"9223372036854775807+a": Limit, "-9223372036854775807-a": -Limit, "4294967296*4294967296*type": -Limit,
	} {
		e, err := Parse(text, testScope.Checker())
		if fields := []int64{7, -2}; err != nil || testScope.Eval(e, fields) != want || testScope.Eval(testScope.Bind(e), fields) != want {
			t.Errorf("%s is %d, want %d; error %v", text, testScope.Eval(e, fields), want, err)
		}
	}
}

func TestAnErrorGivesItsColumn(t *testing.T) {
	for text, want := range map[string]string{
		"":                        "column 1: expected a number",
		"a % == 0":                `column 5: expected a number, a name or a bracket, but found "=="`,
		"a=3":                     `column 2: expected an operator, but found "="`,
		"(a==1":                   `column 6: expected ")", but found the end`,
		"a==1 | a==2":             "column 6: expected an operator",
		"1<a<5":                   "column 4: comparisons can't be chained",
		"a == depth":              `column 6: "depth" is unknown; the names are a, type, twice`,
		"a<1.5":                   "column 3: expected a whole number",
		"a<0x10":                  "column 3: expected a whole number",
		"a<99999999999999999999":  "column 3: expected a whole number",
		"a ≤ 3":                   "column 3: expected an operator",
		strings.Repeat("(", 3000): "at most 2000",
	} {
		if _, err := Parse(text, testScope.Checker()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.30s gives %v, want %s", text, err, want)
		}
	}
}

func randomExpr(r *rand.Rand, depth int) Expr {
	switch op := Neg + Op(r.IntN(int(Or-Neg)+1)); {
	case depth == 0 && r.IntN(2) == 0:
		return Var(testScope.Variables[r.IntN(3)].Name)
	case depth == 0:
		return Int([]int64{0, 1, -1, 3, -8, 1 << 40, Limit, -Limit}[r.IntN(8)])
	case op == Neg || op == Not:
		return op.Of(Add.Of(randomExpr(r, depth-1), Var("a")), Expr{})
	default:
		return op.Of(randomExpr(r, r.IntN(depth)), randomExpr(r, r.IntN(depth)))
	}
}

func TestPrintingAndReplacingKeepTheValue(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	for range 3000 {
		e, fields := randomExpr(r, 5), []int64{r.Int64N(9) - 4, r.Int64N(9) - 4}
		if again, err := Parse(e.String(), nil); err != nil || again != e {
			t.Fatalf("%v reads back as %v, %v", e, again, err)
		}
		replaced := e.Replace(func(name string) Expr { return map[bool]Expr{true: Int(fields[1]), false: Var(name)}[name == "type"] })
		if got, want := testScope.Eval(replaced, fields), testScope.Eval(e, fields); got != want {
			t.Fatalf("on %v, %v is %d, but %v is %d", fields, e, want, replaced, got)
		}
	}
}

func TestArithmeticStopsAtTheLimit(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for range 3000 {
		x, y := (r.Int64()>>r.IntN(63))*(r.Int64N(3)-1), (r.Int64()>>r.IntN(63))*(r.Int64N(3)-1)
		for op, exact := range map[Op]func(z, x, y *big.Int) *big.Int{Add: (*big.Int).Add, Sub: (*big.Int).Sub, Mul: (*big.Int).Mul} {
			want := exact(new(big.Int), big.NewInt(x), big.NewInt(y))
			if want.CmpAbs(big.NewInt(Limit)) > 0 {
				want.SetInt64(int64(want.Sign()) * Limit)
			}
			if got := op.Apply(x, y); got != want.Int64() {
				t.Fatalf("%d %v %d is %d, want %v", x, op, y, got, want)
			}
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add("min(a,-3)%8==0 || !(type<-1)")
	f.Fuzz(func(t *testing.T, text string) {
		if e, err := Parse(text, nil); err == nil && len(text) < maxLength/8 {
			if again, err := Parse(e.String(), nil); err != nil || testScope.Eval(again, []int64{5, -3}) != testScope.Eval(e, []int64{5, -3}) {
				t.Fatalf("%v reads back as %v, %v", e, again, err)
			}
		}
	})
}

func TestAnIntervalHoldsEveryResult(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 3))
	pick := func() (int64, interval) {
		v := [3]int64{}
		for i := range v {
			v[i] = []int64{r.Int64N(5), r.Int64N(40), r.Int64() >> r.IntN(63), Limit}[r.IntN(4)] * (2*r.Int64N(2) - 1)
		}
		slices.Sort(v[:])
		return v[1], interval{v[r.IntN(2)], v[1+r.IntN(2)]}
	}
	for range 5000 {
		x, xs := pick()
		y, ys := pick()
		for op := Neg; op <= Or; op++ {
			if got := op.over(xs, ys); !got.has(op.Apply(x, y)) {
				t.Fatalf("%v %v %v is %v, which lacks the result for %d and %d", xs, op, ys, got, x, y)
			}
		}
	}
}
