package measure

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/fuzzer"
	"github.com/convtune/convtune/internal/decide/workload"
	"github.com/convtune/convtune/internal/testutil"
	"github.com/convtune/convtune/internal/worker/protocol"
	"github.com/convtune/convtune/internal/worker/reference"
	"github.com/convtune/convtune/profile"
)

func TestEachDTypeAdmitsItsRoundingAndCatchesAWrongKernel(t *testing.T) {
	shapes := testutil.Must(fuzzer.Shapes(1, 40, testutil.Must(fuzzer.ParseBounds("macs=1e4..1e6,h=4..,w=4..,s=1,d=1,k=..3"))))
	for _, dtype := range []string{profile.Float32, workload.BFloat16, workload.Float16} {
		for _, pass := range []string{workload.Forward, workload.BackwardData, workload.BackwardWeights} {
			w := workload.Workload{Pass: pass, DType: dtype}
			for i, s := range shapes {
				settings := w.In(profile.Settings{Layout: conv.Layout(i % 2)})
				probe := newProbe(s, settings)
				check := func(p reference.Problem) error {
					var values []protocol.Value
					at, _ := p.Result(pass)
					for _, i := range probe.indices {
						values = append(values, protocol.Value(w.Round(float32(at(i)))))
					}
					_, err := probe.check(values)
					return err
				}
				right := protocol.Reference(s, settings, tensorSeed)
				if err := check(right); err != nil {
					t.Errorf("%v, %s: %v", s, w.Describe(), err)
				}
				// This kernel leaves out about one product in nine, as if it had missed a tap.
				wrong, skipping := right, func(tensor func(int) float32) func(int) float32 {
					return func(i int) float32 { return tensor(i) * float32(min(uint32(i)*2654435761>>8%9, 1)) }
				}
				wrong.Input, wrong.Gradient = skipping(right.Input), skipping(right.Gradient)
				if min(s.C, s.M)/s.Groups*s.KH*s.KW >= 4 && check(wrong) == nil {
					t.Errorf("%v, %s: a wrong kernel passes", s, w.Describe())
				}
			}
		}
	}
}

func TestOnlyAWorkerThatConfirmsAWorkloadIsUsedForIt(t *testing.T) {
	for _, w := range []workload.Workload{{Pass: workload.BackwardWeights}, {DType: workload.Float16}, {Device: "npu"}} {
		var warnings []string
		c := Plan{Settings: w.In(profile.Settings{}), Workers: [][]string{fakes("old:1")}, Warn: func(text string) { warnings = append(warnings, text) }}
		if _, err := Open(t.Context(), c); err == nil || !strings.Contains(err.Error(), "does not confirm") {
			t.Errorf("%s with an old worker: %v", w.Describe(), err)
		}
		c.Workers, c.Backends = append(c.Workers, fakes("@Acme", "new:1000")), []string{"builtin"}
		pool := mustOpen(t, c)
		sample := mustMeasure(t, pool, plainShape, Effort{})
		if best, _ := sample.Best(); len(sample.Measurements) != 1 || best.Backend != "new" {
			t.Errorf("%s: measured %+v", w.Describe(), sample)
		}
		if got := strings.Join(warnings, "\n"); !strings.Contains(got, "old:1: it does not confirm") || !strings.Contains(got, "builtin: it computes only forward float32") {
			t.Errorf("%s: the warnings are %q", w.Describe(), got)
		}
		pool.Close()
	}
}

func TestADeviceIsPartOfTheMachineAndIsLocked(t *testing.T) {
	store := filepath.Join(t.TempDir(), "convtune.db")
	on := func(device string, workers ...[]string) Plan {
		return Plan{Settings: profile.Settings{Device: "npu"}, Device: device, Store: store, Workers: workers}
	}
	pool := mustOpen(t, on("npu", fakes("@Acme 9", "a:1e6:preempted")))
	host := pool.Machine()
	if host.Device = ""; pool.Machine().Device != "Acme 9" || pool.Machine().Fingerprint() == host.Fingerprint() {
		t.Errorf("the machine is %+v", pool.Machine())
	}
	if mustMeasure(t, pool, faultyShape, Effort{}); len(pool.Warnings()) > 0 {
		t.Errorf("waiting for the device brings %q", pool.Warnings())
	}
	// Only the device is to be contended for, and there may be no second core.
	second := func(c Plan) error {
		p := &Pool{plan: c, reservation: &reservation{locker: locker{store: store, bootID: pool.reservation.bootID}, devices: map[string]bool{}}}
		defer p.reservation.release()
		return p.reserveDevice(&worker{device: deviceOf(protocol.Reply{Workload: c.workload()})})
	}
	if err := second(on("npu:0")); err == nil || !strings.Contains(err.Error(), "holds the device npu:0") {
		t.Errorf("on the same device: %v", err)
	}
	if err := second(on("npu:1")); err != nil {
		t.Errorf("on another: %v", err)
	}
	pool.Close()
	if _, err := Open(t.Context(), on("npu", fakes("@Acme 9", "a:1"), fakes("@Acme 10", "b:1"))); err == nil || !strings.Contains(err.Error(), "one profile is for one device") {
		t.Errorf("with two devices: %v", err)
	}
}

func TestInt8AdmitsOnlyTheExactSums(t *testing.T) {
	s := testutil.Must(conv.Shape{C: 256, H: 5, W: 5, M: 8, KH: 3, KW: 3}.Normalize())
	settings := profile.Settings{DType: workload.Int8, Layout: conv.NHWC}
	probe, sums := newProbe(s, settings), protocol.Reference(s, settings, tensorSeed)
	var values []protocol.Value
	for _, i := range probe.indices {
		values = append(values, protocol.Value(sums.At(i)))
	}
	if _, err := probe.check(values); err != nil {
		t.Error(err)
	}
	values[0]++
	if _, err := probe.check(values); err == nil {
		t.Error("a sum that is off by one passes")
	}
}
