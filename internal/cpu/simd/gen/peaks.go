package main

// peaks writes the kernel for simd.Peaks. Shifting drops the sign, and what is
// left orders as an integer does, with NaN last.
func (k *kernel) peaks() {
	const result, next vec = 0, 1
	dst, src, rows, index, left := k.register(), k.register(), k.register(), k.register(), k.register()
	take := func(via access) {
		via.load(next, addr{base: src, index: index})
		k.shiftLeft(next, 1)
		k.maxUnsigned(result, result, next)
	}
	k.prepareTail(k.field("Columns.Tail"), afterLocals)
	k.get(dst, k.field("Dst"))
	k.get(src, k.field("Src.Data"))
	k.get(rows, k.field("Rows"))
	k.loop("row", rows, func() {
		k.zero(result)
		k.eachWholeVector(index, left, func() { take(k.machine) })
		k.zero(next)
		k.lastVector(take)
		for distance := k.lanes / 2; distance > 0; distance /= 2 {
			k.copyVec(next, result)
			k.swapLanes(next, distance)
			k.maxUnsigned(result, result, next)
		}
		k.storeScalar(dst.at(0), result)
		k.point(dst, dst.at(floatSize))
		k.advance(src, k.field("Src.Stride"))
	})
}
