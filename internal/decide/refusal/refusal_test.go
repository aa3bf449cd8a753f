package refusal

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/fuzzer"
	"github.com/convtune/convtune/internal/testutil"
	"github.com/convtune/convtune/internal/text/expr"
	"github.com/convtune/convtune/profile"
)

func fuzzed(seed uint64, n int) (shapes [][]int64) {
	for _, s := range testutil.Must(fuzzer.Shapes(seed, n, fuzzer.Bounds{})) {
		shapes = append(shapes, fieldsOf(s))
	}
	return shapes
}

// uniform returns shapes as a hand-written script would draw them.
func uniform(seed uint64, n int) (shapes [][]int64) {
	rng := rand.New(rand.NewPCG(seed, 0))
	for range n {
		k, size, stride := oneOf[int64](rng, 1, 1, 2, 3, 3, 4, 5, 7), 7+rng.Int64N(100), oneOf[int64](rng, 1, 1, 2)
		shapes = append(shapes, []int64{1, 1 + rng.Int64N(256), size, size, 1 + rng.Int64N(256), k, k, stride, stride, k / 2, k / 2, 1, 1, 1, k / 2, k / 2, 0, 0, 0})
	}
	return shapes
}

func oneOf[T any](rng *rand.Rand, items ...T) T { return items[rng.IntN(len(items))] }

func allows(rule []expr.Expr, shape []int64) bool {
	return !slices.ContainsFunc(rule, func(e expr.Expr) bool { return expr.Conv.Eval(e, shape) == 0 })
}

// plant returns a rule such as a kernel's author might have.
func plant(rng *rand.Rand, shapes [][]int64) string {
	literal := func() string {
		switch rng.IntN(7) {
		case 0, 1:
			return fmt.Sprintf("%s%%%d==0", oneOf(rng, "c", "m", "c", "m", "cin", "cout", "w", "h", "ow", "pixels", "n"), oneOf(rng, 2, 3, 4, 5, 6, 8, 16, 32, 64))
		case 2:
			return oneOf(rng, "kh==1", "sh==1", "groups==1", "kh==3", "taps==9", "dh==1", "transposed==0", "ph==0", "cin==1", "n==1")
		case 3:
			return oneOf(rng, "(kh==1 || kh==3 || kh==5)", "(kw==3 || kw==7)", "kh%2==1", "kh%2==0", "kh!=5", "(c==16 || c==32 || c==64)")
		case 4:
			return oneOf(rng, "kh==kw", "c==m", "ph<kh", "w>=kw", "c<=m", "h==w", "h%sh==0", "m%c==0", "oh==h")
		}
		quantity := oneOf(rng, "c", "m", "w", "kh", "pixels", "cin*taps", "c*h*w", "c*m", "n*m*pixels", "cin*taps*pixels", "c*m*taps", "n*pixels*taps*cin*m")
		return fmt.Sprint(quantity, oneOf(rng, "<=", "<=", "<=", ">="), expr.Conv.Eval(expr.MustParse(quantity), oneOf(rng, shapes...)))
	}
	form := oneOf(rng, "_", "_", "_ || _", "_ && _", "_ || _ || _", "_ && _ && _", "_ && _ || _", "(_ || _) && _",
		"_ && _ && _ && _", "(_ || _) && (_ || _)", "_ && _ || _ && _", "_ || _ || _ || _", "_ && _ && _ || _")
	for strings.Contains(form, "_") {
		form = strings.Replace(form, "_", literal(), 1)
	}
	return form
}

// learnOne learns from a backend that has a rule, and refuses a share of other shapes at random.
func learnOne(planted string, noise float64, rng *rand.Rand, shapes [][]int64) []expr.Expr {
	truth, outcomes := []expr.Expr{expr.MustParse(planted)}, make([]Outcome, len(shapes))
	for i, shape := range shapes {
		if outcomes[i] = Refused; allows(truth, shape) && rng.Float64() >= noise {
			outcomes[i] = Ran
		}
	}
	return convolution.learn(len(shapes), func(i int) []int64 { return shapes[i] }, 1, func(shape, _ int) Outcome { return outcomes[shape] })[0]
}

func TestAnotherOperatorsLimitsAreLearned(t *testing.T) {
	op := &profile.Operator{Name: "other"}
	for _, name := range []string{"a", "b", "c", "huge", "vast"} {
		op.Fields = append(op.Fields, profile.Field{Name: name, Min: 1, Max: profile.FieldLimit})
	}
	rng, shapes := rand.New(rand.NewPCG(1, 1)), make([]profile.Shape, 1000)
	size := func(limit float64) int { return int(math.Pow(limit, rng.Float64())) }
	for i := range shapes {
		shapes[i] = profile.NewFields(op.FieldNames(), []int{size(2048), size(2048), size(2048), size(profile.FieldLimit), size(profile.FieldLimit)})
	}
	for _, planted := range []string{"281474976710656%a==0", "b*c%16==0", "a%b==0"} {
		truth := conv.Rule{conv.Condition(expr.MustParse(planted))}
		rule := Learn(op, shapes, 1, func(i, _ int) Outcome {
			return map[bool]Outcome{true: Ran, false: Refused}[profile.Allows(truth, shapes[i])]
		})[0]
		if !slices.Equal(rule, truth) {
			t.Errorf("%s is learned as %v", planted, rule)
		}
	}
}

// trial is the shares of unseen shapes that a rule learned from 1,000 wrongly allows and excludes.
type trial struct {
	text              string
	allowed, excluded float64
}

func trials(n int) (all []trial) {
	sources := [][][]int64{fuzzed(1, 6000), uniform(1, 6000)}
	for seed := 0; len(all) < n; seed++ {
		rng, shapes := rand.New(rand.NewPCG(uint64(seed), 1)), sources[seed%2]
		known, unseen := shapes[rng.IntN(2000):][:1000], shapes[3000:]
		planted, noise := plant(rng, shapes), oneOf(rng, 0, 0, 0.03)
		truth := []expr.Expr{expr.MustParse(planted)}
		if runs := where(len(known), func(i int) bool { return allows(truth, known[i]) }).count(); runs < 10 || runs == len(known) {
			continue
		}
		rule := learnOne(planted, noise, rng, known)
		t := trial{text: fmt.Sprintf("seed %d: %s, with noise %v, is learned as %q", seed, planted, noise, rule)}
		for _, shape := range unseen {
			if got, want := allows(rule, shape), allows(truth, shape); got && !want {
				t.allowed += 1 / float64(len(unseen))
			} else if want && !got {
				t.excluded += 1 / float64(len(unseen))
			}
		}
		all = append(all, t)
	}
	return all
}

func (t trial) missesTarget() bool { return t.allowed > 0.01 || t.excluded > 0.05 }

// BenchmarkPlantedRules gives the figures by which this package's constants are chosen.
func BenchmarkPlantedRules(b *testing.B) {
	const n = 300
	var allowed, excluded, missed float64
	for _, t := range trials(n) {
		if allowed, excluded = allowed+t.allowed, excluded+t.excluded; t.missesTarget() {
			missed++
			b.Logf("%.3f, %.3f: %s", t.allowed, t.excluded, t.text)
		}
	}
	b.ReportMetric(100*allowed/n, "%wrongly-allowed")
	b.ReportMetric(100*excluded/n, "%wrongly-excluded")
	b.ReportMetric(100*missed/n, "%rules-off-target")
}

// A few of the planted rules are too intricate to learn from 1,000 shapes.
func TestPlantedRules(t *testing.T) {
	testutil.Slow(t)
	all := trials(30)
	missed := slices.DeleteFunc(all, func(t trial) bool { return !t.missesTarget() })
	if len(missed) > 1 {
		t.Errorf("these wrongly allow over 1%% of unseen shapes, or exclude over 5%%: %v", missed)
	}
}

func TestRulesAreStatedPlainly(t *testing.T) {
	varied, square := fuzzed(2, 1000), uniform(2, 1000)
	for _, tt := range []struct {
		shapes        [][]int64
		planted, want string
	}{
		{varied, "m%8==0 || kh==1", "[m%8==0 || kh==1]"},
		{varied, "transposed==0", "[transposed==0]"},
		{square, "c%6==0", "[c%6==0]"},
		{square, "sh==1", "[sh==1 sw==1]"}, // the shapes don't say which
		{square, "kh<7", "[kh<=5 kw<=5]"},  // nor whether 6 runs
	} {
		if got := learnOne(tt.planted, 0.03, rand.New(rand.NewPCG(1, 1)), tt.shapes); fmt.Sprint(got) != tt.want {
			t.Errorf("%s is learned as %v, want %s", tt.planted, got, tt.want)
		}
	}
}

func TestRandomRefusalsMakeNoRule(t *testing.T) {
	shapes, rng := fuzzed(3, 1000), rand.New(rand.NewPCG(1, 1))
	shares := []float64{0.001, 0.003, 0.01, 0.02, 0.03, 0.05, 0.1, 0.3, 0.5, 0.9, 0.99, 1}
	outcomes := make([][]Outcome, len(shares))
	for b, share := range shares {
		for range shapes {
			outcomes[b] = append(outcomes[b], map[bool]Outcome{true: Refused, false: Ran}[rng.Float64() < share])
		}
	}
	rules := convolution.learn(len(shapes), func(i int) []int64 { return shapes[i] }, len(shares), func(i, b int) Outcome { return outcomes[b][i] })
	for b, rule := range rules {
		if len(rule) > 0 {
			t.Errorf("refusing a share of %v at random gives the rule %v", shares[b], rule)
		}
	}
}

// BenchmarkLearn has 150,000 shapes, and 256 backends with rules of their own.
func BenchmarkLearn(b *testing.B) {
	shapes, rng := fuzzed(1, 15_000), rand.New(rand.NewPCG(1, 1))
	outcomes := make([][]Outcome, 256)
	for i := range outcomes {
		rule := []expr.Expr{expr.MustParse(plant(rng, shapes))}
		for _, shape := range shapes {
			outcomes[i] = append(outcomes[i], map[bool]Outcome{true: Ran, false: Refused}[allows(rule, shape) && rng.Float64() > 0.01])
		}
	}
	for b.Loop() {
		convolution.learn(10*len(shapes), func(i int) []int64 { return shapes[i%len(shapes)] }, len(outcomes), func(i, backend int) Outcome {
			return outcomes[backend][i%len(shapes)]
		})
	}
}
