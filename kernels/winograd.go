package kernels

import "github.com/convtune/convtune/kernels/internal/simd"

// winograd computes 3×3 convolutions by F(m×m, 3×3). It transforms each input
// tile of n×n pixels, n = m+2, so that the convolution becomes one matrix
// product at each of the n×n positions: n² multiplications for m² outputs,
// where the direct way takes 9m².
type winograd struct {
	geometry
	m, n       int
	matrices   simd.Matrices
	transforms simd.Transforms
	filter     filter // with one tap for each position
	grid       grid
	zeros      []float32

	inChannels, outChannels int // room in a pixel or a transformed element
}

const minTiles, maxTiles = 16, 64 // in a window

func winogradOf(m int) func(problem) algorithm {
	return func(p problem) algorithm {
		a := &winograd{geometry: p.geometry, m: m, n: m + 2, matrices: simd.Winograd[m], transforms: p.set.Winograd[m]}
		a.filter = denseFilter(&p, a.n*a.n, p.cin)
		a.transformWeights(&p)

		panels := len(a.filter.panels)
		a.outChannels = max(a.filter.panels[0].width, p.set.Vectors*p.set.Lanes)
		a.zeros = make([]float32, max(a.outChannels, p.cout))
		parts := newPartition(panels, panels/p.Groups, a.outChannels/p.cout)
		parts.unit = 1
		// Weights that outgrow the cache are read again for each window, which
		// then has to be large. Otherwise they should stay there beside it.
		perTile := a.n * a.n * (a.filter.maxInputs(parts) + a.outChannels)
		tiles := min(max(p.set.Cache/4/perTile, minTiles), maxTiles)
		if len(a.filter.data)/parts.pieces > p.set.Cache/2 {
			tiles = maxTiles
		}
		a.grid = newGrid(&a.geometry, m, tiles, 2, parts).share(p.threads, p.Groups > 1 || p.cout*m*m > 8*p.N*p.oh*p.ow)
		a.grid.refine(&a.grid.parts, p.threads, 1)
		a.inChannels = roundUp(a.filter.maxInputs(a.grid.parts), p.set.Lanes)
		return a
	}
}

// transformWeights computes G·g·G' for every 3×3 kernel g. That is linear in g,
// so it is one product of the packed weights with the Kronecker square of G.
func (a *winograd) transformWeights(p *problem) {
	const side, taps = 3, 9
	g := a.matrices.Weights
	square := make([]float32, 0, a.n*a.n*taps)
	for position := range a.n * a.n {
		for tap := range taps {
			square = append(square, float32(g[position/a.n*side+tap/side]*g[position%a.n*side+tap%side]))
		}
	}
	packed, zeros := make([]float32, taps*p.cin*a.filter.panels[0].width), make([]float32, a.n*a.n)
	var rows []simd.Row
	for _, s := range a.filter.panels {
		size := p.cin * s.width
		clear(packed)
		p.pack(packed, s, p.cin)
		rows = appendRows(rows[:0], a.n*a.n, simd.Row{A: taps, C: size}, simd.Row{})
		multiply(&simd.Tile{
			A: square, B: packed, C: a.filter.weights(s, 0), Start: zeros, PerRow: 1,
			Blocks: simd.Loop{Count: p.cin, B: s.width}, BlockC: s.width, Tail: p.set.Lanes,
			Outer: simd.Loop{Count: 1}, Inner: simd.Loop{Count: taps, A: 1, B: size}, Depth: 1,
		}, p.set.Dense[s.width/p.set.Lanes-1], rows)
	}
}

func (a *winograd) plan() (int, scratchSize) {
	out := a.grid.largest()
	tiles := out.pixels() / (a.m * a.m)
	return a.grid.tasks(), scratchSize{
		set: a.set, rows: tiles,
		in: a.receptiveField(out, span{}).pixels() * a.inChannels, out: out.pixels() * a.outChannels,
		a: a.n * a.n * oddLines(tiles*a.inChannels), b: a.n * a.n * oddLines(tiles*a.outChannels),
	}
}

func (a *winograd) run(w *workspace, dst, src []float32, task int) {
	window, part := a.grid.at(task)
	panels := a.filter.panels[part.lo:part.hi]
	inputs, _ := channels(panels)
	input, output := a.input(src), a.output(dst)

	tiled := window // rounded up to whole tiles
	tiled.rows.hi = window.rows.lo + roundUp(window.rows.len(), a.m)
	tiled.cols.hi = window.cols.lo + roundUp(window.cols.len(), a.m)
	tiles := tiled.pixels() / (a.m * a.m)
	inStep, outStep := oddLines(tiles*a.inChannels), oddLines(tiles*a.outChannels) // between positions

	if padded := a.receptiveField(tiled, inputs); w.prepared != padded {
		w.prepared = padded
		from := packed(w.in, padded, a.inChannels, false)
		w.pad(&from, &input, padded, a.inside(padded))
		w.transform.Matrix, w.transform.Vectors = a.matrices.In, ceilDiv(inputs.len(), a.set.Lanes)
		a.eachTileRow(w, tiled, &from, w.a, a.inChannels, inStep, true)
	}

	w.rows = appendRows(w.rows[:0], tiles, simd.Row{A: a.inChannels, C: a.outChannels}, simd.Row{})
	for len(panels) > 0 {
		b := bundle(panels, a.outChannels)
		panels = panels[len(b):]
		a.multiply(w, b, w.a[b[0].in.lo-inputs.lo:], inStep, outStep)

		_, window.channels = channels(b)
		tiled.channels = window.channels
		to := packed(w.out, tiled, a.outChannels, false)
		w.transform.Matrix, w.transform.Vectors = a.matrices.Out, ceilDiv(window.channels.len(), a.set.Lanes)
		a.eachTileRow(w, tiled, &to, w.b, a.outChannels, outStep, false)
		w.copy(&output, &to, window)
	}
}

// eachTileRow transforms the tiles of image into domain, or back. There a tile's
// channels are adjacent, and its positions are step apart.
func (a *winograd) eachTileRow(w *workspace, tiled box, image *tensor, domain []float32, channels, step int, into bool) {
	t := &w.transform
	t.Tiles = tiled.cols.len() / a.m
	for n := range tiled.images.len() {
		for y := 0; y < tiled.rows.len(); y += a.m {
			pixels := simd.Tiles{Data: image.data[n*image.image+y*image.row:], Row: image.row, Col: image.pixel, Next: a.m * image.pixel}
			transformed := simd.Tiles{Data: domain, Row: a.n * step, Col: step, Next: channels}
			if into {
				t.Dst, t.Src = transformed, pixels
				a.transforms.In(t)
			} else {
				t.Dst, t.Src = pixels, transformed
				a.transforms.Out(t)
			}
			domain = domain[t.Tiles*channels:]
		}
	}
}

// multiply computes one bundle of panels at every position, from src into w.b.
func (a *winograd) multiply(w *workspace, b []panel, src []float32, inStep, outStep int) {
	f, t, s := &a.filter, &w.tile, b[0]
	kernels := f.configure(t, b)
	t.Outer, t.Inner, t.Depth, t.Resume = simd.Loop{Count: 1}, simd.Loop{Count: 1}, f.depth, 0
	weights := f.weights(s, 0)
	for position := range f.taps {
		t.A, t.B, t.C, t.Start = src[position*inStep:], weights, w.b[position*outStep:], a.zeros
		if position == a.n+1 { // the point (1, 1), which adds to every output alike
			t.Start = a.bias[s.out.lo:]
		}
		weights = weights[f.depth*s.width:]
		f.prefetch(t, weights, len(w.rows), len(kernels))
		multiply(t, kernels, w.rows)
	}
}
