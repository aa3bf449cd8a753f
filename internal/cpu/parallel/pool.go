package parallel

import (
	"runtime"
	"slices"
	"sync"
	"time"
	"weak"
)

const idleTimeout = 2 * time.Second

// Pool keeps working memory: at most an item for each processor, and only while
// it is in use. A sync.Pool would drop its items at garbage collections, and a run
// would allocate again. An item that has a method Free gets that call when it is
// dropped. The zero value is empty.
type Pool[T any] struct {
	mu     sync.Mutex
	idle   []*T // the last used is last
	unused int  // how many of the first have lain there since the last sweep
	timer  *time.Timer
	armed  bool
}

// Get returns an item that was put back, or else a zero one.
func (p *Pool[T]) Get() *T {
	p.mu.Lock()
	defer p.mu.Unlock()
	last := len(p.idle) - 1
	if last < 0 {
		return new(T)
	}
	item := p.idle[last]
	p.idle[last] = nil
	p.idle, p.unused = p.idle[:last], min(p.unused, last)
	return item
}

// Put offers an item to a later Get.
func (p *Pool[T]) Put(item *T) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.idle) < runtime.NumCPU() {
		p.idle = append(p.idle, item)
	} else {
		drop(item)
	}
	if p.timer == nil {
		pool := weak.Make(p) // or the timer would keep the pool's owner alive
		p.timer = time.AfterFunc(idleTimeout, func() {
			if p := pool.Value(); p != nil {
				p.sweep()
			}
		})
	} else if !p.armed {
		p.timer.Reset(idleTimeout)
	}
	p.armed = true
}

func drop(item any) {
	if owner, ok := item.(interface{ Free() }); ok {
		owner.Free()
	}
}

// sweep drops the items that no run has needed since the last one.
func (p *Pool[T]) sweep() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, item := range p.idle[:p.unused] {
		drop(item)
	}
	p.idle = slices.Delete(p.idle, 0, p.unused)
	p.unused = len(p.idle)
	if p.armed = p.unused > 0; p.armed {
		p.timer.Reset(idleTimeout)
	}
}
