//go:build integration

package train

import (
	"math"
	"testing"

	"github.com/convtune/convtune/internal/testutil"
	"github.com/convtune/convtune/profile"
)

// figures logs how a model does on a table, for docs/figures.md.
func figures(t *testing.T, name string, e *Evaluation) Result {
	t.Helper()
	for _, r := range e.Results {
		t.Logf("%s, %s: geomean %.4f, accuracy %.3f, p99 %.2f, worst %.2f, total %.3f", name, r.Name, r.Geomean, r.Accuracy, r.P99, r.Worst, r.Total)
	}
	t.Logf("%s: %+v", name, e.Calibration)
	return e.Results[0]
}

func wantAtMost(t *testing.T, what string, got, limit float64) {
	t.Helper()
	if got > limit {
		t.Errorf("%s is %.4f, want at most %v", what, got, limit)
	}
}

func TestFiguresOnPyTorch(t *testing.T) {
	p, samples := timings("fuzz")
	_, networks := timings("networks")
	known, unseen := samples[:14_000], samples[14_000:]
	m := fitOnly(t, p, known, Options{})
	for _, tt := range []struct {
		name               string
		table              []profile.Sample
		geomean, timeError float64
	}{{"fuzzed", unseen, 1.030, 0.20}, {"networks", networks, 1.010, 0.15}} {
		e := testutil.Must(Evaluate(m, known, tt.table))
		r := figures(t, tt.name, e)
		wantAtMost(t, tt.name+" regret", r.Geomean, tt.geomean)
		wantAtMost(t, tt.name+" time error", e.TimeError, tt.timeError)
		wantAtMost(t, tt.name+" regret when confident", e.ConfidentRegret, e.DoubtfulRegret)
		if tt.name == "networks" {
			wantAtMost(t, "the share of doubtful layers", 1-e.Confident, 0.3)
		} else {
			wantAtMost(t, "fuzzed total regret", r.Total, 1.05)
		}
	}
}

// A few large layers decide the networks' total, so it takes several fits to judge it.
func TestCrossValidatedRegret(t *testing.T) {
	fuzzed, networks := crossValidate(t, math.MaxInt)
	wantAtMost(t, "fuzzed regret", fuzzed.Geomean, 1.028)
	wantAtMost(t, "network regret", networks.Geomean, 1.008)
	wantAtMost(t, "network total regret", networks.Total, 1.03)
}

// One slice of so few rows says more about the slice than about the learner.
func TestCrossValidatedRegretFromFewRows(t *testing.T) {
	fuzzed, networks := crossValidate(t, 1000)
	wantAtMost(t, "fuzzed regret", fuzzed.Geomean, 1.051)
	wantAtMost(t, "network regret", networks.Geomean, 1.015)
}

func TestFiguresOnMIOpen(t *testing.T) {
	p, samples := miopenTimings(t, "gfx906_60")
	unseen, known := fold(samples, 0)
	m := fitOnly(t, p, known, Options{})
	wantAtMost(t, "regret", figures(t, "gfx906_60", testutil.Must(Evaluate(m, known, unseen))).Geomean, 1.055)
}
