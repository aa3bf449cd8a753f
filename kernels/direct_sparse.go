package kernels

import "github.com/convtune/convtune/internal/cpu/simd"

// sparse is a pointwise layer that multiplies only the inputs that are not zero. It takes
// one pixel at a time through a wide panel, whose weights for a chunk of inputs stay in L1.
type sparse struct {
	problem
	filter filter
	grid   grid
}

func (p *problem) skipsZeros() bool {
	reads := func(a *axis) bool { return a.taps == 1 && a.upsampling == 1 && a.pad == 0 && (a.out-1)*a.stride < a.in }
	return p.sparse && p.set.Sparse != nil && p.groups == 1 && reads(&p.y) && reads(&p.x) && !p.planarIn && !p.planarOut &&
		p.cin >= simd.SparseDepth/4 && ceilDiv(p.cout, p.set.Lanes)/p.sparsePanels() >= minSparseVectors
}

func (p *problem) sparsePanels() int {
	return ceilDiv(p.cout, min(len(p.set.Sparse)*p.set.Lanes, p.sparseWidth()))
}

func newSparse(p problem) algorithm {
	panels := evenPanels(p.set, p.sparsePanels(), 1, p.cin, p.cout)
	a := &sparse{problem: p, filter: filter{set: p.set, panels: panels, taps: 1, depth: p.cin, chunk: simd.SparseDepth}}
	a.bias = append(a.bias, make([]float32, p.set.Lanes)...) // the kernels read whole vectors
	a.grid = newGrid(&p, 1, 1, p.banded(p.sparsePixels(p.cin+panels[0].width)), 1, newPartition(len(panels), 1, len(panels))).share(p.threads, p.sharesByChannels())
	a.grid.refine(&a.grid.parts, p.threads, 1)
	return a
}

func (a *sparse) cost() cost {
	window := a.grid.largest()
	n := a.regionScratch(window)
	n.a, n.nonzero = window.pixels()*a.filter.panels[0].width, window.pixels()*ceilDiv(a.cin, simd.SparseDepth)
	return cost{a.grid, a.filter.size(), n}
}

func (a *sparse) pack(weights []float32) { a.filter.pack(&a.problem, weights) }

func (a *sparse) run(w *workspace, window box, part span) {
	if w.listed != window {
		w.listed = window
		outputRows := w.outputRows(window, false)
		a.findRegions(w, window, &outputRows, &w.src, 0)
		w.nonzerosArgs = simd.Nonzeros{Dst: w.nonzero, A: w.src.data, Rows: w.rows, Columns: a.set.Columns(a.cin)}
		a.set.Nonzeros(&w.nonzerosArgs)
	}
	k, to := &w.sparseArgs, w.stageOutput(window, 0)
	for _, s := range a.filter.panels[part.lo:part.hi] {
		window.channels = s.out
		*k = simd.Sparse{
			Rows: w.rows, Start: simd.Matrix{Data: a.bias[s.out.lo:]}, Sums: w.a, Tail: s.out.len() - s.width + a.set.Lanes,
			Output: to.output(&window, a.activation), AheadLines: min(ceilDiv(simd.SparseDepth*s.width/lineFloats, len(w.rows)), maxLinesAhead),
		}
		for c := 0; c < a.cin; c += simd.SparseDepth {
			k.A, k.B, k.Nonzero = w.src.data[c:], a.filter.weights(s, c), w.nonzero[c/simd.SparseDepth*len(w.rows):]
			if k.Ahead = address(k.B) + uintptr(min(simd.SparseDepth, a.cin-c)*s.width*floatSize); c+simd.SparseDepth >= a.cin {
				k.Sums = nil
			}
			a.set.Sparse[s.width/a.set.Lanes-1](k)
			k.Start = simd.Matrix{Data: w.a, Stride: s.width}
		}
	}
}
