package fuzzer

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/convtune/convtune/conv"
)

func draw(t *testing.T, seed uint64, n int, bounds string) []conv.Shape {
	t.Helper()
	b, err := ParseBounds(bounds)
	if err != nil {
		t.Fatal(err)
	}
	shapes, err := Shapes(seed, n, b)
	if err != nil {
		t.Fatal(err)
	}
	return shapes
}

func TestShapesAreCanonicalAndDistinct(t *testing.T) {
	seen := map[conv.Shape]bool{}
	for _, s := range draw(t, 1, 20_000, "") {
		if again, err := conv.Parse(s.String()); err != nil || again != s {
			t.Fatalf("%+v reads back as %+v, %v", s, again, err)
		}
		if seen[s] || s.MACs() > defaultMACs {
			t.Fatalf("%v is repeated or too large", s)
		}
		seen[s] = true
	}
}

// Shards of one run on different machines rely on this sequence.
func TestSeedFixesTheSequence(t *testing.T) {
	const want = "12bfbaa4a4cb94fd"
	shapes := draw(t, 7, 1000, "")
	if got := fmt.Sprintf("%.8x", sha256.Sum256(fmt.Append(nil, shapes))); got != want {
		t.Errorf("seed 7 gives shapes with hash %s, want %s", got, want)
	}
	if slices.Equal(shapes, draw(t, 8, 1000, "")) {
		t.Error("seeds 7 and 8 give the same shapes")
	}
}

func TestEveryKindIsCovered(t *testing.T) {
	shapes := draw(t, 2, 3000, "")
	for name, is := range map[string]func(conv.Shape) bool{
		"batch":         func(s conv.Shape) bool { return s.N > 1 },
		"stem":          func(s conv.Shape) bool { return s.C == 3 && s.H >= 128 },
		"pooled map":    func(s conv.Shape) bool { return s.H == 1 && s.W == 1 },
		"grouped":       func(s conv.Shape) bool { return s.Groups > 1 && s.Groups < s.C },
		"depthwise":     func(s conv.Shape) bool { return s.Groups > 1 && s.Groups == s.C && s.M == s.C },
		"multiplier":    func(s conv.Shape) bool { return s.Groups > 1 && s.Groups == s.C && s.M > s.C },
		"strided":       func(s conv.Shape) bool { return s.SH > 1 },
		"patchify":      func(s conv.Shape) bool { return s.KH > 1 && s.KH == s.SH && s.PH == 0 },
		"dilated":       func(s conv.Shape) bool { return s.DH > 1 },
		"odd channels":  func(s conv.Shape) bool { return s.C%2 == 1 && s.C > 3 },
		"2048 channels": func(s conv.Shape) bool { return s.C == 2048 },
		"non-square":    func(s conv.Shape) bool { return s.H > 1 && s.H != s.W },
		"7×1":           func(s conv.Shape) bool { return s.KH == 7 && s.KW == 1 },
		"1-D":           func(s conv.Shape) bool { return s.H == 1 && s.KH == 1 && s.KW > 1 },
		"asymmetric":    func(s conv.Shape) bool { return s.ExtraB != 0 || s.ExtraR != 0 },
		"transposed":    func(s conv.Shape) bool { return s.Transposed },
		"output pad":    func(s conv.Shape) bool { return s.OPH > 0 },
	} {
		if n := len(slices.DeleteFunc(slices.Clone(shapes), func(s conv.Shape) bool { return !is(s) })); n < 10 {
			t.Errorf("%s: %d of %d shapes", name, n, len(shapes))
		}
	}
}

func TestKindsShareAllDraws(t *testing.T) {
	total := 0
	for _, k := range kinds {
		total += k.share
	}
	if total != 100 {
		t.Errorf("the shares add up to %d", total)
	}
}

func TestBoundsHold(t *testing.T) {
	for bounds, holds := range map[string]func(conv.Shape) bool{
		"n=1, C=16..64, k=..3": func(s conv.Shape) bool { return s.N == 1 && s.C >= 16 && s.C <= 64 && max(s.KH, s.KW) <= 3 },
		"macs=..500":           func(s conv.Shape) bool { return s.MACs() <= 500 },
		"macs=1e11..":          func(s conv.Shape) bool { return s.MACs() >= 1e11 },
		"n=100,g=7,p=0":        func(s conv.Shape) bool { return s.N == 100 && s.Groups == 7 && s.PH+s.PW == 0 },
		"transposed=1,h=1":     func(s conv.Shape) bool { return s.Transposed && s.H == 1 },
		"h=1000..,w=1000..":    func(s conv.Shape) bool { return min(s.H, s.W) >= 1000 },
		"c=5000,k=17,s=5":      func(s conv.Shape) bool { return s.C == 5000 && s.KW == 17 && s.SH == 5 },
	} {
		for _, s := range draw(t, 3, 100, bounds) {
			if !holds(s) {
				t.Fatalf("%v is outside %s", s, bounds)
			}
		}
	}
}

func TestBadBoundsNameTheCause(t *testing.T) {
	for bounds, want := range map[string]string{
		"x=1":                "the name must be",
		"c":                  "needs a value",
		"c=a..b":             "not a whole number",
		"c=1.5":              "not a whole number",
		"macs=nan":           "not a whole number",
		"c=9..3":             "holds no value",
		"n=0":                "holds no value",
		"k=3,kh=5":           "kh is bounded twice",
		"c=7,g=2":            "no valid shape",
		"c=64,m=64,macs=..9": "no valid shape",
	} {
		if _, err := ParseBounds(bounds); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", bounds, err, want)
		}
	}
}

func TestSmallSpaceRunsOut(t *testing.T) {
	b, err := ParseBounds("n=1,c=8,m=8,h=4..5,w=4,k=1,s=1,p=0,d=1,g=1,transposed=0")
	if err != nil {
		t.Fatal(err)
	}
	if _, err := Shapes(1, 1000, b); !errors.Is(err, ErrExhausted) {
		t.Errorf("got %v, want ErrExhausted", err)
	}
}

func TestNearKeepsTheKind(t *testing.T) {
	for _, text := range []string{
		"1,96,28,28,96,5,5,2,2,2,2,96", "1,3,224,224,64,7,7,2,2,3,3", "c=64,h=1,w=400,m=64,kh=1,kw=3,dw=4",
		"64,256,128,128,256,3,3,1,1,1,1,4", "c=64,h=8,w=8,m=32,k=4,s=2,p=1,transposed=1",
	} {
		s, _ := conv.Parse(text)
		f := New(4, Bounds{})
		for range 50 {
			near, err := f.Near(s)
			if err != nil {
				t.Fatal(err)
			}
			sameKind := near.KW == s.KW && near.SW == s.SW && near.DW == s.DW && near.Transposed == s.Transposed &&
				(near.Groups == near.C) == (s.Groups == s.C) && (near.H == 1) == (s.H == 1)
			if near == s || !sameKind || near.W > 2*s.W || near.C > 2*s.C || near.W < s.W/2 {
				t.Fatalf("%v is not near %v", near, s)
			}
		}
	}
}

func TestNetworks(t *testing.T) {
	if n := len(Networks()); n != 15 {
		t.Errorf("%d networks, want 15", n)
	}
	layers, err := Network("resnet50")
	total := 0
	for _, l := range layers {
		total += l.Count
	}
	if err != nil || len(layers) != 23 || total != 53 {
		t.Errorf("resnet50 has %d distinct layers of %d (%v), want 23 of 53", len(layers), total, err)
	}
	if _, err := Network("resnet"); err == nil || !strings.Contains(err.Error(), "resnet18") {
		t.Errorf("an unknown name gives %v, want the list of networks", err)
	}
}

func FuzzParseBounds(f *testing.F) {
	f.Add("n=1,c=16..512,k=..5,macs=1e6..")
	f.Add("h=16777216,d=9999999..,macs=..1e30")
	f.Fuzz(func(t *testing.T, text string) {
		b, err := ParseBounds(text)
		if err != nil {
			return
		}
		if s, err := New(0, b).Next(); err != nil || !b.contains(s) {
			t.Errorf("%q was accepted, but gives %v, %v", text, s, err)
		}
	})
}
