package kernels

// This file decides how a direct convolution is divided: into tasks, into passes
// over parts of the kernel, and into chunks of input channels.

func newBlocked(p problem) algorithm {
	p = p.simplified()
	acrossGroups := p.groups > 1 && p.cin == p.cout && p.set.Depthwise[p.cin] != nil
	switch {
	case p.skipsZeros():
		return newSparse(p)
	case p.suitsPlanes(acrossGroups):
		return newDirectPlanar(p)
	case acrossGroups:
		return newDepthwiseTiles(p)
	}
	f := p.denseFilter(p.groups, p.cin, p.cout, p.taps())
	d := &direct{problem: p, panels: f.panels, stagedDepth: p.cin}

	parts, area := newPartition(len(f.panels), 1, len(f.panels)), p.inputsPerOutput()
	if p.planarIn {
		parts = newPartition(len(f.panels), len(f.panels)/p.groups, d.tileWidth()/p.cout)
	} else if p.taps() == 1 { // the pixels that a stride skips never enter the cache
		area = 1
	}
	inputs, _ := f.maxChannels(parts)
	d.grid = d.windows(p.banded(p.directPixels(inputs*area, p.taps()/area)), parts)

	if p.planarIn && !p.isStageable(p.maxInputPixels(d.grid.largest())*inputs) {
		d.stageInChunks(f)
	} else {
		byTap := d.isFragmented()
		d.splitKernel(f, byTap, byTap)
	}
	chunk := min(p.depthChunk(p.cin, d.passes[0].taps(), d.tileWidth()), d.stagedDepth)
	d.stagedDepth = min(roundUp(d.stagedDepth, chunk), p.cin)
	for i := range d.passes {
		d.passes[i].filter.chunk = chunk
	}
	return d.share()
}

// newDepthwiseTiles uses the kernel whose vectors run across groups.
func newDepthwiseTiles(p problem) algorithm {
	f := depthwiseFilter(&p)
	d := &direct{problem: p, panels: f.panels, passes: []pass{{p, f}}, stagedDepth: p.cin}
	pixels, channels := usualPixels, p.outputs()
	if p.planarIn || p.planarOut {
		pixels, channels = p.stagedDepthwise(&p)
	}
	d.grid = d.windows(pixels, newPartition(len(f.panels), 1, ceilDiv(channels, f.panels[0].width)))
	return d.share()
}

// windows makes a grid with about the given number of pixels in each phase of a window.
func (d *direct) windows(pixels int, parts partition) grid {
	down, across := d.y.upsampling, d.x.upsampling
	minRows := down
	if d.planarIn {
		minRows *= stagedRows(&d.y)
	}
	return newGrid(&d.problem, 1, 1, min(max(pixels, 1)*down*across, maxPixels), minRows, parts)
}

// stageInChunks is for a planar layer whose windows read too much to stage at
// once: one with many channels, or a wide dilation.
func (d *direct) stageInChunks(f filter) {
	perGroup := len(d.panels) / d.groups
	perPart := clamp(d.accumulatedChannels()/d.tileWidth(), 1, perGroup)
	parts := partition{len(d.panels), 1, d.groups * ceilDiv(perGroup, perPart)} // each lies within a group
	_, outputs := f.maxChannels(parts)
	d.grid = d.windows(d.accumulatedPixels(outputs)/d.inputsPerOutput(), parts)

	window, byTap := d.grid.largest(), d.isFragmented()
	d.splitKernel(f, byTap || d.y.isSparse(window.rows.len()), byTap || d.x.isSparse(window.cols.len()))
	d.stagedByPass = true
	d.stagedDepth = min(d.stagedChunk(d.cin, d.passes[0].maxInputPixels(window)), d.cin)
}

// isFragmented reports whether most pixels of a window lie near an edge, as on a tiny map.
func (d *direct) isFragmented() bool {
	segments := func(a *axis, out span) (n int) {
		for range a.segments(out.clip(a.out)) {
			n++
		}
		return n
	}
	window := d.grid.largest()
	return d.y.upsampling*d.x.upsampling == 1 &&
		repaysPasses(segments(&d.y, window.rows)*segments(&d.x, window.cols), window.pixels(), d.cin, d.cout)
}

// isSparse reports whether, for n adjacent outputs, the taps read less than lies between them.
func (a *axis) isSparse(n int) bool { return a.dilation > n*a.stride && a.in > a.taps*n*a.stride }

// splitKernel makes a pass for each row of taps, each column, each tap or, usually, all.
func (d *direct) splitKernel(f filter, rows, cols bool) {
	down, across := d.y.taps, d.x.taps
	if rows {
		down = 1
	}
	if cols {
		across = 1
	}
	f.taps = down * across
	for y := 0; y < d.y.taps; y += down {
		for x := 0; x < d.x.taps; x += across {
			d.passes = append(d.passes, pass{d.only(span{y, y + down}, span{x, x + across}), f})
		}
	}
}

// share divides the grid among the threads, and sizes what depends on it.
func (d *direct) share() *direct {
	d.grid = d.grid.share(d.threads, d.sharesByChannels())
	d.grid.refine(&d.grid.parts, d.threads, 1)
	f := &d.passes[0].filter
	inputs, outputs := f.maxChannels(d.grid.parts)
	d.blockChannels = d.caches.blockChannels(f.depth * f.taps)
	if d.planarIn {
		d.inRoom = stagedRoom(inputs - d.cin + d.stagedDepth)
	}
	if d.planarOut {
		if d.stagedByBlock = !d.accumulates() && !f.depthwise; d.stagedByBlock {
			outputs = d.panels[0].width
			d.blockChannels = min(d.blockChannels, outputs)
		}
		d.outRoom = oddLines(outputs)
	}
	return d
}

// accumulates reports whether the outputs are visited more than once.
func (d *direct) accumulates() bool { return len(d.passes) > 1 || d.stagedDepth < d.cin }

// stager returns the convolution whose input is staged for a pass.
func (d *direct) stager(p *pass) *problem {
	if d.stagedByPass {
		return &p.problem
	}
	return &d.problem
}

func (d *direct) cost() cost {
	window, first := d.grid.largest(), &d.passes[0]
	scratch := first.regionScratch(window)
	scratch.in, scratch.out = d.stager(first).maxInputPixels(window)*d.inRoom, window.pixels()*d.outRoom
	return cost{d.grid, len(d.passes) * first.filter.size(), scratch}
}

func (d *direct) pack(weights []float32) {
	for i := range d.passes {
		p := &d.passes[i]
		p.filter.pack(&p.problem, weights)
	}
}
