package export

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math/rand/v2"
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
	"github.com/convtune/convtune/internal/decide/resolve"
	"github.com/convtune/convtune/internal/testutil"
	"github.com/convtune/convtune/model"
	"github.com/convtune/convtune/profile"
)

// shapes are 100,000 fuzzed shapes, and 30,000 that the fuzzer would not make:
// huge, padded in a way that normalises, or with zeros for defaults.
var shapes = sync.OnceValue(func() []conv.Shape {
	all := testutil.Must(fuzzer.Shapes(1, 100_000, fuzzer.Bounds{}))
	dice := rand.New(rand.NewPCG(1, 2))
	for len(all) < 130_000 {
		s := all[dice.IntN(100_000)]
		switch dice.IntN(3) {
		case 0:
			s.ExtraB, s.ExtraR = dice.IntN(7)-3, dice.IntN(7)-3
		case 1:
			for _, f := range []*int{&s.N, &s.C, &s.H, &s.W, &s.M, &s.KH, &s.SW, &s.PH, &s.DW, &s.ExtraR} {
				*f <<= dice.IntN(25) * dice.IntN(2)
			}
		}
		for _, f := range []*int{&s.N, &s.SH, &s.SW, &s.Groups, &s.DH, &s.DW} {
			if *f == 1 && dice.IntN(2) == 0 {
				*f = 0
			}
		}
		if _, err := s.Normalize(); err == nil {
			all = append(all, s)
		}
	}
	return all
})

func ruled(name string, conditions ...string) profile.Backend {
	return profile.Backend{Name: name, Rule: testutil.Must(conv.ParseRule(conditions...))}
}

// randomTree grows a tree whose thresholds are values that shapes really have,
// so that a feature computed a bit differently takes the wrong side. split says
// how many of a node's leaves lie under its first child.
func randomTree(info profile.Profile, leaves int, split func(leaves int) int) *model.Model {
	dice := rand.New(rand.NewPCG(uint64(leaves), 3))
	spec := model.Spec{Info: model.Info{Backends: info.Backends, Machine: info.Machine}}
	var grow func(leaves int, reaching []features.Values) int
	grow = func(leaves int, reaching []features.Values) int {
		i := len(spec.Nodes)
		spec.Nodes = append(spec.Nodes, model.Node{})
		if leaves == 1 {
			for _, b := range dice.Perm(len(info.Backends)) {
				spec.Nodes[i].Ranking = append(spec.Nodes[i].Ranking, info.Backends[b].Name)
			}
			return i
		}
		f := features.Feature{Num: []features.Term{features.Term(i % features.NumTerms)}}
		for range dice.IntN(6) {
			if t := features.Term(dice.IntN(features.NumTerms)); t.Positive() && dice.IntN(2) == 0 {
				f.Den = append(f.Den, t)
			} else if t.Positive() {
				f.Num = append(f.Num, t)
			}
		}
		slices.SortFunc(reaching, func(a, b features.Values) int { return cmp.Compare(f.Value(&a), f.Value(&b)) })
		first := split(leaves)
		cut := len(reaching) * first / leaves
		test := model.Test{Feature: f, Threshold: f.Value(&reaching[cut])}
		then, els := grow(first, reaching[:cut]), grow(leaves-first, reaching[cut:])
		spec.Nodes[i] = model.Node{If: test, Then: then, Else: els}
		return i
	}
	var sample []features.Values
	for _, s := range shapes()[99_500:100_500] {
		sample = append(sample, features.Of(testutil.Must(s.Normalize())))
	}
	grow(leaves, sample)
	return testutil.Must(model.New(spec))
}

func balanced(leaves int) int { return leaves / 2 }
func lopsided(leaves int) int { return leaves - 1 }

// testCase is a model to export, under its name as the package.
type testCase struct {
	name    string
	model   *model.Model
	answers map[conv.Shape]string
	others  []profile.Backend // that only answers name
}

func (c testCase) options() Options {
	return Options{Package: c.name, Profile: c.model.Info().Machine.CPU, Answers: c.answers, Backends: c.others}
}

// rank returns what the export's Rank should.
func (c testCase) rank(s conv.Shape, maxWorkspace int64) (names []string) {
	known, isKnown := c.answers[s]
	if isKnown {
		names = []string{known}
	}
	for _, choice := range c.model.Predict(s).Ranking {
		if choice.Backend != known {
			names = append(names, choice.Backend)
		}
	}
	return slices.DeleteFunc(names, func(name string) bool { return maxWorkspace >= 0 && c.backend(name).Workspace.Value(s) > maxWorkspace })
}

func (c testCase) backend(name string) profile.Backend {
	b, ok := profile.Profile{Backends: c.model.Info().Backends}.Backend(name)
	if !ok {
		b, _ = profile.Profile{Backends: c.others}.Backend(name)
	}
	return b
}

var gemm = func() (b profile.Backend) {
	if err := json.Unmarshal([]byte(`{"name": "gemm", "params": "k1=-8|8|16,mr=2|4", "workspace": "k1*mr*cin*taps",
		"rule": ["transposed==0", "cout%mr==0 || kh==1"]}`), &b); err != nil {
		panic(err)
	}
	return b
}()

// configured has configurations, workspaces and a long learned rule, and answers that its model does not name.
func configured() testCase {
	all := slices.Collect(gemm.Configurations())
	c := testCase{name: "configured", answers: map[conv.Shape]string{}, others: []profile.Backend{gemm, ruled("rank")}}
	backends := append(all[:5:5], ruled("plain", "groups==1"))
	for i := range 40 {
		backends[1].Learned = append(backends[1].Learned, ruled("", fmt.Sprintf("cin%%%d!=1 || kh==%d && ow<99", i+9, i%4)).Rule...)
	}
	backends[5].Learned = ruled("", "cout%8==0").Rule
	for i, given := range shapes()[:1000] {
		if b, s := append(all, c.others[1])[i%7], testutil.Must(given.Normalize()); i%rankEvery == 0 && b.Supports(s) {
			c.answers[s] = b.Name
		}
	}
	c.model = randomTree(profile.Profile{Backends: backends}, 12, balanced)
	return c
}

var typical = profile.Profile{Backends: []profile.Backend{
	ruled("blocked", "transposed==0"),
	ruled("depthwise", "cin==1", "cout<=2", "transposed==0"),
	ruled("native"),
	ruled("winograd", "kh==3", "kw==3", "sh==1", "sw==1", "ph<kh", "pb==ph", "pr==pw"),
}}

var oneRule = profile.Profile{Backends: []profile.Backend{
	ruled("a", "groups==1", "dh==1"), ruled("b", "groups==1", "dh==1"), ruled("c", "dh==1", "groups==1"),
}}

var testCases = sync.OnceValue(func() []testCase {
	guess := ruled("guess", "groups==1", "dh==1")
	guess.Inferred = true
	partial := []profile.Backend{
		ruled("a", "cin>cout"), ruled("b", "kh>=cin", "pb>0"), ruled("c", "oph!=0", "transposed==1"),
		ruled("d", "transposed<opw"), ruled("e", "pr<=-1", "cout>-5"),
	}
	awkward := profile.Profile{Machine: profile.Machine{CPU: "cpu\nsyntax error */ ??/ \r\u2028 coding: utf-7 \\"}}
	for _, name := range []string{
		"Select", "Rank", "shape", "a:b=1", "a_b_1", "a1:α=1:β=23", "a1:α=12:β=3", "a1_1_23", `q":\=-1`, "Backend", "none", "a.b", "a_b", "ab", "A-B", "ab2", "3x3", "...", "math", "if", "卷积", "😀",
		`"; panic("x") //`, `\`, "??/", "{{.}}", "%s", "x\ty1", "'''", "*/",
	} {
		b := ruled(name, fmt.Sprintf("kh!=%d", len(name)))
		b.Version = awkward.Machine.CPU
		awkward.Backends = append(awkward.Backends, b)
	}
	answers := map[conv.Shape]string{}
	for _, s := range shapes()[100_000:100_100] {
		answers[testutil.Must(s.Normalize())] = "native"
	}
	return []testCase{
		{name: "embedded", model: resolve.EmbeddedModel(conv.NCHW)},
		{name: "wide", model: randomTree(typical, 256, balanced), answers: answers},
		{name: "deep", model: randomTree(typical, 65, lopsided)},
		{name: "leaf", model: randomTree(profile.Profile{Backends: []profile.Backend{ruled("only")}}, 1, nil)},
		{name: "partial", model: randomTree(profile.Profile{Backends: partial}, 20, balanced)},
		{name: "inferred", model: randomTree(profile.Profile{Backends: append(partial, guess)}, 20, balanced)},
		{name: "shared", model: randomTree(oneRule, 16, balanced)},
		{name: "awkward", model: randomTree(awkward, 8, balanced)},
		configured(),
	}
})

// Test programs rank one shape in rankEvery, within each of these workspaces in turn.
const rankEvery = 10

var workspaces = []int64{-1, 0, 20_000}

// checkAgreement runs a program that reads the fields of a shape a line, and prints each
// test case's backend a line. On every rankEvery-th shape, each is followed by a line
// with its ranking. Then come the kernel, k1, mr and workspace of the last case's backends.
func checkAgreement(t *testing.T, cmd *exec.Cmd) {
	t.Helper()
	cmd.Stdin = strings.NewReader(asLines(shapes()))
	got := strings.Split(run(t, cmd), "\n")
	for i, given := range shapes() {
		s := testutil.Must(given.Normalize())
		var c testCase
		expect := func(want string) {
			if len(got) == 0 || got[0] != want {
				t.Fatalf("%s prints %q for %s, want %q", c.name, got[:min(len(got), 1)], asLines([]conv.Shape{given}), want)
			}
			got = got[1:]
		}
		var ranking []string
		for _, c = range testCases() {
			expect(cmp.Or(c.answers[s], c.model.Select(s)))
			if i%rankEvery == 0 {
				ranking = c.rank(s, workspaces[i%len(workspaces)])
				expect(strings.Join(append(ranking, ""), " "))
			}
		}
		for _, name := range ranking {
			kernel, params := profile.SplitName(name)
			expect(fmt.Sprintf("%s %d %d %d", kernel, params["k1"], params["mr"], c.backend(name).Workspace.Value(s)))
		}
	}
	if len(got) != 1 {
		t.Errorf("the program printed %d lines too many", len(got)-1)
	}
}

func asLines(shapes []conv.Shape) string {
	var text []byte
	for _, s := range shapes {
		text = fmt.Appendln(text, s.N, s.C, s.H, s.W, s.M, s.KH, s.KW, s.SH, s.SW, s.PH, s.PW, s.Groups, s.DH, s.DW,
			s.ExtraB, s.ExtraR, s.OPH, s.OPW, map[bool]int{true: 1}[s.Transposed])
	}
	return string(text)
}

func run(t testing.TB, cmd *exec.Cmd) string {
	t.Helper()
	var log strings.Builder
	cmd.Stderr = &log
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%.3000s\n%s", cmd, err, out, &log)
	}
	return string(out)
}

func write(t testing.TB, dir, name string, text []byte) string {
	t.Helper()
	path := filepath.Join(dir, name)
	if err := cmp.Or(os.MkdirAll(filepath.Dir(path), 0o777), os.WriteFile(path, text, 0o666)); err != nil {
		t.Fatal(err)
	}
	return path
}

// goModule returns a command that runs a main file in a module that holds nothing but it and the exports.
func goModule(t testing.TB, cases []testCase, main string) *exec.Cmd {
	dir := t.TempDir()
	write(t, dir, "go.mod", []byte("module empty\n\ngo 1.16\n"))
	write(t, dir, "main.go", []byte(main))
	for _, c := range cases {
		write(t, dir, c.name+"/select.go", testutil.Must(Go(c.model, c.options())))
	}
	cmd := exec.Command("go", "run", ".")
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "GOWORK=off", "GOPROXY=off")
	return cmd
}
