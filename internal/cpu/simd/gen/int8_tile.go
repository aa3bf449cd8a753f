package main

import "fmt"

// int8Tile writes the integer microkernels; simd.Int8Tile says what they compute. Sums fill
// the first vector registers, and one row of B the next.
type int8Tile struct {
	*byteKernel
	product
	rows, vectors int
	depthwise     bool
}

// The subroutine that stores a tile gets its simd.Rows, its first column and its place in C in the last three.
const (
	tileIndex, tileB, tileCount = copyTo, copyFrom, copySize
	tileAhead                   = copySize + 1
	firstRow                    = tileAhead + 1

	finishRows, finishColumn, finishC = firstRow, firstRow + 1, firstRow + 2
)

func finishName(rows, vectors int) string { return fmt.Sprintf("int8Finish%dx%d", rows, vectors) }

func (t *int8Tile) sum(r, v int) vec { return vec(r*t.vectors + v) }
func (t *int8Tile) weight(v int) vec { return t.sum(t.rows, v) }
func (t *int8Tile) input() vec       { return t.weight(t.vectors) }

func (t *int8Tile) write() {
	t.get(tileAhead, t.field("Ahead"))
	table := t.local(t.field("Rows"))
	t.repeat("tile", t.field("Tiles"), func() {
		t.set(tmp, 0)
		column, a, b, c := t.save(tmp), t.local(t.field("A")), t.local(t.field("B")), t.local(t.field("C"))
		var fixes addr
		t.repeat("block", t.field("Blocks"), func() {
			t.startSums(column)
			t.prepareProduct(t.product, t.input()+2)
			t.get(tileCount, table)
			t.get(tileB, a)
			for r := range gpr(t.rows) {
				t.get(firstRow+r, tileCount.at(int(r)*rowSize))
				t.add(firstRow+r, tileB)
			}
			t.get(tileB, b)
			if t.accumulate(); t.product == pairs {
				fixes = t.addExcess(b)
			} else {
				t.put(b, tileB)
			}

			t.get(finishRows, table)
			t.get(finishColumn, column)
			t.get(finishC, c)
			t.call(t.subroutine(finishName(t.rows, t.vectors)))
			t.increaseBy(a, t.field("BlockA"))
			t.increaseBy(c, t.field("BlockC"))
			t.increaseBy(column, t.field("BlockColumns"))
		})
		if t.increase(table, t.rows*rowSize); t.product == pairs {
			t.get(tmp, fixes)
			t.put(t.field("Fixes"), tmp)
		}
	})
	t.put(t.field("Ahead"), tileAhead)
}

func (t *int8Tile) startSums(column addr) {
	t.get(tileB, t.field("Start"))
	t.advance(tileB, column)
	for v := range t.vectors {
		t.load(t.sum(0, v), tileB.at(v*t.vectorSize()))
		for r := 1; r < t.rows; r++ {
			t.copyVec(t.sum(r, v), t.sum(0, v))
		}
	}
}

func (t *int8Tile) accumulate() {
	if t.depthwise { // it does not prefetch, and so has a register for the taps
		t.get(tileAhead, t.field("Taps"))
		t.get(tileCount, t.field("Taps").plus(word))
		t.loop("tap", tileCount, func() {
			t.get(tileIndex, tileAhead.at(0))
			t.point(tileAhead, tileAhead.at(word))
			t.products(1)
		})
		return
	}
	tap, unroll := t.local(t.field("Taps")), t.constant("AheadRows")
	t.repeat("tap", t.field("Taps").plus(word), func() {
		t.get(tmp, tap)
		t.get(tileIndex, tmp.at(0))
		t.increase(tap, word)
		t.get(tmp, t.field("AheadStep"))
		t.get(tileCount, t.field("Depth"))
		t.point(tileCount, tileCount.at(1-unroll))
		t.ifAtLeast(tileCount, 1, func() {
			top := t.newLabel("unrolled")
			t.label(top)
			t.products(unroll)
			t.countDown(tileCount, unroll, top)
		})
		t.point(tileCount, tileCount.at(unroll-1))
		t.ifAtLeast(tileCount, 1, func() { t.loop("single", tileCount, func() { t.products(1) }) })
	})
}

// addExcess moves b from the start of a block to its end. It returns the local that holds the end of the tile's list.
func (t *int8Tile) addExcess(b addr) addr {
	start, again := t.local(b), t.newLabel("excess")
	t.put(b, tileB)
	t.get(tileCount, t.field("Fixes"))
	t.label(again)
	t.get(tileIndex, tileCount.at(0))
	t.get(tmp, tileCount.at(word))
	t.point(tileCount, tileCount.at(2*word))
	t.ifAtLeast(tileIndex, 0, func() {
		t.set(tileB, t.vectors*t.vectorSize())
		t.mul(tileB, tmp)
		t.addFrom(tileB, start)
		t.addFrom(tileIndex, t.field("Excess"))
		t.products(1)
		t.jump(again)
	})
	return t.save(tileCount)
}

// products multiplies by the next n rows of B.
func (t *int8Tile) products(n int) {
	size := t.lanes * t.terms * t.weightSize // of a vector of weights
	row, interval := t.vectors*size, t.constant("AheadBytes")
	for k := range n {
		for v := range t.vectors {
			t.loadWeights(t.weight(v), tileB.at(k*row+v*size), t.product)
			if size == lineSize && t.vectors > 1 && !t.depthwise { // the processor's own prefetching would fall behind
				t.prefetch(tileB.at(k*row+(v+linesAhead)*lineSize), 1)
			}
		}
		if n > 1 && k*row%interval < row {
			t.prefetch(tileAhead.at(0), 2)
			t.add(tileAhead, tmp)
		}
		for r := range t.rows {
			a := addr{firstRow + gpr(r), tileIndex, k * floatSize}
			if !t.depthwise {
				t.broadcastInput(t.input(), a, t.product)
			}
			for v := range t.vectors {
				if t.depthwise {
					t.multiplyFrom(t.sum(r, v), a.plus(v*t.vectorSize()), t.weight(v), t.input(), t.product)
				} else {
					t.multiply(t.sum(r, v), t.input(), t.weight(v), t.input()+1, t.product)
				}
			}
		}
	}
	if t.point(tileB, tileB.at(n*row)); !t.depthwise {
		t.point(tileIndex, tileIndex.at(n))
	}
}

// writeFinish writes the subroutine that stores a tile, which all products share.
func (t *int8Tile) writeFinish() {
	scaled := func(then func(vec)) {
		scale, offset := t.zeroPoint, t.order
		t.get(copyTo, t.field("Scale"))
		t.get(copyFrom, t.field("Offset"))
		for v := range t.vectors {
			t.load(scale, addr{copyTo, finishColumn, v * t.vectorSize()})
			t.load(offset, addr{copyFrom, finishColumn, v * t.vectorSize()})
			for r := range t.rows {
				t.signedToFloat(t.sum(r, v))
				t.scaleAndShift(t.sum(r, v), scale, offset, t.spare)
				then(t.sum(r, v))
			}
		}
	}
	t.get(tmp, t.field("Form"))
	t.jumpIfMore(tmp, t.constant("AsFloats"), "words")
	t.jumpIfMore(tmp, t.constant("AsBytes"), "floats")
	round := func(bounded bool) func() {
		return func() {
			t.broadcast(t.high, t.field("Rounding.High"))
			scaled(func(x vec) {
				if bounded {
					t.minVec(x, t.high, x)
				}
				t.toInt(x)
			})
			t.prepareRounding(t.high)
			for r := range t.rows {
				if t.pack(vectorsFrom(t.sum(r, 0), t.vectors), t.zeroPoint, t.order, t.spare); bounded {
					t.maxBytes(t.sum(r, 0), t.sum(r, 0), t.high)
				}
			}
		}
	}
	t.get(tmp, t.field("Rounding.Unbounded"))
	t.either(func(label string) { t.jumpIfMore(tmp, 0, label) }, round(true), round(false))
	t.storeRows(1, t.vectors*t.lanes)
	t.ret()
	t.label("floats")
	scaled(func(vec) {})
	t.label("words")
	t.storeRows(t.vectors, t.vectors*t.vectorSize())
	t.ret()
}

// storeRows stores the first vectors of each row, which hold so many bytes.
func (t *int8Tile) storeRows(vectors, size int) {
	each := func(store func([]vec)) func() {
		return func() {
			for r := range t.rows {
				t.get(copyTo, finishRows.at(r*rowSize+word))
				t.add(copyTo, finishC)
				store(vectorsFrom(t.sum(r, 0), vectors))
			}
		}
	}
	some := each(func(row []vec) { t.storeSome(row, t.field("Size")) })
	if size < t.vectorSize() && size&(size-1) != 0 {
		some()
		return
	}
	t.get(tmp, t.field("Size"))
	t.point(tmp, tmp.at(-size))
	t.either(func(label string) { t.jumpIfLess(tmp, 0, label) }, each(func(row []vec) { t.storeAll(row, size) }), some)
}

// writeWinogradOut divides by 4, since the weights' transform is doubled on each axis to keep it whole.
func (t *int8Tile) writeWinogradOut() {
	first, second, x := t.high, t.zeroPoint, t.order
	t.get(finishRows, t.field("Rows"))
	t.get(finishC, t.field("C"))
	t.set(finishColumn, 0)
	t.repeat("tile", t.field("Tiles"), func() {
		t.get(tileB, t.field("A"))
		t.addFrom(tileB, finishRows.at(0))
		t.get(tileIndex, t.field("Start"))
		for v := range t.vectors {
			for i := range 4 {
				load := func(dst vec, j int) { t.load(dst, tileB.at(((4*i+j)*t.vectors+v)*t.vectorSize())) }
				load(second, 1)
				load(x, 2)
				t.addInt(first, second, x, 4)
				t.subInt(second, second, x, 4)
				load(x, 0)
				t.addInt(first, first, x, 4)
				load(x, 3)
				t.subInt(second, second, x, 4)
				for column, term := range []vec{first, second} {
					upper, lower := t.sum(3-column, v), t.sum(1-column, v)
					switch i {
					case 0:
						t.copyVec(upper, term)
					case 1:
						t.addInt(upper, upper, term, 4)
						t.copyVec(lower, term)
					case 2:
						t.addInt(upper, upper, term, 4)
						fallthrough
					default:
						t.subInt(lower, lower, term, 4)
					}
				}
			}
			t.load(x, tileIndex.at(v*t.vectorSize()))
			for r := range t.rows {
				t.shiftRight(t.sum(r, v), 2)
				t.addInt(t.sum(r, v), t.sum(r, v), x, 4)
			}
		}
		t.call(t.subroutine(finishName(t.rows, t.vectors)))
		t.point(finishRows, finishRows.at(t.rows*rowSize))
	})
}

// winogradIn writes the kernel for simd.Int8Transform.
func (k *byteKernel) winogradIn() {
	const dst, plane, left = copyTo, copyFrom, copySize
	steps := []struct {
		a, b    int
		combine func(dst, a, b vec, size int)
	}{{0, 2, k.subInt}, {1, 2, k.addInt}, {2, 1, k.subInt}, {1, 3, k.subInt}}
	rows := []gpr{k.register(), k.register(), k.register(), k.register()}
	columns := []gpr{args, k.register(), k.register(), k.register()}
	for j, column := range columns[1:] {
		if k.get(column, k.field("SrcPixel")); j > 0 {
			k.add(column, columns[j])
		}
	}
	k.get(plane, k.field("Plane"))
	table := k.local(k.field("Rows"))
	k.repeat("tile", k.field("Rows").plus(word), func() {
		k.get(left, table)
		k.get(rows[0], k.field("Src"))
		k.addFrom(rows[0], left.at(0))
		k.get(dst, k.field("Dst"))
		k.addFrom(dst, left.at(word))
		k.get(tmp, k.field("SrcRow"))
		for i, row := range rows[1:] {
			k.point(row, addr{base: rows[i], index: tmp})
		}
		k.get(left, k.field("Vectors"))
		k.loop("vector", left, func() {
			k.point(tmp, dst.at(0))
			for _, down := range steps {
				for j, column := range columns {
					k.load(vec(j), addr{base: rows[down.a], index: column})
					k.load(k.spare, addr{base: rows[down.b], index: column})
					down.combine(vec(j), vec(j), k.spare, 2)
				}
				for _, across := range steps {
					across.combine(k.spare, vec(across.a), vec(across.b), 2)
					k.store(tmp.at(0), k.spare)
					k.point(tmp, addr{base: tmp, index: plane})
				}
			}
			for _, r := range append(rows, dst) {
				k.point(r, r.at(k.vectorSize()))
			}
		})
		k.increase(table, rowSize)
	})
}
