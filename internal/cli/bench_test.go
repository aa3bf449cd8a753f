package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/convtune/convtune/internal/bench"
	"github.com/convtune/convtune/internal/testutil"
)

var quickBench = []string{"bench", "c=4,h=6,w=6,m=4,k=3", "--backends", "blocked,native", "--runs", "1", "--timeout", "1m"}

func TestBenchOutputsFeedCompare(t *testing.T) {
	testutil.Slow(t)
	t.Chdir(t.TempDir())
	for _, format := range []string{"json", "csv"} {
		mustRun(t, append(quickBench, "--batch", "1,3", "--format", format, "-o", "run."+format)...)
	}
	if left, _ := filepath.Glob("*"); len(left) != 2 {
		t.Errorf("bench left %v", left)
	}
	text, _ := os.ReadFile("run.json")
	r, err := bench.Read(strings.NewReader(string(text)))
	if err != nil {
		t.Fatal(err)
	}
	if n := r.Networks[1]; n.Batch != 3 || n.Dispatched.TimeUS < n.Best.TimeUS || n.Best.ImagesPerSecond <= 0 || r.Backends[0].Version == "" {
		t.Errorf("the result is %s", text)
	}
	if out := mustRun(t, "compare", "run.json", "run.csv", "--threshold", "1e6x"); !strings.Contains(out, "Shapes compared: 2.") {
		t.Errorf("compare printed\n%s", out)
	}
}

func TestBenchTableFromAConfigFile(t *testing.T) {
	t.Chdir(t.TempDir())
	config := `{"shapes": ["c=4,h=6,w=6,m=4,k=3"], "backends": ["native"], "batch": [2], "runs": 1, "layout": "nhwc", "timeout": "1m"}`
	if err := os.WriteFile("bench.json", []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
	out := mustRun(t, "bench", "--config", "bench.json")
	for _, want := range []string{"nhwc", "batch 2", "2,4,6,6,4,3,3,1,1,0,0,1", "best, dispatched", "best possible", "IMAGES/S"} {
		if !strings.Contains(out, want) {
			t.Errorf("%q is missing from\n%s", want, out)
		}
	}
}

func TestBenchRefusals(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, flag := range []string{"--runs=0", "--warmup=-1", "--instances=0", "--time-limit=0s"} {
		name, _, _ := strings.Cut(flag, "=")
		if r := runCLI(t, "", append(quickBench, flag)...); r.code != exitUsage || !strings.Contains(r.stderr, name) {
			t.Errorf("%s: exit %d, %s", flag, r.code, r.stderr)
		}
	}
	r := runCLI(t, "", "bench", "c=4,h=6,w=6,m=4,k=3", "--backends", "depthwise")
	if r.code != exitFailure || !strings.Contains(r.stdout, "no backend supports it") {
		t.Errorf("with nothing to time: exit %d, %s%s", r.code, r.stdout, r.stderr)
	}
}
