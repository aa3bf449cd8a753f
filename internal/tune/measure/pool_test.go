package measure

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/cpu/machine"
	"github.com/convtune/convtune/internal/testutil"
	"github.com/convtune/convtune/internal/worker/protocol"
	"github.com/convtune/convtune/profile"
)

func expect(t *testing.T, s profile.Sample, backend string, want profile.Status) profile.Measurement {
	t.Helper()
	m, _ := s.Of(backend)
	if m.Status != want {
		t.Errorf("%s is %q (%s), want %q", backend, m.Status, m.Note, want)
	}
	return m
}

func TestBuiltinsPassTheCheck(t *testing.T) {
	for _, layout := range []conv.Layout{conv.NCHW, conv.NHWC} {
		pool := mustOpen(t, Plan{Settings: profile.Settings{Layout: layout}})
		for _, text := range []string{
			"n=2,c=5,h=9,w=7,m=6,k=3,p=1", "c=8,h=6,w=6,m=8,k=3,p=1,g=8",
			"c=4,h=5,w=4,m=6,k=3,s=2,g=2,transposed=1,oph=1", "c=1,h=1,w=1,m=1,k=1",
		} {
			sample := mustMeasure(t, pool, mustParse(text), Effort{Full: true})
			if len(sample.Measurements) == 0 {
				t.Errorf("%s has no measurements", text)
			}
			for _, m := range sample.Measurements {
				if m.Status != profile.OK || m.TimeUS <= 0 || m.Error > 1e-4 || m.Version == "" {
					t.Errorf("%v %s: %+v", layout, text, m)
				}
			}
		}
	}
}

func TestMisbehavingBackend(t *testing.T) {
	tests := []struct {
		fault string
		want  profile.Status
		note  string
	}{
		{"wrong-corner", profile.Wrong, "output 377 is"},
		{"writes-nothing", profile.Wrong, "NaN"},
		{"panics", profile.Crashed, "panic: index out of range"},
		{"dies-later", profile.Crashed, "exit status 3"},
		{"errs", profile.Crashed, "no kernel [2J"},
		{"refuses", profile.Unsupported, "odd channels"},
		{"hangs", profile.Hung, "no reply to run"},
		{"chatters", profile.Garbled, "onednn_verbose"},
		{"floods", profile.Garbled, "a line of over"},
		{"omits-time", profile.Garbled, "no ns"},
		{"negative-time", profile.Garbled, "impossible time"},
		{"omits-values", profile.Garbled, "0 values"},
	}
	for _, tt := range tests {
		t.Run(tt.fault, func(t *testing.T) {
			pool := openFakes(t, Plan{}, "a:1100", "bad:1000:"+tt.fault, "c:1200")
			pool.timeout = func(s profile.Shape, r protocol.Request) time.Duration {
				if tt.want == profile.Hung && s == faultyShape && r.Op == protocol.Run && r.Backend == "bad" {
					return time.Millisecond
				}
				return time.Hour
			}
			sample := mustMeasure(t, pool, faultyShape, Effort{Limit: time.Hour})
			if m := expect(t, sample, "bad", tt.want); !strings.Contains(m.Note, tt.note) || m.TimeUS != 0 {
				t.Errorf("got %+v, want no time and a note with %q", m, tt.note)
			}
			expect(t, sample, "c", profile.OK)
			if best, _ := sample.Best(); best.Backend != "a" {
				t.Errorf("%q won the shape on which bad fails", best.Backend)
			}
			if best, _ := mustMeasure(t, pool, plainShape, Effort{}).Best(); best.Backend != "bad" {
				t.Errorf("%q won the next shape, want the restarted bad", best.Backend)
			}
		})
	}
}

func TestVictimOfCorruptionIsNotBlamed(t *testing.T) {
	pool := openFakes(t, Plan{}, "a:1000:corrupts", "victim:900")
	expect(t, mustMeasure(t, pool, faultyShape, Effort{}), "victim", profile.OK)
}

// oneDNN overruns a buffer on some shapes, and the heap's checks find it on a later one.
func TestLaterShapeIsNotBlamedForCorruption(t *testing.T) {
	pool := openFakes(t, Plan{}, "a:1000:corrupts")
	warned := func() bool { return strings.Contains(strings.Join(pool.Warnings(), "\n"), "may corrupt memory") }
	fatalShape := faultyShape
	fatalShape.N++
	mustMeasure(t, pool, plainShape, Effort{})
	if expect(t, mustMeasure(t, pool, fatalShape, Effort{}), "a", profile.Crashed); warned() {
		t.Error("a crash that recurs alone was taken for corruption")
	}
	mustMeasure(t, pool, faultyShape, Effort{})
	if expect(t, mustMeasure(t, pool, plainShape, Effort{}), "a", profile.OK); !warned() {
		t.Errorf("the warnings are %q, want one of corruption", pool.Warnings())
	}
}

func TestTrial(t *testing.T) {
	pool := openFakes(t, Plan{}, "best:1000", "close:1200", "slow:9000", "twin:1000", "usual:8000:default", "other:1:pointwise")
	sample := mustMeasure(t, pool, plainShape, Effort{Limit: time.Hour})
	if best, _ := sample.Best(); best.Backend != "best" || best.TimeUS != 1 || best.Runs != 3 || best.ScratchBytes != 64 {
		t.Errorf("the winner is %+v, want the first of the tied, after three timings", best)
	}
	expect(t, sample, "close", profile.OK)
	expect(t, sample, "other", "")
	if m := expect(t, sample, "slow", profile.LowerBound); m.Runs != 1 || m.TimeUS != 9 {
		t.Errorf("slow is %+v, want a bound from one timing", m)
	}
	if expect(t, sample, "usual", profile.OK); sample.Default != "usual" {
		t.Errorf("the default is %q", sample.Default)
	}

	full := mustMeasure(t, pool, plainShape, Effort{Full: true, MinRuns: 5, Limit: time.Hour})
	if m := expect(t, full, "slow", profile.OK); m.Runs != 5 {
		t.Errorf("in full, slow has %d timings, want 5", m.Runs)
	}
	hurried := mustMeasure(t, pool, plainShape, Effort{Full: true, MinRuns: 1000, Limit: time.Nanosecond})
	if m := expect(t, hurried, "best", profile.OK); m.Runs != 1 {
		t.Errorf("past the limit, best has %d timings, want 1", m.Runs)
	}
}

func TestVerySlowBackendRunsOnlyOnce(t *testing.T) {
	pool := openFakes(t, Plan{}, "a:1e9", "b:3e9", "slowest:10e9")
	sample := mustMeasure(t, pool, plainShape, Effort{Limit: time.Hour})
	for backend, want := range map[string]float64{"b": 3e6, "slowest": 5e6} {
		if m := expect(t, sample, backend, profile.LowerBound); m.TimeUS != want {
			t.Errorf("%s is bounded at %g µs, want %g", backend, m.TimeUS, want)
		}
	}
}

func TestCloseTrialGetsMoreTimings(t *testing.T) {
	pool := openFakes(t, Plan{}, "a:1000:noisy", "b:1020:noisy")
	m := expect(t, mustMeasure(t, pool, faultyShape, Effort{Limit: time.Hour}), "b", profile.OK)
	if m.Runs != 9 || m.SpreadUS < 0.2 || m.SpreadUS > 0.21 {
		t.Errorf("got %+v, want 9 timings that spread over 0.204 µs", m)
	}
}

func TestIncludeSetupChangesTheWinner(t *testing.T) {
	for include, want := range map[bool]string{false: "packs", true: "plain"} {
		pool := openFakes(t, Plan{Settings: profile.Settings{IncludeSetup: include}}, "packs:1000:costly-setup", "plain:2000")
		sample := mustMeasure(t, pool, plainShape, Effort{Full: true})
		packs, _ := sample.Of("packs")
		if best, _ := sample.Best(); best.Backend != want || packs.SetupUS != 10 {
			t.Errorf("include-setup %v: got %+v, want %s to win", include, sample.Measurements, want)
		}
	}
}

func TestWarnings(t *testing.T) {
	for fault, want := range map[string]string{"threads": "a used more threads than the 1", "preempted": "machine is busy"} {
		pool := openFakes(t, Plan{}, "a:5000000:"+fault)
		if mustMeasure(t, pool, plainShape, Effort{}); len(pool.Warnings()) > 0 {
			t.Errorf("%s: warned without cause: %q", fault, pool.Warnings())
		}
		mustMeasure(t, pool, faultyShape, Effort{})
		if got := pool.Warnings(); len(got) != 1 || !strings.Contains(got[0], want) {
			t.Errorf("%s: warnings are %q, want one with %q", fault, got, want)
		}
	}
}

func TestTooLargeNeverReachesTheWorker(t *testing.T) {
	pool := openFakes(t, Plan{MaxMemory: 1 << 30}, "a:1000:panics")
	for text, want := range map[string]string{
		"c=13,h=8000,w=8000,m=1,k=1":  "over half of a worker's 1024 MiB",
		"c=13,h=900,w=900,m=30,k=127": "multiply-adds",
	} {
		if m := expect(t, mustMeasure(t, pool, mustParse(text), Effort{}), "a", profile.TooLarge); !strings.Contains(m.Note, want) {
			t.Errorf("%s: the note is %q, want %q", text, m.Note, want)
		}
	}
}

func TestCancelInterruptsAHangAndThePoolGoesOn(t *testing.T) {
	pool := openFakes(t, Plan{Timeout: time.Hour}, "a:1000:hangs")
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if _, err := pool.Measure(ctx, faultyShape, Effort{}); !errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("got %v, want the context's error", err)
	}
	expect(t, mustMeasure(t, pool, plainShape, Effort{}), "a", profile.OK)
}

func TestTimeout(t *testing.T) {
	pool := openFakes(t, Plan{Timeout: 20 * time.Millisecond}, "a:1000:hangs")
	if m := expect(t, mustMeasure(t, pool, faultyShape, Effort{}), "a", profile.Hung); !strings.HasSuffix(m.Note, "within 20ms") {
		t.Errorf("the note is %q", m.Note)
	}
}

// openPair opens a pool of two instances, whose workers offer the same backends
// but behave differently. They share a core, so that any machine can run them.
func openPair(t *testing.T, first, second []string) *Pool {
	pool := openFakes(t, Plan{}, first...)
	other := openFakes(t, Plan{}, second...)
	in := other.instances[0]
	in.supervisors = map[*worker]*supervisor{pool.backends[0].worker: in.supervisors[other.backends[0].worker]}
	pool.instances, pool.idle = append(pool.instances, in), make(chan *instance, 2)
	for _, in := range pool.instances {
		pool.idle <- in
	}
	return pool
}

func TestEachInstanceIsCheckedAndTimed(t *testing.T) {
	pool := openPair(t, []string{"a:1000", "b:9000", "c:1:panics"}, []string{"a:2000", "b:9000:wrong-corner", "c:1:panics"})
	samples := testutil.Must(pool.MeasureTogether(t.Context(), faultyShape, Effort{}))
	if len(samples) != 2 {
		t.Fatalf("got %d samples, want 2", len(samples))
	}
	for i, want := range []profile.Status{profile.OK, profile.Wrong} {
		if m := expect(t, samples[i], "a", profile.OK); m.TimeUS != float64(i+1) {
			t.Errorf("a took %v µs on instance %d", m.TimeUS, i)
		}
		expect(t, samples[i], "b", want)
		expect(t, samples[i], "c", profile.Crashed)
	}
}

func TestCloseTrialOnAnyInstanceGetsMoreTimings(t *testing.T) {
	steady, noisy := []string{"a:1000", "b:1020"}, []string{"a:1000:noisy", "b:1020:noisy"}
	for _, tt := range []struct {
		first, second []string
		want          int
	}{{steady, steady, 3}, {noisy, steady, 9}, {steady, noisy, 9}} {
		samples := testutil.Must(openPair(t, tt.first, tt.second).MeasureTogether(t.Context(), faultyShape, Effort{Limit: time.Hour}))
		for i, s := range samples {
			if m := expect(t, s, "b", profile.OK); m.Runs != tt.want {
				t.Errorf("%v beside %v: instance %d has %d timings, want %d", tt.first, tt.second, i, m.Runs, tt.want)
			}
		}
	}
}

func TestEachInstanceHasItsOwnCore(t *testing.T) {
	instances := min(len(onePerCore(machine.Allowed()[0], nil, nil)), 2)
	pool := openFakes(t, Plan{Instances: instances}, "a:1000")
	samples := testutil.Must(pool.MeasureTogether(t.Context(), plainShape, Effort{}))
	if cores := slices.Compact(pool.Cores()); len(samples) != instances || len(cores) != instances {
		t.Errorf("got %d samples on cores %v, want %d", len(samples), cores, instances)
	}
}

func TestChoosingBackends(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	pair := fakes("x:1", "y:1")
	tests := []struct {
		name    string
		plan    Plan
		want    string
		wantErr string
	}{
		{"a worker adds all of its own", Plan{Backends: []string{"native", "native"}, Workers: [][]string{pair}}, "native x y", ""},
		{"unless some are named", Plan{Backends: []string{"y"}, Workers: [][]string{pair}}, "y", ""},
		{"one of a family", Plan{Backends: []string{"torch.b"}, Torch: fakes("torch.a:1", "torch.b:1")}, "torch.b", ""},
		{"none of a family", Plan{Backends: []string{"torch.c"}, Torch: fakes("torch.a:1")}, "", "torch has torch.a"},
		{"unknown", Plan{Backends: []string{"cudnn"}}, "", "choose from builtin"},
		{"no oneDNN worker", Plan{Backends: []string{"onednn"}}, "", "conda-forge onednn"},
		{"missing library", Plan{Workers: [][]string{fakes("x:1:missing")}}, "", "install libfake"},
		{"missing program", Plan{Workers: [][]string{{"no-such-worker"}}}, "", "no-such-worker"},
		{"clash", Plan{Workers: [][]string{fakes("native:1")}}, "", "both offer a backend named native"},
		{"name that is code", Plan{Workers: [][]string{fakes("x\"):1")}}, "", "must be a letter"},
		{"nothing offered", Plan{Workers: [][]string{fakes()}}, "", "no backends"},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			pool, err := Open(t.Context(), tt.plan)
			if err != nil {
				if tt.wantErr == "" || !strings.Contains(err.Error(), tt.wantErr) {
					t.Fatalf("got error %q, want %q", err, tt.wantErr)
				}
				return
			}
			defer pool.Close()
			if got := backendNames(pool.backends); !slices.Equal(got, strings.Fields(tt.want)) {
				t.Errorf("got %v, want %q", got, tt.want+tt.wantErr)
			}
		})
	}
}
