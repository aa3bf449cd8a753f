package main

import "slices"

// transform writes a Winograd kernel; see simd.Transform. One column of the
// tile is in the first vector registers at a time. The matrix is known here, so
// zeros cost nothing and ones no multiplication.
type transform struct {
	*kernel
	matrix [][]float64
	values gpr // points to the matrix at run time
}

const (
	evenSum vec = 8 + iota
	oddSum
	result
	factor
)

// transformFrame is room for a tile between the two passes, and for aligning it.
func transformFrame(lanes int) int { return maxLocals*word + (8*8+1)*lanes*floatSize }

func (t *transform) write() {
	rows, cols, size := len(t.matrix), len(t.matrix[0]), t.vectorSize()
	half, src, dst, vectors := t.register(), t.register(), t.register(), t.register()
	line, step, p, h, left := t.register(), t.register(), t.register(), t.register(), t.register()
	t.values = t.register()
	t.get(t.values, t.field("Matrix"))
	t.point(half, afterLocals.plus(size-1))
	t.set(tmp, -size)
	t.and(half, tmp)

	srcTile, dstTile := t.local(t.field("Src.Data")), t.local(t.field("Dst.Data"))
	t.repeat("tile", t.field("Tiles"), func() {
		t.get(src, srcTile)
		t.get(dst, dstTile)
		t.get(vectors, t.field("Vectors"))
		t.loop("vector", vectors, func() {
			t.point(line, src.at(0))
			t.point(h, half.at(0))
			t.get(step, t.field("Src.Row"))
			t.set(left, cols)
			t.loop("column", left, func() {
				t.walk(p, line, step, cols, func(i int, a addr) { t.load(vec(i), a) })
				t.multiply(func(i int, v vec) { t.store(h.at(i*cols*size), v) })
				t.advance(line, t.field("Src.Col"))
				t.point(h, h.at(size))
			})

			t.point(line, dst.at(0))
			t.point(h, half.at(0))
			t.get(step, t.field("Dst.Col"))
			t.set(left, rows)
			t.loop("row", left, func() {
				for j := range cols {
					t.load(vec(j), h.at(j*size))
				}
				t.point(p, line.at(0))
				t.multiply(func(_ int, v vec) {
					t.store(p.at(0), v)
					t.point(p, addr{base: p, index: step})
				})
				t.advance(line, t.field("Dst.Row"))
				t.point(h, h.at(cols*size))
			})
			t.point(src, src.at(size))
			t.point(dst, dst.at(size))
		})
		t.nextTile(p, srcTile, "Src.Next")
		t.nextTile(p, dstTile, "Dst.Next")
	})
}

func (t *transform) nextTile(p gpr, tile addr, step string) {
	t.get(p, tile)
	t.advance(p, t.field(step))
	t.put(tile, p)
}

// term is a register times an element of the matrix.
type term struct {
	v        vec
	row, col int
}

// multiply emits the matrix times the loaded column, handing over each element
// of the product in order. Opposite points give rows (going in) or columns
// (coming out) that differ only in alternate signs, which halves the work.
func (t *transform) multiply(emit func(i int, v vec)) {
	if len(t.matrix) == len(t.matrix[0]) {
		t.multiplyIn(emit)
	} else {
		t.multiplyOut(emit)
	}
}

func (t *transform) multiplyIn(emit func(int, vec)) {
	last := len(t.matrix) - 1
	alternate := func(row, first int) (terms []term) {
		for j := first; j <= last; j += 2 {
			terms = append(terms, term{vec(j), row, j})
		}
		return terms
	}
	emit(0, t.dot(result, alternate(0, 0)))
	for i := 1; i < last; i += 2 {
		even, odd := t.dot(evenSum, alternate(i, 0)), t.dot(oddSum, alternate(i, 1))
		t.addVec(result, even, odd)
		emit(i, result)
		t.subVec(result, even, odd)
		emit(i+1, result)
	}
	emit(last, t.dot(result, alternate(last, 1)))
}

func (t *transform) multiplyOut(emit func(int, vec)) {
	last := len(t.matrix[0]) - 1
	// Pair j's sum replaces its first element; its difference goes to a register
	// beyond those that dot needs.
	difference := func(j int) vec { return factor + 1 + vec(j/2) }
	for j := 1; j < last; j += 2 {
		t.subVec(difference(j), vec(j), vec(j+1))
		t.addVec(vec(j), vec(j), vec(j+1))
	}
	for i := range t.matrix {
		terms := []term{{0, i, 0}, {vec(last), i, last}}
		for j := 1; j < last; j += 2 {
			terms = append(terms, term{[]vec{vec(j), difference(j)}[i%2], i, j})
		}
		emit(i, t.dot(result, terms))
	}
}

// dot sums the terms and returns the register that holds the sum: dst, unless
// there was nothing to compute.
func (t *transform) dot(dst vec, terms []term) vec {
	value := func(x term) float64 { return t.matrix[x.row][x.col] }
	loadFactor := func(x term) { t.loadScalar(factor, t.values.at((x.row*len(t.matrix[0])+x.col)*floatSize)) }
	terms = slices.DeleteFunc(terms, func(x term) bool { return value(x) == 0 })

	first := max(0, slices.IndexFunc(terms, func(x term) bool { return value(x) == 1 }))
	sum := terms[first].v
	if value(terms[first]) != 1 {
		loadFactor(terms[first])
		t.mulScalar(dst, sum, factor)
		sum = dst
	}
	for _, x := range slices.Delete(terms, first, first+1) {
		switch value(x) {
		case 1:
			t.addVec(dst, sum, x.v)
		case -1:
			t.subVec(dst, sum, x.v)
		default:
			if sum != dst {
				t.copyVec(dst, sum)
			}
			loadFactor(x)
			t.mulAddScalar(dst, x.v, factor)
		}
		sum = dst
	}
	return sum
}
