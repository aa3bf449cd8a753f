package conv_test

import (
	"encoding/json"
	"errors"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/testutil"
)

func TestParseGivesTheCanonicalText(t *testing.T) {
	const layer = "1,64,56,56,128,3,3,1,1,1,1,1"
	tests := []struct{ name, text, want string }{
		{"list", layer, layer},
		{"list without groups", "1,64,56,56,128,3,3,1,1,1,1", layer},
		{"row of a Python list", "[1, 64, 56, 56, 128, 3, 3, 1, 1, 1, 1],", layer},
		{"Python list", " [1, 64, 56, 56, 128, 3, 3, 1, 1, 1, 1, 1, 1, 1,] ", layer},
		{"spaces only", "(1 64 56 56 128 3 3 1 1 1 1)", layer},
		{"keyed", "c=64, H=56,w = 56,m=128,k=3,p=1", layer},
		{"descriptor", "mb1ic64ih56oc128kh3ph1", layer},
		{"dilation needs keys", "2,4,9,9,4,3,3,1,1,0,0,2,2,1", "n=2,c=4,h=9,w=9,m=4,kh=3,kw=3,groups=2,dh=2"},
		{"far padding that changes nothing", "c=1,h=8,w=8,m=1,k=3,s=2,p=1,pb=0,pr=0", "1,1,8,8,1,3,3,2,2,1,1,1"},
		{"far padding that matters", "c=1,h=8,w=8,m=1,k=3,s=2,pb=1", "c=1,h=8,w=8,m=1,kh=3,kw=3,sh=2,sw=2,pb=1"},
		{"less cropping is output padding", "c=1,h=4,w=4,m=1,k=3,s=2,p=1,pb=0,transposed=true", "c=1,h=4,w=4,m=1,kh=3,kw=3,sh=2,sw=2,ph=1,pw=1,transposed=1,oph=1"},
		{"descriptor's batch is 2", `g2ic4oc6_ih8oh4kh1sh2n"7x7_s2*3"`, "2,4,8,8,6,1,1,2,2,0,0,2"},
		{"descriptor in 1-D, dilation from 0", "mb1ic2oc2iw10kw3dw1", "c=2,h=1,w=10,m=2,kh=1,kw=3,dw=2"},
		{"descriptor deduces uneven padding", "mb1ic1oc1ih8oh4kh3sh2", "c=1,h=8,w=8,m=1,kh=3,kw=3,sh=2,sw=2,pb=1,pr=1"},
		{"descriptor leaves input unread", "mb1ic1oc1ih8oh2kh3ph0", "c=1,h=8,w=8,m=1,kh=3,kw=3,pb=-4,pr=-4"},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			if s, err := conv.Parse(tt.text); err != nil || s.String() != tt.want {
				t.Errorf("got %v, %v; want %s", s, err, tt.want)
			}
		})
	}
}

func TestErrorsNameTheFieldAndTheRule(t *testing.T) {
	for text, want := range map[string]string{
		"":                                        "empty",
		"1,2,3":                                   "has 3 numbers, but needs 11, 12 or 14",
		"resnet":                                  "not a list",
		"1,3,8,8,4,3,3,0,1,0,0":                   "sh is 0, but must be at least 1",
		"1,3,8,8,4,3,3,1,1,-1,0":                  "ph is -1, but must be at least 0",
		"1,3,8,8.5,4,3,3,1,1,0,0":                 `w is "8.5", but must be a whole number`,
		"1,3,8,8,4,3,3,1,1,0,0,2":                 "c is 3, but must be a multiple of groups",
		"1,4,8,8,3,3,3,1,1,0,0,2":                 "m is 3, but must be a multiple of groups",
		"c=1,h=2,w=8,m=1,k=3,s=2":                 "kh spans 3, but must fit in h",
		"c=1,h=8,w=8,k=3":                         "m is missing",
		"c=1,h=8,w=8,m=1,k=3,kh=5":                "kh is given twice",
		"c=1,h=8,w=8,m=1,k=3,depth=2":             `unknown field "depth"`,
		"c=1,h=8,w=8,m=1,k=3,oph=1":               "only a transposed layer",
		"c=1,h=8,w=8,m=1,k=3,opw=1,transposed=1":  "opw is 1, but must be less than sw or dw",
		"c=1,h=4,w=4,m=1,k=1,p=2,transposed=1":    "crops the whole output",
		"c=1,h=8,w=8,m=1,k=3,transposed=2":        "must be 0 or 1",
		"c=99999999999999999999,h=1,w=1,m=1,k=1":  "must be at most 16777216",
		"n=65536,c=65536,h=65536,w=65536,m=1,k=1": "at most 2^48",
		"ic1oc1ih8iw8kh3":                         "needs kw",
		"ic1oc1id4kd3":                            "3-D",
		"ic1__oc1":                                "no known key",
		strings.Repeat("1,", 600):                 "at most 1024",
	} {
		if _, err := conv.Parse(text); !errors.Is(err, conv.ErrShape) || !strings.Contains(err.Error(), want) {
			t.Errorf("Parse(%.40q) = %v, want %q", text, err, want)
		}
	}
}

func TestDescriptorOfADeconvolution(t *testing.T) {
	s, name, err := conv.ParseDescriptor(`mb1ic8oc3ih12oh24kh7sh2ph3n"up*2"`, true)
	if err != nil || name != "up*2" || s.OutH() != 24 || s.OPH != 1 || s.ExtraB != 0 {
		t.Errorf("got %v, %q, %v", s, name, err)
	}
}

func TestNormalizingKeepsSizesAndSurvivesPrinting(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	valid := 0
	for range 20000 {
		n := func(most int) int { return 1 + r.IntN(most) }
		raw := conv.Shape{
			N: n(2), C: 2 * n(3), H: n(12), W: n(12), M: 2 * n(3), KH: n(4), KW: n(4), SH: n(3), SW: n(3),
			PH: r.IntN(3), PW: r.IntN(3), Groups: n(2), DH: n(2), DW: n(2), ExtraB: r.IntN(7) - 3, ExtraR: r.IntN(3) - 1,
			OPH: r.IntN(4) / 3, Transposed: r.IntN(2) == 0,
		}
		s, err := raw.Normalize()
		if err != nil {
			continue
		}
		valid++
		if s.OutH() != raw.OutH() || s.OutW() != raw.OutW() || s.OutputLen() < 1 {
			t.Fatalf("%#v became %v, with another output", raw, s)
		}
		if again, err := conv.Parse(s.String()); err != nil || again != s {
			t.Fatalf("%v reads back as %v, %v", s, again, err)
		}
	}
	if valid < 10000 {
		t.Fatalf("only %d shapes were valid", valid)
	}
}

// Every method is called, so that one added later is held to this too.
func TestZeroFieldsMeanOne(t *testing.T) {
	rule := testutil.Must(conv.ParseRule("n==1", "sh==1", "sw==1", "dh==1", "dw==1", "groups==1", "cin==3", "cout==4"))
	for _, transposed := range []bool{false, true} {
		literal := conv.Shape{C: 3, H: 8, W: 9, M: 4, KH: 3, KW: 2, Transposed: transposed}
		normal := testutil.Must(literal.Normalize())
		for method, call := range reflect.ValueOf(literal).Methods() {
			got, want := call.Call(nil)[0].Interface(), reflect.ValueOf(normal).Method(method.Index).Call(nil)[0].Interface()
			if !reflect.DeepEqual(got, want) {
				t.Errorf("%s of %#v is %v, want %v", method.Name, literal, got, want)
			}
		}
		if !rule.Allows(literal) {
			t.Errorf("%v excludes %#v", rule, literal)
		}
	}
	if _, err := (conv.Shape{C: 3, H: 8, W: 9, M: 4, KH: 3, KW: 2, SH: -1}).Normalize(); err == nil {
		t.Error("a negative stride is taken for 1")
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"[1,64,56,56,128,3,3,1,1,1,1,1]", "c=4,h=8,w=8,m=4,k=3,s=2,pb=1,transposed=1", `g2mb1ic4ih8oh3oc4kh3sh2n"x"`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		s, err := conv.Parse(text)
		if err != nil {
			if !errors.Is(err, conv.ErrShape) {
				t.Fatalf("%v does not wrap ErrShape", err)
			}
			return
		}
		if again, err := conv.Parse(s.String()); err != nil || again != s || min(s.InputLen(), s.OutputLen(), s.WeightLen()) < 1 {
			t.Fatalf("%v reads back as %v, %v", s, again, err)
		}
	})
}

func TestRules(t *testing.T) {
	s, err := conv.Parse("c=8,h=9,w=9,m=12,k=3,p=1,g=4")
	if err != nil {
		t.Fatal(err)
	}
	for text, want := range map[string]bool{
		`[]`: true, `["kh==3", "cin <= 2", "cout>2", "ph<kh", "pb>=1", "transposed!=1"]`: true,
		`["kh==3", "groups==1"]`: false, `["kh<ph"]`: false,
	} {
		var rule, again conv.Rule
		if err := json.Unmarshal([]byte(text), &rule); err != nil {
			t.Fatal(err)
		}
		saved, _ := json.Marshal(rule)
		if err := json.Unmarshal(saved, &again); err != nil || rule.Allows(s) != want || again.Allows(s) != want {
			t.Errorf("%s (saved as %s) should give %v; error %v", text, saved, want, err)
		}
	}
	for _, text := range []string{"", "kh", "kh=3", "depth==1", "kh==depth", "kh==3;x"} {
		if _, err := conv.ParseRule(text); err == nil {
			t.Errorf("ParseRule(%q) gave no error", text)
		}
	}
}
