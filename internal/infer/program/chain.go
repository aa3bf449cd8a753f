package program

import (
	"slices"
	"time"

	"github.com/convtune/convtune/kernels"
)

// chainable is a step that runs one plan of a backend.
type chainable struct {
	step  int
	task  *task
	layer kernels.Layer
}

// offerToChain notes the layer that the next step runs. A chain has scratch of its own, and cannot be cancelled.
func (p *planner) offerToChain(t *task, backend string, l kernels.Layer) {
	const small = 1 << 15 // floats, which any cache holds
	if s := &l.Shape; t.slices == nil && p.MaxWorkspace == nil && s.MACs() < longTask/4 && max(s.InputLen(), s.OutputLen()) > small {
		l.Backend, _ = kernels.Lookup(backend)
		l.Options.Layout = nhwc
		p.chainable = append(p.chainable, chainable{len(p.program.Steps), t, l})
	}
}

// chainConvolutions lets series of convolutions run depth first, where the backends gain by that.
func (p *planner) chainConvolutions() {
	var layers []kernels.Layer
	for rest := p.chainable; len(rest) > 0; rest = rest[len(layers):] {
		layers = append(layers[:0], rest[0].layer)
		for n := 1; n < len(rest) && p.feedsOnly(rest[0], rest[n-1], rest[n]); n++ {
			layers = append(layers, rest[n].layer)
		}
		chains, err := kernels.Chains(layers, p.program.threads)
		p.check(err)
		for _, c := range chains {
			p.chain(c, rest[c.First:][:c.Layers])
		}
	}
}

// feedsOnly reports whether a's output is nothing but b's input, in a series that begins with first.
func (p *planner) feedsOnly(first, a, b chainable) bool {
	between, source := &p.program.buffers[a.task.to.buffer], first.task.from[0].buffer
	if out, in := a.layer.Shape, b.layer.Shape; out.N != in.N || out.OutH() != in.H || out.M != in.C { // the pixels were reshaped, as tokens are
		return false
	}
	return b.step == a.step+1 && between.inArena() && between.first == a.step && between.last == b.step &&
		a.task.to == b.task.from[0] && !a.task.adds() && (!b.task.adds() || b.task.from[1].buffer != a.task.to.buffer) &&
		b.task.to.buffer != source
}

// chain has the last of the steps do the work of all. They keep their own times.
func (p *planner) chain(c kernels.Chain, links []chainable) {
	first, last := links[0], links[len(links)-1]
	for _, l := range links[:len(links)-1] {
		p.program.buffers[l.task.to.buffer].first = unused
		p.program.Steps[l.step].run = func(*Workspace) error { return nil }
	}
	t, source := last.task, first.task.from[0]
	t.plan, t.from[0] = c.Plan, source
	src, dst := &p.program.buffers[source.buffer], &p.program.buffers[t.to.buffer]
	src.last, dst.mayReuse = max(src.last, last.step), slices.DeleteFunc(dst.mayReuse, func(b int) bool { return b == source.buffer })
	p.program.Steps[last.step].run = func(w *Workspace) error {
		if w.times == nil {
			return t.run(w)
		}
		w.shares = make([]time.Duration, c.Layers)
		return c.Profile(w.shares, t.to.in(w), source.in(w), t.residual(w))
	}
}

// apportion divides the last of the times among the last few, as the shares are.
func apportion(times, shares []time.Duration) {
	whole, sum := times[len(times)-1], time.Duration(1)
	for _, share := range shares {
		sum += share
	}
	for i, share := range shares {
		times[len(times)-len(shares)+i] = time.Duration(float64(whole) * float64(share) / float64(sum))
	}
}
