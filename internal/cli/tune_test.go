package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/convtune/convtune/model/train"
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
	for _, want := range []string{"Your layers", "ms tuned", "in 1 convolution of 2", "convtune export " + layer, "14 shapes in", "2 layers, 12 fuzzed", "outside the backends", "WINS", "Held-out regret", "noise floor", "convtune serve --db '"} {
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
		"--samples 2 --backends winograd --bounds k=7,macs=..1e6": "support next to none",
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

func TestTuneContinuesANamedProfile(t *testing.T) {
	db := filepath.Join(t.TempDir(), "db")
	tune := func(flags string) []string {
		return append([]string{"tune", "--db", db, "--profile", "p", "--bounds", "macs=..1e4"}, strings.Fields(flags)...)
	}
	first := tuneSummary(t, tune("--samples 3 --backends blocked --layout nhwc --include-setup"))
	mustRun(t, "train", "--db", db, "--max-leaves", "8")
	for _, step := range []struct {
		flags              string
		measured, backends int
	}{
		{"--samples 1", 1, 1},
		{"--samples 0 --layout nhwc --backends blocked,native", 4, 2},
		{"--samples 0 --threads 1", 0, 2},
	} {
		if r := tuneSummary(t, tune(step.flags)); r.Settings != first.Settings || r.Measured != step.measured || len(r.Backends) != step.backends {
			t.Errorf("%s: got %+v", step.flags, r)
		}
	}
	for flags, want := range map[string]string{"--layout nchw": "layout=nhwc, not nchw", "--include-setup=false": "include-setup=true, not false"} {
		if r := runCLI(t, "", tune(flags)...); r.code != exitFailure || !strings.Contains(r.stderr, want) {
			t.Errorf("%s: exit %d and %q, want a failure with %q", flags, r.code, r.stderr, want)
		}
	}
	if got := soleProfile(t, db).Model.Info().MaxLeaves; got != 8 {
		t.Errorf("after tune the limit on leaves is %d, want the 8 that train set", got)
	}
	mustRun(t, "train", "--db", db)
	if got := soleProfile(t, db).Model.Info().MaxLeaves; got != train.LeafLimit {
		t.Errorf("after a plain train the limit on leaves is %d", got)
	}
}

func TestTuneStopsAtItsBudget(t *testing.T) {
	const samples, budget = 1000, 50 * time.Millisecond // each shape is timed for milliseconds
	start := time.Now()
	r := tuneSummary(t, quickTune(filepath.Join(t.TempDir(), "db"), "c=8,h=8,w=8,m=8,k=3", "--samples", strconv.Itoa(samples), "--budget", budget.String()))
	if r.Layers != 1 || r.Measured > samples/2 || time.Since(start) < budget {
		t.Errorf("got %+v after %v, want the layer and a part of the set", r, time.Since(start))
	}
}

func TestTuneJSONHasTheReleasedFields(t *testing.T) {
	var fields map[string]any
	text := mustRun(t, quickTune(filepath.Join(t.TempDir(), "db"), "--samples", "1", "--format", "json")...)
	if err := json.Unmarshal([]byte(text), &fields); err != nil {
		t.Fatal(err)
	}
	for _, name := range strings.Fields("profile settings shapes measured layers renewed seconds backends model leaves") {
		if fields[name] == nil {
			t.Errorf("no %s in %s", name, text)
		}
	}
	if _, isVersion := fields["model"].(string); !isVersion {
		t.Errorf("the model is %v, want its version", fields["model"])
	}
}

func TestAnUnfinishedShardSaysSo(t *testing.T) {
	t.Chdir(t.TempDir())
	shard := func(ctx context.Context, index int, stderr io.Writer) int {
		args := fmt.Sprintf("tune --samples 60 --shard %d/5 --db %[1]d.db --backends native --bounds macs=..1e4", index)
		return Run(ctx, strings.Fields(args), nil, io.Discard, stderr)
	}
	gaps := func() string { return runCLI(t, "", "import", "0.db", "3.db").stderr }
	if code := shard(t.Context(), 0, io.Discard); code != exitOK {
		t.Fatalf("a whole shard: exit %d", code)
	}
	// With its first shapes stored, a shard that is stopped at once still has times to train on.
	mustRun(t, "tune", "--samples", "10", "--seed", "1", "--db", "3.db", "--backends", "native", "--bounds", "macs=..1e4")
	ctx, stop := context.WithCancel(t.Context())
	if code := shard(ctx, 3, onText{"tuning", stop}); code != exitUnfinished {
		t.Errorf("a stopped shard: exit %d", code)
	}
	if got := gaps(); !regexp.MustCompile(`shard 3/5 .* unfinished, with 2 of its 12 shapes(?s:.*)missing: 1-2, 4`).MatchString(got) {
		t.Errorf("import says\n%s", got)
	}
	if code, got := shard(t.Context(), 3, io.Discard), gaps(); code != exitOK || strings.Contains(got, "unfinished") {
		t.Errorf("once resumed: exit %d, and import says\n%s", code, got)
	}
}

// onText calls a function when its text is written.
type onText struct {
	text string
	call func()
}

func (w onText) Write(p []byte) (int, error) {
	if strings.Contains(string(p), w.text) {
		w.call()
	}
	return len(p), nil
}
