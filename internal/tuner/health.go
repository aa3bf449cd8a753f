package tuner

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/convtune/convtune/internal/protocol"
)

const (
	cpuSlack      = 1.25 // CPU time may exceed what the given threads explain by this factor
	busyShare     = 0.05 // of timed runs spent off the CPU, above which the machine is busy
	threadedShare = 0.05 // of a backend's timings with extra threads, above which it is reported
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
	timings, overThreaded int
	failed                bool
}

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

// noteTiming records a run's CPU times, and reports whether they show more
// threads than were given.
func (h *health) noteTiming(backend string, r protocol.Reply, threads int) bool {
	if r.CPUNS <= 0 {
		return false
	}
	// Pinned threads share a core, so their CPU time stays within the elapsed
	// time. They show only as work that the calling thread did not do.
	extra := r.CPUNS > cpuSlack*float64(threads)*max(*r.NS, r.ThreadNS) ||
		threads == 1 && r.ThreadNS > 0 && r.CPUNS > cpuSlack*r.ThreadNS

	h.mu.Lock()
	defer h.mu.Unlock()
	h.elapsed += *r.NS
	h.offCPU += max(*r.NS-r.CPUNS, 0)
	c := h.of(backend)
	c.timings++
	if extra {
		c.overThreaded++
	}
	return extra
}

// Warnings returns the reasons so far to doubt the rig's times.
func (r *Rig) Warnings() []string {
	h := &r.health
	h.mu.Lock()
	defer h.mu.Unlock()
	var warnings []string
	if h.offCPU > busyShare*h.elapsed {
		warnings = append(warnings, fmt.Sprintf(
			"the machine is busy: workers were kept off their cores for %.0f%% of the timed runs, so times are inflated and noisy", 100*h.offCPU/h.elapsed))
	}
	for _, name := range slices.Sorted(maps.Keys(h.backends)) {
		if c := h.backends[name]; float64(c.overThreaded) > threadedShare*float64(c.timings) {
			warnings = append(warnings, fmt.Sprintf(
				"%s used more threads than the %d it was given, in %d of %d timings", name, r.config.Settings.Threads, c.overThreaded, c.timings))
		}
	}
	return warnings
}
