package kernels

import "github.com/convtune/convtune/internal/cpu/simd"

// depthwise slides a window along each row, with a channel in each lane.
type depthwise struct {
	problem
	passes []windowPass
	zeros  []float32 // the bias of later passes
	grid   grid      // whose parts are blocks; the last one also has what is left over

	inRoom, outRoom, residualRoom int
}

// windowPass adds as many columns of the kernel as the registers hold. One pass is usual.
type windowPass struct {
	problem
	kernel  func(*simd.Window)
	weights []float32 // [block of channels][tap][lane]
}

// newDepthwise leaves the unusual kernels to the general tiles.
func newDepthwise(p problem) algorithm {
	lanes := p.set.Lanes
	// A kernel that uses part of a line would fetch it twice. A large one repays staging to avoid that.
	conflicts := !p.planarIn && lanes < lineFloats && evictEachOther(p.inPixel*p.x.dilation, min(p.x.taps, simd.WindowWidth))
	if !canSlide(&p) || conflicts && p.taps() < 25 {
		return newBlocked(p)
	}
	d := &depthwise{problem: p}
	used := p.x.usedTaps()
	if used.len() == 1 {
		used = span{0, p.x.taps}
	}
	for cut, i := newPartition(used.len(), 1, simd.WindowWidth), 0; i < cut.pieces; i++ {
		cols, _ := cut.take(i)
		kernel := p.set.Windows[simd.WindowSize{Width: cols.len(), Stride: p.x.stride}]
		d.passes = append(d.passes, windowPass{problem: p.only(span{0, p.y.taps}, cols.plus(used.lo)), kernel: kernel})
	}
	if len(d.passes) > 1 {
		d.zeros = make([]float32, p.groups)
	}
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
	dilated := x.dilation > 1 && (x.stride > 1 || x.out < 4*x.dilation)
	return !dilated && p.y.upsampling*x.upsampling == 1 && x.taps > 1 && x.stride <= 2 && p.groups >= p.set.Lanes
}

// size returns the length of the packed weights.
func (p *windowPass) size() int { return roundUp(p.groups, p.set.Lanes) * p.taps() }

func (d *depthwise) cost() cost {
	window := d.grid.largest()
	return cost{d.grid, roundUp(d.groups, d.set.Lanes) * d.taps(), scratchSize{
		in: d.maxInputPixels(window) * d.inRoom, out: window.pixels() * d.outRoom, a: window.pixels() * d.residualRoom,
	}}
}

func (d *depthwise) pack(weights []float32) {
	type blocks struct{}
	for i := range d.passes {
		p := &d.passes[i]
		p.weights = p.packed(blocks{}, p.size(), func(dst []float32) {
			lanes, taps := p.set.Lanes, p.tapOffsets()
			for c := 0; c < p.groups; c += lanes {
				first := min(c, p.groups-lanes)
				p.packDepthwise(dst[c*p.taps():], weights, panel{out: span{first, first + lanes}, width: lanes}, taps)
			}
		})
	}
}

func (d *depthwise) run(w *workspace, window box, blocks span) {
	if window.channels = (span{blocks.lo * d.set.Lanes, blocks.hi * d.set.Lanes}); blocks.hi == d.grid.parts.length {
		window.channels.hi = d.groups
	}
	from, to := w.stageInput(d.inside(d.receptiveField(window, window.channels)), d.inRoom), w.stageOutput(window, d.outRoom)
	k, step := &w.window, d.x.dilation
	k.Bias, k.Channels, k.SrcRow, k.SrcPixel = d.bias[window.channels.lo:], window.channels.len(), d.y.dilation*from.row, step*from.pixel
	k.Streams = d.prefetch(w, window, ceilDiv(window.pixels(), simd.WindowPixels)*ceilDiv(d.groups, d.set.Lanes))
	for i := range d.passes {
		if d.residualRoom > 0 && to.residual.data != nil {
			copied := packed(w.a, window, d.residualRoom, false)
			w.copy(&copied, &to.residual, window)
			to.residual = copied
		}
		k.Output = simd.Output{C: simd.Matrix{Stride: step * to.to.pixel}, Residual: simd.Matrix{Stride: step * to.residual.pixel}}
		if i == len(d.passes)-1 {
			k.Activation = d.activation
		}
		d.passes[i].add(w, &from, &to, window)
		k.Bias, k.Streams, to.residual = d.zeros, nil, to.to
	}
	w.flush(&to, window)
}

func (p *windowPass) add(w *workspace, from *tensor, to *destination, window box) {
	w.window.WeightBlock = p.taps() * p.set.Lanes
	for n := window.images.lo; n < window.images.hi; n++ {
		for rows := range p.y.segments(window.rows) {
			for phase := range min(p.x.dilation, window.cols.len()) {
				p.slide(w, from, to, n, rows, span{window.cols.lo + phase, window.cols.hi}, window.channels.lo)
			}
		}
	}
}

// slide computes every dilation'th column of a segment of rows.
func (p *windowPass) slide(w *workspace, from *tensor, to *destination, n int, rows segment, cols span, channel int) {
	k, step, field := &w.window, p.x.dilation, p.x.receptiveField(cols)
	k.Pixels, k.Pad = ceilDiv(cols.len(), step), ceilDiv(max(-field.lo, 0), step)
	first := field.lo + k.Pad*step
	k.Columns = ceilDiv(max(min(field.hi, p.x.in)-first, 0), step)
	if k.Taps = rows.taps * min(k.Columns, 1); k.Taps > 0 {
		k.Weights = p.weights[channel*p.taps()+rows.tap*p.x.taps*p.set.Lanes:]
	}
	for i := range rows.count {
		if k.Taps > 0 {
			k.Src = from.from(n, rows.in+i*p.y.stride, first, channel)
		}
		k.C.Data, k.Residual.Data = to.to.from(n, rows.out+i, cols.lo, channel), to.residual.from(n, rows.out+i, cols.lo, channel)
		p.kernel(k)
	}
}
