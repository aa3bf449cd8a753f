package kernels

import "github.com/convtune/convtune/internal/cpu/simd"

// Winograd's F(2×2, 3×3) is exact in integers once the weights' transform is doubled on each axis.
// Transformed inputs and weights fit 16 bits.

const winogradPoints = 16

func (p *Int8Plan) stageWinograd(tiles int) {
	// A tile has an odd number of lines, so that those which are multiplied together share no set of the cache.
	point := roundUp(2*p.cin, 4*p.set.Lanes)
	p.read, p.taps = layout{pixel: oddLines(winogradPoints*point/floatSize) * floatSize, channel: point}, []int{0}
	p.scratch[1], p.scratch[2] = product(tiles, p.read.pixel), product(tiles, p.productBytes())
}

// productBytes returns the room for a tile's products with one panel.
func (p *Int8Plan) productBytes() int {
	return oddLines(winogradPoints*len(p.kernels)*p.set.Lanes) * floatSize
}

// transformFilter writes each point's weights, by input channel, in a part of dst.
func transformFilter(dst, filter []int16) {
	step := len(dst) / winogradPoints
	for c := range len(filter) / 9 {
		g := (*[9]int16)(filter[9*c:])
		var rows [3][4]int16
		for y := range rows {
			left, middle, right := g[3*y], g[3*y+1], g[3*y+2]
			rows[y] = [4]int16{2 * left, left + middle + right, left - middle + right, 2 * right}
		}
		for x := range 4 {
			top, middle, bottom, at := rows[0][x], rows[1][x], rows[2][x], x*step+c
			dst[at], dst[at+4*step], dst[at+8*step], dst[at+12*step] = 2*top, top+middle+bottom, top-middle+bottom, 2*bottom
		}
	}
}

// transformInput also lists the window's tiles. A pixel beyond the window gets the place of one that is written after it.
func (w *int8Worker) transformInput(out box) {
	in, products, pixels := w.tiles[0][:0], w.tiles[1][:0], w.tiles[2][:0]
	rows, cols, size, step := out.rows.len(), out.cols.len(), w.productBytes(), w.dst.Total*w.outputSize
	for n := range out.images.len() {
		for y := 0; y < rows; y += 2 {
			for x := 0; x < cols; x += 2 {
				i := len(in)
				in = append(in, simd.Row{A: n*w.staged.image + y*w.staged.row + x*w.staged.pixel, C: i * w.read.pixel})
				products = append(products, simd.Row{A: i * w.read.pixel, C: i * size})
				for k := 3; k >= 0; k-- {
					pixels = append(pixels, simd.Row{A: i * size, C: w.pixel(n, min(y+k/2, rows-1), min(x+k%2, cols-1)) * step})
				}
			}
		}
	}
	w.tiles = [3][]simd.Row{in, products, pixels}
	w.transform = simd.Int8Transform{
		Dst: w.buffers[1], Src: w.buffers[0], Rows: in,
		SrcPixel: w.staged.pixel / 4, SrcRow: w.staged.row / 4, Plane: w.read.channel / 4, Vectors: w.read.channel / (4 * w.set.Lanes),
	}
	w.set.WinogradIn(&w.transform)
}

var noStart [simd.Slack]int32

func (w *int8Worker) multiplyWinograd(output []byte, panels []int8Panel) {
	t := &w.tile
	for _, panel := range panels {
		vectors := ceilDiv(panel.columns.len(), w.set.Lanes)
		width := vectors * w.set.Lanes
		size := width * w.columnBytes / winogradPoints // of one point's weights
		t.Start, t.Form, t.Size = noStart[:], simd.AsSums, 4*width
		t.BlockA, t.BlockC, t.BlockColumns = w.read.channel, 4*width, 0
		points := newPartition(winogradPoints, 1, w.blocksInL1(size))
		for i := range points.pieces {
			some, _ := points.take(i)
			t.A, t.C, t.Blocks = w.buffers[1][some.lo*t.BlockA:], w.buffers[2][some.lo*t.BlockC:], some.len()
			w.runTiles(w.packed[panel.at+some.lo*size:], width, w.tiles[1])
		}
		w.aim(output, panel.columns)
		t.A, t.Rows, t.Tiles = w.buffers[2], w.tiles[2], len(w.tiles[1])
		w.set.WinogradOut[vectors-1](t)
	}
}
