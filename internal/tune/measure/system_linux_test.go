package measure

import (
	"strconv"
	"strings"
	"testing"

	"github.com/convtune/convtune/internal/cpu/machine"
	"github.com/convtune/convtune/profile"
)

func TestEveryThreadIsPinned(t *testing.T) {
	pool := openFakes(t, Plan{}, "a:1000:tells-affinity")
	m, _ := mustMeasure(t, pool, faultyShape, Effort{}).Of("a")
	threads := strings.Fields(m.Note)
	if len(threads) < 2 {
		t.Fatalf("the worker listed its threads as %q", m.Note)
	}
	for _, cpus := range threads {
		if want := strconv.Itoa(pool.Cores()[0]); cpus != want {
			t.Errorf("a thread may run on %s, want only %s", cpus, want)
		}
	}
}

func TestMemoryCap(t *testing.T) {
	pool := openFakes(t, Plan{MaxMemory: 2 << 30}, "a:1000:hoards", "b:2000")
	sample := mustMeasure(t, pool, faultyShape, Effort{})
	expect(t, sample, "a", profile.OutOfMemory)
	expect(t, sample, "b", profile.OK)
}

func TestWorkersTakeTurnsOnSeveralThreads(t *testing.T) {
	cpus := onePerCore(machine.Allowed()[0], nil, nil)
	c := Plan{Workers: [][]string{fakes("other:1100")}, Settings: profile.Settings{Threads: min(len(cpus), 2)}}
	pool := openFakes(t, c, "a:1000")
	for range 2 {
		sample := mustMeasure(t, pool, plainShape, Effort{})
		expect(t, sample, "a", profile.OK)
		expect(t, sample, "other", profile.OK)
	}
}
