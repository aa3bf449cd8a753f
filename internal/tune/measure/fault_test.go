package measure

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/convtune/convtune/internal/decide/operator"
	"github.com/convtune/convtune/internal/testutil"
	"github.com/convtune/convtune/internal/testutil/workertest"
	"github.com/convtune/convtune/internal/worker/protocol"
	"github.com/convtune/convtune/profile"
)

func TestAFaultThatTransientIsConfirmed(t *testing.T) {
	for _, tt := range []struct {
		behaviour    string
		stored, want profile.Status
		tries        int
	}{
		{"hangs-once", "", profile.OK, 2},
		{"killed-once", "", profile.OK, 2},
		{"starves-once", "", profile.OK, 2},
		{"starves", "", profile.OutOfMemory, 2},
		{"starves", profile.OutOfMemory, profile.OutOfMemory, 1},
		{"panics", "", profile.Crashed, 1},
	} {
		log := filepath.Join(t.TempDir(), "log")
		pool := mustOpen(t, Plan{Backends: []string{"a"}, Workers: [][]string{workertest.Logging(log, "a:1000:"+tt.behaviour)}})
		tries := func() int { text, _ := os.ReadFile(log); return strings.Count(string(text), "\n") }
		pool.timeout = func(_ profile.Shape, r protocol.Request) time.Duration {
			if tt.behaviour == "hangs-once" && r.Op == protocol.Run && tries() == 1 {
				return time.Millisecond
			}
			return time.Hour
		}
		known := profile.Sample{Measurements: []profile.Measurement{{Backend: "a", Status: tt.stored}}}
		m := expect(t, testutil.Must(pool.Complete(t.Context(), Job{Shape: faultyShape}, known)), "a", tt.want)
		if tries() != tt.tries || Transient(m) != (tt.want == profile.OutOfMemory) {
			t.Errorf("%s after %q: got %+v in %d tries, want %d", tt.behaviour, tt.stored, m, tries(), tt.tries)
		}
	}
}

func TestAStalledRunIsRepeated(t *testing.T) {
	pool := openFakes(t, Plan{}, "a:1000", "b:900:stalls")
	if m := expect(t, mustMeasure(t, pool, faultyShape, Effort{}), "b", profile.OK); m.TimeUS != 0.9 || m.SpreadUS != 0 {
		t.Errorf("got %+v, want no trace of the stall", m)
	}
}

func TestTimeoutLimitsTheStartOfOnlyTheUsersWorkers(t *testing.T) {
	t.Parallel()
	_, err := Open(t.Context(), Plan{Workers: [][]string{fakes("a:1:mute")}, Timeout: time.Millisecond})
	if err == nil || !strings.Contains(err.Error(), "hung: no reply to hello within 1s") {
		t.Errorf("got %v, want a hang after the shortest wait", err)
	}
	pool := mustOpen(t, Plan{Backends: []string{"torch"}, Torch: fakes("torch.a:1"), Timeout: time.Millisecond})
	pool.backends[0].worker.offers = nil // as at its first start
	if got := pool.supervisor(pool.instances[0], pool.backends[0].worker).helloTimeout(); got != slowHelloTimeout {
		t.Errorf("PyTorch has %v to start", got)
	}
}

func TestWorkersShareTheCgroupsMemory(t *testing.T) {
	for maxMemory, want := range map[int64]string{0: "a worker's 256 MiB under the cgroup's", 3 << 30: "a worker's 3072 MiB"} { // the trial detector needs gigabytes
		pool := openFakes(t, Plan{Workers: [][]string{fakes("b:1")}, MaxMemory: maxMemory}, "a:1")
		pool.shareMemory(1 << 30)
		if got := pool.TooLarge(mustParse("c=1,h=16000,w=16000,m=1,k=1")); !strings.Contains(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestLibrariesAreNotToldToLog(t *testing.T) {
	t.Setenv("ONEDNN_VERBOSE", "1")
	if env := strings.Join(workerEnvironment(3), " "); strings.Contains(env, "ONEDNN_VERBOSE") || !strings.Contains(env, "OMP_NUM_THREADS=3") {
		t.Error("a worker gets ONEDNN_VERBOSE, or no thread count")
	}
}

func TestACrashUnderAMemoryLimitTransient(t *testing.T) {
	pool := openFakes(t, Plan{}, "a:1000:panics", "b:2000")
	pool.shareMemory(1 << 30)
	sample := mustMeasure(t, pool, faultyShape, Effort{})
	if expect(t, sample, "b", profile.OK); !Transient(expect(t, sample, "a", profile.Crashed)) {
		t.Errorf("%+v would never be tried again", sample)
	}
}

func TestALibrarysWantOfMemoryIsTriedAgain(t *testing.T) {
	for message, want := range map[string]bool{
		"RuntimeError: cuDNN error: CUDNN_STATUS_ALLOC_FAILED":                        true,
		"RuntimeError: FIND was unable to find an engine to execute this computation": true,
		"CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED":                        true,
		"miopenStatusAllocFailed":                                                     true,
		"hipErrorOutOfMemory":                                                         true,
		"RuntimeError: cuDNN error: CUDNN_STATUS_BAD_PARAM":                           false,
	} {
		if f, _ := errors.AsType[*fault](failure(message, message)); f.transient() != want {
			t.Errorf("%s is recorded as %s", message, f.status)
		}
	}
}

func TestTheHostsMemoryDoesNotLimitADevice(t *testing.T) {
	large := mustParse("n=64,c=64,h=224,w=224,m=1,k=1")
	for device, skipped := range map[string]bool{"": true, "cuda": false} {
		pool := &Pool{op: operator.Conv, plan: Plan{MaxMemory: 1 << 30, Settings: profile.Settings{Device: device}}}
		if why := pool.TooLarge(large); (why != "") != skipped {
			t.Errorf("on %q: %q", device, why)
		}
	}
}
