package cli

import (
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/convtune/convtune"
	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/testutil"
	"github.com/convtune/convtune/internal/testutil/servertest"
	"github.com/convtune/convtune/profile"
	"github.com/convtune/convtune/server"
	"github.com/convtune/convtune/tuner"
)

// oddFields has keywords of each language, names that the templates and the tables use, and names that are no identifier.
var oddFields = []string{"in", "type", "off set", "count", "s", "<b>x</b>", "M", "m", "int", "float"}

func oddShapes(seed uint64, n int) (shapes []profile.Fields) {
	r := rand.New(rand.NewPCG(seed, 0))
	size := func(limit float64) int { return int(math.Pow(limit, r.Float64())) }
	for range n {
		shapes = append(shapes, profile.NewFields(oddFields, []int{
			size(5000), size(5000), r.IntN(41) - 20, r.IntN(10), r.IntN(2), size(9), size(30), size(30), 0, size(1e9),
		}))
	}
	return shapes
}

// importOdd makes a store in a new working folder. Backend b wins by a quotient and a sign, and c by a zero, where it runs.
func importOdd(t *testing.T, rows int) {
	t.Helper()
	t.Chdir(t.TempDir())
	table := strings.Join(oddFields, ",") + ",a_us,b_us,c_us,default\n"
	for _, s := range oddShapes(1, rows) {
		v := s.Values()
		us, c := 10+float64(v[0]*v[1])/100, ""
		if v[4] == 0 {
			c = fmt.Sprint(us * map[bool]float64{true: 0.4, false: 2}[v[3] == 0])
		}
		table += fmt.Sprintf("%s,%g,%g,%s,a\n", commaSeparated(v), us, us*map[bool]float64{true: 0.5, false: 1.5}[v[0] > 2*v[1] && v[2] <= 0], c)
	}
	writeText(t, "odd.csv", table)
	mustRun(t, "import", "odd.csv", "--operator", "odd", "--profile", "odd", "--fields", strings.Join(oddFields, ","))
}

func commaSeparated(values []int) string {
	return strings.Join(strings.Fields(strings.Trim(fmt.Sprint(values), "[]")), ",")
}

func writeText(t *testing.T, name, text string) {
	t.Helper()
	if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

// oddLanguage is a program that prints Select and Override for each of the shapes that take the place of %s.
type oddLanguage struct {
	format, selectFile, overrideFile, mainFile, main, literal string
	commands                                                  []string
}

// checkOddExports runs the exported tree and exceptions on unseen shapes and a pinned one.
func checkOddExports(t *testing.T, languages ...oddLanguage) {
	t.Helper()
	importOdd(t, 900)
	shapes := oddShapes(2, 300)
	mustRun(t, "pin", "--operator=odd", shapes[0].String(), "b")
	var list []string
	for _, s := range shapes {
		list = append(list, s.String())
	}
	writeText(t, "unseen.txt", strings.Join(list, "\n"))
	want := testutil.Must(csv.NewReader(strings.NewReader(mustRun(t, "dispatch", "--profile=odd", "unseen.txt", "--format=csv"))).ReadAll())[1:]
	for _, l := range languages {
		literals := ""
		for _, s := range shapes {
			literals += fmt.Sprintf(l.literal, commaSeparated(s.Values()))
		}
		writeText(t, "go.mod", "module odd\n\ngo 1.16\n")
		writeText(t, l.mainFile, strings.Replace(l.main, "%s", literals, 1))
		if err := errors.Join(os.MkdirAll("dispatch", 0o700), os.MkdirAll("overrides", 0o700)); err != nil {
			t.Fatal(err)
		}
		mustRun(t, "export", "--operator=odd", "--format", l.format, "-o", l.selectFile)
		mustRun(t, "overrides", "--operator=odd", "--format", l.format, "-o", l.overrideFile)
		var out []byte
		for _, line := range l.commands {
			words := strings.Fields(line)
			var err error
			if out, err = exec.CommandContext(t.Context(), words[0], words[1:]...).CombinedOutput(); err != nil {
				t.Fatalf("%s: %v\n%.2000s", line, err, out)
			}
		}
		answers, right, overridden := strings.Fields(string(out)), 0, 0
		for i, s := range shapes {
			v, best := s.Values(), "a"
			bWins := v[0] > 2*v[1] && v[2] <= 0
			if v[4] == 0 && v[3] == 0 {
				best = "c"
			} else if bWins {
				best = "b"
			}
			selected, override := answers[2*i], answers[2*i+1]
			if selected != want[i][1] || selected == "c" && v[4] != 0 || override == "c" && v[4] != 0 {
				t.Fatalf("%s on %v: selects %s and overrides with %s, but dispatch gives %s", l.format, s, selected, override, want[i][1])
			}
			if selected == best {
				right++
			}
			if override == best && best != "a" {
				overridden++
			} else if override != "a" && (override != "b" || !bWins) {
				overridden -= 10
			}
		}
		if right < 285 || overridden < 20 || want[0][2] != "pinned" {
			t.Errorf("%s: %d of 300 are the fastest, the exceptions score %d, and the first is %v", l.format, right, overridden, want[0])
		}
	}
}

func TestAnOperatorsGoAgreesWithDispatch(t *testing.T) {
	testutil.Slow(t)
	checkOddExports(t, oddLanguage{"go", "dispatch/select.go", "overrides/override.go", "main.go", `package main
import (d "odd/dispatch"; o "odd/overrides")
func main() {
	for _, s := range []d.Shape{%s} {
		println(d.Select(s), o.Override(o.Shape(s), "a"))
	}
}`, "{%s},", []string{"go run main.go"}})
}

func TestAStoreAndAServerKeepOperatorsApart(t *testing.T) {
	importOdd(t, 60)
	// These are a convolution's fields too.
	const both = "c=8,h=8,w=8,m=8,k=3"
	for operator, times := range map[string]string{"first": "1,2", "second": "2,1"} {
		writeText(t, "like.csv", "c,h,w,m,k,x_us,y_us\n8,8,8,8,3,"+times+"\n")
		mustRun(t, "import", "like.csv", "--operator", operator, "--fields", "c,h,w,m,k")
	}
	shape := oddShapes(1, 1)[0].String()
	mustRun(t, "export", "--operator=odd", "--format=csv", "-o", "out.csv")
	for _, tt := range [][]string{
		{"dispatch " + both + " --format csv", ",embedded,"},
		{"dispatch k=3,m=8,w=8,h=8,c=8 --format csv --operator first", `"` + both + `",x,`},
		{"dispatch " + both + " --format csv --operator second", `"` + both + `",y,`},
		{"dispatch odd.csv --profile odd --format csv", `"` + shape + `",`},
		{"shapes odd.csv --operator odd --format json", `"shape": "in=`},
		{"eval --operator odd", "default"},
		{"report --operator odd -o -", "&lt;b&gt;x&lt;/b&gt;"},
		{"import out.csv --db other.db --format json", `"operator": "odd"`},
		{"compare out.csv odd", "Shapes compared: 60"},
	} {
		if got := mustRun(t, strings.Fields(tt[0])...); !strings.Contains(got, tt[1]) || strings.Contains(tt[0], "report") && strings.Contains(got, "<b>x") {
			t.Errorf("%s: no %q in\n%.1000s", tt[0], tt[1], got)
		}
	}
	const fields = "; the fields of first are c=1..,h=1..,w=1..,m=1..,k=1.."
	for line, want := range map[string]string{
		"dispatch c=8 --operator first":              "h is missing" + fields,
		"dispatch " + both + ",n=1 --operator first": `unknown field "n"` + fields,
		"pin c=0,h=8,w=8,m=8,k=3 x --operator first": "c is 0, which is out of range" + fields,
		"dispatch in=3":                                                   "name its operator: first or second or odd",
		"dispatch " + both + " --operator third":                          "none is for operator third",
		"dispatch " + both + " --operator first --profile odd":            "is for operator odd",
		"dispatch net:resnet18 --operator first":                          "are for convolutions",
		"import like.csv --operator third":                                "as in --fields",
		"import like.csv --operator third --fields c,z":                   `"c,h,w,m,k,x_us,y_us" has no column z`,
		"import like.csv --fields c":                                      "--fields needs --operator",
		"import like.csv --operator third --fields c,c":                   "two fields called c",
		"import like.csv --operator third --fields c=1..4":                "c is 8, which is out of range",
		"import like.csv --operator odd --fields c,h,w,m,k --profile odd": "is for odd(in,",
		"import out.csv --operator first":                                 "is for the operator odd",
		"export --operator first --format torch":                          "convolutions",
	} {
		if r := runCLI(t, "", strings.Fields(line)...); r.code == exitOK || !strings.Contains(r.stderr, want) {
			t.Errorf("%s: got %+v, want %q", line, r, want)
		}
	}

	for range 2 { // the second server has the first one's decisions
		s := servertest.Start(t, server.Config{Store: "convtune.db"})
		client := testutil.Must(convtune.NewClient(t.Context(), convtune.ClientConfig{URL: s.URL}))
		for operator, want := range map[string]string{"first": "x", "second": "y"} {
			d, err := client.DecideFields(operator, map[string]int{"c": 8, "h": 8, "w": 8, "m": 8, "k": 3})
			if served := get(t, s.URL+"/dispatch?operator="+operator+"&shape="+both); err != nil || d.Backend != want || !strings.Contains(served, `"backend":"`+want) {
				t.Errorf("%s: the client gives %+v, %v, and the server %s", operator, d, err, served)
			}
		}
		for query, want := range map[string]string{
			"/dispatch?operator=first":        "try /dispatch?operator=first",
			"/?operator=second&shape=" + both: `name="operator" value="second"`,
		} {
			if got := get(t, s.URL+query); !strings.Contains(got, want) {
				t.Errorf("%s: no %q in\n%.500s", query, want, got)
			}
		}
		if d, err := client.Decide(testutil.Must(conv.Parse(both))); err != nil || d.Profile != "embedded" {
			t.Errorf("a convolution gets %+v, %v", d, err)
		}
		if _, err := client.DecideFields("first", map[string]int{"c": 8}); !errors.Is(err, conv.ErrShape) || !strings.HasSuffix(err.Error(), fields) {
			t.Errorf("a missing field gives %v", err)
		}
		client.Close()
		s.Stop()
	}
}

func TestALaterTableJoinsItsOperatorsProfile(t *testing.T) {
	t.Chdir(t.TempDir())
	writeText(t, "first.csv", "M,N,K,a_us,b_us\n2,3,N,1,2\n4,5,T,2,1\n")
	writeText(t, "second.csv", "K,N,M,a_us,b_us\nfalse,7,6,1,2\n")
	if r := runCLI(t, "", "import", "first.csv"); !strings.Contains(r.stderr, "--operator") {
		t.Errorf("without an operator, the import gives %+v", r)
	}
	if r := runCLI(t, "M,M,a_us\n1,2,3\n", strings.Fields("import - --operator gemm --fields M")...); !strings.Contains(r.stderr, "two columns are called M") {
		t.Errorf("a repeated title gives %+v", r)
	}
	mustRun(t, strings.Fields("import first.csv --operator gemm --fields M,N,K")...)
	mustRun(t, strings.Fields("import second.csv --operator gemm --fields K,N,M")...)
	var shapes []string
	for _, s := range soleProfile(t, "convtune.db").Samples() {
		shapes = append(shapes, s.Key().String())
	}
	if slices.Sort(shapes); !slices.Equal(shapes, []string{"M=2,N=3,K=0", "M=4,N=5,K=1", "M=6,N=7,K=0"}) {
		t.Errorf("the profile has %q", shapes)
	}
}

// summing adds up its numbers in steps, and is wrong where they don't divide evenly, unless it is careful.
func summing(name string, op *tuner.Operator) tuner.Backend {
	return tuner.Backend{Name: name, Operator: op, Params: "step=1|2", Workspace: "step*len", Setup: func(c tuner.Call) (func(), func() error, error) {
		n, step, sum := c.Field("len"), c.Param("step"), 0
		if c.Field("from") < 0 && name != "careful" {
			return nil, nil, errors.ErrUnsupported
		}
		run := func() {
			for sum = 0; sum+step <= n; {
				sum += step
			}
		}
		return run, func() error { return map[bool]error{true: errors.New("one short")}[sum != n && name != "careful"] }, nil
	}}
}

var (
	sumOperator = &tuner.Operator{Name: "sum", Fields: "len=1..500,from=-3..3", Rule: []string{"from<len"}}
	sumWorker   = "'" + strings.Join(tuner.Worker(
		summing("hasty", sumOperator), summing("careful", sumOperator), summing("other", &tuner.Operator{Name: "other", Fields: "len=1..2,from=0..0"}),
	), "' '") + "'"
)

func TestAWorkersOperatorGoesFromTuningToEveryUse(t *testing.T) {
	t.Chdir(t.TempDir())
	run := func(line string) runResult {
		return runCLI(t, "", append(strings.Fields(line), "--worker", sumWorker)...)
	}
	if r := run("tune --operator sum from=0,len=7 --samples 12 --bounds len=..99"); r.code != exitOK || !strings.Contains(r.stderr, "one short") {
		t.Fatalf("tune gives %+v", r)
	}
	p := soleProfile(t, "convtune.db")
	if !slices.Equal(p.BackendNames(), []string{"careful", "hasty"}) || len(p.Samples()) != 13 {
		t.Errorf("the profile has %v, and %d shapes", p.BackendNames(), len(p.Samples()))
	}
	for _, s := range p.Samples() {
		m, _ := s.Of("hasty:step=2")
		if v := s.Fields.Values(); v[0] > 99 || v[1] >= v[0] || m.Status == profile.OK && (v[0]%2 == 1 || v[1] < 0) {
			t.Errorf("%v has %+v", s.Fields, m)
		}
	}
	var decisions []struct {
		Shape  string
		Params map[string]int
	}
	if err := json.Unmarshal([]byte(mustRun(t, strings.Fields("dispatch len=300,from=1 --operator sum --max-workspace 300 --format json")...)), &decisions); err != nil ||
		decisions[0].Shape != "len=300,from=1" || decisions[0].Params["step"] != 1 {
		t.Errorf("dispatch gives %+v, %v", decisions, err)
	}
	if r := run("bench len=8,from=0 --operator sum --runs 1 --format json -o b.json"); r.code != exitOK {
		t.Errorf("bench gives %+v", r)
	}
	if r := run("bench len=8,from=0 --operator sum --runs 1"); !strings.Contains(r.stdout, "SCRATCH  CHOICE") || strings.Contains(r.stdout, "IMAGES") {
		t.Errorf("bench has a convolution's columns: %+v", r)
	}
	for _, args := range [][]string{{"b.json", "b.json"}, {"--live", sumWorker, sumWorker, "len=8,from=0", "--operator=sum", "--threshold=1000x"}} {
		if got := mustRun(t, append([]string{"compare"}, args...)...); !strings.Contains(got, "Shapes compared: 1.") {
			t.Errorf("compare %v gives %s", args, got)
		}
	}
	for line, want := range map[string]string{
		"tune --samples 1": "ask for that with --operator sum",
		"tune --samples 1 --operator sum len=2,from=3":          "a valid shape has from<len",
		"tune --samples 1 --operator sum --bounds c=1":          "the fields of sum are len=1..500,from=-3..3",
		"bench --operator sum len=501,from=0":                   "len is 501, which is out of range",
		"tune --samples 3 --operator other":                     "found 2 valid ones",
		"tune --samples 1 --operator other --profile " + p.Name: "operator",
	} {
		if r := run(line); r.code == exitOK || !strings.Contains(r.stderr, want) {
			t.Errorf("%s: got %+v, want %q", line, r, want)
		}
	}
	// The table's declaration counts, though the store has the fields' names.
	mustRun(t, strings.Fields("export --operator sum --format csv -o sum.csv")...)
	if got := mustRun(t, strings.Fields("import sum.csv --operator sum --format json")...); !strings.Contains(got, "from<len") && !strings.Contains(got, `from\u003clen`) {
		t.Errorf("the import has lost the operator's rule:\n%s", got)
	}
}

func get(t *testing.T, url string) string {
	t.Helper()
	reply, err := http.Get(url)
	if err != nil {
		t.Fatal(err)
	}
	defer reply.Body.Close()
	return string(testutil.Must(io.ReadAll(reply.Body)))
}
