package compare_test

import (
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"testing"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/fuzzer"
	"github.com/convtune/convtune/internal/bench/compare"
	"github.com/convtune/convtune/internal/testutil"
	"github.com/convtune/convtune/internal/tune/measure"
	"github.com/convtune/convtune/kernels"
	"github.com/convtune/convtune/profile"
	"github.com/convtune/convtune/tuner"
)

// worker runs each layer twice, and three times the one that $SLOW_LAYER names.
var worker = tuner.Worker(tuner.Backend{Name: "lib", Version: "1", Prepare: func(c tuner.Conv) (func(dst, src []float32), error) {
	repeats := map[bool]int{false: 2, true: 3}[c.Shape.String() == os.Getenv("SLOW_LAYER")]
	blocked, _ := kernels.Lookup("blocked")
	plan, err := blocked.Prepare(c.Shape, c.Weights, c.Bias, kernels.Options{})
	return func(dst, src []float32) {
		for range repeats {
			_ = plan.Run(dst, src) // the sizes are right
		}
	}, err
}})

// BenchmarkLiveBesideAHog compares real workers on ResNet-18, while another process spins on their core.
func BenchmarkLiveBesideAHog(b *testing.B) {
	core := runtime.NumCPU() - 1
	var layers []profile.Layer
	for _, l := range testutil.Must(fuzzer.Network("resnet18")) {
		layers = append(layers, profile.Layer{Shape: l.Shape, Count: l.Count})
	}
	if err := exec.CommandContext(b.Context(), "taskset", "-c", strconv.Itoa(core), "sh", "-c", "while :; do :; done").Start(); err != nil {
		b.Fatal(err)
	}
	live := func(slow string) *compare.Result {
		config := measure.Plan{Settings: profile.Settings{Threads: 1, Layout: conv.NCHW, DType: profile.Float32}, Cores: []int{core}}
		paired := testutil.Must(measure.OpenPaired(b.Context(), config, [2][]string{worker, append([]string{"env", "SLOW_LAYER=" + slow}, worker...)}))
		defer paired.Close()
		return testutil.Must(compare.Live(b.Context(), paired, layers, 1.2, func(int, int) {}))
	}
	var runs, passed, caught int
	for ; b.Loop(); runs++ {
		if r := live(""); r.Regressions+len(r.Unconfirmed) == 0 {
			passed++
		}
		slow := layers[runs%len(layers)].Shape
		if r := live(slow.String()); r.Regressions == 1 && r.Slowdowns[0].Shape == slow {
			caught++
		}
	}
	b.ReportMetric(float64(passed), "same-passed")
	b.ReportMetric(float64(caught), "slower-caught")
}
