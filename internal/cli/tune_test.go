package cli

import (
	"encoding/json"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/convtune/convtune/tuner"
)

// quickTune is a command line that measures only tiny shapes.
func quickTune(db string, more ...string) []string {
	return append([]string{"tune", "--db", db, "--bounds", "macs=..1e5", "--backends", "blocked,native"}, more...)
}

func tuneSummary(t *testing.T, args []string) (s tuner.Result) {
	t.Helper()
	if err := json.Unmarshal([]byte(mustRun(t, append(args, "--format", "json")...)), &s); err != nil {
		t.Fatal(err)
	}
	return s
}

func TestTuneEndsWithOneScreen(t *testing.T) {
	db := filepath.Join(t.TempDir(), "my store.db")
	const layer, huge = "c=8,h=8,w=8,m=8,k=3", "c=1,h=4222,w=4222,m=30,k=127"
	r := runCLI(t, "", quickTune(db, layer, huge, "--samples", "12")...)
	for _, want := range []string{"14 shapes in", "2 layers, 12 fuzzed", "outside the backends", "WINS", "Held-out regret", "noise floor", "convtune serve --db '"} {
		if r.code != exitOK || !strings.Contains(r.stdout, want) {
			t.Errorf("exit %d, and no %q in:\n%s%s", r.code, want, r.stdout, r.stderr)
		}
	}
	if !strings.Contains(r.stderr, "too large to time") {
		t.Errorf("the huge layer was skipped in silence:\n%s", r.stderr)
	}
	for shape, source := range map[string]string{layer: `"measured"`, huge: `"model"`} {
		if got := mustRun(t, "dispatch", shape, "--db", db, "--format", "json"); !strings.Contains(got, source) {
			t.Errorf("%s is not answered as %s:\n%s", shape, source, got)
		}
	}
}

func TestTuneAgainAddsToTheProfile(t *testing.T) {
	db := filepath.Join(t.TempDir(), "db")
	for _, step := range []struct {
		flags           string
		measured, holds int
	}{
		{"--samples 5", 5, 5},
		{"--samples 5", 5, 10},
		{"--samples 12 --seed 1", 2, 12},
		{"--samples 3 --layout nhwc", 3, 3},
	} {
		if s := tuneSummary(t, quickTune(db, strings.Fields(step.flags)...)); s.Measured != step.measured || s.Shapes != step.holds {
			t.Errorf("%s: measured %d and holds %d, want %d and %d", step.flags, s.Measured, s.Shapes, step.measured, step.holds)
		}
	}
}

func TestTuneSaysWhyItHasNothingToTrainOn(t *testing.T) {
	for flags, want := range map[string]string{
		"--samples 0": "measured no shape",
		"--samples 0 c=1,h=4222,w=4222,m=30,k=127":                "failed or was skipped",
		"--samples 2 --backends winograd --bounds k=7,macs=..1e6": "support none of the shapes",
	} {
		r := runCLI(t, "", append([]string{"tune", "--db", filepath.Join(t.TempDir(), "db")}, strings.Fields(flags)...)...)
		if r.code != exitFailure || !strings.Contains(r.stderr, want) {
			t.Errorf("%s: exit %d and %q, want a failure with %q", flags, r.code, r.stderr, want)
		}
	}
}

func TestTuneUsageErrors(t *testing.T) {
	for flags, want := range map[string]string{
		"--budget 0s": "--budget", "--samples -1": "--samples", "--threads 0": "--threads", "--layout chw": "nchw or nhwc",
		"--cores 3-1": "--cores", "--max-memory 12": "--max-memory", "--timeout -1s": "--timeout", "--backends cudnn": "unknown backend",
		"--worker 'x": "never closed", "--bounds q=1": "--bounds",
	} {
		dir := t.TempDir()
		r := runCLI(t, "", append([]string{"tune", "--db", filepath.Join(dir, "db")}, strings.Fields(flags)...)...)
		if left, _ := filepath.Glob(filepath.Join(dir, "*")); r.code != exitUsage || !strings.Contains(r.stderr, want) || len(left) > 0 {
			t.Errorf("%s: exit %d, files %v, and %q; want a usage error with %q", flags, r.code, left, r.stderr, want)
		}
	}
}

func TestSplitCommand(t *testing.T) {
	for line, want := range map[string][]string{
		` python3  w.py `:               {"python3", "w.py"},
		`"C:\My Tools\w.exe" --a='b c'`: {`C:\My Tools\w.exe`, "--a=b c"},
		`w '' "it's" $HOME;`:            {"w", "", "it's", "$HOME;"},
	} {
		if got, err := splitCommand(line); err != nil || !slices.Equal(got, want) {
			t.Errorf("%s: got %q and %v, want %q", line, got, err, want)
		}
	}
}
