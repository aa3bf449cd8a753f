package cli

import (
	"compress/gzip"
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
	importTorchTimings(t, 200)
	for line, want := range map[string]string{
		"overrides":                         "slower by over 10%",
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
