package kernels

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

// job is one Run. The caller starts on its tasks at once, and helpers join in
// as they arrive, so a late or missing helper costs only speed.
type job struct {
	plan       *Plan
	dst, src   []float32
	workspaces []*workspace // one a seat; the caller's is the first

	seats    atomic.Int32 // still open to helpers
	finished atomic.Int32 // helpers
}

func (j *job) run(p *Plan, dst, src []float32) {
	for len(j.workspaces) < p.threads {
		j.workspaces = append(j.workspaces, new(workspace))
	}
	for seat, w := range j.workspaces[:p.threads] {
		w.reserve(&p.needs)
		w.next.Store(int64(seat * p.tasks / p.threads))
		w.end = (seat + 1) * p.tasks / p.threads
	}
	j.plan, j.dst, j.src = p, dst, src
	if seats := int32(p.threads - 1); seats == 0 {
		j.work(0)
	} else {
		j.finished.Store(0)
		j.seats.Store(seats)
		for range seats {
			invite(j)
		}
		j.work(0)
		for joined, spins := seats-j.seats.Swap(0), 1; j.finished.Load() < joined; spins++ {
			if spins%spinsPerYield == 0 {
				runtime.Gosched()
			}
		}
	}
	j.plan, j.dst, j.src = nil, nil, nil
}

// work does the seat's own tasks, which share their input, and then any that
// slower threads have left.
func (j *job) work(seat int32) {
	w, threads := j.workspaces[seat], j.plan.threads
	for i := range threads {
		owner := j.workspaces[(int(seat)+i)%threads]
		for task := int(owner.next.Add(1)) - 1; task < owner.end; task = int(owner.next.Add(1)) - 1 {
			j.plan.algorithm.run(w, j.dst, j.src, task)
		}
	}
	w.args, w.prepared = args{}, box{} // let go of the caller's tensors
}

// join takes a seat if one is open. The invitation may be from an earlier Run.
func (j *job) join() {
	for seat := j.seats.Load(); seat > 0; seat = j.seats.Load() {
		if j.seats.CompareAndSwap(seat, seat-1) {
			j.work(seat)
			j.finished.Add(1)
			return
		}
	}
}

const (
	// patience is how long an idle helper polls before it ends. Waking a thread
	// takes as long as a small layer, and the next layer usually comes at once.
	patience      = 300 * time.Microsecond
	spinsPerYield = 1 << 14
)

var (
	invitations = make(chan *job, maxThreads)
	idleHelpers atomic.Int32
)

func invite(j *job) {
	select {
	case invitations <- j:
	default:
	}
	// In a busy process invitations pile up, but more helpers would only queue too.
	if idle := int(idleHelpers.Load()); idle < len(invitations) && idle < runtime.GOMAXPROCS(0) {
		idleHelpers.Add(1)
		go help()
	}
}

func help() {
	defer idleHelpers.Add(-1)
	for idleSince, spins := time.Now(), 1; ; spins++ {
		select {
		case j := <-invitations:
			idleHelpers.Add(-1)
			j.join()
			idleHelpers.Add(1)
			idleSince, spins = time.Now(), 0
		default:
			if spins%spinsPerYield == 0 {
				if time.Since(idleSince) > patience {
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
