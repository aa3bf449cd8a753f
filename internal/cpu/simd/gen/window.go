package main

// windowSize is the width of a depthwise kernel, and its stride.
type windowSize struct{ width, stride int }

const windowPixels, windowWidth = 8, 7 // simd.WindowPixels and simd.WindowWidth

var windowSizes = func() (sizes []windowSize) {
	for width := 2; width <= windowWidth; width++ {
		sizes = append(sizes, windowSize{width, 1}, windowSize{width, 2})
	}
	return sizes
}()

// window writes a sliding-window depthwise kernel; see simd.Window. It holds a
// row of taps in registers, and loads each input once for all that read it.
type window struct {
	*kernel
	windowSize

	p, step        gpr // walk along a row of pixels
	taps, weights  gpr
	src, row       gpr // the tile's first column, in the first and the present row
	pad, columns   gpr // counted from that column
	channel, pixel gpr // where the tile starts in the output
	pixels         gpr // that are left
}

func (w *window) span() int { return (windowPixels-1)*w.stride + w.width }

func (w *window) write() {
	for _, r := range []*gpr{&w.p, &w.step, &w.taps, &w.weights, &w.src, &w.row, &w.pad, &w.columns, &w.channel, &w.pixel, &w.pixels} {
		*r = w.register()
	}
	w.get(w.pad, w.field("Pad"))
	w.get(w.columns, w.field("Columns"))
	w.add(w.columns, w.pad)
	w.get(w.src, w.field("Src"))
	w.set(w.p, 0)
	w.sub(w.p, w.pad)
	w.advanceBy(w.src, w.p, "SrcPixel")
	w.set(w.pixel, 0)
	w.get(w.pixels, w.field("Pixels"))

	top := w.newLabel("tile")
	w.label(top)
	w.eachBlock(func() {
		w.prefetchStreams(w.field("Streams"))
		w.accumulate()
		w.storeSums()
	})
	w.set(w.p, windowPixels*w.stride)
	w.sub(w.pad, w.p)
	w.sub(w.columns, w.p)
	w.advanceBy(w.src, w.p, "SrcPixel")
	w.point(w.pixel, w.pixel.at(windowPixels))
	w.countDown(w.pixels, windowPixels, top)
}

// advanceBy moves pointer r on by n times the named step.
func (w *window) advanceBy(r, n gpr, step string) {
	w.get(tmp, w.field(step))
	w.mul(tmp, n)
	w.point(r, addr{base: r, index: tmp})
}

// eachBlock emits the loop over channels, which sets w.channel and w.weights.
func (w *window) eachBlock(body func()) {
	weights, top := w.local(w.field("Weights")), w.newLabel("block")
	w.set(w.channel, 0)
	w.label(top)
	// The last block moves back, to end with the channels.
	w.get(tmp, w.field("Channels"))
	w.point(tmp, tmp.at(-w.lanes))
	w.sub(tmp, w.channel)
	whole := w.newLabel("whole")
	w.jumpIfMore(tmp, -1, whole)
	w.add(w.channel, tmp)
	w.label(whole)
	w.get(w.weights, weights)
	body()
	w.get(w.weights, weights)
	w.advance(w.weights, w.field("WeightBlock"))
	w.put(weights, w.weights)
	w.point(w.channel, w.channel.at(w.lanes))
	w.get(tmp, w.field("Channels"))
	w.sub(tmp, w.channel)
	w.jumpIfMore(tmp, 0, top)
}

func (w *window) accumulate() {
	w.get(tmp, w.field("Bias"))
	w.load(0, addr{base: tmp, index: w.channel})
	for i := vec(1); i < windowPixels; i++ {
		w.copyVec(i, 0)
	}
	w.get(w.taps, w.field("Taps"))
	w.ifAtLeast(w.taps, 1, func() {
		w.point(w.row, addr{base: w.src, index: w.channel})
		w.get(w.step, w.field("SrcPixel"))
		w.either(func(edge string) {
			w.jumpIfLess(w.columns, w.span(), edge)
			w.jumpIfMore(w.pad, 0, edge)
		}, func() { w.eachRow(false) }, func() { w.eachRow(true) })
	})
}

// eachRow emits the loop over rows of taps. At an edge it skips the columns that are padding.
func (w *window) eachRow(edge bool) {
	input := vec(windowPixels + w.width)
	w.loop("row", w.taps, func() {
		for k := range w.width {
			w.load(vec(windowPixels+k), w.weights.at(k*w.vectorSize()))
		}
		done := w.newLabel("rowDone")
		w.point(w.p, w.row.at(0))
		for j := range w.span() {
			next := w.newLabel("column")
			if edge {
				w.jumpIfLess(w.columns, j+1, done)
				w.jumpIfMore(w.pad, j, next)
			}
			w.load(input, w.p.at(0))
			for i := range windowPixels {
				if k := j - i*w.stride; k >= 0 && k < w.width {
					w.mulAddVec(vec(i), input, vec(windowPixels+k))
				}
			}
			w.label(next)
			w.point(w.p, addr{base: w.p, index: w.step})
		}
		w.label(done)
		w.point(w.weights, w.weights.at(w.width*w.vectorSize()))
		w.advance(w.row, w.field("SrcRow"))
	})
}

func (w *window) storeSums() {
	w.ifSet(w.field("Output.Residual.Data"), func() {
		w.eachSum("Output.Residual", func(sum vec, a addr) {
			w.load(windowPixels, a)
			w.addVec(sum, sum, windowPixels)
		})
	})
	w.activate(w.field("Output.Activation"), windowPixels)
	w.eachSum("Output.C", func(sum vec, a addr) { w.store(a, sum) })
}

// eachSum visits the sums of the pixels that exist, with their places in the named simd.Matrix.
func (w *window) eachSum(matrix string, visit func(vec, addr)) {
	w.get(w.p, w.field(matrix+".Data"))
	w.point(w.p, addr{base: w.p, index: w.channel})
	w.advanceBy(w.p, w.pixel, matrix+".Stride")
	w.get(w.step, w.field(matrix+".Stride"))
	w.walkUpTo(w.p, w.step, windowPixels, w.pixels, func(i int, a addr) { visit(vec(i), a) })
}
