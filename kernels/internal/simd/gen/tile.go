package main

const (
	rowSize    = 2 * word // of simd.Row
	lineSize   = 64
	linesAhead = 12
	tileFrame  = maxLocals*word + 32
)

// tile writes the multiplying kernels; simd.Tile says what they compute. Sums
// fill the first rows*vectors vector registers, and one row of B the next.
type tile struct {
	*kernel
	rows, vectors, unroll int
	// group is 0 for a dense kernel. In a depthwise one it is the lanes that mix.
	group int

	row   []gpr // the start of each row in A
	index gpr   // how far along those rows the kernel is
	b     gpr
	count gpr
	ahead gpr
}

func (t *tile) sum(r, v int) vec { return vec(r*max(t.vectors, t.group) + v) }
func (t *tile) weight(v int) vec { return t.sum(t.rows, v) }
func (t *tile) spare() vec       { return t.weight(t.vectors) }

func (t *tile) write() {
	t.index, t.b, t.count, t.ahead = t.register(), t.register(), t.register(), t.register()
	for range t.rows {
		t.row = append(t.row, t.register())
	}
	t.prepareTail(t.field("Tail"), afterLocals)
	t.get(t.ahead, t.field("Ahead"))
	table, start := t.local(t.field("Rows")), t.local(t.field("Start"))
	t.repeat("tile", t.field("Tiles"), func() {
		t.get(t.count, table)
		t.get(t.b, t.field("A"))
		for r, row := range t.row {
			t.get(tmp, t.count.at(r*rowSize))
			t.point(row, addr{base: t.b, index: tmp})
		}
		t.set(t.index, 0)
		t.get(t.b, t.field("B"))
		column := t.save(t.index)
		t.stepping("Blocks", func(here position) {
			t.startSums(table, column, start)
			t.resume(here)
			t.accumulate()
			t.storeSums(table, column)
			t.get(t.count, t.field("BlockC"))
			t.increase(column, t.count)
		})
		t.set(t.count, t.rows*rowSize)
		t.increase(table, t.count)
		t.set(t.count, t.rows*floatSize)
		t.increase(start, t.count)
	})
	t.put(t.field("Ahead"), t.ahead)
}

func (t *tile) increase(a addr, by gpr) {
	t.get(tmp, a)
	t.add(tmp, by)
	t.put(a, tmp)
}

// position is where index and b stood at the top of a loop.
type position struct{ index, b addr }

func (t *tile) resume(p position) {
	t.get(t.index, p.index)
	t.get(t.b, p.b)
}

// stepping emits the simd.Loop with the given name. Its body may change index and b.
func (t *tile) stepping(name string, body func(position)) {
	here := position{t.save(t.index), t.save(t.b)}
	t.repeat(name, t.field(name+".Count"), func() {
		body(here)
		t.resume(here)
		t.step(name)
		t.put(here.index, t.index)
		t.put(here.b, t.b)
	})
}

func (t *tile) step(loop string) {
	t.get(tmp, t.field(loop+".A"))
	t.add(t.index, tmp)
	t.advance(t.b, t.field(loop+".B"))
}

// eachSum visits every sum with its place in the named slice. If masked, each
// row's offset is first masked by Resume.
func (t *tile) eachSum(slice string, masked bool, table, column addr, visit func(access, vec, addr)) {
	t.get(t.count, table)
	t.get(t.b, t.field(slice))
	t.advance(t.b, column)
	t.withTail(t.field("Tail"), afterLocals, func(last access) {
		if masked {
			t.get(tmp, t.field("Resume"))
		}
		for r := range t.rows {
			t.get(t.index, t.count.at(r*rowSize+word))
			if masked {
				t.and(t.index, tmp)
			}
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
func (t *tile) startSums(table, column, start addr) {
	perColumn, begun := t.newLabel("perColumn"), t.newLabel("begun")
	if t.group == 0 {
		t.get(tmp, t.field("PerRow"))
		t.jumpIfLess(tmp, 1, perColumn)
		t.get(tmp, start)
		for r := range t.rows {
			t.loadScalar(t.spare(), tmp.at(r*floatSize))
			for v := range t.vectors {
				t.spread(t.sum(r, v), t.spare())
			}
		}
		t.jump(begun)
		t.label(perColumn)
	}
	t.eachSum("Start", true, table, column, func(via access, sum vec, a addr) { via.load(sum, a) })
	t.label(begun)
	t.clearOtherSums()
}

func (t *tile) storeSums(table, column addr) {
	t.eachSum("C", false, table, column, func(via access, sum vec, a addr) { via.store(a, sum) })
}

func (t *tile) accumulate() {
	done := t.newLabel("summed")
	t.get(tmp, t.field("Outer.Count"))
	t.jumpIfLess(tmp, 1, done)
	t.stepping("Outer", func(position) {
		switch t.group {
		case 0:
			t.stepping("Inner", func(position) { t.depth() })
		case 1:
			t.eachTap(t.depthwiseTap)
		default:
			t.eachTap(t.groupedTap)
		}
	})
	t.mixLanes()
	t.label(done)
}

// depth emits the dense kernel's innermost loop: unrolled, then singly.
func (t *tile) depth() {
	unrolled, rest, done := t.newLabel("unrolled"), t.newLabel("rest"), t.newLabel("deep")
	t.get(t.count, t.field("Depth"))
	t.get(tmp, t.field("AheadStep"))
	t.point(t.count, t.count.at(1-t.unroll))
	t.jumpIfLess(t.count, 1, rest)
	t.label(unrolled)
	t.outerProducts(t.unroll)
	t.countDown(t.count, t.unroll, unrolled)
	t.label(rest)
	if t.unroll > 1 {
		t.point(t.count, t.count.at(t.unroll-1))
		t.jumpIfLess(t.count, 1, done)
		t.loop("single", t.count, func() { t.outerProducts(1) })
		t.label(done)
	}
}

func (t *tile) outerProducts(n int) {
	for k := range n {
		t.loadWeights(k)
		// At a line a vector, the processor's own prefetching falls behind.
		for v := 0; t.vectorSize() == lineSize && t.vectors > 1 && v < t.vectors; v++ {
			t.prefetch(t.b.at((k*t.vectors+v+linesAhead)*lineSize), 1)
		}
		if (k+1)*t.vectors/4 > k*t.vectors/4 {
			t.prefetch(t.ahead.at(0), 2)
			t.add(t.ahead, tmp)
		}
		for r, row := range t.row {
			t.loadScalar(t.spare(), addr{row, t.index, k * floatSize})
			for v := range t.vectors {
				t.mulAddScalar(t.sum(r, v), t.weight(v), t.spare())
			}
		}
	}
	t.point(t.index, t.index.at(n))
	t.point(t.b, t.b.at(n*t.vectors*t.vectorSize()))
}

func (t *tile) loadWeights(k int) {
	for v := range t.vectors {
		t.load(t.weight(v), t.b.at((k*t.vectors+v)*t.vectorSize()))
	}
}
