package kernels

import (
	"errors"
	"fmt"
	"slices"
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
// The other layers are left to the caller. A chain does not use its inner layers' ranges of channels.
func Chains(layers []Layer, threads int) ([]Chain, error) {
	o := Options{Threads: threads}
	t, err := thisProcessor(&o.Threads)
	if err != nil {
		return nil, err
	}
	layers = slices.Clone(layers)
	for i := range layers {
		if err := normalize(layers[:i+1]); err != nil {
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

// normalize does so to the last layer's shape, and checks that it can follow the others.
func normalize(layers []Layer) (err error) {
	l := &layers[len(layers)-1]
	if l.Shape, err = l.Shape.Normalize(); err != nil {
		return err
	} else if l.Options.Layout != conv.NHWC {
		return errors.New("a chain needs the layout NHWC")
	} else if len(layers) == 1 {
		return nil
	}
	before := &layers[len(layers)-2]
	if a, b := before.Shape, l.Shape; [4]int{a.N, a.M, a.OutH(), a.OutW()} != [4]int{b.N, b.C, b.H, b.W} {
		return fmt.Errorf("%v cannot read the output of %v", b, a)
	}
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

// chain goes down the output in strips, a band at a time, and keeps the rows that two bands share.
// A task is adjacent bands. Only the rows at its top and at a strip's sides are computed twice, and no
// thread waits for another. A task keeps nothing from the one before, or its rounding would depend on who ran it.
type chain struct {
	links []link
	bands grid // whose parts are rows, since those vary first
}

// link is one layer of a chain.
type link struct {
	*Plan
	buffer span // of the workspace's bands, for its output
}

// band is the most outputs of a chain's last layer that are computed at a time.
type band struct{ rows, cols int }

func (t target) chain(layers []Layer, b band, threads int) (*Plan, error) {
	c, last := make([]link, len(layers)), len(layers)-1
	var scratch scratchSize
	for i, size := last, b; i >= 0; i-- {
		l, o := &layers[i], layers[i].Options
		o.Threads, o.strip = 1, strip{size.cols, i > 0, i < last}
		if i > 0 {
			o.Input = spaced(l.Shape.C)
		}
		if i < last {
			o.Output, o.Residual = spaced(l.Shape.M), Channels{}
		}
		plan, err := l.Backend.prepare(t, l.Shape, l.Weights, l.Bias, o)
		if err != nil {
			return nil, err
		}
		g := plan.geometry
		if c[i].Plan = plan; i < last {
			c[i].buffer = span{scratch.bands, scratch.bands + size.rows*size.cols*plan.dst.Total}
			scratch.bands = roundUp(c[i].buffer.hi, lineFloats)
		}
		scratch.cover(&plan.cost.scratch)
		size = band{g.y.maxInputs(size.rows), g.x.maxInputs(size.cols)}
	}
	end := c[last]
	p := end.geometry
	one := partition{1, 1, 1}
	bands := grid{images: newPartition(p.images, 1, 1), rows: one, cols: newPartition(p.x.out, 1, b.cols), parts: newPartition(p.y.out, 1, b.rows)}
	threads = clamp(threads, 1, bands.tasks())
	tasks := min(chainTasks(p.images*bands.cols.pieces*p.y.out, threads), bands.tasks())
	g := grid{images: one, rows: one, cols: one, parts: partition{bands.tasks(), 1, tasks}}
	return &Plan{&chain{c, bands}, p, t.set, cost{grid: g, scratch: scratch}, threads, c[0].src, end.dst, end.residual}, nil
}

func spaced(channels int) Channels { return Channels{Total: Spacing(channels)} }

func (c *chain) run(w *workspace, _ box, bands span) {
	o := w.operands
	clear(w.held[:])
	for i := bands.lo; i < bands.hi; i++ {
		out, rows := c.bands.at(i)
		out.rows = rows
		c.compute(w, len(c.links)-1, out, o)
	}
	w.operands = o
}

// compute writes a box of layer i's output to o.dst. The chain's input is o.src.
func (c *chain) compute(w *workspace, i int, out box, o operands) {
	l := &c.links[i]
	if g := l.geometry; i > 0 {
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
		l.body.run(w, window, part)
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
