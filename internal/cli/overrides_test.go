package cli

import (
	"compress/gzip"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/convtune/convtune/internal/testutil"
)

// importTorchTimings moves to a new folder, whose store has the first rows of the PyTorch table.
func importTorchTimings(t *testing.T, rows int) {
	t.Helper()
	f := testutil.Must(os.Open("../../model/train/testdata/torch-fuzz.csv.gz"))
	defer func() { _ = f.Close() }()
	lines := strings.SplitAfter(string(testutil.Must(io.ReadAll(testutil.Must(gzip.NewReader(f))))), "\n")
	importFolder(t, "torch.csv", strings.Join(lines[:1+rows], ""))
	mustRun(t, "import", "torch.csv", "--profile", "torch")
}

func TestEvidenceAgainstTheDefaultRule(t *testing.T) {
	testutil.Slow(t)
	importTorchTimings(t, 200)
	for line, want := range map[string]string{
		"overrides":                         "the default rule stands",
		"overrides --format json":           `"geomean_speedup"`,
		"overrides --max 1 --format python": "def override(",
		"eval":                              "worst slowdown",
		"eval --format json":                `"against_default"`,
		"report":                            "What gets slower",
		"export --format c":                 "inferred",
	} {
		if got := mustRun(t, strings.Fields(line+" --profile torch")...); !strings.Contains(got, want) {
			t.Errorf("%s has no %q:\n%.2000s", line, want, got)
		}
	}
	for _, flag := range []string{"--max=0", "--tolerance=-5%"} {
		if r := runCLI(t, "", "overrides", flag); r.code != exitUsage {
			t.Errorf("%s gave exit %d", flag, r.code)
		}
	}
}

func TestOverridesSaysHowToGetMoreEvidence(t *testing.T) {
	importTorchTimings(t, 40)
	for _, format := range []string{"table", "json", "c"} {
		if r := runCLI(t, "", "overrides", "--profile=torch", "--format", format); r.code != 0 || !strings.Contains(r.stderr, "too little evidence") || !strings.Contains(r.stderr, "convtune tune") {
			t.Errorf("%s gave %+v", format, r)
		}
	}
}

func TestOverridesCountsOnlyTheGivenBackends(t *testing.T) {
	testutil.Slow(t)
	rows := []string{"c,h,w,m,kh,kw,slow_us,faster_us,fastest_us,default"}
	for i := range 600 {
		rows = append(rows, fmt.Sprintf("%d,8,8,%d,1,1,100,50,20,slow", 1+i%30, 1+i/30))
	}
	importFolder(t, "times.csv", strings.Join(rows, "\n"))
	mustRun(t, "import", "times.csv", "--profile=lab")
	got := mustRun(t, "overrides", "--profile=lab", "--backends=slow,faster")
	for _, want := range []string{"2.00×", "transposed == 0", "slower by over 10%", "with 99% confidence"} {
		if !strings.Contains(got, want) || strings.Contains(got, "fastest") {
			t.Errorf("no %q, or another backend, in\n%s", want, got)
		}
	}
	if r := runCLI(t, "", "overrides", "--profile=lab", "--backends=other"); r.code == 0 {
		t.Errorf("an unknown backend gave %+v", r)
	}
}
