package main

// The registers of the functions of whole rows, after the spare ones.
const (
	total = firstSpare + 4 + iota // is the first of four, so that no term waits for the last
	_
	_
	_
	outside // has all bits set in the lanes past a row's end
	centre
	inverse
)

func (e *elementwise) rowFunctions() (all []mapping) {
	add := func(name string, operands int, row func()) {
		all = append(all, mapping{function{name, func() func(vec) {
			e.zero(outside)
			e.lastVector(func(last access) { last.load(outside, e.commonAt("Ones")) })
			e.compare(outside, outside, equal, e.value(0, "Zero"))
			return nil
		}}, operands, row})
	}
	add("RowSum", 1, func() {
		e.sum(nil)
		e.storeScalar(e.dst.at(0), total)
	})
	add("RowMax", 1, func() {
		e.largest(func(dst, _, x vec) { e.extreme(e.maxVec, dst, x, firstSpare) })
		e.storeScalar(e.dst.at(0), total)
	})
	add("Softmax", 1, e.softmax)
	add("Normalize", 3, e.normalize)
	return all
}

// fold sets every lane of total to the combination of a row's terms. The term, which may be nil, changes
// register 0, and is told where a whole vector is in dst. Start sets a register to what changes no total.
func (e *elementwise) fold(start func(vec), combine func(dst, a, b vec), term func(at *addr)) {
	const ways = outside - total
	if term == nil {
		term = func(*addr) {}
	}
	group := func(n vec) {
		e.inGroups(e.left, int(n), func() {
			for v := range n {
				e.read(e.machine, 1, int(v)*e.vectorSize())
				term(&addr{e.dst, e.index, int(v) * e.vectorSize()})
				combine(total+v, total+v, 0)
			}
			e.point(e.index, e.index.at(int(n)*e.lanes))
		})
	}
	e.set(e.index, 0)
	e.get(e.left, e.field("Columns.Vectors"))
	start(total)
	e.ifAtLeast(e.left, int(ways), func() {
		for v := total + 1; v < outside; v++ {
			e.copyVec(v, total)
		}
		group(ways)
		combine(total+2, total+2, total+3)
		combine(total, total, total+1)
		combine(total, total, total+2)
	})
	group(1)
	e.lastVector(func(last access) { e.read(last, 1, 0) })
	term(nil)
	start(total + 1)
	e.andVec(total+1, total+1, outside)
	e.andNotVec(total+2, 0, outside)
	e.orVec(total+1, total+1, total+2)
	combine(total, total, total+1)
	for distance := e.lanes / 2; distance > 0; distance /= 2 {
		e.copyVec(total+1, total)
		e.swapLanes(total+1, distance)
		combine(total, total, total+1)
	}
}

func (e *elementwise) sum(term func(at *addr)) { e.fold(e.zero, e.addVec, term) }

func (e *elementwise) largest(pick func(dst, a, b vec)) {
	e.fold(func(v vec) { e.broadcast(v, e.src[0].at(0)) }, pick, nil)
}

// softmax need not keep a NaN in the maximum, as the sum does.
func (e *elementwise) softmax() {
	e.largest(e.maxVec)
	e.copyVec(centre, total)
	e.sum(func(at *addr) {
		e.subVec(0, centre, 0)
		fraction, power := e.expOfMinus(0)
		if e.mulVec(0, fraction, power); at != nil {
			e.store(*at, 0)
		}
	})
	e.divVec(inverse, e.value(0, "One"), total)
	at := addr{base: e.dst, index: e.index}
	e.eachWholeVector(e.index, e.left, func() {
		e.load(total, at)
		e.mulVec(total, total, inverse)
		e.store(at, total)
	})
	e.mulVec(0, 0, inverse)
	e.lastVector(func(last access) { last.store(at, 0) })
}

// normalize finds the mean by the differences from the first element, whose sum rounds less.
func (e *elementwise) normalize() {
	e.broadcast(centre, e.src[0].at(0))
	e.sum(func(*addr) { e.subVec(0, 0, centre) })
	e.mulAddVec(centre, total, e.value(0, "Q"))
	e.sum(func(*addr) {
		e.subVec(0, 0, centre)
		e.mulVec(0, 0, 0)
	})
	variance := e.value(1, "P")
	e.mulAddVec(variance, total, e.value(0, "Q"))
	e.sqrtVec(variance, variance)
	e.divVec(inverse, e.value(0, "One"), variance)
	e.mapRow(func(x vec) {
		e.subVec(total, x, centre)
		e.mulVec(total, total, inverse)
		e.copyVec(x, operandC)
		e.mulAddVec(x, total, operandB)
	})
}
