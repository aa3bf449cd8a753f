package export

import (
	"bytes"
	"flag"
	"fmt"
	"go/format"
	"os"
	"strings"
	"testing"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/features"
	"github.com/convtune/convtune/internal/testutil"
	"github.com/convtune/convtune/model"
	"github.com/convtune/convtune/profile"
)

var update = flag.Bool("update", false, "rewrite the golden files")

// readShapes is the part of a Go test program that reads standard input.
const readShapes = `
func readShapes() (all []embedded.Shape) {
	for in := bufio.NewScanner(os.Stdin); in.Scan(); {
		var v [19]int
		for i, text := range strings.Fields(in.Text()) {
			v[i], _ = strconv.Atoi(text)
		}
		all = append(all, embedded.Shape{v[0], v[1], v[2], v[3], v[4], v[5], v[6], v[7], v[8], v[9], v[10],
			v[11], v[12], v[13], v[14], v[15], v[16], v[17], v[18] == 1})
	}
	return all
}`

func TestGoAgreesWithTheModel(t *testing.T) {
	var imports, calls string
	for _, c := range testCases() {
		imports += fmt.Sprintf("import \"empty/%s\"\n", c.name)
		calls += fmt.Sprintf(`
			fmt.Fprintln(out, %[1]s.Select(%[1]s.Shape(s)))
			if ranks {
				for _, b := range %[1]s.Rank(%[1]s.Shape(s), limit) { out.WriteString(string(b) + " ") }
				out.WriteString("\n")
			}`, c.name)
		if text := testutil.Must(Go(c.model, c.options())); !bytes.Equal(text, testutil.Must(format.Source(text))) {
			t.Errorf("%s is not gofmt-clean", c.name)
		}
	}
	checkAgreement(t, goModule(t, testCases(), `package main
		import ("bufio"; "fmt"; "os"; "strconv"; "strings"; "testing")
		`+imports+`
		var sink, _, _ = configured.GemmK1Minus8Mr2, configured.GemmK1_16Mr4, awkward.Rank2
		func main() {
			out, shapes := bufio.NewWriter(os.Stdout), readShapes()
			defer out.Flush()
			if testing.AllocsPerRun(10, func() { sink = configured.Select(configured.Shape(shapes[1])) }) > 0 {
				panic("Select allocates")
			}
			for i, s := range shapes {
				`+fmt.Sprintf("ranks, limit := i%%%d == 0, %#v[i%%%d]", rankEvery, workspaces, len(workspaces))+calls+`
				if s := configured.Shape(s); ranks {
					for _, b := range configured.Rank(s, limit) { fmt.Fprintln(out, b.Kernel(), b.Param("k1"), b.Param("mr"), b.Workspace(s)) }
				}
			}
		}`+readShapes))
}

// BenchmarkExportedGo reports the time of one Select, measured inside a program
// that was built from the export, over 1,000 fuzzed shapes.
func BenchmarkExportedGo(b *testing.B) {
	for _, c := range []testCase{testCases()[0], {model: randomTree(typical, 256, balanced)}} {
		c.name = "embedded"
		b.Run(fmt.Sprintf("leaves=%d", c.model.Leaves()), func(b *testing.B) {
			cmd := goModule(b, []testCase{c}, `package main
				import ("bufio"; "fmt"; "os"; "strconv"; "strings"; "testing"; "empty/embedded")
				var sink embedded.Backend
				func main() {
					shapes := readShapes()
					r := testing.Benchmark(func(b *testing.B) {
						for i := 0; i < b.N; i++ {
							sink = embedded.Select(shapes[i%1000])
						}
					})
					fmt.Println(float64(r.T)/float64(r.N), r.AllocsPerOp())
				}`+readShapes)
			cmd.Stdin = strings.NewReader(asLines(shapes()[:1000]))
			var ns, allocs float64
			testutil.Must(fmt.Sscan(run(b, cmd), &ns, &allocs))
			b.ReportMetric(ns, "ns/op")
			b.ReportMetric(allocs, "allocs/op")
		})
	}
}

func branch(feature string, threshold float64, then, els int) model.Node {
	return model.Node{If: model.Test{Feature: testutil.Must(features.Parse(feature)), Threshold: threshold}, Then: then, Else: els}
}

func leaf(ranking string) model.Node { return model.Node{Ranking: strings.Fields(ranking)} }

// small has a branch whose sides rank alike.
var small = testutil.Must(model.New(model.Spec{
	Info: model.Info{
		Machine:  profile.Machine{CPU: "Example CPU"},
		Settings: profile.Settings{Threads: 1, DType: profile.Float32},
		Backends: []profile.Backend{ruled("blocked"), ruled("native"), ruled("winograd", "kh==3", "kw==3", "cin>=8")},
		Shapes:   1000,
		HeldOut:  &model.HeldOut{Shapes: 200, Regret: 1.02, Single: "blocked", SingleRegret: 1.3},
	},
	Nodes: []model.Node{
		branch("taps", 1, 1, 4),
		branch("m", 64, 2, 3), leaf("native blocked winograd"), leaf("native blocked winograd"),
		branch("cin*tiles4/cout", 4.5, 5, 6), leaf("blocked native winograd"), leaf("winograd blocked native"),
	},
}))

var (
	pointwise = testutil.Must(conv.Parse("c=64,h=56,w=56,m=64,k=1"))
	languages = map[string]func(*model.Model, Options) ([]byte, error){"go": Go, "h": C, "py": Python}
)

func TestSmallTreeReadsWell(t *testing.T) {
	sameAsTree := testutil.Must(conv.Parse("c=32,h=56,w=56,m=64,k=1"))
	options := Options{Profile: "example", Doubts: []string{"the machine was busy"}, Answers: map[conv.Shape]string{pointwise: "blocked", sameAsTree: "native"}}
	for extension, language := range languages {
		got, name := testutil.Must(language(small, options)), "small."+extension+".golden"
		if *update {
			write(t, "testdata", name, got)
		}
		if !bytes.Equal(got, testutil.Must(os.ReadFile("testdata/"+name))) {
			t.Errorf("%s differs; rerun with -update, and review the change", name)
		}
	}
}

func TestASharedRuleIsTestedOnce(t *testing.T) {
	text := testutil.Must(Go(randomTree(oneRule, 16, balanced), Options{}))
	if bytes.Count(text, []byte("groups == 1")) != 1 {
		t.Errorf("want one test:\n%s", text)
	}
}

func TestDeepTreeStaysFlat(t *testing.T) {
	text := testutil.Must(Python(randomTree(typical, 65, lopsided), Options{}))
	if bytes.Contains(text, bytes.Repeat([]byte("    "), 4)) {
		t.Errorf("a chain of tests is nested:\n%s", text)
	}
}

func TestRefusals(t *testing.T) {
	for _, name := range []string{"a b", "a\nfunc init(){}", "9lives", "_", "func", "é", "a-b", strings.Repeat("a", 65)} {
		for extension, language := range languages {
			if _, err := language(small, Options{Package: name}); err == nil || !strings.Contains(err.Error(), "package name") {
				t.Errorf("%s with package %q: %v", extension, name, err)
			}
		}
	}
	for _, backend := range []string{"winograd", "unknown", "gemm", "gemm:k1=8:mr=3", "wide"} {
		if _, err := Go(small, Options{Backends: []profile.Backend{gemm, ruled("wide", "kw>1")}, Answers: map[conv.Shape]string{pointwise: backend}}); err == nil {
			t.Errorf("%s was accepted as the answer for a 1x1 layer", backend)
		}
	}
	if _, err := Torch(small, Options{}); err == nil || !strings.Contains(err.Error(), "--backends torch") {
		t.Errorf("a torch export without torch backends: %v", err)
	}
	half := testutil.Must(model.New(model.Spec{
		Info:  model.Info{Settings: profile.Settings{DType: "float16"}, Backends: []profile.Backend{ruled("torch.native")}},
		Nodes: []model.Node{leaf("torch.native")},
	}))
	if _, err := Torch(half, Options{}); err == nil || !strings.Contains(err.Error(), "float16") {
		t.Errorf("a torch export of a float16 model: %v", err)
	}
}

func TestCodeWritesEveryFormat(t *testing.T) {
	m := testutil.Must(model.New(model.Spec{
		Info:  model.Info{Backends: []profile.Backend{{Name: "torch.native"}}},
		Nodes: []model.Node{{Ranking: []string{"torch.native"}}},
	}))
	declares := map[string]string{"go": "func Select(", "c": "dispatch_select(", "python": "def select(", "torch": "def optimize("}
	for _, format := range Formats() {
		if code, err := Code(format, m, Options{}); err != nil || declares[format] == "" || !strings.Contains(string(code), declares[format]) {
			t.Errorf("%s: error %v, or no %q", format, err, declares[format])
		}
	}
	if _, err := Code("rust", m, Options{}); err == nil || !strings.Contains(err.Error(), "go, c, python, torch") {
		t.Errorf("an unknown format gives %v", err)
	}
}
