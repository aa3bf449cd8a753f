package overrides

import (
	"cmp"
	"compress/gzip"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/features"
	"github.com/convtune/convtune/fuzzer"
	"github.com/convtune/convtune/internal/formats"
	"github.com/convtune/convtune/internal/testutil"
	"github.com/convtune/convtune/profile"
)

var usual = Options{Max: 8, Tolerance: 1.1}

func timings(name string) (profile.Profile, []profile.Sample) {
	f := testutil.Must(os.Open("../../../model/train/testdata/torch-" + name + ".csv.gz"))
	defer func() { _ = f.Close() }()
	table := testutil.Must(formats.ReadTable(name, testutil.Must(gzip.NewReader(f)), formats.TimingOptions{}))
	return profile.Profile{Name: "torch", Backends: table.InferBackends()}, table.Samples()
}

var torchList = sync.OnceValue(func() *List {
	p, samples := timings("fuzz")
	return testutil.Must(Learn(p, samples[:4000], usual))
})

// planted has the default rule pick "old", which takes 100 µs.
func planted(rule conv.Rule, newUS func(conv.Shape) float64) (p profile.Profile, samples []profile.Sample) {
	for _, s := range testutil.Must(fuzzer.Shapes(1, 1500, fuzzer.Bounds{})) {
		sample := profile.Sample{Shape: s, Default: "old", Measurements: []profile.Measurement{{Backend: "old", Status: profile.OK, TimeUS: 100}}}
		if rule.Allows(s) {
			sample.Measurements = append(sample.Measurements, profile.Measurement{Backend: "new", Status: profile.OK, TimeUS: newUS(s)})
		}
		samples = append(samples, sample)
	}
	return profile.Profile{Backends: []profile.Backend{{Name: "new", Rule: rule}, {Name: "old"}}}, samples
}

func TestAPlantedExceptionIsFoundAndNothingElse(t *testing.T) {
	p, samples := planted(testutil.Must(conv.ParseRule("groups==1")), func(s conv.Shape) float64 {
		return map[bool]float64{true: 50, false: 300}[s.C*s.KH*s.KW <= 4*s.M]
	})
	l := testutil.Must(Learn(p, samples, usual))
	if len(l.Exceptions) != 1 || len(l.Exceptions[0].Tests) != 1 || l.Exceptions[0].HeldOut.Geomean < 1.99 || l.HeldOut.Slower > 0 {
		t.Fatalf("learned %+v", l)
	}
	missed := 0
	for _, s := range testutil.Must(fuzzer.Shapes(2, 2000, fuzzer.Bounds{})) {
		got, want := l.Override(s, "old") == "new", s.Groups == 1 && s.C*s.KH*s.KW <= 4*s.M
		if got && !want || l.Override(s, "other") != "other" {
			t.Fatalf("%v is wrong on %v", l.Exceptions[0].Tests, s)
		} else if want && !got {
			missed++
		}
	}
	if missed > 40 {
		t.Errorf("%v and %v leave out %d shapes", l.Within, l.Exceptions[0].Within, missed)
	}
	slices.Reverse(samples)
	if again := testutil.Must(Learn(p, samples, usual)); fmt.Sprint(again) != fmt.Sprint(l) {
		t.Errorf("in another order, the samples gave %+v", again)
	}
}

func TestToleranceDecidesAMixedCase(t *testing.T) {
	p, samples := planted(nil, func(s conv.Shape) float64 { return map[bool]float64{true: 150, false: 75}[(s.C+s.H+s.M)%3 == 0] })
	strict, lax := testutil.Must(Learn(p, samples, Options{1, 1.05})), testutil.Must(Learn(p, samples, Options{1, 3}))
	if lax.HeldOut.Geomean < 1.02 || 10*strict.HeldOut.Slower > lax.HeldOut.Slower {
		t.Errorf("strict has %+v, and lax %+v", strict.HeldOut, lax.HeldOut)
	}
}

func TestAProfileNeedsADefaultRule(t *testing.T) {
	p, samples := planted(nil, func(conv.Shape) float64 { return 50 })
	for i := range samples {
		samples[i].Default = ""
	}
	if _, err := Learn(p, samples, usual); err == nil || !strings.Contains(err.Error(), "no default rule") {
		t.Errorf("no default gave %v", err)
	}
}

func TestNNPACKIsNamedOnlyWhereItRuns(t *testing.T) {
	testutil.Slow(t)
	for _, s := range testutil.Must(fuzzer.Shapes(3, testutil.Trials(20_000), fuzzer.Bounds{})) {
		for _, current := range []string{"mkldnn", "native"} {
			if strings.HasSuffix(torchList().Override(s, "torch."+current), "nnpack") && (s.DH*s.DW > 1 || s.Transposed) {
				t.Fatalf("NNPACK is named for %v", s)
			}
		}
	}
}

// awkwardList tests few terms, and has names that must not end a comment or a string.
func awkwardList() *List {
	const old, use = `"old"??/\`, "new\n*/ %s {{.}}\\"
	test := func(feature string, num, den int64, above bool) []Test {
		return []Test{{testutil.Must(features.Parse(feature)), ratio{num, den}, above}}
	}
	return &List{
		profile: profile.Profile{
			Name: use, Machine: profile.Machine{CPU: "Example CPU"}, Settings: profile.Settings{Threads: 4, Layout: conv.NHWC, DType: profile.Float32},
			Backends: []profile.Backend{{Name: old, Version: use}, {Name: use}, {Name: "math.Floor", Version: "1.2"}},
		},
		Supports: map[string]conv.Rule{"math.Floor": nil, use: testutil.Must(conv.ParseRule("cout>=8", "kh>-1"))},
		Exceptions: []Exception{
			{Default: old, Use: "math.Floor", Tests: test("transposed", 1, 2, true)},
			{Default: old, Use: use, Tests: test("stride/cin", 1, 8, false)},
		},
	}
}

func TestCodeHoldsOnlyWhatItUses(t *testing.T) {
	code := string(testutil.Must(awkwardList().Code("go")))
	for _, want := range []string{"Example CPU", "nhwc, threads 4", "math.Floor 1.2", "&& transposed != 0 {", "&& 8*stride <= cin {"} {
		if !strings.Contains(code, want) {
			t.Errorf("no %q in\n%s", want, code)
		}
	}
	if body, _, _ := strings.Cut(code, "func (s *Shape) fits"); strings.Contains(body, "cout :=") {
		t.Errorf("only a rule reads cout, but Override declares it in\n%s", code)
	}
	for _, unused := range []string{"import", "float64", "groups :=", "outH", "s.ExtraB"} {
		if strings.Contains(code, unused) {
			t.Errorf("%q in\n%s", unused, code)
		}
	}
}

// wantAgreement runs a program that prints the code's answer for each line of a shape's numbers and a backend.
func wantAgreement(t *testing.T, language, file string, files map[string]string, command ...string) {
	t.Helper()
	l := *torchList()
	l.Supports = maps.Clone(l.Supports)
	l.Supports[l.Exceptions[0].Use] = testutil.Must(conv.ParseRule("pb==ph", "pr==pw", "oph==0"))
	wantListAgreement(t, &l, language, file, files, command)
	wantListAgreement(t, awkwardList(), language, file, files, command)
	p, samples := timings("networks")
	wantListAgreement(t, testutil.Must(Learn(p, samples, usual)), language, file, files, command)
}

func wantListAgreement(t *testing.T, l *List, language, file string, files map[string]string, command []string) {
	t.Helper()
	dir := t.TempDir()
	files[file] = string(testutil.Must(l.Code(language)))
	for name, text := range files {
		path := filepath.Join(dir, name)
		if err := cmp.Or(os.MkdirAll(filepath.Dir(path), 0o750), os.WriteFile(path, []byte(text), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	var input, want strings.Builder
	changed := 0
	for i, s := range testutil.Must(fuzzer.Shapes(4, 15_000, fuzzer.Bounds{})) {
		current := "any"
		if len(l.Exceptions) > 0 {
			current = l.Exceptions[i%len(l.Exceptions)].Default
		}
		// A caller's padding may be uneven, and yet the same as even padding.
		s.Transposed = s.Transposed || i%7 == 0
		s.ExtraB, s.ExtraR = i%3-1, i%5/2-1
		if i%11 < 5 { // as nearly all timed shapes are
			s.ExtraB, s.ExtraR = 0, 0
		}
		if i%2 == 0 {
			s.N, s.SH, s.DW, s.Groups = 0, 0, 0, 0 // which mean 1
		}
		normal, err := s.Normalize()
		if err != nil {
			continue
		}
		fmt.Fprintln(&input, s.N, s.C, s.H, s.W, s.M, s.KH, s.KW, s.SH, s.SW, s.PH, s.PW, s.Groups, s.DH, s.DW,
			s.ExtraB, s.ExtraR, s.OPH, s.OPW, map[bool]int{true: 1}[s.Transposed], current)
		fmt.Fprintln(&want, l.Override(normal, current))
		if l.Override(normal, current) != current {
			changed++
		}
	}
	cmd := exec.CommandContext(t.Context(), command[0], command[1:]...)
	cmd.Dir, cmd.Stdin = dir, strings.NewReader(input.String())
	if got, err := cmd.CombinedOutput(); err != nil || string(got) != want.String() || changed < 200 && len(l.Exceptions) > 0 {
		t.Errorf("%v, with %d shapes changed; the output starts %.500q, for\n%s", err, changed, got, files[file])
	}
}

func TestGoAgrees(t *testing.T) {
	wantAgreement(t, "go", "overrides/code.go", map[string]string{"go.mod": "module empty\ngo 1.21\n", "main.go": `package main
import ("bufio"; "fmt"; "os"; "empty/overrides")
func main() {
	for in := bufio.NewScanner(os.Stdin); in.Scan(); {
		s, current := overrides.Shape{}, ""
		fmt.Sscan(in.Text(), &s.N, &s.C, &s.H, &s.W, &s.M, &s.KH, &s.KW, &s.SH, &s.SW, &s.PH, &s.PW, &s.Groups, &s.DH, &s.DW,
			&s.ExtraB, &s.ExtraR, &s.OPH, &s.OPW, &s.Transposed, &current)
		fmt.Println(overrides.Override(s, current))
	}
}`}, "go", "run", ".")
}

func TestOnlyImpliedBoundsAreLeftOut(t *testing.T) {
	var shapes []features.Values
	for _, s := range testutil.Must(fuzzer.Shapes(5, 300, fuzzer.Bounds{})) {
		shapes = append(shapes, features.Of(s))
	}
	left := 0
	for i := range 50 {
		bounds, tests := convTerms.region(shapes[i:i+8]), convTerms.region(shapes[i+4 : i+16])[i%3*3:]
		kept := unimplied(bounds, tests)
		left += len(bounds) - len(kept)
		for _, v := range shapes {
			if allHold(tests, &v) && allHold(kept, &v) != allHold(bounds, &v) {
				t.Fatalf("given %v, %v became %v", tests, bounds, kept)
			}
		}
	}
	if left == 0 {
		t.Error("no bound was left out")
	}
}

func TestARuleThatLaterOnesBeatIsDropped(t *testing.T) {
	s := search{swaps: []*swap{
		{to: "broad", shapes: []valued{{0, 10}, {1, 10}}},
		{to: "left", shapes: []valued{{0, 11}, {2, 3}}},
		{to: "right", shapes: []valued{{1, 11}, {3, 3}}},
	}}
	if rules := s.run(3); len(rules) != 2 || rules[0].to != "left" || rules[1].to != "right" {
		t.Errorf("found %+v", rules)
	}
}
