package cli

import (
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/bench"
	"github.com/convtune/convtune/internal/decide/stats"
	"github.com/convtune/convtune/internal/testutil"
	"github.com/convtune/convtune/model"
	"github.com/convtune/convtune/model/train"
	"github.com/convtune/convtune/profile"
	"github.com/convtune/convtune/tuner"
)

var update = flag.Bool("update", false, "rewrite the golden files")

// checkGolden compares a command's output with testdata/NAME.golden.
func checkGolden(t *testing.T, name, got string) {
	t.Helper()
	path := filepath.Join("testdata", name+".golden")
	if *update {
		if err := os.WriteFile(path, []byte(got), 0o666); err != nil {
			t.Fatal(err)
		}
	}
	if want, err := os.ReadFile(path); err != nil || got != string(want) {
		t.Errorf("%s differs (%v); if that is intended, run go test -update. Got:\n%s\nWant:\n%s", path, err, got, want)
	}
}

// varying matches what differs between runs or machines: a time of day, and a
// model's version.
var varying = regexp.MustCompile(`\d{4}-\d\d-\d\d \d\d:\d\d|\b[0-9a-f]{8}\b`)

func TestGoldenCommands(t *testing.T) {
	const measured, pinned = "c=3,h=32,w=32,m=16,k=3", "c=32,h=8,w=8,m=64,k=1"
	db := filepath.Join(t.TempDir(), "store.db")
	// The first commands fill the store that the others read.
	for _, tt := range []struct {
		name, line string
		code       int
	}{
		{"import", "import testdata/old.csv", exitOK},
		{"train", "train", exitOK},
		{"", "pin " + pinned + " gemm", exitOK},
		{"pin", "pin --list", exitOK},
		{"profiles", "profiles", exitOK},
		{"profiles-csv", "profiles --format csv", exitOK},
		{"dispatch", "dispatch " + measured + " " + pinned, exitOK},
		{"dispatch-csv", "dispatch --format csv " + measured + " " + pinned, exitOK},
		{"dispatch-explain", "dispatch --explain " + measured + " " + pinned, exitOK},
		{"export-csv", "export --format csv", exitOK},
		{"shapes", "shapes testdata/old.csv mb1ic8ih9oc8kh3n\"a\" mb1ic8ih9oc8kh3n\"b\"", exitOK},
		{"shapes-csv", "shapes --format csv testdata/old.csv mb1ic8ih9oc8kh3n\"a\"", exitOK},
		{"compare", "compare testdata/old.csv testdata/new.csv", exitRegression},
		{"compare-csv", "compare --format csv testdata/old.csv testdata/new.csv", exitRegression},
	} {
		r := runCLI(t, "", append(strings.Fields(tt.line), "--profile", "lab", "--db", db)...)
		if r.code != tt.code {
			t.Fatalf("convtune %s: exit %d, want %d\n%s", tt.line, r.code, tt.code, r.stderr)
		}
		if tt.name != "" {
			checkGolden(t, tt.name, varying.ReplaceAllStringFunc(r.stdout, func(s string) string { return strings.Repeat("x", len(s)) }))
		}
	}
}

func TestGoldenBench(t *testing.T) {
	file := testutil.Must(os.ReadFile("../bench/testdata/format1.json"))
	r := testutil.Must(bench.Read(strings.NewReader(string(file))))
	n := &r.Networks[0]
	n.Name, n.Layers[0].Names, n.Layers[0].Default = "MyNet", []string{"stem"}, "native"
	crashed := bench.Timing{Measurement: profile.Measurement{Backend: "native", Status: profile.Crashed, Note: "signal: killed"}}
	failing := bench.Network{Count: 3, Layers: []bench.Layer{
		{Shape: testutil.Must(conv.Parse("c=1,h=9,w=9,m=1,k=9")), Count: 2, Timings: []bench.Timing{crashed}},
		{Shape: testutil.Must(conv.Parse("n=2,c=1,h=5,w=5,m=1,k=5")), Count: 1},
	}}
	r.Networks = append(r.Networks, failing)
	for name, format := range map[string]string{"bench": "table", "bench-csv": "csv"} {
		var out strings.Builder
		if err := writeBench(&out, format, r); err != nil {
			t.Fatal(err)
		}
		checkGolden(t, name, out.String())
	}
}

// The evaluation is made up, so that the files do not change with the trainer.
func TestGoldenEval(t *testing.T) {
	e := &train.Evaluation{
		Results: []train.Result{
			{
				Name: "model", Shapes: 40, Accuracy: 0.9, Within5: 0.95, Geomean: 1.012, P99: 1.3, Worst: 1.31, Total: 1.008, Bounded: 1,
				Confusion: map[string]map[string]int{"Direct": {"Direct": 25, "gemm": 1}, "gemm": {"Direct": 3, "gemm": 11}},
			},
			{Name: "default", Shapes: 40, Accuracy: 0.5, Within5: 0.6, Geomean: 1.25, P99: 3.9, Worst: 4, Total: 1.4, NotFirst: 2, CannotRun: 1},
		},
		Calibration: train.Calibration{Confident: 0.7, ConfidentRegret: 1.002, DoubtfulRegret: 1.036, TimeError: 0.081},
		Seen:        3,
		DefaultLosses: []train.Outcome{
			{Shape: testutil.Must(conv.Parse("c=3,h=32,w=32,m=16,k=3")), Chosen: "gemm", TimeUS: 1640, Best: "Direct", BestUS: 410},
		},
	}
	for name, format := range map[string]string{"eval": "table", "eval-csv": "csv"} {
		var out strings.Builder
		if err := (&app{stdout: &out}).writeEvaluation(format, e); err != nil {
			t.Fatal(err)
		}
		checkGolden(t, name, out.String())
	}
}

func TestGoldenTune(t *testing.T) {
	r := &tuner.Result{
		Profile: "lab", Settings: profile.Settings{Threads: 2, DType: profile.Float32}, Shapes: 1200,
		Measured: 300, Layers: 23, Seconds: 60, Overhead: 0.12, DefaultLoss: 1.18,
		Backends:     []tuner.BackendWins{{Backend: "Direct", Timed: 1200, Wins: 900}, {Backend: "gemm", Timed: 1100, Wins: 300}},
		ModelVersion: "0123abcd", Leaves: 16, NoiseFloor: 1.004,
		HeldOut:  &model.HeldOut{Shapes: 240, Regret: 1.021, Single: "Direct", SingleRegret: 1.2, DefaultRegret: 1.15},
		Features: make([]model.Importance, 1),
		Gains: []tuner.Gain{
			{Network: "my net", Baseline: "the default rule", BeforeMS: 48.31, AfterMS: 40.94, Convolutions: 53},
			{Baseline: "the default rule", BeforeMS: 0.0312, AfterMS: 0.0104, AtLeast: true, Convolutions: 3, Missing: 1},
		},
		Speedup: &train.Speedup{Shapes: 240, Geomean: 1.126, Faster: 80, Slower: 1, Worst: 1.5, Slowdowns: []stats.Change{
			{Shape: testutil.Must(conv.Parse("c=3,h=32,w=32,m=16,k=3")), Default: "gemm", DefaultUS: 400, Chosen: "Direct", TimeUS: 600},
		}},
	}
	if err := json.Unmarshal([]byte(`{"feature": "cin", "share": 0.4}`), &r.Features[0]); err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	if err := (&app{stdout: &out, db: "my store.db"}).writeTuneResults("table", []string{"my net.onnx"}, r); err != nil {
		t.Fatal(err)
	}
	checkGolden(t, "tune", out.String())
}
