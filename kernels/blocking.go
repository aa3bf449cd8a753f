package kernels

import (
	"cmp"
	"math"

	"github.com/klauspost/cpuid/v2"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/cpu/simd"
)

// This file holds every block size, each with what it keeps in which cache. Sizes
// count float32s. Speed is flat within a factor of two of each.

const (
	floatSize  = 4
	lineFloats = 16 // in a cache line

	// maxPixels bounds a window, and with it the table of its pixels.
	maxPixels = 8192
	// usualPixels is a window that is large enough to repay a task's set-up.
	usualPixels = 1024
	// maxChain bounds the layers that run depth first together.
	maxChain = 8
	// prefetchLead is how far ahead tensors are fetched, in bytes: enough to wait for main memory.
	prefetchLead = 8192
)

// caches are the sizes of the data caches that one core can count on.
type caches struct{ l1, l2, l3 int }

// detectCaches takes usual sizes where the processor doesn't say. It leaves out
// most of a cache that is large because several cores share it.
func detectCaches() caches {
	c := cpuid.CPU.Cache
	l2 := min(cmp.Or(max(c.L2, 0), 512<<10), 2<<20)
	return caches{max(c.L1D, 32<<10) / floatSize, l2 / floatSize, clamp(c.L3/4, 2*l2, 7<<20) / floatSize}
}

func clamp(n, low, high int) int { return min(max(n, low), high) }

// usefulThreads gives each thread enough work to repay handing it over.
func usefulThreads(s conv.Shape, threads int) int {
	const macsPerThread = 1 << 17
	return int(max(1, min(float64(threads), s.MACs()/macsPerThread)))
}

// sharesByChannels reports whether each thread had better read all the input than all the
// weights. An input that another core has just written costs several times as much as a weight.
func (p *problem) sharesByChannels() bool { return p.cout > 4*p.pixels() || p.groups > 1 }

// chainTasks gives each thread a few, so that a fast one can relieve a slow one, if each then has many rows.
func chainTasks(rows, threads int) int {
	if threads == 1 {
		return 1
	}
	return threads * clamp(rows/threads/64, 1, 4)
}

// maxMemory bounds a plan's packed weights, and one thread's scratch, in bytes.
func maxMemory(weights int) int { return 128<<20 + 16*weights*floatSize }

// stagedRows is the fewest rows of a staged window. With fewer, most of the staging
// would be of rows that its neighbours stage too.
func stagedRows(y *axis) int { return min(y.receptiveField(span{0, 1}).len(), 4) }

// Direct convolution.

// depthChunk is the input channels that are multiplied at a time, in whole cache
// lines. A panel's weights for them stay in L2, beside the next panel's and the input.
func (c caches) depthChunk(cin, taps, width int) int {
	return newPartition(cin, lineFloats, c.l2/4/(width*taps*lineFloats)).longest()
}

// blockChannels is the output channels of one kernel call. Their weights about
// fill L1, so that a tile's input is used for all of them while it is there too.
func (c caches) blockChannels(depth int) int { return 2 * c.l1 / depth }

// directPixels is the window, whose input stays in L2 while every panel reads it.
// It must also be large enough to repay reading the weights again, and the more
// often an input is used, the less it matters if that pushes it out of L2.
func (c caches) directPixels(inputsPerPixel, usesPerInput int) int {
	return clamp(c.l2/4/inputsPerPixel, min(max(c.l2/2/inputsPerPixel, 32*usesPerInput), 128), usualPixels)
}

// isStageable reports whether a window's input, once reordered, stays in L2.
func (c caches) isStageable(floats int) bool { return floats <= c.l2*3/4 }

// Where it does not, the partial sums of some channels of a window stay in L2
// instead, while the input passes through it a chunk at a time.

func (c caches) accumulatedChannels() int           { return c.l2 / 512 }
func (c caches) accumulatedPixels(channels int) int { return min(c.l2/2/channels, usualPixels) }

func (c caches) stagedChunk(cin, pixels int) int {
	return newPartition(cin, lineFloats, c.l2/4/(pixels*lineFloats)).longest()
}

// repaysPasses reports whether a window with so many regions should take a pass
// for each tap instead. Its regions are then too small to fill a tile, and a tap
// is enough work to repay storing the sums after it. The smaller they are, the less that takes.
func repaysPasses(regions, pixels, cin, cout int) bool {
	return 3*regions > pixels && cin >= 32 && cin*cout*min(3*regions/pixels, 3) >= 4096
}

// A panel of a sparse layer needs so many vectors to hide a multiply-add's latency. A pixel
// prefetches at most so many lines of weights, or a lone one would fetch those that it skips.
const minSparseVectors, maxLinesAhead = 5, 16

// sparseWidth is the output channels whose weights for a chunk stay in L1.
func (c caches) sparseWidth() int { return max(c.l1*3/4/simd.SparseDepth/lineFloats, 1) * lineFloats }

// sparsePixels is the window, whose inputs and partial sums stay in L2.
func (c caches) sparsePixels(floatsPerPixel int) int {
	return clamp(c.l2/2/floatsPerPixel, 128, usualPixels)
}

// planarWindow returns a window whose planes stay in L2, and its rows. It spans the
// kernel several times, or it would stage mostly what its neighbours do.
func (c caches) planarWindow(p *problem, planes int) (pixels, rows int) {
	rows = 4 * p.y.receptiveField(span{0, 1}).len()
	return clamp(c.l2/4/planes, min(16*p.kernelPixels(), maxPixels), maxPixels), rows
}

// Depthwise convolution.

// slidingStrip returns the columns and the channels of a window. The rows of it that one
// row of outputs reads stay in L2 for the next. Neither is so few that runs of memory are short.
func (c caches) slidingStrip(p *problem) (cols, channels int) {
	row := c.l2 / 4 / p.y.receptiveField(span{0, 1}).len() / p.x.stride
	cols = min(max(row/p.groups, 32*p.x.dilation), p.x.out)
	return cols, max(row/cols, 8*lineFloats)
}

// stagedDepthwise returns the window and the channels of a staged layer. Its input
// and output stay in L1 if the image is small, and otherwise in L2. The window also
// spans the kernel twice, or it would stage mostly what its neighbours do.
func (c caches) stagedDepthwise(p *problem) (pixels, channels int) {
	perPixel := 1 + p.inputsPerOutput()
	lines := 1
	if !p.planarIn { // each pixel's channels are then read in runs, which must not be short
		lines = 8
	}
	pixels = clamp(c.l2/2/(lines*lineFloats)/perPixel, min(2*p.kernelPixels(), maxPixels), p.pixels())
	return pixels, max(c.l1*3/4/(pixels*perPixel)/lineFloats, lines) * lineFloats
}

// evictEachOther reports whether the inputs of a sliding window, so far apart, fall
// in so few sets of L1 that a line is gone before its second half is read.
func evictEachOther(step, width int) bool { return step%(256*max(width-3, 1)) == 0 }

// Im2col and col2im.

// patches is how many patches are unfolded at a time, to stay in L2.
func (c caches) patches(size int) int { return clamp(c.l2/4/size, 48, 512) }

// unfoldedChannels is the input channels of a panel of pixels, which stays in L1.
func (c caches) unfoldedChannels(cin, taps int) int {
	return newPartition(cin, 1, c.l1*3/4/lineFloats/taps).longest()
}

// unfoldedPanels is how many such panels are unfolded at a time, to stay in L2.
func (c caches) unfoldedPanels(depth, width int) int {
	return clamp(c.l2/4/(depth*width), 1, usualPixels/width)
}

// repaysUnfolding reports whether a pointwise layer should copy its input into
// panels: if it reads it often, or if planes of that size would evict each other.
func repaysUnfolding(cout, plane int) bool { return cout > 32 || cout > 12 && plane%512 == 0 }

// inPlaceWindow returns the channels and the pixels that are read at a time where
// it does not. The fewer the outputs, the more memory is the limit, and that is
// read fastest in a few long streams.
func (c caches) inPlaceWindow(cin, cout int) (channels, pixels int) {
	channels = newPartition(cin, 1, min(8*cout, 64)).longest()
	return channels, clamp(c.l2/2/channels, usualPixels, maxPixels)
}

// col2imWindow returns a window whose input and terms stay in L2, and its rows. It
// is square and not too small, because the inputs at its edges are multiplied twice.
func (c caches) col2imWindow(floatsPerInput, outputsPerInput int) (pixels, rows int) {
	pixels = min(max(c.l2/2/floatsPerInput, 144)*outputsPerInput, maxPixels)
	return pixels, int(math.Sqrt(float64(pixels)))
}

// A planar product reads a few channels at a time, in long runs that stay in L1.
const maxPlanarTerms, planarProductDepth, planarProductPixels = 64, 16, 448

// repaysPlanarProduct reports whether col2im has so few terms for each pixel that
// reordering a planar input would be much of the work.
func repaysPlanarProduct(terms, cin int) bool { return terms <= maxPlanarTerms && 2*terms <= cin }

// Winograd.

// winogradTiles is the tiles of a window, whose transforms stay in L2 beside the
// weights. Weights that outgrow L2 are read again for each window, which then
// has to be large.
func (c caches) winogradTiles(floatsPerTile, weights int) int {
	const minTiles, maxTiles = 24, 64
	if weights > c.l2/2 {
		return maxTiles
	}
	return clamp(c.l2/2/floatsPerTile, minTiles, maxTiles)
}

// halfTransformed is the room between the two passes of a transform, which stays in L1.
func (c caches) halfTransformed() int { return c.l1 / 2 }
