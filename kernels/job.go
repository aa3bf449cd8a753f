package kernels

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

// job is one Run. The caller starts on its tasks at once, and workers join in
// as they arrive, so a late or missing worker costs only speed.
type job struct {
	plan       *Plan
	dst, src   []float32
	workspaces []*workspace // one a slot; the caller's is the first

	slots    atomic.Int32 // still open to workers
	finished atomic.Int32 // workers
}

func (j *job) run(p *Plan, dst, src []float32) {
	for len(j.workspaces) < p.threads {
		j.workspaces = append(j.workspaces, new(workspace))
	}
	for slot, w := range j.workspaces[:p.threads] {
		w.reserve(&p.scratch)
		w.next.Store(int64(slot * p.tasks / p.threads))
		w.end = (slot + 1) * p.tasks / p.threads
	}
	j.plan, j.dst, j.src = p, dst, src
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
	j.plan, j.dst, j.src = nil, nil, nil
}

// work does the slot's own tasks, which share their input, and then any that
// slower threads have left.
func (j *job) work(slot int32) {
	w, threads := j.workspaces[slot], j.plan.threads
	for i := range threads {
		owner := j.workspaces[(int(slot)+i)%threads]
		for task := int(owner.next.Add(1)) - 1; task < owner.end; task = int(owner.next.Add(1)) - 1 {
			j.plan.algorithm.run(w, j.dst, j.src, task)
		}
	}
	w.args, w.prepared = args{}, box{} // let go of the caller's tensors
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
	// spinTimeout is how long an idle worker polls before it ends. Waking a thread
	// takes as long as a small layer, and the next layer usually comes at once.
	spinTimeout   = 300 * time.Microsecond
	spinsPerYield = 1 << 14
)

var (
	wakeups     = make(chan *job, maxThreads)
	idleWorkers atomic.Int32
)

func wake(j *job) {
	select {
	case wakeups <- j:
	default:
	}
	// In a busy process wakeups pile up, but more workers would only queue too.
	if idle := int(idleWorkers.Load()); idle < len(wakeups) && idle < runtime.GOMAXPROCS(0) {
		idleWorkers.Add(1)
		go runWorker()
	}
}

func runWorker() {
	defer idleWorkers.Add(-1)
	for idleSince, spins := time.Now(), 1; ; spins++ {
		select {
		case j := <-wakeups:
			idleWorkers.Add(-1)
			j.join()
			idleWorkers.Add(1)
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

// jobs keeps finished jobs for their memory. A sync.Pool would drop them at each
// garbage collection, and Run would allocate again.
var jobs jobStack

type jobStack struct {
	sync.Mutex
	idle []*job
}

func (s *jobStack) get() *job {
	s.Lock()
	defer s.Unlock()
	if len(s.idle) == 0 {
		return new(job)
	}
	j := s.idle[len(s.idle)-1]
	s.idle = s.idle[:len(s.idle)-1]
	return j
}

func (s *jobStack) put(j *job) {
	s.Lock()
	defer s.Unlock()
	s.idle = append(s.idle, j)
}
