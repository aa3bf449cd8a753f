package kernels

import (
	"slices"

	"github.com/convtune/convtune/internal/cpu/simd"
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

	// planarWeights, as [panel][term][input channel], replace the products where there
	// are so few terms that it is they which are reordered, and not a planar input.
	planarWeights [][]float32
	planarProduct bool

	inRoom, outRoom int
}

func newNativeCol2im(p problem) algorithm {
	a := &nativeCol2im{problem: p, panels: p.dividePanels(p.set.Depthwise[1], p.groups, p.cin, p.cout)}
	widest := a.panels[0]
	a.zeros, a.ones = make([]float32, max(len(p.set.Dense)*p.set.Lanes, maxPlanarTerms)), slices.Repeat([]float32{1}, widest.width)
	terms := p.taps() * widest.out.len()
	a.planarProduct = p.planarIn && repaysPlanarProduct(p.taps()*p.cout, p.cin) && p.y.in*p.x.in >= a.tileWidth()
	pixels, rows := p.col2imWindow(p.cin+terms, p.y.upsampling*p.x.upsampling)
	if a.planarProduct { // its runs of input are then long
		pixels, rows = p.col2imWindow(terms, p.y.upsampling*p.x.upsampling)
		rows /= 4
	} else if p.planarIn {
		a.inRoom = stagedRoom(p.cin)
	}
	a.grid = newGrid(&p, 1, 1, pixels, rows, newPartition(len(a.panels), 1, len(a.panels))).share(p.threads, true)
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
	if a.planarProduct {
		scratch.rows, scratch.b = max(scratch.rows, terms), terms*oddLines(planarProductPixels)
	}
	return cost{a.grid, len(a.panels) * a.cin * roundUp(terms, a.set.Lanes), scratch}
}

// pack makes each panel a pointwise layer, with an output channel for each of its own at each tap.
func (a *nativeCol2im) pack(weights []float32) {
	type terms struct {
		panel  int
		planar bool
	}
	for i, s := range a.panels {
		n, one := a.taps()*s.out.len(), axis{taps: 1}
		if a.planarProduct {
			a.planarWeights = append(a.planarWeights, a.packed(terms{i, true}, n*a.cin, func(dst []float32) { a.packTerms(dst, weights, s) }))
			continue
		}
		f := a.denseFilter(1, a.cin, n, 1)
		f.data = a.packed(terms{i, false}, f.size(), func(dst []float32) {
			matrix, pointwise := make([]float32, n*a.cin), problem{cin: a.cin, cout: n, y: one, x: one, weights: weightIndex{out: a.cin, in: 1}}
			a.packTerms(matrix, weights, s)
			for _, part := range f.panels {
				pointwise.packDense(dst[f.offset(part, 0):], matrix, part, []int{0}, a.cin)
			}
		})
		a.products = append(a.products, f)
	}
}

// packTerms writes a panel's weights as [tap][output channel][input channel].
func (a *nativeCol2im) packTerms(dst, weights []float32, s panel) {
	dst = dst[:0]
	for _, offset := range a.tapOffsets() {
		for m := s.out.lo; m < s.out.hi; m++ {
			first := a.weight(m, 0) + offset
			for c := range a.cin {
				dst = append(dst, weights[first+c*a.weights.in])
			}
		}
	}
}

func (a *nativeCol2im) run(w *workspace, window box, part span) {
	for i := part.lo; i < part.hi; i++ {
		s := a.panels[i]
		field := a.inside(a.receptiveField(window, s.in))
		window.channels = s.out
		to, terms := w.stageOutput(window, a.outRoom), packed(w.a, box{field.images, field.rows, field.cols, span{}}, a.taps()*s.out.len(), false)
		switch {
		case field.pixels() == 0:
		case a.planarProduct:
			a.multiplyPlanar(w, a.planarWeights[i], &terms, field)
		default:
			a.multiply(w, &a.products[i], &terms, field)
		}
		a.sumTerms(w, &to, &terms, window, s)
		w.flush(&to, window)
	}
}

// multiply computes the terms for a box of inputs.
func (a *nativeCol2im) multiply(w *workspace, f *filter, terms *tensor, in box) {
	from := w.stageInput(in, a.inRoom)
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
}

// multiplyPlanar is multiply with vectors along the pixels, which it reads where they lie.
func (a *nativeCol2im) multiplyPlanar(w *workspace, weights []float32, terms *tensor, in box) {
	runs, length := in.rows, in.cols.len()
	if length == a.x.in {
		runs.hi, length = runs.lo+1, length*runs.len()
	}
	plane, width, stride, once := a.y.in*a.x.in, a.tileWidth(), oddLines(planarProductPixels), simd.Loop{Count: 1}
	w.rows = appendRows(w.rows[:0], terms.pixel, simd.Row{A: a.cin, C: 1}, simd.Row{})
	t := &w.tile
	*t = simd.Tile{
		Outer: once, Inner: once, BlockC: width, DepthStep: w.src.channel, Tail: a.set.Lanes, Bias: a.zeros,
		Output: simd.Output{C: simd.Matrix{Data: w.b, Stride: stride}},
	}
	for n := in.images.lo; n < in.images.hi; n++ {
		for y := runs.lo; y < runs.hi; y++ {
			dst, first := terms.from(n, y, in.cols.lo, 0), y*a.x.in+in.cols.lo
			for lo, end := first, first+length; lo < end; {
				// The kernels read whole tiles, so the last piece starts early enough to stay in the plane.
				count := min(roundUp(end-lo, width), planarProductPixels, plane/width*width)
				start := min(lo, plane-count)
				t.Blocks, t.Start = simd.Loop{Count: count / width, B: width}, simd.FromRowBias
				for c := 0; c < a.cin; c += planarProductDepth {
					t.A, t.B, t.Depth = weights[c:], w.src.from(n, 0, start, in.channels.lo+c), min(planarProductDepth, a.cin-c)
					t.Multiply(a.set.Strided, w.rows)
					t.Start = simd.FromOutput
				}
				done := min(end, start+count) - lo
				a.set.Transpose(&w.transposeArgs, dst[(lo-first)*terms.pixel:], w.b[lo-start:], terms.pixel, stride, terms.pixel, done, false)
				lo += done
			}
		}
	}
}

// sumTerms is col2im: a depthwise convolution with weights of one, whose taps
// each read their own channels.
func (a *nativeCol2im) sumTerms(w *workspace, to *destination, terms *tensor, window box, s panel) {
	outputRows := w.outputRows(window, to.staged)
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
