// Package parallel runs the tasks of a numeric loop on several threads, and keeps
// their working memory between runs.
package parallel

import (
	"runtime"
	"sync/atomic"

	"github.com/convtune/convtune/internal/cpu/simd"
)

// MaxThreads is the most that a caller may ask for.
const MaxThreads = 1024

// Limit returns how many of so many threads can run at once.
func Limit(threads int) int { return min(threads, runtime.GOMAXPROCS(0), runtime.NumCPU()) }

// Body is the work of a loop. No two goroutines have the same slot at once.
type Body interface{ Do(slot, task int) }

// Loop runs one body at a time. The caller starts on the tasks at once, and
// helpers join in as they arrive, so a late or missing helper costs only speed.
type Loop struct{ *work }

// work is a loop's tasks. A late helper may look at it after its run, so it never
// changes its shares for others, and the rest is read only by those who hold one.
type work struct {
	body    Body
	threads int
	shares  []share // one a slot; the caller's is the first
}

// share is the tasks that are left for one thread.
type share struct {
	next  atomic.Int64
	end   int64
	state atomic.Int32
	_     [108]byte // keeps the others off its cache lines
}

// The states of a share.
const (
	closed = iota
	open
	held
)

// Run does every task, with denormals flushed. It allocates nothing once it has run.
func (l *Loop) Run(threads, tasks int, body Body) {
	if threads <= 1 {
		defer simd.FlushDenormals().Restore()
		for task := range tasks {
			body.Do(0, task)
		}
		return
	}
	if l.work == nil || len(l.shares) < threads {
		l.work = &work{shares: make([]share, threads)}
	}
	l.body, l.threads = body, threads
	for slot := range threads {
		l.shares[slot].end = int64((slot + 1) * tasks / threads)
		l.shares[slot].next.Store(int64(slot * tasks / threads))
	}
	for slot := 1; slot < threads; slot++ {
		l.shares[slot].state.Store(open)
	}
	defer l.finish(offer(l.work))
	l.do(0)
}

// finish waits for the helpers that have joined.
func (w *work) finish(place *atomic.Pointer[work]) {
	withdraw(w, place)
	for slot := 1; slot < w.threads; slot++ {
		state := &w.shares[slot].state
		for spins := 1; state.Load() != closed && !state.CompareAndSwap(open, closed); spins++ {
			if spins%spinsPerYield == 0 {
				runtime.Gosched()
			}
		}
	}
	w.body = nil
}

// do does the slot's own tasks, which share their input, and then any that
// slower threads have left.
func (w *work) do(slot int) {
	defer simd.FlushDenormals().Restore()
	for i := range w.threads {
		for s := &w.shares[(slot+i)%w.threads]; s.next.Load() < s.end; {
			if task := s.next.Add(1) - 1; task < s.end {
				w.body.Do(slot, int(task))
			}
		}
	}
}

// join takes an open share, if there is one. It tries the helper's usual slot first:
// that core's cache holds the slot's scratch, and its rows of the last layer's output.
func (w *work) join(usual int, place *atomic.Pointer[work]) bool {
	for i := range w.shares {
		slot := (usual + i) % len(w.shares)
		if state := &w.shares[slot].state; state.Load() == open && state.CompareAndSwap(open, held) {
			w.do(slot)
			place.CompareAndSwap(w, nil) // no task is left
			state.Store(closed)
			return true
		}
	}
	return false
}
