package kernels

import (
	"runtime"
	"sync/atomic"
	"time"

	"github.com/convtune/convtune/kernels/internal/simd"
)

// job is one Run. The caller starts on its tasks at once, and helpers join in
// as they arrive, so a late or missing helper costs only speed.
type job struct {
	plan       *Plan
	operands   operands
	workspaces []*workspace // one a slot; the caller's is the first

	slots    atomic.Int32 // still open to helpers
	finished atomic.Int32 // helpers
}

func (j *job) run(p *Plan, o operands) {
	for len(j.workspaces) < p.threads {
		j.workspaces = append(j.workspaces, new(workspace))
	}
	for slot, w := range j.workspaces[:p.threads] {
		w.reserve(p.set, &p.cost.scratch)
		w.next.Store(int64(slot * p.cost.tasks / p.threads))
		w.end = (slot + 1) * p.cost.tasks / p.threads
	}
	j.plan, j.operands = p, o
	if slots := int32(p.threads - 1); slots == 0 {
		j.work(0)
	} else {
		j.finished.Store(0)
		j.slots.Store(slots)
		for range slots {
			wake(j)
		}
		j.work(0)
		for joined, spins := slots-j.slots.Swap(0), 1; j.finished.Load() < joined; spins++ {
			if spins%spinsPerYield == 0 {
				runtime.Gosched()
			}
		}
	}
	j.plan, j.operands = nil, operands{}
}

// work does the slot's own tasks, which share their input, and then any that
// slower threads have left.
func (j *job) work(slot int32) {
	w, threads := j.workspaces[slot], j.plan.threads
	w.operands = j.operands
	defer simd.FlushDenormals().Restore()
	for i := range threads {
		owner := j.workspaces[(int(slot)+i)%threads]
		for task := int(owner.next.Add(1)) - 1; task < owner.end; task = int(owner.next.Add(1)) - 1 {
			j.plan.algorithm.run(w, task)
		}
	}
	w.runState = runState{} // let go of the caller's tensors
}

// join takes a slot if one is open. The wake-up may be from an earlier Run.
func (j *job) join() {
	for slot := j.slots.Load(); slot > 0; slot = j.slots.Load() {
		if j.slots.CompareAndSwap(slot, slot-1) {
			j.work(slot)
			j.finished.Add(1)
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
	wakeups     = make(chan *job, maxThreads)
	idleHelpers atomic.Int32
)

func wake(j *job) {
	select {
	case wakeups <- j:
	default:
	}
	// In a busy process wakeups pile up, but more helpers would only queue too.
	if idle := int(idleHelpers.Load()); idle < len(wakeups) && idle < runtime.GOMAXPROCS(0) {
		idleHelpers.Add(1)
		go runHelper()
	}
}

func runHelper() {
	defer idleHelpers.Add(-1)
	for idleSince, spins := time.Now(), 1; ; spins++ {
		select {
		case j := <-wakeups:
			idleHelpers.Add(-1)
			j.join()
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
