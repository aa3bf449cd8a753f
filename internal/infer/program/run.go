package program

import (
	"context"
	"fmt"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/cpu/parallel"
	"github.com/convtune/convtune/internal/cpu/simd"
	"github.com/convtune/convtune/internal/cpu/vector"
	"github.com/convtune/convtune/internal/infer/memory"
)

// Program is a compiled graph. Goroutines may share it.
type Program struct {
	Steps []*Step
	// OwnBytes is about how much of its memory no other program shares.
	OwnBytes int

	buffers []buffer // the inputs, the outputs, and then the rest
	arena   int
	set     *simd.Set
	threads int
}

// Step is one pass over some tensors.
type Step struct {
	Origin
	Dims    []int      // of what it writes
	Shape   conv.Shape // of a convolution
	Backend string     // that runs it
	MACs    float64    // of a convolution or a matrix product, computed directly
	Int8    bool       // it reads or writes bytes

	loop vector.Loop
	run  func(*Workspace) error // if there is no loop
}

// Workspace is the memory of one run at a time, of any program. The zero value is ready to use.
type Workspace struct {
	arena   memory.Block
	buffers [][]float32
	threads []*vector.Thread

	times, shares []time.Duration // of each step, and of the layers of a chain, if they are wanted

	ctx       context.Context
	polls     int
	longTasks bool
	cancelled atomic.Bool

	parallel parallel.Loop
	loop     vector.Loop
	stacker  stacker
	fault    atomic.Pointer[error]
}

// Free gives the arena back to the system.
func (w *Workspace) Free() { w.arena.Free() }

// ArenaBytes returns the size of one run's intermediate tensors.
func (p *Program) ArenaBytes() int { return 4 * p.arena }

// Run computes the outputs, which must have their sizes, as must the inputs. It allocates
// nothing once the workspace has run it. If times is not nil, it gets each step's.
func (p *Program) Run(ctx context.Context, w *Workspace, outputs, inputs [][]float32, times []time.Duration) error {
	defer w.release()
	if err := w.prepare(ctx, p, outputs, inputs); err != nil {
		return err
	}
	w.times = times
	for i, step := range p.Steps {
		var start time.Time
		if times != nil {
			start = time.Now()
		}
		var err error
		if step.loop != nil {
			err = w.runLoop(step.loop)
		} else {
			err = step.run(w)
		}
		if ended := ctx.Err(); ended != nil {
			return ended
		} else if err != nil {
			return step.wrap(err)
		}
		if times != nil {
			times[i] = time.Since(start)
			apportion(times[:i+1], w.shares)
			w.shares = nil
		}
	}
	return nil
}

func (w *Workspace) prepare(ctx context.Context, p *Program, outputs, inputs [][]float32) error {
	arena, err := w.arena.Words(p.arena)
	if err != nil {
		return err
	}
	w.buffers = append(append(w.buffers, inputs...), outputs...)
	for i := len(w.buffers); i < len(p.buffers); i++ {
		if b := &p.buffers[i]; b.inArena() {
			w.buffers = append(w.buffers, arena[b.offset:][:b.words()])
		} else {
			w.buffers = append(w.buffers, b.constant)
		}
	}
	for w.threads = w.threads[:cap(w.threads)]; len(w.threads) < p.threads; {
		w.threads = append(w.threads, nil)
	}
	w.threads = w.threads[:p.threads]
	for i := range w.threads {
		if w.threads[i] == nil {
			w.threads[i] = vector.NewThread(p.set, nil)
			if w.threads[i].Cancelled = w.cancelled.Load; i == 0 {
				w.threads[i].Cancelled = w.poll
			}
		}
		w.threads[i].Buffers = w.buffers
	}
	w.ctx = ctx
	w.cancelled.Store(false)
	return nil
}

// poll asks the context now and then. Only the caller's goroutine may: that of a C program calls back into it.
func (w *Workspace) poll() bool {
	const interval = 64
	if w.polls++; (w.longTasks || w.polls%interval == 0) && w.ctx.Err() != nil {
		w.cancelled.Store(true)
	}
	return w.cancelled.Load()
}

// release lets go of the program and the caller's tensors.
func (w *Workspace) release() {
	clear(w.buffers)
	w.buffers, w.loop, w.ctx, w.times, w.shares = w.buffers[:0], nil, nil, nil, nil
	for _, t := range w.threads {
		t.Release()
	}
}

func (w *Workspace) runLoop(l vector.Loop) error {
	tasks := l.Tasks()
	w.loop = l
	if w.parallel.Run(min(len(w.threads), tasks), tasks, w); w.fault.Load() != nil {
		return *w.fault.Swap(nil)
	}
	return nil
}

// Do is for the parallel loop.
func (w *Workspace) Do(slot, task int) {
	defer func() {
		switch r := recover().(type) {
		case nil:
		case vector.Fault:
			w.fault.Store(new(error(r)))
		case runtime.Error:
			w.fault.Store(new(fmt.Errorf("%w: %w", ErrInternal, r)))
		default:
			panic(r)
		}
	}()
	if t := w.threads[slot]; !t.Cancelled() {
		w.loop.Run(t, task)
	}
}
