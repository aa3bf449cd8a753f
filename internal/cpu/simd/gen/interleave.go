package main

// interleave writes a kernel for simd.Interleave, on vectors of four lanes.
func (k *kernel) interleave(lines int) {
	dst, src, rows, distance := k.register(), k.register(), k.register(), k.register()
	to, from, left, p := k.register(), k.register(), k.register(), k.register()
	quad := func() {
		k.walk(p, from, distance, lines, func(i int, a addr) { k.load(vec(i), a) })
		for i, v := range k.zipLines(lines) {
			k.store(to.at(i*k.vectorSize()), v)
		}
	}
	k.get(dst, k.field("Dst.Data"))
	k.get(src, k.field("Src.Data"))
	k.get(rows, k.field("Rows"))
	k.get(distance, k.field("Distance"))
	k.loop("row", rows, func() {
		k.point(to, dst.at(0))
		k.point(from, src.at(0))
		k.get(left, k.field("Length"))
		k.point(left, left.at(-k.lanes))
		k.ifAtLeast(left, 1, func() {
			top := k.newLabel("quad")
			k.label(top)
			quad()
			k.point(to, to.at(lines*k.vectorSize()))
			k.point(from, from.at(k.vectorSize()))
			k.countDown(left, k.lanes, top)
		})
		// The last quad steps back to end with the line.
		k.point(from, addr{base: from, index: left})
		for range lines {
			k.point(to, addr{base: to, index: left})
		}
		quad()
		k.advance(dst, k.field("Dst.Stride"))
		k.advance(src, k.field("Src.Stride"))
	})
}

// zipLines interleaves the first two or three registers, and returns those that hold the result.
func (k *kernel) zipLines(lines int) []vec {
	const a, b, c, low, high, other vec = 0, 1, 2, 3, 4, 5
	const first, second, third vec = 6, 7, 8
	k.zip(low, a, b, 1, false) // a0 b0 a1 b1
	k.zip(high, a, b, 1, true) // a2 b2 a3 b3
	if lines == 2 {
		return []vec{low, high}
	}
	k.swapLanes(a, 1)
	k.zip(other, c, a, 1, false)
	k.zip(first, low, other, 2, false) // a0 b0 c0 a1
	k.zip(low, c, a, 1, true)
	k.swapLanes(b, 1)
	k.swapLanes(c, 1)
	k.zip(other, b, c, 1, false)
	k.zip(second, other, high, 2, false) // b1 c1 a2 b2
	k.zip(other, b, c, 1, true)
	k.zip(third, low, other, 2, false) // c2 a3 b3 c3
	return []vec{first, second, third}
}

// move writes the kernel for simd.Move, on vectors of four lanes.
func (k *kernel) move() {
	dst, src, rows, left := k.register(), k.register(), k.register(), k.register()
	to, from, toStep, fromStep := k.register(), k.register(), k.register(), k.register()
	read := func(n vec) {
		for v := range n {
			k.loadScalar(v, from.at(0))
			k.point(from, addr{base: from, index: fromStep})
		}
	}
	scatter := func(n vec) {
		k.inGroups(left, int(n), func() {
			read(n)
			for v := range n {
				k.storeScalar(to.at(0), v)
				k.point(to, addr{base: to, index: toStep})
			}
		})
	}
	gather := func() {
		k.inGroups(left, k.lanes, func() {
			read(4)
			k.zip(0, 0, 1, 1, false)
			k.zip(2, 2, 3, 1, false)
			k.zip(0, 0, 2, 2, false)
			k.store(to.at(0), 0)
			k.point(to, to.at(k.vectorSize()))
		})
	}
	k.get(dst, k.field("Dst.Data"))
	k.get(src, k.field("Src.Data"))
	k.get(toStep, k.field("Dst.Step"))
	k.get(fromStep, k.field("Src.Step"))
	k.get(rows, k.field("Rows"))
	k.loop("row", rows, func() {
		k.point(to, dst.at(0))
		k.point(from, src.at(0))
		k.get(left, k.field("Length"))
		k.either(func(label string) { k.jumpIfMore(toStep, 1, label) }, gather, func() { scatter(4) })
		scatter(1)
		k.advance(dst, k.field("Dst.Stride"))
		k.advance(src, k.field("Src.Stride"))
	})
}
