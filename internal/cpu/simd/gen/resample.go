package main

const (
	tapSize = 2 * word // of simd.Tap
	// resampleVectors is how many vectors of a pixel are summed at a time.
	resampleVectors = 4
)

// resample writes a kernel for simd.Resample.
type resample struct {
	*kernel
	maximum bool

	dst, counts, taps gpr // at the present pixel
	column, vectors   gpr // where its next vector starts, and how many whole ones are left
	row, rows         gpr
	tap, tapsLeft     gpr
	src               gpr // at the present row and column
}

func (r *resample) write() {
	for _, p := range []*gpr{&r.dst, &r.counts, &r.taps, &r.column, &r.vectors, &r.row, &r.rows, &r.tap, &r.tapsLeft, &r.src} {
		*p = r.register()
	}
	r.prepareTail(r.field("Columns.Tail"), afterLocals)
	r.get(r.dst, r.field("Dst"))
	r.get(r.counts, r.field("Counts"))
	r.get(r.taps, r.field("Taps"))
	r.repeat("pixel", r.field("Counts").plus(word), func() {
		r.pixel()
		r.advance(r.dst, r.field("DstStep"))
		r.get(r.tap, r.counts.at(0))
		r.set(tmp, tapSize)
		r.mul(r.tap, tmp)
		r.add(r.taps, r.tap)
		r.point(r.counts, r.counts.at(word))
	})
}

func (r *resample) pixel() {
	top, rest, done := r.newLabel("block"), r.newLabel("rest"), r.newLabel("done")
	r.set(r.column, 0)
	r.get(r.vectors, r.field("Columns.Vectors"))
	r.label(top)
	r.jumpIfLess(r.vectors, resampleVectors, rest)
	r.block(resampleVectors, r.machine)
	r.point(r.column, r.column.at(resampleVectors*r.lanes))
	r.point(r.vectors, r.vectors.at(-resampleVectors))
	r.jump(top)
	r.label(rest)
	for whole := range resampleVectors {
		more := r.newLabel("more")
		r.jumpIfMore(r.vectors, whole, more)
		r.lastVector(func(last access) { r.block(vec(whole+1), last) })
		r.jump(done)
		r.label(more)
	}
	r.label(done)
}

// block computes n vectors, of which the last is reached in its own way.
func (r *resample) block(n vec, last access) {
	const rowWeight, weight, spare vec = resampleVectors, resampleVectors + 1, resampleVectors + 2
	each := func(base, index gpr, visit func(access, vec, addr)) {
		for v := range n {
			var via access = r.machine
			if v == n-1 {
				via = last
			}
			visit(via, v, addr{base, index, int(v) * r.vectorSize()})
		}
	}
	addTap := func() {
		r.get(tmp, r.tap.at(0))
		if r.maximum {
			each(r.src, tmp, func(via access, v vec, a addr) {
				via.load(weight, a)
				r.extreme(r.maxVec, v, weight, spare)
			})
			return
		}
		r.broadcast(weight, r.tap.at(word))
		r.mulVec(weight, weight, rowWeight)
		each(r.src, tmp, func(via access, v vec, a addr) { via.mulAdd(v, weight, a, spare) })
	}
	for v := range n {
		r.broadcast(v, r.field("Start"))
	}
	r.get(r.row, r.field("Rows"))
	r.get(r.rows, r.field("Rows").plus(word))
	r.eachTap(r.row, r.rows, func() {
		r.get(r.src, r.field("Src"))
		r.advance(r.src, r.row.at(0))
		r.point(r.src, addr{base: r.src, index: r.column})
		r.broadcast(rowWeight, r.row.at(word))
		r.point(r.tap, r.taps.at(0))
		r.get(r.tapsLeft, r.counts.at(0))
		r.eachTap(r.tap, r.tapsLeft, addTap)
	})
	each(r.dst, r.column, func(via access, v vec, a addr) { via.store(a, v) })
}

// eachTap emits body for so many simd.Taps, perhaps none.
func (r *resample) eachTap(tap, count gpr, body func()) {
	r.ifAtLeast(count, 1, func() {
		r.loop("tap", count, func() {
			body()
			r.point(tap, tap.at(tapSize))
		})
	})
}
