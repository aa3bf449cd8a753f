package main

import "slices"

// transform writes a Winograd kernel; see simd.Transform. The matrix is known
// here, so zeros cost nothing and ones no multiplication.
type transform struct {
	*kernel
	matrix [][]float64

	p, step, first, end gpr // walk along a line
	values              gpr // points to the matrix at run time
	offset              gpr // of the present vector
	line                map[string]gpr
}

// A line is loaded into the eight registers from loaded on. The results of the
// output transform collect in those before, where the activation expects them.
const (
	loaded vec = 7
	factor vec = 15
)

// term is a register times an element of the matrix.
type term struct {
	v        vec
	row, col int
}

func (t *transform) setUp(operands ...string) {
	t.p, t.step, t.first, t.end = t.register(), t.register(), t.register(), t.register()
	t.values, t.offset, t.line = t.register(), t.register(), map[string]gpr{}
	for _, name := range operands {
		t.line[name] = t.register()
		t.get(t.line[name], t.field(name+".Data"))
	}
	t.get(t.values, t.field("Matrix"))
	t.get(t.first, t.field("First"))
	t.get(t.end, t.field("End"))
}

// eachVector emits the loops around body, which step the named operands' lines.
func (t *transform) eachVector(operands []string, body func()) {
	locals, left := t.locals, t.register()
	t.repeat("Outer", t.field("Outer"), func() {
		var starts []addr
		for _, name := range operands {
			starts = append(starts, t.save(t.line[name]))
		}
		t.repeat("Inner", t.field("Inner"), func() {
			t.set(t.offset, 0)
			t.get(left, t.field("Vectors"))
			t.loop("vector", left, func() {
				body()
				t.point(t.offset, t.offset.at(t.lanes))
			})
			for _, name := range operands {
				t.advance(t.line[name], t.field(name+".Inner"))
			}
		})
		for i, name := range operands {
			t.get(t.line[name], starts[i])
			t.advance(t.line[name], t.field(name+".Outer"))
		}
	})
	t.locals, t.nextReg = locals, t.nextReg-1
}

// seek points p and step at the present vector of an operand's line.
func (t *transform) seek(operand string) {
	t.point(t.p, addr{base: t.line[operand], index: t.offset})
	t.get(t.step, t.field(operand+".Step"))
}

func (t *transform) loadLine() {
	t.seek("Src")
	t.walk(t.p, t.p, t.step, len(t.matrix[0]), func(i int, a addr) { t.load(loaded+vec(i), a) })
}

// loadPaddedLine loads zeros for the elements that don't exist.
func (t *transform) loadPaddedLine() {
	t.seek("Src")
	for i := range t.matrix {
		next := t.newLabel("element")
		t.zero(loaded + vec(i))
		t.jumpIfMore(t.first, i, next)
		t.jumpIfLess(t.end, i+1, next)
		t.load(loaded+vec(i), t.p.at(0))
		t.point(t.p, addr{base: t.p, index: t.step})
		t.label(next)
	}
}

func (t *transform) writeIn() {
	operands := []string{"Src", "Dst"}
	t.setUp(operands...)
	with := func(load func()) func() {
		return func() {
			t.eachVector(operands, func() {
				load()
				t.seek("Dst")
				t.multiplyIn(func(v vec) {
					t.store(t.p.at(0), v)
					t.point(t.p, addr{base: t.p, index: t.step})
				})
			})
		}
	}
	t.either(func(padded string) {
		t.jumpIfMore(t.first, 0, padded)
		t.jumpIfLess(t.end, len(t.matrix), padded)
	}, with(t.loadLine), with(t.loadPaddedLine))
}

// multiplyIn hands over each element of the product in order. Opposite points
// give rows that differ only in alternate signs, which halves the work.
func (t *transform) multiplyIn(emit func(vec)) {
	const result, evenSum, oddSum vec = 0, 1, 2
	last := len(t.matrix) - 1
	alternate := func(row, first int) (terms []term) {
		for j := first; j <= last; j += 2 {
			terms = append(terms, term{loaded + vec(j), row, j})
		}
		return terms
	}
	emit(t.dot(result, alternate(0, 0)))
	for i := 1; i < last; i += 2 {
		even, odd := t.dot(evenSum, alternate(i, 0)), t.dot(oddSum, alternate(i, 1))
		t.addVec(result, even, odd)
		emit(result)
		t.subVec(result, even, odd)
		emit(result)
	}
	if last > 0 {
		emit(t.dot(result, alternate(last, 1)))
	}
}

func (t *transform) writeOut() {
	operands := []string{"Src", "Dst", "Residual"}
	t.setUp(operands...)
	eachResult := func(operand string, visit func(i int, a addr)) {
		t.seek(operand)
		t.walkUpTo(t.p, t.step, len(t.matrix), t.end, visit)
	}
	t.eachVector(operands, func() {
		t.loadLine()
		t.multiplyOut()
		t.ifSet(t.field("Residual.Data"), func() {
			eachResult("Residual", func(i int, a addr) {
				t.load(factor, a)
				t.addVec(vec(i), vec(i), factor)
			})
		})
		t.activate(t.field("Activation"), len(t.matrix))
		eachResult("Dst", func(i int, a addr) { t.store(a, vec(i)) })
	})
}

// multiplyOut leaves the product in the first registers. Opposite points give
// columns that differ only in alternate signs, so each result needs either the
// sum or the difference of a pair.
func (t *transform) multiplyOut() {
	last := len(t.matrix[0]) - 1
	// A pair's sum replaces its first element, and its difference the element before.
	before := func(j int) vec { return loaded + vec(j) - 1 }
	first := loaded
	if last > 0 {
		first = loaded - 1
		t.copyVec(first, loaded)
	}
	for j := 1; j < last; j += 2 {
		t.subVec(before(j), loaded+vec(j), loaded+vec(j)+1)
		t.addVec(loaded+vec(j), loaded+vec(j), loaded+vec(j)+1)
	}
	for i := range t.matrix {
		terms := []term{{first, i, 0}}
		for j := 1; j < last; j += 2 {
			terms = append(terms, term{[]vec{loaded + vec(j), before(j)}[i%2], i, j})
		}
		if last > 0 {
			terms = append(terms, term{loaded + vec(last), i, last})
		}
		if v := t.dot(vec(i), terms); v != vec(i) {
			t.copyVec(vec(i), v)
		}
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
