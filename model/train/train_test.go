package train

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/features"
	"github.com/convtune/convtune/internal/testutil"
	"github.com/convtune/convtune/model"
	"github.com/convtune/convtune/profile"
)

var small = testutil.Must(conv.Parse("c=8,h=8,w=8,m=8,k=3"))

func TestSameDataGivesSameBytes(t *testing.T) {
	samples := formulaSamples(1, 60, crossover)
	samples = append(samples, sample(samples[0].Shape, 7, 9), sample(samples[0].Shape, 9, 7))
	want := testutil.Must(testutil.Must(Fit(named("a", "b"), samples, Options{})).MarshalJSON())

	slices.Reverse(samples)
	samples[0].At = time.Now()
	p := named("b", "a")
	p.Name, p.Updated = "other", time.Now()
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	if got := testutil.Must(testutil.Must(Fit(p, samples, Options{})).MarshalJSON()); !bytes.Equal(got, want) {
		t.Error("the order of rows, the date or the number of cores changed the model")
	}
}

func TestSearchRecoversPlantedRatio(t *testing.T) {
	for seed := range testutil.Trials(4) {
		rng, names := newRand(seed), []string{"cin", "cout", "pixels", "taps", "w", "c"}
		rng.Shuffle(len(names)-1, func(i, j int) { names[i], names[j] = names[j], names[i] })
		planted := convFeatures(fmt.Sprintf("%s*%s/%s", names[0], names[1], names[2]))[0]
		value := func(s conv.Shape) float64 { v := features.Of(s); return planted.Value(&v) }
		var values []float64
		for _, s := range formulaSamples(9, 101, crossover) {
			values = append(values, value(s.Shape))
		}
		slices.Sort(values)
		times := func(s conv.Shape) []float64 {
			if value(s) <= values[50] {
				return []float64{100, 150}
			}
			return []float64{150, 100}
		}
		m := fitOnly(t, named("a", "b"), formulaSamples(uint64(seed), 400, times), Options{MaxLeaves: 2})
		if got := m.Nodes()[0].If; got.Feature.String() != new(exponentsOf(planted)).feature(features.Conv).String() {
			t.Errorf("planted %v, found %v", planted, got)
		}
		if r := Score(m, formulaSamples(99, 300, times)); r.Accuracy < 0.97 {
			t.Errorf("planted %v: accuracy %.3f on other shapes", planted, r.Accuracy)
		}
	}
}

func TestLostTimeCountsMoreThanAccuracy(t *testing.T) {
	samples := formulaSamples(1, 50, func(conv.Shape) []float64 { return []float64{100, 101} })
	for i := range 5 {
		samples[i].Measurements[0].TimeUS = 1000
	}
	if got := testutil.Must(Fit(named("a", "b"), samples, Options{MaxLeaves: 1})).Select(small); got != "b" {
		t.Errorf("chose %s, which wins more often but loses more time", got)
	}
}

func TestCellsWithoutAMedian(t *testing.T) {
	for status, want := range map[profile.Status]string{
		profile.TooLarge:    "a", // not slow: a wins wherever it has a time
		profile.Unsupported: "b", profile.LowerBound: "b", profile.Crashed: "b", profile.Wrong: "b", profile.Hung: "b",
	} {
		samples := formulaSamples(1, 40, func(conv.Shape) []float64 { return []float64{90, 100} })
		for i := range 25 {
			samples[i].Measurements[0] = profile.Measurement{Backend: "a", Status: status, TimeUS: 400}
		}
		if got := fitOnly(t, named("a", "b"), samples, Options{MaxLeaves: 1}).Select(small); got != want {
			t.Errorf("%s: chose %s, want %s", status, got, want)
		}
	}
}

func TestFallbackSuitsTheShapesThatNeedIt(t *testing.T) {
	samples := formulaSamples(1, 40, func(conv.Shape) []float64 { return []float64{10, 20, 90} })
	for i := range 10 {
		samples[i] = sample(samples[i].Shape, math.NaN(), 30, 20)
	}
	got := withFallbacks(newExamples(testutil.Must(newRows(model.Info{Backends: named("a", "b", "c").Backends}, samples)), 1), upTo(3))
	if want := []int{0, 2, 1}; !slices.Equal(got, want) {
		t.Errorf("ranked %v, want %v", got, want)
	}
}

func TestDegenerateData(t *testing.T) {
	always := func(times ...float64) []profile.Sample {
		return formulaSamples(1, 30, func(conv.Shape) []float64 { return times })
	}
	tests := []struct {
		name     string
		backends profile.Profile
		samples  []profile.Sample
		want     string // "" for ErrNoData
	}{
		{"no rows", named("a"), nil, ""},
		{"no backends", named(), always(1), ""},
		{"no usable time", named("a", "b", "c"), always(0, -1, math.Inf(1)), ""},
		{"one row", named("a", "b"), []profile.Sample{sample(small, 2, 1)}, "b"},
		{"one backend", named("a"), always(5), "a"},
		{"constant winner", named("a", "b"), always(9, 3), "b"},
		{"exact ties", named("a", "b"), always(3, 3), "a"},
		{"zero never wins", named("a", "b"), always(0, 3), "b"},
		{"backend never timed", named("a", "b"), always(math.NaN(), 3), "b"},
		{"extreme times", named("a", "b"), always(1e14, 1e-5), "b"},
		{"duplicates give their median", named("a", "b"), []profile.Sample{sample(small, 1, 5), sample(small, 8, 5), sample(small, 9, 5)}, "b"},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			m, err := Fit(tt.backends, tt.samples, Options{})
			switch {
			case tt.want == "" && !errors.Is(err, ErrNoData), tt.want != "" && err != nil:
				t.Fatalf("error = %v", err)
			case err == nil && (m.Select(small) != tt.want || m.Leaves() != 1):
				t.Errorf("chose %s with %d leaves, want %s with one", m.Select(small), m.Leaves(), tt.want)
			}
		})
	}
}

func TestATimeWithoutAStatusIsRefused(t *testing.T) {
	s := sample(small, 1, 2)
	s.Measurements[0].Status = ""
	if _, err := Fit(named("a", "b"), []profile.Sample{s}, Options{}); err == nil || !strings.Contains(err.Error(), "a has a time but no status") {
		t.Errorf("error = %v", err)
	}
}

func TestFewRowsInventNoWinner(t *testing.T) {
	const loser = "torch.nnpack"
	p, layers := timings("networks")
	tried := 0
	for few := range slices.Chunk(layers, 23) {
		if slices.ContainsFunc(few, func(s profile.Sample) bool { best, _ := s.Best(); return best.Backend == loser }) {
			continue
		}
		tried++
		m := testutil.Must(Fit(p, few, Options{Quick: true}))
		if i := slices.IndexFunc(layers, func(s profile.Sample) bool { return m.Select(s.Shape) == loser }); i >= 0 {
			t.Errorf("%s won none of the rows from %v on, but is chosen for %v", loser, few[0].Shape, layers[i].Shape)
		}
	}
	if tried == 0 {
		t.Errorf("%s wins in every set of rows", loser)
	}
}

func TestLimitOnLeaves(t *testing.T) {
	testutil.Slow(t)
	p, samples := timings("fuzz")
	if m := testutil.Must(Fit(p, samples[:150], Options{MaxLeaves: 8})); m.Leaves() > 8 || m.Leaves() < 4 {
		t.Errorf("%d leaves, want 4 to 8", m.Leaves())
	}
	p.MaxLeaves = 2
	for option, want := range map[int]int{0: 2, 3: 3} {
		if m := testutil.Must(Fit(p, samples[:50], Options{MaxLeaves: option, Quick: true})); m.Info().MaxLeaves != want || m.Leaves() > want {
			t.Errorf("option %d on a profile of 2: %d leaves under a limit of %d, want %d", option, m.Leaves(), m.Info().MaxLeaves, want)
		}
	}
	if _, err := Fit(p, samples, Options{MaxLeaves: -1}); err == nil || !strings.Contains(err.Error(), "leaves") {
		t.Errorf("error = %v", err)
	}
}

func TestBeatsPyTorchOnFewRealTimings(t *testing.T) {
	testutil.Slow(t)
	p, samples := timings("fuzz")
	e := testutil.Must(Evaluate(fitOnly(t, p, samples[:400], Options{}), samples[:400], samples[:2000]))
	if e.Seen != 400 || len(e.Results) != 6 {
		t.Fatalf("left out %d rows and compared %d choosers, want 400 and 6", e.Seen, len(e.Results))
	}
	for _, other := range e.Results[1:] {
		if e.Results[0].Geomean >= other.Geomean {
			t.Errorf("regret %.3f, but %s has %.3f", e.Results[0].Geomean, other.Name, other.Geomean)
		}
	}
	if e.ConfidentRegret >= e.DoubtfulRegret || e.TimeError > 0.35 {
		t.Errorf("calibration = %+v", e.Calibration)
	}
}

func TestTestRowsDoNotAffectTheHeldOutModel(t *testing.T) {
	samples := formulaSamples(1, 80, crossover)
	version := func() (string, float64) {
		info, rows, _ := prepare(named("a", "b"), samples, Options{})
		run := testutil.Must(runHeldOut(splitRows(rows), info))
		var choices string
		for _, o := range run.evaluation.Results[0].Outcomes {
			choices += o.Chosen
		}
		return choices, run.summary.Regret
	}
	for i := range 15 {
		samples[i].HeldOut = true
	}
	before, good := version()
	for i := range 15 {
		m := samples[i].Measurements
		m[0].TimeUS, m[1].TimeUS = m[1].TimeUS, m[0].TimeUS
	}
	if after, bad := version(); after != before || bad < 1.5*good {
		t.Errorf("swapping the held-out times took the choices %s with regret %.2f to %s with %.2f", before, good, after, bad)
	}
}

func TestWholeNetworksAreHeldOut(t *testing.T) {
	p, samples := timings("networks")
	parts := splitRows(testutil.Must(newRows(model.Info{Backends: p.Backends}, samples)))
	training := map[string]bool{}
	for _, r := range slices.Concat(parts.train, parts.validation) {
		for _, name := range r.networks {
			training[name] = true
		}
	}
	for _, r := range parts.test {
		if !slices.ContainsFunc(r.networks, func(name string) bool { return !training[name] }) {
			t.Errorf("%v is tested, but all its networks %v are trained on", r.shape, r.networks)
		}
	}
	if len(training) != 12 {
		t.Errorf("%d of 15 networks are trained on, want 12", len(training))
	}
}

func cartModel(t *testing.T, samples []profile.Sample) *model.Model {
	t.Helper()
	info, rows, _ := prepare(named("a", "b"), samples, Options{})
	info.Learner = rawLearner
	return testutil.Must(newTrainingSet(rows, info).assemble(testutil.Must(fitCART(rows, convPrior.fields, 8)), info))
}

func byKernel(s conv.Shape) []float64 {
	if s.KH <= 1 || s.SW > 1 {
		return []float64{1, 2}
	}
	return []float64{2, 1}
}

func TestCARTConverts(t *testing.T) {
	if r := Score(cartModel(t, formulaSamples(1, 150, byKernel)), formulaSamples(2, 200, byKernel)); r.Accuracy != 1 {
		t.Errorf("accuracy %.3f on a rule that CART can state exactly", r.Accuracy)
	}
	// golearn itself answers class 0 when its root does not split.
	if got := cartModel(t, formulaSamples(1, 40, func(conv.Shape) []float64 { return []float64{2, 1} })).Select(small); got != "b" {
		t.Errorf("chose %s though b always wins", got)
	}
}

func TestCARTIsKeptOnlyIfClearlyBetter(t *testing.T) {
	rows := testutil.Must(newRows(model.Info{Backends: named("a", "b").Backends}, formulaSamples(1, 150, byKernel)))
	cart, blind := testutil.Must(fitCART(rows, convPrior.fields, 8)), &node{ranking: fixedOrder(rows)}
	wins := func(challenger, tree *node, rows []*row) bool {
		_, c := choose(tree, []learned{{rawLearner, challenger}}, rows)
		return c.learner == rawLearner
	}
	if !wins(cart, blind, rows) || wins(blind, cart, rows) || wins(cart, cart, rows) || wins(cart, blind, rows[:2]) {
		t.Error("want a win only for the better tree, and only on enough rows")
	}
}

func TestATreeIsHalvedOnlyWhileThatCostsNothing(t *testing.T) {
	var grow func(low, high int) *node // each count of channels has its own leaf, and a and b alternate
	grow = func(low, high int) *node {
		if low == high {
			return &node{ranking: []int{low % 2, 1 - low%2}}
		}
		middle := (low + high) / 2
		return &node{test: convTests("c", float64(middle))[0], then: grow(low, middle), els: grow(middle+1, high), ranking: []int{0, 1}, loss: float64(high - low)}
	}
	for period, want := range map[int]int{1: DefaultLeaves, 2: LeafLimit} {
		var samples []profile.Sample
		for c := 1; c <= 1024; c++ {
			samples = append(samples, sample(conv.Shape{C: c, H: 1, W: 1, M: 1, KH: 1, KW: 1}, float64(1+2*(c%period)), 2))
		}
		if _, c := choose(grow(1, 1024), nil, testutil.Must(newRows(model.Info{Backends: named("a", "b").Backends}, samples))); c.leaves != want {
			t.Errorf("with a period of %d, the limit is %d leaves, want %d", period, c.leaves, want)
		}
	}
}

func TestScore(t *testing.T) {
	m := testutil.Must(model.New(model.Spec{Info: model.Info{Backends: named("a", "b").Backends}, Nodes: []model.Node{{Ranking: []string{"a", "b"}}}}))
	samples := []profile.Sample{sample(small, 10, 20), sample(small, 40, 10), sample(small, math.NaN(), 10), sample(small, 40, 10), sample(small)}
	samples[0].Count = 3
	samples[3].Measurements[0].Status = profile.LowerBound
	r := Score(m, samples)
	got := fmt.Sprintf("%d %.2f %.2f %.2f %.2f %.2f %d %d", r.Shapes, r.Accuracy, r.Within5, r.Geomean, r.Worst, r.Total, r.NotFirst, r.Bounded)
	if want := "4 0.50 0.50 2.00 4.00 2.00 1 1"; got != want || r.Confusion["b"]["a"] != 2 {
		t.Errorf("got %s and %v, want %s", got, r.Confusion, want)
	}
	if _, err := Evaluate(m, samples, samples); !errors.Is(err, ErrNothingUnseen) {
		t.Errorf("scoring on the training shapes: error = %v", err)
	}
}

func TestThresholdsAreShortAndExact(t *testing.T) {
	rng := newRand(1)
	for range 2000 {
		low := math.Exp(10 * rng.NormFloat64())
		high := low * (1 + math.Exp(-20*rng.Float64()))
		if x := between(low, high); x < low || x >= high {
			t.Fatalf("between(%v, %v) = %v", low, high, x)
		}
	}
	if a, b := between(3, 4), between(0.127, 0.161); a != 3 || b != 0.14 {
		t.Errorf("got %v and %v, want 3 and 0.14", a, b)
	}
}

func TestAShapeFarLargerThanItsNeighboursIsInDoubt(t *testing.T) {
	pointwise := func(size int) conv.Shape {
		return testutil.Must(conv.Shape{C: 16, H: size, W: size, M: 16, KH: 1, KW: 1}.Normalize())
	}
	var samples []profile.Sample
	for size := 4; size < 64; size++ { // a wins the pointwise layers, but only small ones are measured
		large := testutil.Must(conv.Shape{C: 16, H: 8 * size, W: 8 * size, M: 16, KH: 3, KW: 3}.Normalize())
		small := testutil.Must(conv.Shape{C: 16, H: size, W: size, M: 16, KH: 3, KW: 3}.Normalize())
		samples = append(samples, sample(pointwise(size), 10, 50), sample(large, 50, 10), sample(small, 50, 10))
	}
	m := fitOnly(t, named("a", "b"), samples, Options{})
	if near, far := m.Predict(pointwise(70)), m.Predict(pointwise(400)); !near.Confident || !strings.Contains(far.Doubt, "far larger") {
		t.Errorf("the doubts are %q and %q", near.Doubt, far.Doubt)
	}
}
