package train

import (
	"compress/gzip"
	"math"
	"os"
	"testing"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/fuzzer"
	"github.com/convtune/convtune/internal/formats"
	"github.com/convtune/convtune/internal/testutil"
	"github.com/convtune/convtune/model"
	"github.com/convtune/convtune/profile"
)

// timings returns a table of real PyTorch timings: "fuzz" or "networks".
func timings(name string) (profile.Profile, []profile.Sample) {
	f := testutil.Must(os.Open("testdata/torch-" + name + ".csv.gz"))
	defer func() { _ = f.Close() }()
	table := testutil.Must(formats.ReadTable(name, testutil.Must(gzip.NewReader(f)), formats.TimingOptions{}))
	return profile.Profile{Backends: table.InferBackends()}, table.Samples()
}

func named(names ...string) (p profile.Profile) {
	for _, name := range names {
		p.Backends = append(p.Backends, profile.Backend{Name: name})
	}
	return p
}

// sample gives backends a, b, c... the times; NaN stands for no measurement.
func sample(s conv.Shape, times ...float64) profile.Sample {
	result := profile.Sample{Shape: s}
	for i, us := range times {
		if !math.IsNaN(us) {
			result.Measurements = append(result.Measurements, profile.Measurement{Backend: string(rune('a' + i)), Status: profile.OK, TimeUS: us})
		}
	}
	return result
}

// formulaSamples times n fuzzed shapes by a formula.
func formulaSamples(seed uint64, n int, times func(conv.Shape) []float64) (samples []profile.Sample) {
	for _, s := range testutil.Must(fuzzer.Shapes(seed, n, fuzzer.Bounds{})) {
		samples = append(samples, sample(s, times(s)...))
	}
	return samples
}

// crossover makes a win on small layers and b on large ones.
func crossover(s conv.Shape) []float64 { return []float64{5 + s.MACs()/1e4, 200 + s.MACs()/4e4} }

// fitOnly is a quick Fit whose model may still be confident.
func fitOnly(tb testing.TB, p profile.Profile, samples []profile.Sample, o Options) *model.Model {
	tb.Helper()
	info, rows, err := prepare(p, samples, o)
	if err != nil {
		tb.Fatal(err)
	}
	info.HeldOut = &model.HeldOut{}
	set := newTrainingSet(rows, info)
	return testutil.Must(set.assemble(set.regretTree(info.MaxLeaves), info))
}
