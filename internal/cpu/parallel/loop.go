// Package parallel runs the tasks of a numeric loop on several threads, and keeps
// their working memory between runs.
package parallel

import (
	"runtime"
	"sync/atomic"
	"time"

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
type Loop struct {
	body   Body
	shares []share // one a slot; the caller's is the first

	slots    atomic.Int32 // still open to helpers
	finished atomic.Int32 // helpers
}

// share is the tasks that are left for one thread.
type share struct {
	next atomic.Int64
	end  int
	_    [112]byte // keeps the others off its cache lines
}

// Run does every task, with denormals flushed. It allocates nothing once it has run.
func (l *Loop) Run(threads, tasks int, body Body) {
	if threads <= 1 {
		defer simd.FlushDenormals().Restore()
		for task := range tasks {
			body.Do(0, task)
		}
		return
	}
	if cap(l.shares) < threads {
		l.shares = make([]share, threads)
	}
	l.body, l.shares = body, l.shares[:threads]
	for slot := range l.shares {
		l.shares[slot].next.Store(int64(slot * tasks / threads))
		l.shares[slot].end = (slot + 1) * tasks / threads
	}
	helpers := int32(threads - 1)
	l.finished.Store(0)
	l.slots.Store(helpers)
	for range helpers {
		wake(l)
	}
	l.work(0)
	for joined, spins := helpers-l.slots.Swap(0), 1; l.finished.Load() < joined; spins++ {
		if spins%spinsPerYield == 0 {
			runtime.Gosched()
		}
	}
	l.body = nil
}

// work does the slot's own tasks, which share their input, and then any that
// slower threads have left.
func (l *Loop) work(slot int) {
	defer simd.FlushDenormals().Restore()
	for i := range l.shares {
		s := &l.shares[(slot+i)%len(l.shares)]
		for task := int(s.next.Add(1)) - 1; task < s.end; task = int(s.next.Add(1)) - 1 {
			l.body.Do(slot, task)
		}
	}
}

// join takes a slot if one is open. The wake-up may be from an earlier Run.
func (l *Loop) join() {
	for slot := l.slots.Load(); slot > 0; slot = l.slots.Load() {
		if l.slots.CompareAndSwap(slot, slot-1) {
			l.work(int(slot))
			l.finished.Add(1)
			return
		}
	}
}

const (
	// spinTimeout is how long an idle helper polls before it ends. Waking a thread
	// takes as long as a small layer, and the next layer usually comes at once.
	spinTimeout   = 300 * time.Microsecond
	spinsPerYield = 1 << 14
)

var (
	wakeups     = make(chan *Loop, MaxThreads)
	idleHelpers atomic.Int32
)

func wake(l *Loop) {
	select {
	case wakeups <- l:
	default:
	}
	// In a busy process wakeups pile up, but more helpers would only queue too.
	if idle := int(idleHelpers.Load()); idle < len(wakeups) && idle < runtime.GOMAXPROCS(0) && teams.Load() == 0 {
		idleHelpers.Add(1)
		go runHelper()
	}
}

func runHelper() {
	defer idleHelpers.Add(-1)
	for idleSince, spins := time.Now(), 1; ; spins++ {
		select {
		case l := <-wakeups:
			idleHelpers.Add(-1)
			l.join()
			idleHelpers.Add(1)
			idleSince, spins = time.Now(), 0
		default:
			if spins%spinsPerYield == 0 {
				if time.Since(idleSince) > spinTimeout {
					return
				}
				runtime.Gosched()
			}
		}
	}
}
