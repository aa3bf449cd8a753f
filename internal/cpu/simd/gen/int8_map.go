package main

// byteMaps are the kernels for simd.ByteMap, by their fields of simd.Int8Set.
var byteMaps = []struct {
	name  string
	write func(*byteKernel)
}{
	{"Copy", func(k *byteKernel) {
		k.broadcast(k.high, k.field("Flip"))
		k.mapRows(k.vectorSize(), 1, 1, func(a, _ addr) []vec {
			k.load(0, a)
			k.xorVec(0, 0, k.high)
			return []vec{0}
		})
	}},
	{"Widen", func(k *byteKernel) {
		k.broadcast(k.high, k.field("Flip"))
		k.zero(0)
		k.zipBytes(k.high, k.high, 0, 1, false)
		k.mapRows(k.vectorSize()/2, 2, 1, func(a, _ addr) []vec {
			k.loadWidened(0, a, 2)
			k.xorVec(0, 0, k.high)
			return []vec{0}
		})
	}},
	{"Zip", func(k *byteKernel) {
		k.mapRows(k.vectorSize()/2, 2, 1, func(a, b addr) []vec {
			k.loadWidened(0, a, 2)
			k.loadWidened(1, b, 2)
			k.shiftLeft(1, 8)
			k.orVec(0, 0, 1)
			return []vec{0}
		})
	}},
	{"Lookup", func(k *byteKernel) { k.lookUp(false) }},
	{"Add", func(k *byteKernel) {
		const x, p, q, r vec = 4, 5, 6, 7
		k.broadcast(p, k.field("P"))
		k.broadcast(q, k.field("Q"))
		k.broadcast(r, k.field("R"))
		k.mapToBytes(1, func(sum vec, a, b addr) {
			k.loadFloats(sum, b)
			k.scaleAndShift(sum, q, r, k.spare)
			k.loadFloats(x, a)
			k.mulAddVec(sum, x, p)
		})
	}},
	{"ToFloats", func(k *byteKernel) {
		k.broadcast(k.high, k.field("P"))
		k.broadcast(k.zeroPoint, k.field("Q"))
		vectors := vectorsFrom(0, 16/k.lanes) // rows are mostly multiples of 16
		k.mapRows(len(vectors)*k.lanes, floatSize, 1, func(a, _ addr) []vec {
			for i, x := range vectors {
				k.loadFloats(x, a.plus(i*k.lanes))
				k.subVec(x, x, k.zeroPoint)
				k.mulVec(x, x, k.high)
			}
			return vectors
		})
	}},
	{"FromFloats", func(k *byteKernel) {
		const p vec = 4
		k.broadcast(p, k.field("P"))
		k.mapToBytes(floatSize, func(x vec, a, _ addr) {
			k.load(x, a)
			k.divVec(x, x, p)
			k.compare(k.spare, x, equal, x)
			k.andVec(x, x, k.spare)
		})
	}},
}

func (k *byteKernel) loadFloats(dst vec, src addr) {
	k.loadWidened(dst, src, 4)
	k.signedToFloat(dst)
}

// mapRows emits body for n columns at a time. The elements of the result and of the sources have the given sizes.
func (k *byteKernel) mapRows(n, dstSize, srcSize int, body func(a, b addr) []vec) {
	dst, a, b, left := k.register(), k.register(), k.register(), k.register()
	starts := []addr{k.local(k.field("Dst.Data")), k.local(k.field("A.Data")), k.local(k.field("B.Data"))}
	k.repeat("row", k.field("Rows"), func() {
		for i, name := range []string{"Dst", "A", "B"} {
			k.get(dst+gpr(i), starts[i])
			k.increaseBy(starts[i], k.field(name+".Stride"))
		}
		k.eachVector(dst, left, n, dstSize, func() []vec {
			result := body(a.at(0), b.at(0))
			k.point(a, a.at(n*srcSize))
			k.point(b, b.at(n*srcSize))
			return result
		})
	})
}

// eachVector stores at dst what body returns for each n of the argument's Columns.
func (k *byteKernel) eachVector(dst, left gpr, n, size int, body func() []vec) {
	top, result := k.newLabel("vector"), []vec(nil)
	k.get(left, k.field("Columns"))
	k.label(top)
	result = body()
	k.point(copyTo, dst.at(0))
	k.either(func(label string) { k.jumpIfLess(left, n, label) }, func() {
		k.storeAll(result, n*size)
		k.point(dst, dst.at(n*size))
		k.countDown(left, n, top)
	}, func() {
		k.set(tmp, size)
		k.mul(left, tmp)
		k.storeSome(result, k.save(left))
	})
}

// mapToBytes rounds the floats that compute leaves in a vector.
func (k *byteKernel) mapToBytes(srcSize int, compute func(x vec, a, b addr)) {
	low, vectors := k.high-1, vectorsFrom(0, 4)
	k.broadcast(k.high, k.field("Rounding.High"))
	k.prepareRounding(low)
	k.mapRows(k.vectorSize(), 1, srcSize, func(a, b addr) []vec {
		for i, x := range vectors {
			compute(x, a.plus(i*k.lanes*srcSize), b.plus(i*k.lanes*srcSize))
			k.minVec(x, k.high, x)
			k.toInt(x)
		}
		k.pack(vectors, k.zeroPoint, k.order, k.spare)
		k.maxBytes(0, 0, low)
		return vectors[:1]
	})
}

func (k *byteKernel) lookUp(permute bool) {
	table := k.register()
	k.get(table, k.field("Table"))
	lookup := k.lookup(table.at(0), table.at(offsetOf(k.scope.Lookup("ByteTable").Type(), "Differences")), permute)
	k.mapRows(k.vectorSize(), 1, 1, func(a, _ addr) []vec {
		k.load(0, a)
		lookup()
		return []vec{0}
	})
}

// interleave makes two int16s as four bytes, of which every second is zero.
func (k *byteKernel) interleave(terms int) {
	zero := k.high
	k.zero(zero)
	k.loadOrder(k.order, true)
	step := k.register()
	k.get(step, k.field("Step"))
	k.mapRows(k.vectorSize(), 4, 1, func(a, _ addr) []vec {
		bytes := []vec{zero, zero, zero, zero}
		k.point(tmp, a)
		for i := 0; i < 4; i += 4 / terms {
			bytes[i] = vec(i)
			k.loadForZip(bytes[i], tmp.at(0), k.order)
			k.add(tmp, step)
		}
		for i := range vec(4) {
			k.zipBytes(4+i, bytes[i%2*2], bytes[i%2*2+1], 1, i >= 2)
		}
		for i := range vec(4) {
			k.zipBytes(i, 4+i/2*2, 5+i/2*2, 2, i%2 == 1)
		}
		return vectorsFrom(0, 4)
	})
}

// pool writes a kernel for simd.BytePool.
func (k *byteKernel) pool(maximum bool) {
	const (
		tapSize                        = 2 * word
		x, weight, rowWeight           = vec(4), vec(5), vec(6)
		tap, taps, at, row, rows       = copyTo, copyFrom, copySize, copySize + 1, copySize + 2
		dst, src, left, count, lastTap = rows + 1, rows + 2, rows + 3, rows + 4, rows + 5
	)
	results, size := vectorsFrom(0, 4), floatSize
	if maximum {
		results, size = results[:1], 1
	}
	take := func() {
		if maximum {
			k.load(x, at.at(0))
			k.maxBytes(0, 0, x)
			return
		}
		k.broadcast(weight, tap.at(word))
		k.mulVec(weight, weight, rowWeight)
		for i, sum := range results {
			k.loadWidened(x, at.at(i*k.lanes), 4)
			k.subInt(x, x, k.zeroPoint, 4)
			k.signedToFloat(x)
			k.mulAddVec(sum, x, weight)
		}
	}
	k.broadcast(k.zeroPoint, k.field("Zero"))
	k.broadcast(k.high, k.field("Scale"))
	k.get(lastTap, k.field("Taps"))
	pixel, counts := k.local(k.field("Dst")), k.local(k.field("Counts"))
	k.repeat("pixel", k.field("Counts").plus(word), func() {
		k.get(tmp, counts)
		k.get(count, tmp.at(0))
		k.get(dst, pixel)
		k.get(src, k.field("Src"))
		k.eachVector(dst, left, k.vectorSize(), size, func() []vec {
			for _, v := range results {
				k.zero(v)
			}
			k.get(row, k.field("Rows"))
			k.get(rows, k.field("Rows").plus(word))
			k.point(tmp, count.at(0))
			k.mul(tmp, rows)
			k.ifAtLeast(tmp, 1, func() {
				k.loop("row", rows, func() {
					k.broadcast(rowWeight, row.at(word))
					k.point(tap, lastTap.at(0))
					k.point(taps, count.at(0))
					k.get(tmp, row.at(0))
					k.add(tmp, src)
					k.loop("tap", taps, func() {
						k.get(at, tap.at(0))
						k.add(at, tmp)
						take()
						k.point(tap, tap.at(tapSize))
					})
					k.point(row, row.at(tapSize))
				})
			})
			k.point(src, src.at(k.vectorSize()))
			for i := 0; i < len(results) && !maximum; i++ {
				k.mulVec(results[i], results[i], k.high)
			}
			return results
		})
		k.set(tmp, tapSize)
		k.mul(count, tmp)
		k.add(lastTap, count)
		k.increase(counts, word)
		k.increaseBy(pixel, k.field("DstStep"))
	})
}
