package kernels

import "github.com/convtune/convtune/kernels/internal/simd"

// nativePlanar multiplies rows of weights by panels of unfolded pixels. A panel
// is one tile wide, with a row for each tap of each input channel.
type nativePlanar struct {
	geometry
	weights []float32 // [group][chunk][output channel][input channel][tap]
	chunk   int       // input channels unfolded at a time
	panel   int       // pixels in a full panel
	grid    grid
}

const (
	panelRows   = 384
	maxUnfolded = 1024 // pixels at a time
)

func newNativePlanar(p problem) algorithm {
	a := &nativePlanar{geometry: p.geometry, panel: p.set.Vectors * p.set.Lanes}
	a.chunk = newPartition(p.cin, 1, panelRows/p.taps()).longest()
	a.weights = make([]float32, 0, len(p.weights.data))
	for g := range p.Groups {
		for c := 0; c < p.cin; c += a.chunk {
			for m := range p.cout {
				row := p.weights.data[((g*p.cout+m)*p.cin+c)*p.taps():]
				a.weights = append(a.weights, row[:min(a.chunk, p.cin-c)*p.taps()]...)
			}
		}
	}

	// A window is a run of adjacent outputs. It may cross rows unless they are
	// so long that copying them to add padding would be the larger cost.
	panels := min(max(p.set.Cache/4/(a.chunk*p.taps()*a.panel), 1), maxUnfolded/a.panel)
	a.grid = grid{
		images: newPartition(p.N, 1, 1), rows: newPartition(1, 1, 1), cols: newPartition(p.oh*p.ow, a.panel, panels),
		parts: newPartition(p.M, len(p.set.Dense[p.set.Vectors-1]), p.M),
	}
	if a.longRows() {
		a.grid.rows, a.grid.cols = newPartition(p.oh, 1, 1), newPartition(p.ow, a.panel, panels)
	}
	a.grid = a.grid.share(p.threads, p.Groups > 1 || p.cout > p.N*p.oh*p.ow)
	// Finer than this, and unfolding or reading the weights again would show.
	a.grid.refine(&a.grid.cols, p.threads, 2)
	a.grid.refine(&a.grid.parts, p.threads, 40)
	return a
}

func (a *nativePlanar) longRows() bool { return a.ow > 512 }

// panelSize leaves room for the excess of a panel's last vector.
func (a *nativePlanar) panelSize(depth int) int { return depth*a.panel + a.set.Lanes }

func (a *nativePlanar) plan() (int, scratchSize) {
	pixels, depth := a.grid.cols.longest(), a.chunk*a.taps()
	out := box{images: span{0, 1}, rows: span{0, min(pixels/a.ow+2, a.oh)}, cols: span{0, a.ow}}
	if a.longRows() {
		out.rows.hi, out.cols.hi = 1, pixels
	}
	return a.grid.tasks(), scratchSize{
		set: a.set, in: a.paddedSize(out, a.chunk), b: pixels / a.panel * a.panelSize(depth),
		rows: a.cout, offsets: depth, pieces: pixels/a.set.Lanes + out.rows.len(),
	}
}

func (a *nativePlanar) run(w *workspace, dst, src []float32, task int) {
	window, outputs := a.grid.at(task)
	first := window.rows.lo*a.ow + window.cols.lo
	pixels := span{first, first + window.cols.len()}
	window.rows, window.cols = span{pixels.lo / a.ow, (pixels.hi-1)/a.ow + 1}, span{0, a.ow}
	if window.rows.len() == 1 {
		window.cols = span{pixels.lo % a.ow, (pixels.hi-1)%a.ow + 1}
	}
	plane, t := a.oh*a.ow, &w.tile
	for g := outputs.lo / a.cout; g*a.cout < outputs.hi; g++ {
		own := span{outputs.lo - g*a.cout, outputs.hi - g*a.cout}.clip(a.cout)
		m := g*a.cout + own.lo
		out := dst[(window.images.lo*a.M+m)*plane+pixels.lo:]
		t.Start, t.PerRow = a.bias[m:], 1
		for c := 0; c < a.cin; c += a.chunk {
			inputs := span{g*a.cin + c, g*a.cin + min(c+a.chunk, a.cin)}
			t.Depth = inputs.len() * a.taps()
			a.unfold(w, a.input(src), a.receptiveField(window, inputs), pixels)
			t.A = a.weights[inputs.lo*a.cout*a.taps()+own.lo*t.Depth:]
			w.rows = appendRows(w.rows[:0], own.len(), simd.Row{A: t.Depth, C: plane}, simd.Row{})
			a.multiply(w, out, pixels.len())
			t.PerRow = 0
		}
	}
}

// unfold fills w.b with panels for the given output pixels, which read the box padded.
func (a *nativePlanar) unfold(w *workspace, from tensor, padded box, pixels span) {
	from = a.withPadding(w, from, padded)
	w.offsets = w.offsets[:0]
	for c := range padded.channels.len() {
		for ky := range a.KH {
			for kx := range a.KW {
				w.offsets = append(w.offsets, c*from.channel+ky*a.DH*from.row+kx*a.DW)
			}
		}
	}
	size, y, x := a.panelSize(len(w.offsets)), pixels.lo/a.ow, pixels.lo%a.ow
	origin := from.at(padded.images.lo, -a.PH, -a.PW, padded.channels.lo)
	unfoldPanels := func(dst []float32, panels, count int) {
		w.pieces = w.pieces[:0]
		for panel := range panels {
			for i := 0; i < count; {
				w.pieces = append(w.pieces, simd.Piece{Src: origin + y*a.SH*from.row + x*a.SW, Dst: panel*size + i})
				taken := min(a.set.Lanes, count-i, a.ow-x)
				if i, x = i+taken, x+taken; x == a.ow {
					y, x = y+1, 0
				}
			}
		}
		if len(w.pieces) > 0 {
			w.unfold(dst, from.data, roundUp(count, a.set.Lanes), w.offsets, w.pieces, a.SW, from.channel)
		}
	}
	full := pixels.len() / a.panel
	unfoldPanels(w.b, full, a.panel)
	unfoldPanels(w.b[full*size:], 1, pixels.len()%a.panel)
}

// multiply adds the product of the tile's weights and the panels to out.
func (a *nativePlanar) multiply(w *workspace, out []float32, pixels int) {
	t := &w.tile
	t.Outer, t.Inner, t.BlockC, t.Resume = simd.Loop{Count: 1}, simd.Loop{Count: 1}, a.panel, -1
	size := a.panelSize(t.Depth)
	multiplyPanels := func(first, panels, count int) {
		if panels == 0 || count == 0 {
			return
		}
		vectors := ceilDiv(count, a.set.Lanes)
		kernels := a.set.Dense[vectors-1]
		t.B, t.C, t.Tail = w.b[first*size:], out[first*a.panel:], count-(vectors-1)*a.set.Lanes
		t.Blocks = simd.Loop{Count: panels, B: size}
		if t.PerRow == 0 {
			t.Start = t.C
		}
		// Keep two tiles ahead in the weights.
		t.Ahead = address(t.A) + uintptr(2*len(kernels)*t.Depth*floatSize)
		t.AheadStep = ceilDiv(len(kernels)*floatSize*4, panels*vectors)
		multiply(t, kernels, w.rows)
	}
	full := pixels / a.panel
	multiplyPanels(0, full, a.panel)
	multiplyPanels(full, 1, pixels%a.panel)
}
