package measure

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/convtune/convtune/internal/protocol"
)

const (
	busyShare  = 0.05 // of timed runs spent off the CPU, above which the machine is busy
	extraShare = 0.2  // of CPU time on other threads, above which a runtime's upkeep is no excuse
)

// health gathers the signs, over a rig's life, that its times cannot be trusted.
type health struct {
	inBackends atomic.Int64 // nanoseconds of set-up and runs

	mu              sync.Mutex
	elapsed, offCPU float64
	backends        map[string]*conduct
}

// conduct is one backend's record.
type conduct struct {
	threadUse
	failed bool
}

// threadUse is CPU time, and the part of it that the given threads can't explain.
type threadUse struct{ cpu, extra float64 }

func threadUseOf(r protocol.Reply, threads int) threadUse {
	explained := float64(threads) * *r.NS
	// Pinned threads share a core, so their CPU time stays within the elapsed
	// time. They show only as work that the calling thread did not do.
	if threads == 1 && r.ThreadNS > 0 {
		explained = r.ThreadNS
	}
	return threadUse{r.CPUNS, max(r.CPUNS-explained, 0)}
}

func (u *threadUse) add(more threadUse) { u.cpu, u.extra = u.cpu+more.cpu, u.extra+more.extra }

// excessive allows a millisecond for CPU time that is booked late.
func (u *threadUse) excessive() bool { return u.extra > extraShare*u.cpu+1e6 }

// of needs the lock held.
func (h *health) of(backend string) *conduct {
	if h.backends == nil {
		h.backends = map[string]*conduct{}
	}
	if h.backends[backend] == nil {
		h.backends[backend] = &conduct{}
	}
	return h.backends[backend]
}

func (h *health) noteFailure(backend string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.of(backend).failed = true
}

func (h *health) hasFailed(backend string) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.of(backend).failed
}

func (h *health) noteTiming(backend string, elapsed float64, use threadUse) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.elapsed += elapsed
	h.offCPU += max(elapsed-use.cpu, 0)
	h.of(backend).add(use)
}

// BackendTime returns the time so far in the backends' set-up and runs, over all instances.
func (r *Pool) BackendTime() time.Duration { return time.Duration(r.health.inBackends.Load()) }

// Warnings returns the reasons so far to doubt the rig's times.
func (r *Pool) Warnings() []string {
	h := &r.health
	h.mu.Lock()
	defer h.mu.Unlock()
	var warnings []string
	if h.offCPU > busyShare*h.elapsed {
		warnings = append(warnings, fmt.Sprintf(
			"the machine is busy: workers were kept off their cores for %.0f%% of the timed runs, so times are inflated and noisy", 100*h.offCPU/h.elapsed))
	}
	for _, name := range slices.Sorted(maps.Keys(h.backends)) {
		if c := h.backends[name]; c.excessive() {
			warnings = append(warnings, fmt.Sprintf(
				"%s used more threads than the %d it was given: the others did %.0f%% of its work", name, r.config.Settings.Threads, 100*c.extra/c.cpu))
		}
	}
	return warnings
}
