package kernels

import (
	"fmt"
	"math"
	"slices"
	"unsafe"

	"github.com/convtune/convtune/internal/cpu/simd"
)

// Int8Plan is a convolution of 8-bit integers that is ready to run. Goroutines may share it.
//
// A task stages a window of the input, with its padding and in the form that the product
// takes, and multiplies that by some panels of weights. Sizes and steps count bytes.
type Int8Plan struct {
	problem
	epilogue
	algorithm          int8Algorithm
	set                *simd.Int8Set
	product            *simd.Product
	kernels            [][]simd.Int8Kernel
	src, dst, residual *operand

	panels      []int8Panel
	packed      []byte
	columnBytes int     // of one column of a panel
	weightSums  []int32 // by output channel

	grid    grid
	inPlace bool   // the kernels read the input itself
	staged  layout // of the input
	read    layout // by the kernels: that, or what Winograd or a depthwise layer makes of it
	// rowPitch is how many staged rows lie between two taps. It is less than the dilation if a window skips rows.
	rowPitch int
	wordRows int // is how many staged rows lie between two rows of a depthwise layer's words
	taps     []int
	depth    int
	rows     map[int][]simd.Row // of the largest window that has so many columns; a smaller one takes the first

	scratch [3]int // the staged input, what is made of it, and Winograd's products or the excess of pairs
}

type layout struct{ image, row, pixel, channel int }

// int8Panel is the output channels of one tile, the first input channel that they read, and the place of their weights.
type int8Panel struct {
	columns     span
	channel, at int
}

// ScratchBytes returns the working memory of one Run. Plans share it.
func (p *Int8Plan) ScratchBytes() int {
	return p.threads * (p.scratch[0] + p.scratch[1] + p.scratch[2])
}

func (p *Int8Plan) layOut(weights []int16, rectified bool) error {
	if p.algorithm != int8Winograd {
		p.problem = p.simplified()
	}
	sums := reinterpret[int32](p.problem.packed("sums", p.outputs()+1, func(dst []float32) { p.sumWeights(reinterpret[int32](dst), weights) }))
	widest := sums[p.outputs()]
	p.weightSums, p.product = sums, &p.set.Wide
	switch fits := widest <= math.MaxInt8; {
	case widest > math.MaxUint8:
		return fmt.Errorf("a weight is beyond %d", math.MaxUint8)
	case p.algorithm == int8Direct && !fits:
		return ErrWeights
	case p.algorithm == int8Direct && rectified && p.set.Pairs.Dense != nil && p.groups == 1 && (p.cin%4 == 0 || p.x.taps == 1):
		p.product = &p.set.Pairs
	case p.algorithm == int8Direct, p.algorithm == int8Depthwise && fits && p.set.Narrow.Depthwise != nil:
		p.product = &p.set.Narrow
	}
	original := p.problem
	if p.kernels = p.product.Dense; p.algorithm == int8Depthwise {
		p.kernels, p.groups, p.cin, p.cout = p.product.Depthwise, 1, p.groups, p.groups
	} else {
		p.mergeGroups()
	}
	width := len(p.kernels) * p.set.Lanes
	p.divide(width)
	p.stage()
	p.columnBytes = len(p.taps) * p.depth * p.product.Terms * p.product.WeightSize
	if p.algorithm == int8Winograd {
		p.columnBytes *= winogradPoints
	}
	size := product(p.groups, roundUp(p.cout, p.set.Lanes), p.columnBytes)
	if size := max(size, p.ScratchBytes()/p.threads); size > maxMemory(len(weights)) {
		return fmt.Errorf("%w: it would take %d MiB", ErrMemory, size>>20)
	}
	for g, at := 0, 0; g < p.groups; g++ {
		for first := 0; first < p.cout; first += width {
			panel := int8Panel{span{g*p.cout + first, g*p.cout + min(first+width, p.cout)}, g * p.cin, at}
			if p.algorithm == int8Depthwise {
				panel.channel = first
			}
			p.panels, at = append(p.panels, panel), at+roundUp(panel.columns.len(), p.set.Lanes)*p.columnBytes
		}
	}
	form := [...]int{int(p.algorithm), p.product.Terms, p.set.Lanes, len(p.taps)}
	p.packed = reinterpret[byte](p.problem.packed(form, ceilDiv(size, floatSize), func(dst []float32) { p.pack(reinterpret[byte](dst), weights, &original) }))
	p.listRows()
	return nil
}

func (p *problem) isPadded() bool {
	in := p.receptiveField(box{rows: span{0, p.y.out}, cols: span{0, p.x.out}}, span{})
	return p.inside(in) != in
}

func (p *problem) isPointwise() bool { return p.taps() == 1 && !p.isPadded() }

func (p *Int8Plan) splits() bool { return p.product == &p.set.Pairs }

func reinterpret[To, From any](from []From) []To {
	return unsafe.Slice((*To)(unsafe.Pointer(unsafe.SliceData(from))), len(from)*sizeOf[From]()/sizeOf[To]())
}

// sumWeights ends the sums with the largest magnitude, where a negative weight counts one less.
func (p *problem) sumWeights(sums []int32, weights []int16) {
	offsets, widest := p.tapOffsets(), int16(0)
	for m := range p.outputs() {
		sum, filter := int32(0), weights[p.weight(m, 0):]
		for _, tap := range offsets {
			for c := range p.cin {
				w := filter[c*p.weights.in+tap]
				sum, widest = sum+int32(w), widest|(w^w>>15)
			}
		}
		sums[m] = sum
	}
	sums[p.outputs()] = int32(widest)
}

// mergeGroups makes one group of several that would not fill a vector. Their weights for each other's inputs are zeros.
func (p *Int8Plan) mergeGroups() {
	n := max(p.set.Lanes/p.cout, 1)
	for p.groups%n != 0 {
		n--
	}
	p.groups, p.cin, p.cout = p.groups/n, p.cin*n, p.cout*n
}

// divide chooses the windows, and the panels that a task takes. What the kernels read of a window's input stays
// in L2, unless the window is then too small to repay reading the weights. Speed is flat within a factor of two of each size.
func (p *Int8Plan) divide(width int) {
	const tiles, fewestPixels, fewestRows = 24, 216, 6 // so many pixels fill whole tiles of any height
	room, panels := p.l2*floatSize/2, p.groups*ceilDiv(p.cout, width)
	parts, area := newPartition(panels, 1, panels), product(p.y.stride, p.x.stride)
	perPixel, weights := product(p.inputs(), 4/p.product.Terms, area), p.outputs()*p.cin*p.problem.taps()
	switch pixels := clamp(room/perPixel, clamp(8*room/perPixel, 1, fewestPixels), usualPixels); {
	case p.algorithm == int8Depthwise:
		channels := max(room/(4*min(p.y.in, fewestRows)*p.x.in), 64) // a cache line of each pixel
		parts, weights = newPartition(panels, 1, channels/width), 0
		p.grid = newGrid(&p.problem, 1, 1, clamp(room/(4*width*parts.longest())/area, 1, maxPixels), min(p.y.taps+1, 4), parts)
	case p.algorithm == int8Winograd:
		p.grid, weights = newGrid(&p.problem, 2, 2, clamp(room/(winogradPoints*perPixel), fewestPixels/4, usualPixels/8), 1, parts), 4*weights
	case p.y.out == 1 && p.x.out > tiles:
		p.grid = newGrid(&p.problem, 1, tiles, pixels/tiles, 1, parts)
	default:
		p.grid = newGrid(&p.problem, 1, 1, pixels, 1, parts)
	}
	p.grid = p.grid.share(p.threads, weights > p.pixels()*perPixel)
	p.grid.refine(&p.grid.parts, p.threads, 4)
	p.threads = min(p.threads, p.grid.tasks())
}

// field returns the staged rows and columns that so many rows and columns of outputs read.
func (p *Int8Plan) field(rows, cols int) (height, width int) {
	if p.algorithm == int8Winograd {
		rows, cols = roundUp(rows, 2), roundUp(cols, 2)
	}
	return (rows-1)*p.y.stride + 1 + (p.y.taps-1)*p.rowPitch, p.x.receptiveField(span{0, cols}).len()
}

// joinsTaps reports whether the inputs for a row of the kernel are adjacent, so that it is like one tap.
func (p *Int8Plan) joinsTaps() bool {
	return p.groups == 1 && p.x.dilation == 1 && p.x.taps > 1 && p.algorithm != int8Winograd && p.algorithm != int8Depthwise
}

// stage lays out the input for the largest window, and lists the taps.
func (p *Int8Plan) stage() {
	window, terms := p.grid.largest(), p.product.Terms
	images, rows, cols := window.images.len(), window.rows.len(), min(window.cols.len(), p.x.out)
	p.rowPitch = min(p.y.dilation, (rows-1)*p.y.stride+1)
	height, width := p.field(rows, cols)
	channels, size := p.inputs(), 4/terms
	if p.algorithm == int8Depthwise {
		channels, size = min(p.grid.parts.longest()*len(p.kernels)*p.set.Lanes, channels), 1
	}
	pixel := channels * size
	if !p.joinsTaps() && p.algorithm != int8Depthwise {
		pixel = roundUp(pixel, 4)
	}
	row := roundUp(product(width, pixel), 4)
	p.staged = layout{product(height, row), row, pixel, size}
	p.read, p.scratch[0] = p.staged, product(images, p.staged.image)
	p.depth = ceilDiv(p.cin, terms)

	down, across, tapRows := p.y.taps, p.x.taps, p.rowPitch
	switch {
	case p.algorithm == int8Winograd:
		p.stageWinograd(images * ceilDiv(rows, 2) * ceilDiv(cols, 2))
		return
	case p.algorithm == int8Depthwise: // a word has several rows' inputs
		down, tapRows, p.wordRows, p.depth = ceilDiv(down, terms), terms*p.rowPitch, p.y.stride, 1
		for down > 1 && (tapRows%p.wordRows != 0 || p.y.stride%p.wordRows != 0) {
			p.wordRows--
		}
		tapRows /= p.wordRows
		p.read = layout{product(p.words(rows), 4, row), 4 * row, 4 * pixel, 4}
		p.scratch[0] += product(terms, p.rowPitch, row)
		p.scratch[1] = product(images, p.read.image)
	case terms == 4 && !p.splits() && p.flip() == 0 && p.isPointwise():
		total := p.src.Total
		p.inPlace, p.read, p.scratch[0] = true, layout{p.y.in * p.x.in * total, p.x.in * total, total, 1}, 0
	case p.joinsTaps():
		across, p.depth = 1, ceilDiv(across*p.cin, terms)
	}
	if p.splits() {
		p.scratch[2] = p.scratch[0]
	}
	for y := range down {
		for x := range across {
			p.taps = append(p.taps, (y*tapRows*p.read.row+x*p.x.dilation*p.read.pixel)/4)
		}
	}
}

// words returns the rows of words that so many rows of a depthwise layer's outputs read.
func (p *Int8Plan) words(rows int) int {
	terms := p.product.Terms
	return ((rows-1)*p.y.stride+(p.y.taps-1)/terms*terms*p.rowPitch)/p.wordRows + 1
}

// flip returns what the caller's bytes are XORed with, to have the sign that the product takes.
func (p *Int8Plan) flip() byte {
	if p.product.Signed {
		return byte(128 - p.shift)
	}
	return byte(p.shift)
}

func (p *Int8Plan) listRows() {
	p.rows = map[int][]simd.Row{}
	window, rowStep := p.grid.largest(), p.read.row*p.y.stride/max(p.wordRows, 1)
	for i := 0; i < p.grid.cols.pieces && p.algorithm != int8Winograd; i++ {
		cols, _ := p.grid.cols.take(i)
		if p.rows[cols.len()] != nil {
			continue
		}
		rows := make([]simd.Row, 0, window.images.len()*window.rows.len()*cols.len())
		for n := range window.images.len() {
			for y := range window.rows.len() {
				for x := range cols.len() {
					rows = append(rows, simd.Row{A: n*p.read.image + y*rowStep + x*p.x.stride*p.read.pixel, C: p.pixel(n, y, x) * p.dst.Total * p.outputSize})
				}
			}
		}
		p.rows[cols.len()] = rows
	}
}

// pixel numbers those of the output.
func (p *Int8Plan) pixel(n, y, x int) int { return (n*p.y.out+y)*p.x.out + x }

// pack writes each panel as rows that have a word of weights for each column. The original has the caller's groups.
func (p *Int8Plan) pack(dst []byte, weights []int16, original *problem) {
	terms, offsets := p.product.Terms, original.tapOffsets()
	places := make([]int, len(offsets)) // of each tap's first weight in a column
	for i := range places {
		switch y, x := i/p.x.taps, i%p.x.taps; {
		case p.algorithm == int8Depthwise:
			places[i] = (y/terms*p.x.taps+x)*terms + y%terms
		case p.joinsTaps():
			places[i] = y*p.depth*terms + x*p.cin
		default:
			places[i] = i * p.depth * terms
		}
	}
	column := make([]int16, p.columnBytes/p.product.WeightSize)
	for _, panel := range p.panels {
		width := roundUp(panel.columns.len(), p.set.Lanes)
		for m := panel.columns.lo; m < panel.columns.hi; m++ {
			clear(column)
			filter, first := weights[original.weight(m, 0):], m/original.cout*original.cin-panel.channel
			if p.algorithm == int8Depthwise {
				first = 0
			}
			if p.algorithm == int8Winograd {
				transformFilter(column, filter[:9*p.cin])
			} else {
				for i, offset := range offsets {
					to := column[places[i]+first:][:original.cin]
					for c := range to {
						to[c] = filter[c*original.weights.in+offset]
					}
				}
			}
			p.scatter(dst[panel.at+(m-panel.columns.lo)*terms*p.product.WeightSize:], column, width)
		}
	}
}

// scatter writes a column of a panel.
func (p *Int8Plan) scatter(dst []byte, column []int16, width int) {
	if p.product.WeightSize == 2 {
		for i, pair := range reinterpret[uint32](column) {
			reinterpret[uint32](dst)[i*width] = pair
		}
		return
	}
	at := 0
	for word := range slices.Chunk(column, p.product.Terms) {
		for i, w := range word {
			dst[at+i] = byte(w)
		}
		at += width * len(word)
	}
}
