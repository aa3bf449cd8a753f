package kernels

import (
	"runtime"
	"slices"
	"sync"
	"time"
)

// jobs keeps finished jobs for their scratch. A sync.Pool would drop them at each
// garbage collection, and Run would allocate again.
var jobs = jobPool{idleTimeout: 2 * time.Second}

// jobPool holds at most a job for each processor, and only while it is in use.
type jobPool struct {
	idleTimeout time.Duration

	mu     sync.Mutex
	idle   []*job // the last used is last
	unused int    // how many of the first have lain there since the last sweep
	timer  *time.Timer
	armed  bool
}

func (p *jobPool) get() *job {
	p.mu.Lock()
	defer p.mu.Unlock()
	last := len(p.idle) - 1
	if last < 0 {
		return new(job)
	}
	j := p.idle[last]
	p.idle[last] = nil
	p.idle, p.unused = p.idle[:last], min(p.unused, last)
	return j
}

func (p *jobPool) put(j *job) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.idle) < runtime.NumCPU() {
		p.idle = append(p.idle, j)
	}
	if p.timer == nil {
		p.timer = time.AfterFunc(p.idleTimeout, p.sweep)
	} else if !p.armed {
		p.timer.Reset(p.idleTimeout)
	}
	p.armed = true
}

// sweep leaves to the garbage collector the jobs that no run has needed since the last one.
func (p *jobPool) sweep() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = slices.Delete(p.idle, 0, p.unused)
	p.unused = len(p.idle)
	if p.armed = p.unused > 0; p.armed {
		p.timer.Reset(p.idleTimeout)
	}
}
