package kernels

import (
	"slices"

	"github.com/convtune/convtune/internal/simd"
)

// nativeCol2im is a matrix product and then col2im. The product gives what
// every input pixel adds through every tap, and col2im sums those terms for each
// output. Vectors run along taps as well as channels, so they are full even when
// a layer has only one output channel.
type nativeCol2im struct {
	problem
	panels      []panel
	products    []filter // for each panel: its input channels by [tap][output channel]
	grid        grid
	zeros, ones []float32

	inRoom, outRoom int
}

func newNativeCol2im(p problem) algorithm {
	a := &nativeCol2im{problem: p, panels: dividePanels(p.set, p.set.Depthwise[1], p.groups, p.cin, p.cout)}
	widest := a.panels[0]
	a.zeros, a.ones = make([]float32, len(p.set.Dense)*p.set.Lanes), slices.Repeat([]float32{1}, widest.width)
	pixels, rows := p.col2imWindow(p.cin+p.taps()*widest.out.len(), p.y.upsampling*p.x.upsampling)
	a.grid = newGrid(&p, 1, 1, pixels, rows, newPartition(len(a.panels), 1, len(a.panels))).share(p.threads, true)
	if p.planarIn {
		a.inRoom = stagedRoom(p.cin)
	}
	if p.planarOut {
		a.outRoom = widest.out.len()
	}
	return a
}

func (a *nativeCol2im) cost() cost {
	window, terms := a.grid.largest(), a.taps()*a.panels[0].out.len()
	inputs, scratch := a.maxInputPixels(window), a.regionScratch(window)
	scratch.rows = max(scratch.rows, inputs)
	scratch.in, scratch.out, scratch.a = product(inputs, a.inRoom), window.pixels()*a.outRoom, product(inputs, terms)
	return cost{a.grid.tasks(), len(a.panels) * a.cin * roundUp(terms, a.set.Lanes), scratch}
}

// pack makes each panel a pointwise layer, with an output channel for each of its own at each tap.
func (a *nativeCol2im) pack(weights []float32) {
	taps := a.tapOffsets()
	var matrix []float32
	for _, s := range a.panels {
		matrix = matrix[:0]
		for c := range a.cin {
			first := a.weight(s.out.lo, c)
			for _, offset := range taps {
				for m := range s.out.len() {
					matrix = append(matrix, weights[first+offset+m*a.weights.out])
				}
			}
		}
		terms, one := len(taps)*s.out.len(), axis{taps: 1}
		f := denseFilter(a.set, 1, a.cin, terms, 1)
		f.pack(&problem{cin: a.cin, cout: terms, y: one, x: one, weights: weightIndex{out: 1, in: terms}}, matrix)
		a.products = append(a.products, f)
	}
}

func (a *nativeCol2im) run(w *workspace, task int) {
	window, part := a.grid.at(task)
	for i := part.lo; i < part.hi; i++ {
		s := a.panels[i]
		field := a.inside(a.receptiveField(window, s.in))
		window.channels = s.out
		from, to := w.stageInput(field, a.inRoom), w.stageOutput(window, a.outRoom)
		terms := a.multiply(w, &a.products[i], &from, field)
		a.sumTerms(w, &to, &terms, window, s)
		w.flush(&to, window)
	}
}

// multiply returns the terms for a box of inputs, in w.a.
func (a *nativeCol2im) multiply(w *workspace, f *filter, from *tensor, in box) tensor {
	_, outputs := channels(f.panels)
	terms := packed(w.a, box{in.images, in.rows, in.cols, outputs}, outputs.len(), false)
	if in.pixels() == 0 {
		return terms
	}
	w.rows = w.rows[:0]
	for n := in.images.lo; n < in.images.hi; n++ {
		for y := in.rows.lo; y < in.rows.hi; y++ {
			first := simd.Row{A: from.at(n, y, in.cols.lo, in.channels.lo), C: len(w.rows)}
			w.rows = appendRows(w.rows, in.cols.len(), simd.Row{A: from.pixel, C: 1}, first)
		}
	}
	for i, s := range f.panels {
		w.tile.Output = simd.Output{C: simd.Matrix{Data: w.a[s.out.lo:], Stride: terms.pixel}}
		f.multiplyRows(&w.tile, i, from.data, a.zeros, w.rows)
	}
	return terms
}

// sumTerms is col2im: a depthwise convolution with weights of one, whose taps
// each read their own channels.
func (a *nativeCol2im) sumTerms(w *workspace, to *destination, terms *tensor, window box, s panel) {
	outputRows := a.outputRows(window, to.staged)
	a.findRegions(w, window, &outputRows, terms, 0)
	t, size := &w.tile, s.out.len()
	*t = simd.Tile{
		B: a.ones, Bias: a.bias[s.out.lo:], Output: to.output(&window, a.activation),
		Blocks: simd.Loop{Count: 1}, Tail: size - s.width + a.set.Lanes,
		Outer: simd.Loop{A: a.y.inStep*terms.row + a.y.tapStep*a.x.taps*size},
		Inner: simd.Loop{A: a.x.inStep*terms.pixel + a.x.tapStep*size},
	}
	for _, r := range w.regions {
		t.A, t.Outer.Count, t.Inner.Count = w.a[r.tap*size:], r.down, r.across
		t.Multiply(a.set.Depthwise[1][s.width/a.set.Lanes-1], w.rows[r.rows.lo:r.rows.hi])
	}
}
