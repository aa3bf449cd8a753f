package program

import (
	"cmp"
	"time"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/cpu/parallel"
	"github.com/convtune/convtune/internal/cpu/simd"
	"github.com/convtune/convtune/internal/cpu/vector"
)

// Program is a compiled graph. Goroutines may share it.
type Program struct {
	Steps []*Step

	buffers []*buffer // the inputs, the outputs, and then the rest
	arena   int
	threads int
	states  parallel.Pool[state]
}

// Step is one pass over some tensors.
type Step struct {
	Origin
	Dims    []int      // of what it writes
	Shape   conv.Shape // of a convolution
	Backend string     // that runs it

	run func(*state) error
}

// state is the memory of one run.
type state struct {
	buffers [][]float32
	threads []*vector.Thread

	parallel parallel.Loop
	loop     vector.Loop
}

// ArenaBytes returns the size of one run's intermediate tensors.
func (p *Program) ArenaBytes() int { return 4 * p.arena }

// Run computes the outputs, which must have their sizes, as must the inputs. It
// allocates nothing once it has run. If times is not nil, it gets each step's.
func (p *Program) Run(outputs, inputs [][]float32, times []time.Duration) error {
	s := p.states.Get()
	defer p.states.Put(s)
	return p.run(s, outputs, inputs, times)
}

func (p *Program) run(s *state, outputs, inputs [][]float32, times []time.Duration) error {
	if s.threads == nil {
		p.allocate(s)
	}
	copy(s.buffers[copy(s.buffers, inputs):], outputs)
	defer s.release(len(inputs) + len(outputs))
	for i, step := range p.Steps {
		var start time.Time
		if times != nil {
			start = time.Now()
		}
		if err := step.run(s); err != nil {
			return step.wrap(err)
		}
		if times != nil {
			times[i] = time.Since(start)
		}
	}
	return nil
}

func (p *Program) allocate(s *state) {
	arena := simd.Aligned(p.arena)
	s.buffers = make([][]float32, len(p.buffers))
	for i, b := range p.buffers {
		if s.buffers[i] = b.constant; b.inArena() {
			s.buffers[i] = arena[b.offset:][:b.size]
		}
	}
	for range p.threads {
		s.threads = append(s.threads, vector.NewThread(s.buffers))
	}
}

// release lets go of the caller's tensors.
func (s *state) release(external int) {
	clear(s.buffers[:external])
	for _, t := range s.threads {
		t.Release()
	}
}

func (s *state) runLoop(l vector.Loop, threads int) (err error) {
	s.loop = l
	s.parallel.Run(threads, l.Tasks(), s)
	for _, t := range s.threads[:threads] {
		err = cmp.Or(err, t.Err)
	}
	return err
}

func (s *state) Do(slot, task int) { s.loop.Run(s.threads[slot], task) }
