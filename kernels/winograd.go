package kernels

import (
	"cmp"
	"math"

	"github.com/convtune/convtune/internal/cpu/simd"
)

// winograd transforms tiles of the input so that the convolution becomes one
// matrix product at each of a tile's positions. F(4×4, 3×3) has 36 positions for
// 16 outputs, where the direct way takes 144 multiplications.
type winograd struct {
	problem
	down, across winogradAxis
	filter       filter // with one tap for each position
	direct       pass   // for the tiles that need it
	grid         grid
	zeros        []float32
	rows         []simd.Row // of the products, one for each tile

	inChannels, outChannels int // room in a transformed element
	inRoom, outRoom         int
}

// winogradAxis is the algorithm for one direction.
type winogradAxis struct {
	simd.F
	simd.Transforms
	matrices simd.Matrices
}

// winogradOf returns the backend for 3×3 kernels with tiles of m×m outputs, unless a parameter says otherwise.
func winogradOf(m int) func(problem) algorithm {
	return func(p problem) algorithm {
		f := simd.F{M: cmp.Or(p.sizes.tile, m), K: 3}
		return newWinograd(p, f, f)
	}
}

// newWinogradAnySize takes, for each direction, the algorithm that multiplies least.
func newWinogradAnySize(p problem) algorithm {
	best := func(a axis) (best simd.F) {
		least := math.MaxInt
		for m := 1; m <= 6; m++ {
			f := simd.F{M: m, K: a.taps | 1} // a zero fills an even kernel
			if _, ok := simd.Winograd[f]; ok && ceilDiv(a.out, m)*f.N() < least {
				best, least = f, ceilDiv(a.out, m)*f.N()
			}
		}
		return best
	}
	return newWinograd(p, best(p.y), best(p.x))
}

func newWinograd(p problem, down, across simd.F) algorithm {
	a := &winograd{
		problem: p,
		down:    winogradAxis{down, p.set.Winograd[down], simd.Winograd[down]},
		across:  winogradAxis{across, p.set.Winograd[across], simd.Winograd[across]},
	}
	a.filter = p.denseFilter(p.groups, p.cin, p.cout, a.positions())
	a.direct = pass{p, p.denseFilter(p.groups, p.cin, p.cout, p.taps())}
	panels := len(a.filter.panels)
	a.outChannels = max(a.filter.panels[0].width, p.set.Vectors*p.set.Lanes)
	a.zeros = make([]float32, a.outChannels)

	parts := newPartition(panels, panels/p.groups, a.outChannels/p.cout)
	parts.unit = 1
	inputs, _ := a.filter.maxChannels(parts)
	tiles := p.banded(p.winogradTiles(a.positions()*(inputs+a.outChannels), a.filter.size()/parts.pieces))
	a.grid = newGrid(&p, down.M, across.M, tiles, 2, parts).share(p.threads, p.groups > 1 || p.cout*down.M*across.M > 8*p.pixels())
	a.grid.refine(&a.grid.parts, p.threads, 1)

	inputs, _ = a.filter.maxChannels(a.grid.parts)
	a.inChannels = roundUp(inputs, p.set.Lanes)
	a.rows = appendRows(nil, a.tiles(a.grid.largest()), simd.Row{A: a.inChannels, C: 1}, simd.Row{})
	// The transforms move whole vectors, so other numbers of channels are staged too.
	if p.planarIn || p.cin%p.set.Lanes != 0 {
		a.inRoom = stagedRoom(a.inChannels)
	}
	if p.planarOut || p.cout%p.set.Lanes != 0 {
		a.outRoom = a.outChannels
	}
	return a
}

func (a *winograd) positions() int { return a.down.N() * a.across.N() }

func (a *winograd) tiles(window box) int {
	return window.images.len() * ceilDiv(window.rows.len(), a.down.M) * ceilDiv(window.cols.len(), a.across.M)
}

// tileField returns the input, padding included, of the tiles that cover some outputs.
func (f *winogradAxis) tileField(out span, pad int) span {
	return span{out.lo - pad, out.lo - pad + roundUp(out.len(), f.M) + f.K - 1}
}

func (a *winograd) field(window box, channels span) box {
	return box{window.images, a.down.tileField(window.rows, a.y.pad), a.across.tileField(window.cols, a.x.pad), channels}
}

func (a *winograd) cost() cost {
	window := a.grid.largest()
	tiles, field, n := a.tiles(window), a.field(window, span{}), a.regionScratch(window)
	n.in, n.out, n.peaks, n.tiles = field.pixels()*a.inRoom, window.pixels()*a.outRoom, field.rows.len()*field.cols.len(), tiles
	n.a, n.b = a.positions()*oddLines(tiles*a.inChannels), a.positions()*oddLines(tiles*a.outChannels)
	n.c = max(a.halfTransformed(), a.positions()*max(a.outChannels, 2*lineFloats))
	return cost{a.grid, a.filter.size() + a.direct.filter.size(), n}
}

func (a *winograd) pack(weights []float32) {
	type transformed struct {
		down, across simd.F
		panels       int
	}
	a.direct.filter.pack(&a.problem, weights)
	a.filter.data = a.packed(transformed{a.down.F, a.across.F, len(a.filter.panels)}, a.filter.size(), a.transformWeights)
}

// transformWeights computes G·g·G' for every kernel g. That is linear in g, so it is one
// product of the packed weights with the Kronecker product of the two matrices.
func (a *winograd) transformWeights(dst []float32) {
	f, taps := &a.filter, a.taps()
	kronecker := make([]float32, 0, a.positions()*taps)
	for position := range a.positions() {
		down := a.down.matrices.Weights[position/a.across.N()*a.down.K:][:a.y.taps]
		across := a.across.matrices.Weights[position%a.across.N()*a.across.K:][:a.x.taps]
		for _, y := range down {
			for _, x := range across {
				kronecker = append(kronecker, float32(y*x))
			}
		}
	}
	zeros := make([]float32, a.positions())
	rows := appendRows(nil, a.positions(), simd.Row{A: taps, C: 1}, simd.Row{})
	for _, s := range f.panels {
		size := a.cin * s.width
		tile := simd.Tile{
			A: kronecker, B: a.direct.filter.weights(s, 0), Start: simd.FromRowBias, Bias: zeros,
			Blocks: simd.Loop{Count: a.cin, B: s.width}, BlockC: s.width, Tail: a.set.Lanes,
			Outer: simd.Loop{Count: 1}, Inner: simd.Loop{Count: taps, A: 1, B: size}, Depth: 1,
			Output: simd.Output{C: simd.Matrix{Data: dst[f.offset(s, 0):], Stride: size}},
		}
		tile.Multiply(a.set.Dense[s.width/a.set.Lanes-1], rows)
	}
}

func (a *winograd) run(w *workspace, window box, part span) {
	panels := a.filter.panels[part.lo:part.hi]
	inputs, _ := channels(panels)
	tiles := a.tiles(window)
	in := domain{w.a, a.inChannels, oddLines(tiles * a.inChannels)}
	out := domain{w.b, a.outChannels, oddLines(tiles * a.outChannels)}

	if field := a.field(window, inputs); w.listed != field {
		w.listed = field
		from := w.stageInput(a.inside(field), a.inRoom)
		a.markUneven(w, &from, window, inputs)
		a.transformInput(w, in, &from, field)
	}
	for len(panels) > 0 {
		block := firstBlock(panels, a.outChannels)
		panels = panels[len(block):]
		a.multiply(w, out, domain{in.data[block[0].in.lo-inputs.lo:], in.tile, in.position}, block, a.rows[:tiles])

		_, window.channels = channels(block)
		to := w.stageOutput(window, a.outRoom)
		a.transformOutput(w, &to, out, window, block)
		w.flush(&to, window)
	}
}

// multiply computes one block of panels at every position.
func (a *winograd) multiply(w *workspace, out, in domain, block []panel, rows []simd.Row) {
	f, t, s := &a.filter, &w.tile, block[0]
	kernels := f.configure(t, block)
	t.Outer, t.Inner, t.Depth, t.Start = simd.Loop{Count: 1}, simd.Loop{Count: 1}, f.depth, simd.FromColumnBias
	t.Output = simd.Output{C: simd.Matrix{Stride: out.tile}}
	// The point (1, 1) adds to every output alike, so the bias goes there.
	biased := min(a.down.N()-1, 1)*a.across.N() + min(a.across.N()-1, 1)
	weights := f.weights(s, 0)
	for position := range f.taps {
		t.A, t.B, t.C.Data, t.Bias = in.data[position*in.position:], weights, out.data[position*out.position:], a.zeros
		if position == biased {
			t.Bias = a.bias[s.out.lo:]
		}
		weights = weights[f.depth*s.width:]
		f.prefetch(t, weights, len(rows), len(kernels))
		t.Multiply(kernels, rows)
	}
}
