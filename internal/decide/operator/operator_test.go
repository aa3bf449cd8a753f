package operator

import (
	"errors"
	"math/bits"
	"strings"
	"testing"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/fuzzer"
	"github.com/convtune/convtune/internal/testutil"
	"github.com/convtune/convtune/internal/text/expr"
	"github.com/convtune/convtune/profile"
)

func declare(fields string, rule ...string) Operator {
	o := &profile.Operator{Name: "op", Fields: testutil.Must(ParseRanges(fields))}
	for _, c := range rule {
		o.Rule = append(o.Rule, conv.Condition(expr.MustParse(c)))
	}
	return For(o)
}

func TestParse(t *testing.T) {
	op := declare("M=1..64,m=-5..5,in=0..1", "in==0 || M%2==0")
	if s, err := op.Parse(" in = true, m=-5,M=8,"); err != nil || s.String() != "M=8,m=-5,in=1" {
		t.Errorf("got %v, %v", s, err)
	}
	for text, want := range map[string]string{
		"M=1,m=0": "in is missing", "M=1,m=0,in=0,In=0": `unknown field "In"`, "M=65,m=0,in=0": "M is 65", "M=1,m=-6,in=0": "m is -6",
		"M=1,m=0,in=1": "has in==0 || M%2==0", "M=1,M=2": "M is given twice", "M=1.5": "whole number", "1,0,0": "not name=value",
		"M=99999999999999999999": "whole number", "": "not name=value",
	} {
		_, err := op.Parse(text)
		if !errors.Is(err, conv.ErrShape) || !strings.Contains(err.Error(), want) || !strings.HasSuffix(err.Error(), "are M=1..64,m=-5..5,in=0..1") {
			t.Errorf("%q gave %v, want %q", text, err, want)
		}
	}
	if _, err := op.Normalize(conv.Shape{M: 1}); !errors.Is(err, conv.ErrShape) {
		t.Errorf("a convolution gave %v", err)
	}
}

func TestFuzzedShapesAreValidDistinctAndRepeatable(t *testing.T) {
	for _, op := range []Operator{
		declare("n=1..1000000"),
		declare("a=-1000..-1,b=0..1000,flag=0..1,one=7..7"),
		declare("seq=1..8192,heads=1..64,kv=1..64,dim=1..256", "heads%kv==0", "dim%32==0", "seq>=dim"),
		declare("a=1..99999,b=1..99999,c=1..99999,d=1..99999,e=1..99999", "a==e"),
	} {
		f, again, seen := testutil.Must(op.Fuzzer(3, "")), testutil.Must(op.Fuzzer(3, "")), map[profile.Shape]bool{}
		for range 300 {
			s := testutil.Must(f.Next())
			if normal, err := op.Normalize(s); err != nil || normal != s || seen[s] || s != testutil.Must(again.Next()) || op.Work(s) > defaultWork {
				t.Fatalf("drew %v: %v", s, err)
			}
			seen[s] = true
		}
		for s := range seen {
			if near, err := f.Near(s); err == nil && (seen[near] || testutil.Must(op.Normalize(near)) != near) {
				t.Fatalf("%v is near %v", near, s)
			}
		}
	}
}

func TestTheFuzzerDrawsEveryKindOfSize(t *testing.T) {
	f, counts := testutil.Must(declare("M=1..4096,N=1..4096,K=1..4096").Fuzzer(1, "K=8..64,work=1e3..")), map[string]int{}
	for range 1000 {
		v := testutil.Must(f.Next()).Values()
		if v[2] < 8 || v[2] > 64 || v[0]*v[1]*v[2] < 1000 {
			t.Fatalf("%v is out of bounds", v)
		}
		for kind, is := range map[string]bool{
			"one": v[0] == 1, "small": v[0] <= 8, "large": v[0] > 1024, "odd": v[0] > 16 && v[0]%2 == 1,
			"power of two": v[0] > 16 && bits.OnesCount(uint(v[0])) == 1, "square": v[0] == v[1],
		} {
			counts[kind] += map[bool]int{true: 1}[is]
		}
	}
	for kind, n := range counts {
		if n < 20 || n > 500 {
			t.Errorf("%d of 1000 are %s", n, kind)
		}
	}
}

func TestTheFuzzerFindsAllOfAFewShapes(t *testing.T) {
	op := declare("a=1..20,b=-1..1")
	f := testutil.Must(op.Fuzzer(1, ""))
	for range 60 {
		testutil.Must(f.Next())
	}
	if s, err := f.Next(); !errors.Is(err, fuzzer.ErrExhausted) {
		t.Errorf("got %v, %v", s, err)
	}
	for bounds, want := range map[string]string{"c=1": "the fields of op are", "a=21..": "no value from 1 to 20", "work=99..": "no valid shape"} {
		if _, err := op.Fuzzer(1, bounds); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v, want %q", bounds, err, want)
		}
	}
}
