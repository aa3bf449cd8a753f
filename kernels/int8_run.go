package kernels

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/convtune/convtune/internal/cpu/parallel"
	"github.com/convtune/convtune/internal/cpu/simd"
)

var int8Jobs parallel.Pool[int8Job]

// int8Job is one run.
type int8Job struct {
	int8Run
	loop      parallel.Loop
	cancelled atomic.Bool
	workers   []*int8Worker // one a thread
	start     []int32       // the bias, less what the zero point adds to each sum
	padding   []byte        // a staged row of it
}

// int8Run holds only for one run.
type int8Run struct {
	*Int8Plan
	input, output, addend []byte
	poll                  func() bool
}

// int8Worker is one thread's working memory.
type int8Worker struct {
	*int8Job
	memory  []byte
	buffers [3][]byte
	flipped []byte        // a signed residual
	tiles   [3][]simd.Row // for Winograd's input transform, its products and its output transform
	fixes   [][2]int      // see [simd.Int8Tile]
	listed  int           // the height of the tiles that those are for
	held    box           // the outputs and the input channels that the staged input is for

	tile      simd.Int8Tile
	mapping   simd.ByteMap
	transform simd.Int8Transform
}

// Run computes the convolution. It allocates nothing once it has run.
func (p *Int8Plan) Run(t Int8Tensors) error {
	output := [...][]byte{simd.AsBytes: t.Bytes, simd.AsFloats: reinterpret[byte](t.Floats), simd.AsSums: reinterpret[byte](t.Sums)}[p.form]
	if err := cmp.Or(p.check(p.src, t.Input, 1, output), p.check(p.dst, output, p.outputSize, nil), p.checkZero(t.Zero)); err != nil {
		return err
	}
	run := int8Run{Int8Plan: p, input: slices.Grow(t.Input, simd.Slack), output: output, poll: t.Cancelled}
	if p.sum != nil {
		if err := p.check(p.residual, t.Residual, 1, output); err != nil {
			return err
		}
		run.addend = slices.Grow(t.Residual, simd.Slack)
	}
	if p.form == simd.AsBytes && (p.sum != nil || p.first.table != nil || p.shift != 0) { // it is read back
		run.output = slices.Grow(output, simd.Slack)
	}
	j := int8Jobs.Get()
	j.begin(run, byte(t.Zero)^p.flip())
	j.loop.Run(p.threads, p.grid.tasks(), j)
	j.int8Run = int8Run{}
	for _, w := range j.workers[:p.threads] { // let go of the caller's tensors
		w.tile, w.mapping = simd.Int8Tile{}, simd.ByteMap{}
	}
	int8Jobs.Put(j)
	if &run.output[0] != &output[0] {
		for at := p.dst.First; at < len(output); at += p.dst.Total {
			copy(output[at:][:p.dst.own], run.output[at:])
		}
	}
	return nil
}

// check is for an operand whose elements have the given size, and which must not overlap the output.
func (p *Int8Plan) check(o *operand, data []byte, size int, output []byte) error {
	if len(data) != size*o.length {
		return fmt.Errorf("the %s has %d elements, but the shape needs %d", o.name, len(data)/size, o.length)
	}
	start, other := address(reinterpret[float32](data)), address(reinterpret[float32](output))
	apart := start == other && p.outputSize == 1 && o.Total == p.dst.Total && (o.First >= p.dst.First+p.dst.own || p.dst.First >= o.First+o.own)
	if !apart && start < other+uintptr(len(output)) && other < start+uintptr(len(data)) {
		return errors.New("the " + o.name + " and the output overlap")
	}
	return nil
}

// begin takes the zero point as it is staged.
func (j *int8Job) begin(run int8Run, zero byte) {
	j.int8Run = run
	j.cancelled.Store(false)
	value, n := int32(zero), j.outputs()
	if j.product.Signed {
		value = int32(int8(zero))
	}
	j.start = slices.Grow(j.start[:0], n+simd.Slack)[:n+simd.Slack]
	for m, bias := range j.epilogue.start {
		j.start[m] = bias - value*j.weightSums[m]
	}
	if j.isPadded() || j.algorithm == int8Winograd {
		for j.padding = append(j.padding[:0], zero, 0)[:j.staged.channel]; len(j.padding) < j.staged.row; {
			j.padding = append(j.padding, j.padding...)
		}
	}
	for len(j.workers) < j.threads {
		j.workers = append(j.workers, &int8Worker{int8Job: j})
	}
	for _, w := range j.workers[:j.threads] {
		w.reserve()
	}
}

func (w *int8Worker) reserve() {
	const line = lineFloats * floatSize
	const spare = 8 * simd.Slack // after each buffer, as staging writes whole vectors
	if total := w.ScratchBytes()/w.threads + 3*(spare+line); len(w.memory) < total {
		w.memory = reinterpret[byte](simd.Aligned(ceilDiv(total, floatSize)))
	}
	rest := w.memory
	for i, size := range w.scratch {
		w.buffers[i], rest = rest[:size+spare], rest[roundUp(size+spare, line):]
	}
	w.held = box{}
}

func (j *int8Job) Do(slot, task int) {
	if slot == 0 && j.poll != nil && j.poll() {
		j.cancelled.Store(true)
	}
	if !j.cancelled.Load() {
		j.workers[slot].do(task)
	}
}

func (w *int8Worker) do(task int) {
	out, part := w.grid.at(task)
	panels := w.panels[part.lo:part.hi]
	first, last := &panels[0], &panels[len(panels)-1]
	columns := span{first.columns.lo, last.columns.hi}
	if out.channels = (span{first.channel, last.channel + w.cin}); w.algorithm == int8Depthwise {
		out.channels = columns
	}
	input := w.buffers[0]
	if w.inPlace {
		in := w.receptiveField(out, out.channels)
		input = w.inputFrom(in.images.lo, in.rows.lo, in.cols.lo, in.channels.lo)
	} else if w.scratch[1] > 0 {
		input = w.buffers[1]
	}
	if !w.inPlace && w.held != out {
		w.held = out
		w.stageWindow(out)
	}
	output := w.output[(w.pixel(out.images.lo, out.rows.lo, out.cols.lo)*w.dst.Total+w.dst.First)*w.outputSize:]
	if w.algorithm == int8Winograd {
		w.multiplyWinograd(output, panels)
	} else {
		w.multiply(output, input, out, panels)
	}
	if w.form == simd.AsBytes {
		out.channels = columns
		w.finish(out)
	}
}

func (w *int8Worker) inputFrom(n, y, x, c int) []byte {
	return w.input[:cap(w.input)][((n*w.y.in+y)*w.x.in+x)*w.src.Total+w.src.First+c:]
}

// stageWindow stages what a box of outputs reads in the box's channels.
func (w *int8Worker) stageWindow(out box) {
	m, staged, convert := &w.mapping, &w.staged, w.set.Copy
	if staged.channel == 2 {
		convert = w.set.Widen
	}
	height, width := w.field(out.rows.len(), out.cols.len())
	top, left := out.rows.lo*w.y.stride-w.y.pad, out.cols.lo*w.x.stride-w.x.pad
	inside := span{-left, w.x.in - left}.clip(width)
	// It copies whole vectors, since what follows overwrites the excess.
	pixels, length, vector := inside.len(), out.channels.len(), 4*w.set.Lanes/staged.channel
	if staged.pixel == w.src.Total*staged.channel {
		pixels, length = 1, (pixels-1)*w.src.Total+length
	}
	flip := w.flip()
	m.Rows, m.Columns, m.Flip = pixels, roundUp(length, vector), [4]byte{flip, flip, flip, flip}
	m.Dst.Stride, m.A.Stride = staged.pixel, w.src.Total
	for n := range out.images.len() {
		for i := range height {
			row, y := w.buffers[0][n*staged.image+i*staged.row:], top+i
			if w.rowPitch < w.y.dilation {
				y = top + i/w.rowPitch*w.y.dilation + i%w.rowPitch
			}
			filled := 0
			if y >= 0 && y < w.y.in && inside.len() > 0 {
				copy(row[:inside.lo*staged.pixel], w.padding)
				m.Dst.Data, m.A.Data, filled = row[inside.lo*staged.pixel:], w.inputFrom(out.images.lo+n, y, left+inside.lo, out.channels.lo), inside.hi
				convert(m)
			}
			copy(row[filled*staged.pixel:width*staged.pixel], w.padding)
		}
	}
	switch {
	case w.splits():
		m.Dst.Data, m.A.Data, m.Step, w.listed = w.buffers[0], w.buffers[0], w.toExcess(), 0
		m.Rows, m.Columns = 1, roundUp((out.images.len()-1)*staged.image+height*staged.row, vector)
		w.set.Split(m)
	case w.algorithm == int8Winograd:
		w.transformInput(out)
	case w.algorithm == int8Depthwise:
		m.Rows, m.Columns, m.Step = w.words(out.rows.len()), roundUp(width*staged.pixel, vector), w.rowPitch*staged.row
		for n := range out.images.len() {
			m.Dst = simd.ByteMatrix{Data: w.buffers[1][n*w.read.image:], Stride: w.read.row}
			m.A = simd.ByteMatrix{Data: w.buffers[0][n*staged.image:], Stride: w.wordRows * staged.row}
			w.set.Interleave[w.product.Terms/4](m)
		}
	}
}

// multiply takes as many like panels at a time as stay in L1, so that a tile's input is used for all of them while it is there too.
func (w *int8Worker) multiply(output, input []byte, out box, panels []int8Panel) {
	t, rows := &w.tile, w.rows[out.cols.len()][:out.pixels()]
	for len(panels) > 0 {
		first, n, step := &panels[0], 1, 0
		if len(panels) > 1 {
			step = panels[1].channel - first.channel
		}
		columns := first.columns.len()
		for most := min(w.blocksInL1(columns*w.columnBytes), len(panels)); n < most && panels[n].columns.len() == columns && panels[n].channel == first.channel+n*step; {
			n++
		}
		t.A, t.BlockA = input[(first.channel-out.channels.lo)*w.read.channel:], step*w.read.channel
		t.Blocks, t.BlockC, t.BlockColumns = n, columns*w.outputSize, columns
		w.aim(output, first.columns)
		w.runTiles(w.packed[first.at:], columns, rows)
		panels = panels[n:]
	}
}

func (w *int8Worker) blocksInL1(bytes int) int { return max(w.l1*floatSize*3/4/bytes, 1) }

// aim has the tile finish its sums as the given output channels.
func (w *int8Worker) aim(output []byte, columns span) {
	t := &w.tile
	t.C, t.Start, t.Form, t.Size = output[columns.lo*w.outputSize:], w.start[columns.lo:], w.form, columns.len()*w.outputSize
	if t.Rounding = w.first.rounding; w.form != simd.AsSums {
		t.Scale, t.Offset = w.scale[columns.lo:], w.offset[columns.lo:]
	}
}

// runTiles runs the tile's blocks, and meanwhile prefetches the weights that follow theirs.
func (w *int8Worker) runTiles(weights []byte, columns int, rows []simd.Row) {
	const line = lineFloats * floatSize
	t, vectors := &w.tile, ceilDiv(columns, w.set.Lanes)
	kernels, row := w.kernels[vectors-1], vectors*w.set.Lanes*w.product.Terms*w.product.WeightSize
	height := kernels[len(kernels)-1].Rows
	t.B, t.Taps, t.Depth = weights, w.taps, w.depth
	t.Ahead = address(reinterpret[float32](weights)) + uintptr(t.Blocks*len(w.taps)*w.depth*row)
	t.AheadStep = min(ceilDiv(min(simd.AheadRows*row, simd.AheadBytes), ceilDiv(len(rows), height)), line)
	if w.splits() && w.listed != height {
		w.listExcess(rows, height)
	}
	t.Fixes, t.Excess = address(reinterpret[float32](w.fixes)), w.toExcess()/4
	t.Multiply(kernels, rows)
}

func (w *int8Worker) toExcess() int { return cap(w.buffers[0]) - cap(w.buffers[2]) }

// listExcess gives each tile the words at which any of its rows has an excess.
func (w *int8Worker) listExcess(rows []simd.Row, height int) {
	w.listed, w.fixes = height, w.fixes[:0]
	for tile := range slices.Chunk(rows, height) {
		for i, tap := range w.taps {
			row := func(r int) []uint64 {
				return reinterpret[uint64](w.buffers[2][tile[min(r, len(tile)-1)].A+4*tap:])[:ceilDiv(w.depth, 2)]
			}
			a, b, c, d, e, f, g, h := row(0), row(1), row(2), row(3), row(4), row(5), row(6), row(7)
			for k := range a {
				for j, two := 2*k, a[k]|b[k]|c[k]|d[k]|e[k]|f[k]|g[k]|h[k]; two != 0 && j < w.depth; j, two = j+1, two>>32 {
					if uint32(two) != 0 {
						w.fixes = append(w.fixes, [2]int{tap + j, i*w.depth + j})
					}
				}
			}
		}
		w.fixes = append(w.fixes, [2]int{-1})
	}
}

// finish applies what follows the rounding to a box of outputs, while they are in the cache.
func (w *int8Worker) finish(out box) {
	m, pixels, columns := &w.mapping, out.cols.len(), out.channels.len()
	runs := out.pixels() / pixels
	if pixels == w.x.out {
		runs, pixels = 1, out.pixels()
	}
	m.Flip = [4]byte{128, 128, 128, 128}
	apply := func(kernel func(*simd.ByteMap), dst, a, b simd.ByteMatrix) {
		m.Dst, m.A, m.B = dst, a, b
		m.Run(kernel, 1, 1, pixels, columns)
	}
	for y := range runs {
		from := func(data []byte, o *operand) simd.ByteMatrix {
			return simd.ByteMatrix{Data: data[w.pixel(out.images.lo, out.rows.lo+y, out.cols.lo)*o.Total+o.First+out.channels.lo:], Stride: o.Total}
		}
		dst, none := from(w.output, w.dst), simd.ByteMatrix{}
		if m.Table = w.first.table; m.Table != nil {
			apply(w.set.Lookup, dst, dst, none)
		}
		if w.sum != nil {
			residual := from(w.addend, w.residual)
			if w.shift != 0 {
				w.flipped = slices.Grow(w.flipped[:0], pixels*columns+simd.Slack)[:pixels*columns]
				apply(w.set.Copy, simd.ByteMatrix{Data: w.flipped, Stride: columns}, residual, none)
				residual = simd.ByteMatrix{Data: w.flipped, Stride: columns}
			}
			m.P, m.Q, m.R, m.Rounding = w.sum.Scale, w.sum.ResidualScale, w.sum.Offset, w.second.rounding
			apply(w.set.Add, dst, dst, residual)
		}
		if m.Table = w.second.table; m.Table != nil {
			apply(w.set.Lookup, dst, dst, none)
		}
		if w.shift != 0 {
			apply(w.set.Copy, dst, dst, none)
		}
	}
}
