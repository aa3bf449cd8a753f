package measure

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/convtune/convtune/internal/worker/protocol"
	"github.com/convtune/convtune/profile"
)

// BusyWarning begins the warning of a pool whose times cannot be trusted.
const BusyWarning = "the machine is busy"

const (
	busyShare  = 0.05 // of timed runs spent off the CPU, above which the machine is busy
	extraShare = 0.2  // of CPU time on other threads, above which it is more than a runtime's background work
)

// statistics gather the signs, over a pool's life, that its times cannot be trusted.
type statistics struct {
	backendNS atomic.Int64 // nanoseconds of set-up and runs

	mu              sync.Mutex
	elapsed, offCPU float64
	backends        map[string]*backendStatistics
}

// backendStatistics are one backend's.
type backendStatistics struct {
	threadUse
	failures  map[profile.Status]bool
	corrupted bool // it died after other work in its process, and not in a new one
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
func (s *statistics) of(backend string) *backendStatistics {
	if s.backends == nil {
		s.backends = map[string]*backendStatistics{}
	}
	if s.backends[backend] == nil {
		s.backends[backend] = &backendStatistics{failures: map[profile.Status]bool{}}
	}
	return s.backends[backend]
}

func (s *statistics) noteFailure(backend string, status profile.Status) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.of(backend).failures[status] = true
}

func (s *statistics) hasFailed(backend string, status profile.Status) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.of(backend).failures[status]
}

func (s *statistics) hasEverFailed(backend string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.of(backend).failures) > 0
}

func (s *statistics) noteCorruption(backend string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.of(backend).corrupted = true
}

func (s *statistics) noteTiming(backend string, elapsed float64, use threadUse) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.elapsed += elapsed
	s.offCPU += max(elapsed-use.cpu, 0)
	s.of(backend).add(use)
}

// BackendTime returns the time so far in the backends' set-up and runs, over all instances.
func (p *Pool) BackendTime() time.Duration { return time.Duration(p.statistics.backendNS.Load()) }

// Warnings returns the reasons so far to doubt the pool's times.
func (p *Pool) Warnings() []string {
	s := &p.statistics
	s.mu.Lock()
	defer s.mu.Unlock()
	var warnings []string
	if s.offCPU > busyShare*s.elapsed {
		warnings = append(warnings, fmt.Sprintf(
			BusyWarning+": workers were kept off their cores for %.0f%% of the timed runs, so times are inflated and noisy", 100*s.offCPU/s.elapsed))
	}
	for _, name := range slices.Sorted(maps.Keys(s.backends)) {
		b := s.backends[name]
		if b.corrupted {
			warnings = append(warnings, name+" crashed after other work in its process, but not alone: its worker may corrupt memory on a shape that seemed to pass")
		}
		if b.excessive() {
			warnings = append(warnings, fmt.Sprintf(
				"%s used more threads than the %d it was given: the others did %.0f%% of its work", name, p.plan.Settings.Threads, 100*b.extra/b.cpu))
		}
	}
	return warnings
}
