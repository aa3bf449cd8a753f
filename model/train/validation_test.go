package train

import (
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/convtune/convtune/internal/decide/operator"
	"github.com/convtune/convtune/internal/formats"
	"github.com/convtune/convtune/internal/testutil"
	"github.com/convtune/convtune/model"
	"github.com/convtune/convtune/profile"
)

const folds = 5

// BenchmarkCrossValidation gives the regrets by which the learner's constants are chosen.
// Each row is scored by a model that has not seen it, and no model sees a network.
func BenchmarkCrossValidation(b *testing.B) {
	for name, rows := range map[string]int{"pytorch": math.MaxInt, "pytorch-1000": 1000} {
		b.Run(name, func(b *testing.B) {
			fuzzed, networks := crossValidate(b, rows)
			reportRegret(b, "fuzzed", fuzzed)
			reportRegret(b, "networks", networks)
		})
	}
	for _, gpu := range []string{"gfx906_60", "gfx906_64"} {
		b.Run(gpu, func(b *testing.B) {
			p, samples := miopenTimings(b, gpu)
			reportRegret(b, "miopen", crossValidateTable(b, p, samples))
		})
	}
	for name, fields := range map[string]string{"matmul": "M=1..,N=1..,K=1..,transa=0..1,transb=0..1", "conv3d": "n=1..,c=1..,d=1..,h=1..,w=1..,m=1..,kd=1..,kh=1..,kw=1.."} {
		b.Run(name, func(b *testing.B) {
			op := &profile.Operator{Name: name, Fields: testutil.Must(operator.ParseRanges(fields))}
			p, samples := dataTimings(b, op, "timings", name+".csv")
			reportRegret(b, name, crossValidateTable(b, p, samples))
			sc := newScorer(model.Info{Operator: op, Backends: p.Backends}, samples)
			b.ReportMetric(sc.defaultRule().Geomean, "default-geomean")
		})
	}
}

func crossValidateTable(tb testing.TB, p profile.Profile, samples []profile.Sample) (all Result) {
	tb.Helper()
	for i := range folds {
		unseen, known := fold(samples, i)
		all.Outcomes = append(all.Outcomes, Score(fitOnly(tb, p, known, Options{}), unseen).Outcomes...)
	}
	all.summarise()
	return all
}

// crossValidate trains on at most so many of PyTorch's fuzzed shapes in each fold.
func crossValidate(tb testing.TB, rows int) (onFuzzed, onNetworks Result) {
	tb.Helper()
	p, fuzzed := timings("fuzz")
	_, networks := timings("networks")
	for i := range folds {
		unseen, known := fold(fuzzed, i)
		known = slices.Concat(known[i*len(known)/folds:], known[:i*len(known)/folds])
		m := fitOnly(tb, p, first(known, rows), Options{})
		onFuzzed.Outcomes = append(onFuzzed.Outcomes, Score(m, unseen).Outcomes...)
		onNetworks.Outcomes = append(onNetworks.Outcomes, Score(m, networks).Outcomes...)
	}
	onFuzzed.summarise()
	onNetworks.summarise()
	return onFuzzed, onNetworks
}

func fold(samples []profile.Sample, i int) (in, out []profile.Sample) {
	return partition(samples, func(s profile.Sample) bool { return hash("fifth"+s.Key().String())%folds == uint64(i) })
}

func reportRegret(b *testing.B, name string, r Result) {
	b.Helper()
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(r.Geomean, name+"-geomean")
	b.ReportMetric(r.Total, name+"-total")
	b.ReportMetric(r.Worst, name+"-worst")
	b.ReportMetric(100*float64(r.CannotRun)/float64(r.Shapes), name+"-%cannot-run")
}

// miopenTimings returns the solvers and the forward float32 times in a GPU's find-db.
func miopenTimings(tb testing.TB, gpu string) (profile.Profile, []profile.Sample) {
	tb.Helper()
	return dataTimings(tb, nil, "miopen", gpu+".OpenCL.fdb.txt")
}

func dataTimings(tb testing.TB, op *profile.Operator, folder, name string) (profile.Profile, []profile.Sample) {
	tb.Helper()
	f := testutil.Must(os.Open(filepath.Join(testutil.DataDir(tb), folder, name)))
	defer func() { _ = f.Close() }()
	table := testutil.Must(formats.ReadTable(f.Name(), f, formats.TimingOptions{Operator: op}))
	return profile.Profile{Operator: op, Backends: table.InferBackends()}, table.Samples()
}
