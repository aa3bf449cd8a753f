package overrides

import (
	"math"
	"slices"
	"testing"

	"github.com/convtune/convtune/internal/testutil"
)

// BenchmarkCrossValidation gives the figures by which the search's constants are chosen.
// Each fuzzed shape is scored by a list that has not seen it, and no list sees a network.
func BenchmarkCrossValidation(b *testing.B) {
	const folds = 5
	p, fuzzed := timings("fuzz")
	_, networks := timings("networks")
	metrics := map[string]float64{"ns/op": 0, "fuzzed-speed-up": 1, "networks-speed-up": 1}
	for i := range folds {
		from, to := i*len(fuzzed)/folds, (i+1)*len(fuzzed)/folds
		l := testutil.Must(Learn(p, slices.Concat(fuzzed[:from], fuzzed[to:]), usual))
		f, n := l.Test(fuzzed[from:to]), l.Test(networks)
		metrics["fuzzed-speed-up"] *= math.Pow(f.Geomean, 1.0/folds)
		metrics["networks-speed-up"] *= math.Pow(n.Geomean, 1.0/folds)
		metrics["fuzzed-%slower"] += 100 * float64(f.Slower) / float64(f.Shapes) / folds
		metrics["networks-%slower"] += 100 * float64(n.Slower) / float64(n.Shapes) / folds
		metrics["fuzzed-worst"] = max(metrics["fuzzed-worst"], f.Worst)
		metrics["networks-worst"] = max(metrics["networks-worst"], n.Worst)
	}
	for unit, value := range metrics {
		b.ReportMetric(value, unit)
	}
}
