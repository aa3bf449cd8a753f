package kernels

import (
	"cmp"
	"slices"

	"github.com/convtune/convtune/internal/cpu/simd"
)

// directPlanar is for so few output channels that they would leave most of a vector
// empty. It stages a window as padded planes, and its vectors run along their pixels,
// on through the padding from each row to the next. Each tap then reads one run of a plane.
type directPlanar struct {
	problem
	matrix []float32 // for each output channel, in the order of the loops
	grid   grid      // whose parts are groups
}

// suitsPlanes is given whether vectors could run across the layer's groups instead.
func (p *problem) suitsPlanes(acrossGroups bool) bool {
	filled := p.cout
	if acrossGroups {
		filled = p.outputs()
	}
	unstrided := p.y.stride*p.x.stride*p.y.upsampling*p.x.upsampling == 1
	waste := float64(p.x.receptiveField(span{0, p.x.out}).len()) / float64(p.x.out)
	return 4*filled <= 3*p.set.Lanes && unstrided && p.taps() >= 3 && waste < 1.5 && p.y.out*p.x.out >= 4*p.tileWidth() &&
		p.y.receptiveField(span{0, 1}).len() <= p.y.out
}

func newDirectPlanar(p problem) algorithm {
	parts := newPartition(p.groups, 1, lineFloats/p.cin)
	pixels, rows := p.planarWindow(&p, parts.longest()*(p.cin+p.cout))
	return &directPlanar{problem: p, grid: newGrid(&p, 1, 1, pixels, rows, parts).share(p.threads, false)}
}

// planes lays out a box with the pitch of a field, and room for the excess of the last tile.
func (a *directPlanar) planes(buffer []float32, b, field box) tensor {
	t := tensor{data: buffer, image: field.rows.len() * field.cols.len(), row: field.cols.len(), pixel: 1, channel: oddLines(field.pixels() + a.tileWidth())}
	t.origin = -t.at(b.images.lo, b.rows.lo, b.cols.lo, b.channels.lo)
	return t
}

func (a *directPlanar) cost() cost {
	field := a.receptiveField(a.grid.largest(), span{})
	size := product(a.planes(nil, field, field).channel, a.grid.parts.longest())
	return cost{a.grid, a.outputs() * a.cin * a.taps(), scratchSize{in: product(size, a.cin), out: product(size, a.cout), rows: a.cout}}
}

// loops returns the three loops of a sum with the given steps in B, the longest innermost.
func (a *directPlanar) loops(channel, row, col int) [3]simd.Loop {
	loops := [3]simd.Loop{{Count: a.y.taps, B: row}, {Count: a.x.taps, B: col}, {Count: a.cin, B: channel}}
	slices.SortStableFunc(loops[:], func(a, b simd.Loop) int { return cmp.Compare(a.Count, b.Count) })
	loops[0].A, loops[1].A = loops[1].Count*loops[2].Count, loops[2].Count
	return loops
}

func (a *directPlanar) pack(weights []float32) {
	type sorted struct{}
	a.matrix = a.packed(sorted{}, a.cost().weights, func(dst []float32) {
		l, size := a.loops(a.weights.in, a.weights.y, a.weights.x), a.cin*a.taps()
		for i := range dst {
			term := i % size
			dst[i] = weights[a.weight(i/size, 0)+term/l[0].A*l[0].B+term%l[0].A/l[1].A*l[1].B+term%l[1].A*l[2].B]
		}
	})
}

func (a *directPlanar) run(w *workspace, window box, groups span) {
	window.channels = span{groups.lo * a.cout, groups.hi * a.cout}
	field := a.receptiveField(window, span{groups.lo * a.cin, groups.hi * a.cin})
	from, to := a.planes(w.in, field, field), a.planes(w.out, window, field)
	if a.inside(field) != field {
		clear(w.in[:field.channels.len()*from.channel])
	}
	w.copy(&from, &w.src, a.inside(field))
	if w.residual.data != nil {
		w.copy(&to, &w.residual, window)
	}
	t, size := &w.tile, a.cin*a.taps()
	loops, length := a.loops(from.channel, a.y.dilation*from.row, a.x.dilation), to.at(window.images.hi-1, window.rows.hi-1, window.cols.hi, window.channels.lo)
	*t = simd.Tile{
		Blocks: simd.Loop{Count: ceilDiv(length, a.tileWidth()), B: a.tileWidth()}, BlockC: a.tileWidth(), Tail: a.set.Lanes,
		Outer: loops[0], Inner: loops[1], Depth: loops[2].Count, DepthStep: loops[2].B,
		Start: simd.FromRowBias, Output: simd.Output{Activation: a.activation},
	}
	w.rows = appendRows(w.rows[:0], a.cout, simd.Row{A: size, C: 1}, simd.Row{})
	for i := range groups.len() {
		m := window.channels.lo + i*a.cout
		t.A, t.B, t.Bias = a.matrix[m*size:], w.in[i*a.cin*from.channel:], a.bias[m:]
		if t.C = (simd.Matrix{Data: w.out[i*a.cout*to.channel:], Stride: to.channel}); w.residual.data != nil {
			t.Residual = t.C
		}
		t.Multiply(a.set.Strided, w.rows)
	}
	w.copy(&w.dst, &to, window)
}
