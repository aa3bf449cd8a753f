package main

const (
	rowSize     = 2 * word // of simd.Row
	lineSize    = 64
	linesAhead  = 12
	blocksAhead = 3
	tileFrame   = maxLocals*word + 32

	// busySums is how many independent sums it takes to hide a multiply-add's latency.
	busySums = 8
)

// tile writes the microkernels; simd.Tile says what they compute. Sums fill the
// first vector registers, and one row of B the next.
type tile struct {
	*kernel
	rows, vectors, unroll int
	// group is 0 for a dense kernel. In a depthwise one it is the lanes that mix.
	group int
	// strided marks a dense kernel whose rows of B lie DepthStep apart.
	strided bool

	row   []gpr // the start of each row in A
	index gpr   // how far along those rows the kernel is
	b     gpr
	count gpr
	ahead gpr // the address to prefetch, or in a strided kernel the step in B

	table  addr // the tile's simd.Rows
	column addr // where the block starts in the output's rows
}

// partials is how many registers collect each sum.
func (t *tile) partials() int {
	if t.group > 0 {
		return t.group
	}
	n := 1
	for n < t.unroll && n*t.rows*t.vectors < busySums && 2*n*t.rows*t.vectors <= 12 {
		n *= 2
	}
	return n
}

func (t *tile) partial(r, v, i int) vec { return vec((i*t.rows+r)*t.vectors + v) }
func (t *tile) sum(r, v int) vec        { return t.partial(r, v, 0) }
func (t *tile) weight(v int) vec        { return t.partial(0, v, t.partials()) }
func (t *tile) spare() vec              { return t.weight(t.vectors) }

func (t *tile) write() {
	t.index, t.b, t.count, t.ahead = t.register(), t.register(), t.register(), t.register()
	for range t.rows {
		t.row = append(t.row, t.register())
	}
	t.prepareTail(t.field("Tail"), afterLocals)
	if t.strided {
		t.get(t.ahead, t.field("DepthStep"))
	} else {
		t.get(t.ahead, t.field("Ahead"))
	}
	t.table = t.local(t.field("Rows"))
	accumulate := t.prepareLoops()
	t.repeat("tile", t.field("Tiles"), func() {
		t.get(t.count, t.table)
		t.get(t.b, t.field("A"))
		for r, row := range t.row {
			t.get(tmp, t.count.at(r*rowSize))
			t.point(row, addr{base: t.b, index: tmp})
		}
		t.set(t.index, 0)
		t.column = t.save(t.index)
		index, b := t.save(t.index), t.local(t.field("B"))
		t.repeat("block", t.field("Blocks.Count"), func() {
			t.prefetchStreams(t.field("Streams"))
			t.startSums()
			t.get(t.index, index)
			t.get(t.b, b)
			accumulate()
			t.storeSums()

			t.get(t.index, index)
			t.get(t.b, b)
			t.step(t.field("Blocks.A"), t.field("Blocks.B"))
			t.put(index, t.index)
			t.put(b, t.b)
			t.get(t.count, t.column)
			t.get(tmp, t.field("BlockC"))
			t.add(t.count, tmp)
			t.put(t.column, t.count)
		})
		t.increase(t.table, t.rows*rowSize)
	})
	if !t.strided {
		t.put(t.field("Ahead"), t.ahead)
	}
}

// step moves on in A and B by the words at a and b.
func (t *tile) step(a, b addr) {
	t.get(tmp, a)
	t.add(t.index, tmp)
	t.advance(t.b, b)
}

// remainder returns a local that holds the step at total, less count times the step in t.b.
func (t *tile) remainder(total, count string) addr {
	t.get(tmp, t.field(count))
	t.mul(t.b, tmp)
	t.get(t.index, t.field(total))
	t.sub(t.index, t.b)
	return t.save(t.index)
}

// prepareLoops works out what is left of each loop's steps once its body has
// run, and returns the function that emits the loops.
func (t *tile) prepareLoops() (accumulate func()) {
	t.get(t.b, t.field("Inner.A"))
	outerA := t.remainder("Outer.A", "Inner.Count")
	t.get(t.b, t.field("Inner.B"))
	outerB := t.remainder("Outer.B", "Inner.Count")
	inner := func() { t.eachTap(t.groupedTap) }
	switch t.group {
	case 0:
		t.set(t.b, 1)
		innerA := t.remainder("Inner.A", "Depth")
		if t.set(t.b, t.vectors*t.lanes); t.strided {
			t.get(t.b, t.field("DepthStep"))
		}
		innerB := t.remainder("Inner.B", "Depth")
		inner = func() {
			t.repeat("Inner", t.field("Inner.Count"), func() {
				t.depth()
				t.step(innerA, innerB)
			})
		}
	case 1:
		inner = func() { t.eachTap(t.depthwiseTap) }
	}
	return func() {
		t.ifSet(t.field("Outer.Count"), func() {
			t.repeat("Outer", t.field("Outer.Count"), func() {
				inner()
				t.step(outerA, outerB)
			})
			t.addPartials()
		})
	}
}

// eachSum visits every sum with its place in the named simd.Matrix.
func (t *tile) eachSum(matrix string, visit func(access, vec, addr)) {
	t.get(t.count, t.table)
	t.get(t.b, t.field(matrix+".Data"))
	t.advance(t.b, t.column)
	t.withTail(t.field("Tail"), afterLocals, func(last access) {
		t.get(tmp, t.field(matrix+".Stride"))
		for r := range t.rows {
			t.get(t.index, t.count.at(r*rowSize+word))
			t.mul(t.index, tmp)
			for v := range t.vectors {
				visit(t.accessTo(v, last), t.sum(r, v), addr{t.b, t.index, v * t.vectorSize()})
			}
		}
	})
}

func (t *tile) accessTo(v int, last access) access {
	if v == t.vectors-1 {
		return last
	}
	return t.machine
}

// startSums loads the sums' starting values.
func (t *tile) startSums() {
	before := func(start string) func(string) {
		return func(label string) { t.jumpIfLess(tmp, t.constant(start), label) }
	}
	resume := func() { t.eachSum("Output.C", func(via access, sum vec, a addr) { via.load(sum, a) }) }
	t.get(tmp, t.field("Start"))
	t.get(t.b, t.field("Bias"))
	t.either(before("FromOutput"), func() {
		if t.group > 0 {
			resume()
		} else {
			t.either(before("FromRowBias"), t.loadRowBias, resume)
		}
	}, t.loadColumnBias)
	for v := t.partial(0, 0, 1); v < t.weight(0); v++ {
		t.zero(v)
	}
}

func (t *tile) loadColumnBias() {
	t.advance(t.b, t.column)
	t.withTail(t.field("Tail"), afterLocals, func(last access) {
		for v := range t.vectors {
			t.accessTo(v, last).load(t.sum(0, v), t.b.at(v*t.vectorSize()))
		}
	})
	for r := 1; r < t.rows; r++ {
		for v := range t.vectors {
			t.copyVec(t.sum(r, v), t.sum(0, v))
		}
	}
}

func (t *tile) loadRowBias() {
	t.get(t.count, t.table)
	for r := range t.rows {
		t.get(t.index, t.count.at(r*rowSize+word))
		t.broadcast(t.sum(r, 0), addr{base: t.b, index: t.index})
		for v := 1; v < t.vectors; v++ {
			t.copyVec(t.sum(r, v), t.sum(r, 0))
		}
	}
}

// addPartials folds each sum's registers into its first. In a kernel for groups,
// register i has collected in lane x what belongs in lane x^i.
func (t *tile) addPartials() {
	for distance := t.partials() / 2; distance > 0; distance /= 2 {
		for sum := range t.partial(0, 0, distance) {
			other := sum + t.partial(0, 0, distance)
			if t.group > 0 {
				t.swapLanes(other, distance)
			}
			t.addVec(sum, sum, other)
		}
	}
}

func (t *tile) storeSums() {
	t.ifSet(t.field("Output.Residual.Data"), func() {
		t.eachSum("Output.Residual", func(via access, sum vec, a addr) {
			via.load(t.weight(0), a)
			t.addVec(sum, sum, t.weight(0))
		})
	})
	t.activate(t.field("Output.Activation"), t.rows*t.vectors)
	t.eachSum("Output.C", func(via access, sum vec, a addr) { via.store(a, sum) })
}

// depth emits the dense kernel's innermost loop: unrolled, then singly.
func (t *tile) depth() {
	t.get(t.count, t.field("Depth"))
	t.get(tmp, t.field("AheadStep"))
	t.point(t.count, t.count.at(1-t.unroll))
	t.ifAtLeast(t.count, 1, func() {
		top := t.newLabel("unrolled")
		t.label(top)
		t.outerProducts(t.unroll)
		t.countDown(t.count, t.unroll, top)
	})
	if t.unroll > 1 {
		t.point(t.count, t.count.at(t.unroll-1))
		t.ifAtLeast(t.count, 1, func() { t.loop("single", t.count, func() { t.outerProducts(1) }) })
	}
}

func (t *tile) outerProducts(n int) {
	for k := range n {
		if t.strided {
			t.nextStridedRow()
		} else {
			t.nextPackedRow(k)
		}
		for r, row := range t.row {
			t.loadScalar(t.spare(), addr{row, t.index, k * floatSize})
			for v := range t.vectors {
				t.mulAddScalar(t.partial(r, v, k%t.partials()), t.weight(v), t.spare())
			}
		}
	}
	t.point(t.index, t.index.at(n))
	if !t.strided {
		t.point(t.b, t.b.at(n*t.vectors*t.vectorSize()))
	}
}

func (t *tile) nextPackedRow(k int) {
	t.loadWeights(k)
	// At a line a vector, the processor's own prefetching falls behind.
	for v := 0; t.vectorSize() == lineSize && t.vectors > 1 && v < t.vectors; v++ {
		t.prefetch(t.b.at((k*t.vectors+v+linesAhead)*lineSize), 1)
	}
	if (k+1)*t.vectors/4 > k*t.vectors/4 {
		t.prefetch(t.ahead.at(0), 2)
		t.add(t.ahead, tmp)
	}
}

// nextStridedRow also prefetches the row for a later block, as the rows are more
// streams than the processor can follow.
func (t *tile) nextStridedRow() {
	t.loadWeights(0)
	size := t.vectors * t.vectorSize()
	for line := 0; line < size; line += lineSize {
		t.prefetch(t.b.at(blocksAhead*size+line), 1)
	}
	t.point(t.b, addr{base: t.b, index: t.ahead})
}

func (t *tile) loadWeights(k int) {
	for v := range t.vectors {
		t.load(t.weight(v), t.b.at((k*t.vectors+v)*t.vectorSize()))
	}
}
