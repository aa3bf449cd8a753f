package kernels

import "github.com/convtune/convtune/internal/cpu/simd"

// depthwise slides a window along each row, with a channel in each lane.
type depthwise struct {
	problem
	kernel  func(*simd.Window)
	weights []float32 // [block of channels][tap][lane]
	grid    grid      // whose parts are blocks; the last one also has what is left over

	inRoom, outRoom, residualRoom int
}

// newDepthwise leaves the unusual kernels to the general tiles.
func newDepthwise(p problem) algorithm {
	kernel, lanes := p.set.Windows[simd.WindowSize{Width: p.x.taps, Stride: p.x.stride}], p.set.Lanes
	// A kernel that uses part of a line would fetch it twice. A large one repays staging to avoid that.
	conflicts := !p.planarIn && lanes < lineFloats && evictEachOther(p.groups*p.x.dilation, p.x.taps)
	if kernel == nil || !canSlide(&p) || conflicts && p.taps() < 25 {
		return newDepthwiseTiles(p.simplified())
	}
	d := &depthwise{problem: p, kernel: kernel}
	pixels, channels, minRows := usualPixels, p.groups, 1
	if p.planarIn || p.planarOut || conflicts {
		pixels, channels = p.stagedDepthwise(&p)
		minRows = stagedRows(&p.y)
	}
	tile := simd.WindowPixels * p.x.dilation
	d.grid = newGrid(&p, 1, tile, max(pixels/tile, 1), minRows, newPartition(p.groups/lanes, 1, channels/lanes)).share(p.threads, p.planarIn)
	d.grid.refine(&d.grid.rows, p.threads, 4)

	room := oddLines(d.grid.parts.longest()*lanes + p.groups%lanes)
	if p.planarIn || conflicts {
		d.inRoom = room
	}
	if p.planarOut {
		d.outRoom = room
	}
	if p.groups%lanes != 0 { // channels that are computed twice must not find their first result
		d.residualRoom = room
	}
	return d
}

func canSlide(p *problem) bool {
	x := &p.x
	// A dilated row is several interleaved ones, which must be long enough to fill a tile.
	dilated := x.dilation > 1 && (x.stride > 1 || x.out < 6*x.dilation)
	return !dilated && p.y.upsampling*x.upsampling == 1 && x.pad <= (x.taps-1)*x.dilation && p.groups >= p.set.Lanes
}

func (d *depthwise) blockSize() int { return d.taps() * d.set.Lanes }

func (d *depthwise) cost() cost {
	window := d.grid.largest()
	return cost{d.grid, ceilDiv(d.groups, d.set.Lanes) * d.blockSize(), scratchSize{
		in: d.maxInputPixels(window) * d.inRoom, out: window.pixels() * d.outRoom, a: window.pixels() * d.residualRoom,
	}}
}

func (d *depthwise) pack(weights []float32) {
	type blocks struct{}
	d.weights = d.packed(blocks{}, d.cost().weights, func(dst []float32) {
		lanes, taps := d.set.Lanes, d.tapOffsets()
		for c := 0; c < d.groups; c += lanes {
			first := min(c, d.groups-lanes)
			d.packDepthwise(dst[c*d.taps():], weights, panel{out: span{first, first + lanes}, width: lanes}, taps)
		}
	})
}

func (d *depthwise) run(w *workspace, window box, blocks span) {
	if window.channels = (span{blocks.lo * d.set.Lanes, blocks.hi * d.set.Lanes}); blocks.hi == d.grid.parts.length {
		window.channels.hi = d.groups
	}
	padded := d.receptiveField(window, window.channels)
	from, to := w.stageInput(d.inside(padded), d.inRoom), w.stageOutput(window, d.outRoom)
	if d.residualRoom > 0 && to.residual.data != nil {
		copied := packed(w.a, window, d.residualRoom, false)
		w.copy(&copied, &to.residual, window)
		to.residual = copied
	}
	step := d.x.dilation
	w.window = simd.Window{
		Bias: d.bias[window.channels.lo:], Channels: window.channels.len(), WeightBlock: d.blockSize(),
		SrcRow: d.y.dilation * from.row, SrcPixel: step * from.pixel, Output: to.output(&window, d.activation),
	}
	w.window.C.Stride *= step
	w.window.Residual.Stride *= step
	w.window.Streams = d.prefetch(w, window, ceilDiv(window.pixels(), simd.WindowPixels)*ceilDiv(d.groups, d.set.Lanes))
	for n := window.images.lo; n < window.images.hi; n++ {
		for rows := range d.y.segments(window.rows) {
			for phase := range min(step, window.cols.len()) {
				d.slide(w, &from, &to, n, rows, span{window.cols.lo + phase, window.cols.hi}, window.channels.lo)
			}
		}
	}
	w.flush(&to, window)
}

// slide computes every dilation'th column of a segment of rows.
func (d *depthwise) slide(w *workspace, from *tensor, to *destination, n int, rows segment, cols span, channel int) {
	k, step, field := &w.window, d.x.dilation, d.x.receptiveField(cols)
	k.Pixels, k.Pad = ceilDiv(cols.len(), step), ceilDiv(max(-field.lo, 0), step)
	first := field.lo + k.Pad*step
	k.Columns = ceilDiv(max(min(field.hi, d.x.in)-first, 0), step)
	if k.Taps = rows.taps * min(k.Columns, 1); k.Taps > 0 {
		k.Weights = d.weights[channel*d.taps()+rows.tap*d.x.taps*d.set.Lanes:]
	}
	for i := range rows.count {
		if k.Taps > 0 {
			k.Src = from.from(n, rows.in+i*d.y.stride, first, channel)
		}
		k.C.Data, k.Residual.Data = to.to.from(n, rows.out+i, cols.lo, channel), to.residual.from(n, rows.out+i, cols.lo, channel)
		d.kernel(k)
	}
}
