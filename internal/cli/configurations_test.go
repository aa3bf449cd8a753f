package cli

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/convtune/convtune/internal/bench"
	"github.com/convtune/convtune/internal/testutil"
	"github.com/convtune/convtune/internal/testutil/workertest"
)

// tiled is fastest with mr=4 and kc=8, where it takes a millisecond.
var tiled = workertest.Tunable{
	Name: "gemm", Params: "mr=1|2|3|4|5|6,kc=1|2|4|8|16", Rule: []string{"mr<=cout"}, Workspace: "4*kc",
	NS: "1000000 + 300000*(mr-4)*(mr-4) + 10000*(kc-8)*(kc-8)",
}

const tiledShape = "c=4,h=6,w=6,m=5,k=3"

func fakeWorker(backends ...string) string {
	words := workertest.Command(backends...)
	for i, word := range words {
		words[i] = "'" + word + "'"
	}
	return strings.Join(words, " ")
}

func benchTiled(t *testing.T, b workertest.Tunable, flags ...string) string {
	t.Helper()
	return mustRun(t, slices.Concat([]string{"bench", tiledShape, "--worker", fakeWorker(b.String(), "plain:500000")}, flags)...)
}

func TestBenchShowsTheFastestConfiguration(t *testing.T) {
	t.Chdir(t.TempDir())
	if out := benchTiled(t, tiled, "--backends", "gemm,plain"); strings.Count(out, "gemm:") != 1 || !strings.Contains(out, "gemm:mr=4:kc=8") || strings.Contains(out, "unsupported") {
		t.Errorf("bench printed\n%s", out)
	}
	r := testutil.Must(bench.Read(strings.NewReader(benchTiled(t, tiled, "--backends", "gemm:mr=2,plain", "--format", "json"))))
	n := r.Networks[0]
	if total := n.Totals[0]; total.Backend != "gemm" || total.TimeUS != 2200 || total.ScratchBytes < 32 || n.Best.TimeUS != 500 {
		t.Errorf("the totals are %+v", n.Totals)
	}
	for _, m := range n.Layers[0].Timings {
		if m.Backend != "plain" && !strings.HasPrefix(m.Backend, "gemm:mr=2:") || m.Backend == "gemm:mr=2:kc=8" && m.Runs < 9 {
			t.Errorf("it timed %+v", m)
		}
	}
	if out := benchTiled(t, tiled, "--backends", "gemm:mr=4:kc=8", "--format", "csv"); !strings.Contains(out, "gemm:mr=4:kc=8_us") || !strings.Contains(out, ",1000") {
		t.Errorf("the CSV is\n%s", out)
	}
}

func TestBenchTimesTheDispatchedConfiguration(t *testing.T) {
	t.Chdir(t.TempDir())
	mustRun(t, "tune", tiledShape, "--samples", "0", "--worker", fakeWorker(tiled.String()), "--backends", "gemm:mr=1:kc=1")
	r := testutil.Must(bench.Read(strings.NewReader(benchTiled(t, tiled, "--backends", "gemm", "--format", "json"))))
	if l := r.Networks[0].Layers[0]; l.Dispatched != "gemm:mr=1:kc=1" || l.Best != "gemm:mr=4:kc=8" {
		t.Errorf("%q is dispatched, and %q is best", l.Dispatched, l.Best)
	}
}

func TestCompareConfigurations(t *testing.T) {
	testutil.Slow(t)
	t.Chdir(t.TempDir())
	benchTiled(t, tiled, "--backends", "gemm,plain", "--format", "json", "-o", "old.json")
	for name, tt := range map[string]struct {
		change func(*workertest.Tunable)
		code   int
		want   string
	}{
		"the same":            {func(*workertest.Tunable) {}, exitOK, "Slower: 0"},
		"slower":              {func(b *workertest.Tunable) { b.NS = "2*(" + b.NS + ")" }, exitRegression, "+100.0%"},
		"a slow value goes":   {func(b *workertest.Tunable) { b.Params = "mr=3|4|5,kc=4|8" }, exitOK, "the parameters of gemm differ"},
		"the best one goes":   {func(b *workertest.Tunable) { b.Rule = []string{"mr<4"} }, exitRegression, "gemm:mr=4:kc=8 → gemm:mr=3:kc=8"},
		"a parameter is new":  {func(b *workertest.Tunable) { b.Params += ",nc=1|2" }, exitOK, "ties: 2"},
		"the parameters go":   {func(b *workertest.Tunable) { *b = workertest.Tunable{Name: "gemm", NS: "3000000"} }, exitRegression, "→ gemm "},
		"the shape is ruled":  {func(b *workertest.Tunable) { b.Rule = []string{"kh==1"} }, exitRegression, "new failures: 1"},
		"the best one faults": {func(b *workertest.Tunable) { b.Behaviour, b.When = "errs", "mr==4 && kc==8" }, exitRegression, "new failures: 1"},
	} {
		changed := tiled
		tt.change(&changed)
		benchTiled(t, changed, "--backends", "gemm,plain", "--format", "json", "-o", "new.json")
		for _, args := range [][]string{
			{"compare", "old.json", "new.json"},
			{"compare", "--live", fakeWorker(tiled.String(), "plain:500000"), fakeWorker(changed.String(), "plain:500000"), tiledShape},
		} {
			if r := runCLI(t, "", args...); r.code != tt.code || !strings.Contains(r.stdout+r.stderr, tt.want) {
				t.Errorf("%s, %s: want exit %d and %q, got exit %d\n%s%s", name, args[1], tt.code, tt.want, r.code, r.stdout, r.stderr)
			}
		}
	}
	const untimed = "c,h,w,m,kh,kw,gemm:mr=4:kc=8_us,gemm:mr=6:kc=1_us\n4,6,6,5,3,3,,9000\n"
	if err := os.WriteFile("new.csv", []byte(untimed), 0o600); err != nil {
		t.Fatal(err)
	}
	benchTiled(t, tiled, "--backends", "gemm", "--format", "csv", "-o", "old.csv")
	if r := runCLI(t, "", "compare", "old.csv", "new.csv"); r.code != exitOK || !strings.Contains(r.stderr, "times not compared") {
		t.Errorf("an untimed configuration: exit %d\n%s%s", r.code, r.stdout, r.stderr)
	}
}
