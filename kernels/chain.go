package kernels

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/convtune/convtune/conv"
)

// Layer is the arguments of [Backend.Prepare].
type Layer struct {
	Backend       Backend
	Shape         conv.Shape
	Weights, Bias []float32
	Options       Options
}

// Chain is adjacent layers that run as one plan, from the first one's input to the
// last one's output. A residual is added to the last.
type Chain struct {
	First, Layers int
	*Plan
}

// Chains finds the layers of a series that are faster depth first: a band of the
// output at a time, through all of them, so that the tensors between them stay in the
// cache and are never whole. Each layer must read the output of the one before, in NHWC.
// The other layers are left to the caller.
func Chains(layers []Layer, threads int) ([]Chain, error) {
	o := Options{Threads: threads}
	t, err := thisProcessor(&o)
	if err != nil {
		return nil, err
	}
	for i := 1; i < len(layers); i++ {
		if err := checkLink(&layers[i-1], &layers[i]); err != nil {
			return nil, fmt.Errorf("layer %d: %w", i, err)
		}
	}
	var chains []Chain
	for _, c := range t.cutChains(layers, max(o.Threads, 1)) {
		plan, err := t.chain(layers[c.first:c.end], c.band, o.Threads)
		if err != nil {
			return nil, err
		}
		chains = append(chains, Chain{c.first, c.end - c.first, plan})
	}
	return chains, nil
}

func checkLink(before, l *Layer) error {
	a, errA := before.Shape.Normalize()
	b, errB := l.Shape.Normalize()
	switch {
	case errA != nil || errB != nil:
		return cmp.Or(errA, errB)
	case before.Options.Layout != conv.NHWC || l.Options.Layout != conv.NHWC:
		return errors.New("a chain needs the layout NHWC")
	case [4]int{a.N, a.M, a.OutH(), a.OutW()} != [4]int{b.N, b.C, b.H, b.W}:
		return fmt.Errorf("%v cannot read the output of %v", b, a)
	}
	before.Shape, l.Shape = a, b
	return nil
}

// Profile is a run that adds to times[i] how long its threads, together, spent on
// layer i. The residual may be nil.
func (c Chain) Profile(times []time.Duration, dst, src, residual []float32) error {
	if len(times) != c.Layers {
		return fmt.Errorf("there are %d times for %d layers", len(times), c.Layers)
	}
	return c.run(dst, src, residual, c.threads, span{0, c.cost.grid.tasks()}, times)
}

// chain goes down the output in strips, a band at a time. Each band is a task, and a
// thread's tasks are adjacent, so it keeps the rows that two bands share. Only those at
// a strip's sides and at the top of a thread's share are computed twice, and no thread waits for another.
type chain struct {
	problem // the last layer's
	links   []link
}

// link is one layer of a chain.
type link struct {
	*Plan
	buffer span // of the workspace's bands, for its output
}

// band is the most outputs of a chain's last layer that are computed at a time.
type band struct{ rows, cols int }

func (t target) chain(layers []Layer, b band, threads int) (*Plan, error) {
	c, last := &chain{links: make([]link, len(layers))}, len(layers)-1
	var scratch scratchSize
	for i, size := last, b; i >= 0; i-- {
		l, o := &layers[i], layers[i].Options
		o.Threads, o.strip = 1, strip{size.cols, i > 0, i < last}
		plan, err := l.Backend.prepare(t, l.Shape, l.Weights, l.Bias, o)
		if err != nil {
			return nil, err
		}
		g := plan.algorithm.geometry()
		if c.links[i].Plan = plan; i < last {
			c.links[i].buffer = span{scratch.bands, scratch.bands + size.rows*size.cols*plan.dst.Total}
			scratch.bands = roundUp(c.links[i].buffer.hi, lineFloats)
		}
		scratch.cover(&plan.cost.scratch)
		size = band{g.y.maxInputs(size.rows), g.x.maxInputs(size.cols)}
	}
	end := c.links[last]
	c.problem = *end.algorithm.geometry()
	// A task's part is its rows, since that is what varies first.
	g := grid{images: newPartition(c.images, 1, 1), rows: partition{1, 1, 1}, cols: newPartition(c.x.out, 1, b.cols), parts: newPartition(c.y.out, 1, b.rows)}
	return &Plan{c, t.set, cost{grid: g, scratch: scratch}, clamp(threads, 1, g.tasks()), c.links[0].src, end.dst, end.residual}, nil
}

func (c *chain) cost() cost     { panic("a chain's plan has its cost") }
func (c *chain) pack([]float32) {}

func (c *chain) run(w *workspace, out box, rows span) {
	o := w.operands
	out.rows = rows
	c.compute(w, len(c.links)-1, out, o)
	w.operands = o
}

// compute writes a box of layer i's output to o.dst. The chain's input is o.src.
func (c *chain) compute(w *workspace, i int, out box, o operands) {
	l := &c.links[i]
	if g := l.algorithm.geometry(); i > 0 {
		o.src = c.fill(w, i-1, g.inside(g.receptiveField(out, span{0, g.inputs()})), o.src)
	}
	var start time.Time
	if w.times != nil {
		start = time.Now()
	}
	w.runState = runState{operands: o}
	g := l.cost.grid.over(out)
	for task := range g.tasks() {
		window, part := g.at(task)
		l.algorithm.run(w, window, part)
	}
	if w.times != nil {
		w.times[i] += time.Since(start)
	}
}

// fill returns a tensor that holds a box of layer i's output.
func (c *chain) fill(w *workspace, i int, b box, src tensor) tensor {
	buffer, held, rest := c.links[i].buffer, w.held[i], b
	t := packed(w.bands[buffer.lo:buffer.hi], b, c.links[i].dst.Total, false)
	if held.images == b.images && held.cols == b.cols && held.rows.lo <= b.rows.lo {
		kept := b.rows.within(held.rows)
		copy(t.data, t.data[kept.lo*t.row:kept.hi*t.row])
		rest.rows.lo += kept.len()
	}
	if w.held[i] = b; rest.pixels() > 0 {
		c.compute(w, i, rest, operands{src: src, dst: t})
	}
	return t
}
