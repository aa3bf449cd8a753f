package kernels

import (
	"math"
	"slices"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/kernels/internal/simd"
)

// nativeTransposed is a matrix product and then col2im. The product gives what
// every input pixel adds through every tap, and col2im sums those terms for each
// output. Vectors run along taps as well as channels, so they are full even when
// a layer has only three output channels.
type nativeTransposed struct {
	geometry
	panels      []panel
	products    []filter // for each panel: its input channels by [tap][output channel]
	tapMap      tapMap
	grid        grid
	zeros, ones []float32
}

func newNativeTransposed(p problem) algorithm {
	a := &nativeTransposed{geometry: p.geometry, tapMap: newTapMap(&p.geometry)}
	a.panels, _ = dividePanels(p.set, p.set.Depthwise[1], p.Groups, p.cin, p.cout)
	for _, s := range a.panels {
		a.products = append(a.products, packProduct(&p, s))
	}
	widest := a.panels[0]
	a.zeros, a.ones = make([]float32, p.taps()*widest.width), slices.Repeat([]float32{1}, widest.width)

	// Square windows, because the inputs at their edges are multiplied twice.
	inputs := max(p.set.Cache/2/(p.taps()*widest.out.len()), 144)
	pixels := min(inputs*p.SH*p.SW, maxPixels)
	a.grid = newGrid(&a.geometry, 1, pixels, int(math.Sqrt(float64(pixels))), newPartition(len(a.panels), 1, len(a.panels)))
	a.grid = a.grid.share(p.threads, true)
	return a
}

// packProduct packs a panel's weights as a pointwise layer with an output
// channel for each of its own at each tap.
func packProduct(p *problem, s panel) filter {
	w := &p.weights
	first := w.first(s.out.lo, p.cout)
	outputs := p.taps() * s.out.len()
	data := make([]float32, 0, p.cin*outputs)
	for c := range p.cin {
		for tap := range p.taps() {
			for m := range s.out.len() {
				data = append(data, w.data[first+c*w.in+tap*w.tap+m*w.out])
			}
		}
	}
	pointwise := geometry{Shape: conv.Shape{KH: 1, KW: 1, Groups: 1}, set: p.set, cin: p.cin, cout: outputs}
	return packDense(&problem{pointwise, weights{data: data, out: 1, in: outputs}}, p.cin)
}

func (a *nativeTransposed) plan() (int, scratchSize) {
	out, widest := a.grid.largest(), a.panels[0]
	inputs := a.maxInputPixels(out)
	n := scratchSize{
		set: a.set, a: inputs * a.taps() * widest.out.len(),
		rows: max(inputs, out.pixels()), regions: a.tapMap.maxRegions(out), segments: a.tapMap.maxAcross(out),
	}
	if a.planar {
		n.in, n.out = inputs*a.cin, out.pixels()*widest.out.len()
	}
	return a.grid.tasks(), n
}

func (a *nativeTransposed) run(w *workspace, dst, src []float32, task int) {
	window, part := a.grid.at(task)
	input, output := a.input(src), a.output(dst)
	for i := part.lo; i < part.hi; i++ {
		s := a.panels[i]
		in := a.inside(a.receptiveField(window, s.in))
		window.channels = s.out
		from, to := input, output
		if a.planar {
			from, to = packed(w.in, in, a.cin, false), packed(w.out, window, s.out.len(), false)
			w.copy(&from, &input, in)
		}
		terms := a.multiply(w, &a.products[i], &from, in)
		a.sumTerms(w, &to, &terms, window, s)
		if a.planar {
			w.copy(&output, &to, window)
		}
	}
}

// multiply returns the terms for a box of inputs, in w.a.
func (a *nativeTransposed) multiply(w *workspace, f *filter, from *tensor, in box) tensor {
	_, outputs := channels(f.panels)
	terms := packed(w.a, box{in.images, in.rows, in.cols, outputs}, outputs.len(), false)
	if in.pixels() == 0 {
		return terms
	}
	w.rows = w.rows[:0]
	for n := in.images.lo; n < in.images.hi; n++ {
		for y := in.rows.lo; y < in.rows.hi; y++ {
			first := simd.Row{A: from.at(n, y, in.cols.lo, in.channels.lo), C: terms.at(n, y, in.cols.lo, 0)}
			w.rows = appendRows(w.rows, in.cols.len(), simd.Row{A: from.pixel, C: terms.pixel}, first)
		}
	}
	for i := range f.panels {
		f.multiplyRows(&w.tile, i, w.a, from.data, a.zeros, w.rows)
	}
	return terms
}

// sumTerms is col2im: a depthwise convolution with weights of one, whose taps
// each read their own channels.
func (a *nativeTransposed) sumTerms(w *workspace, to, terms *tensor, window box, s panel) {
	a.tapMap.findRegions(w, to, terms, window, s.out.lo, 0)
	tapsDown, rowsDown := a.tapMap.vertical.tapSteps()
	tapsSide, colsSide := a.tapMap.horizontal.tapSteps()
	t, size := &w.tile, s.out.len()
	*t = simd.Tile{B: a.ones, C: to.data, Start: a.bias[s.out.lo:], Blocks: simd.Loop{Count: 1}, Tail: size - s.width + a.set.Lanes}
	for _, r := range w.regions {
		t.A = w.a[r.tap*size:]
		t.Outer = simd.Loop{Count: r.down, A: rowsDown*terms.row + tapsDown*a.KW*size}
		t.Inner = simd.Loop{Count: r.side, A: colsSide*terms.pixel + tapsSide*size}
		multiply(t, a.set.Depthwise[1][s.width/a.set.Lanes-1], w.rows[r.rows.lo:r.rows.hi])
	}
}
