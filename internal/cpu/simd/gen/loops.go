package main

import (
	"fmt"
	"strings"
)

// loops writes the kernels of simd.Loops, and returns the code that registers them.
func (w *writer) loops() string {
	var s strings.Builder
	fmt.Fprintf(&s, "func init() {\nloops[%q] = &Loops{\nMap: [functions]func(*Map){\n", w.name)
	for i, f := range new(elementwise).functions() {
		fmt.Fprintf(&s, "%s: %s,\n", f.name, w.function("map"+f.name, "Map", w.lanes, tileFrame, func(k *kernel) {
			e := newElementwise(k)
			e.write(e.functions()[i])
		}))
	}
	s.WriteString("},\n")
	for _, kind := range []string{"Sum", "Max"} {
		fmt.Fprintf(&s, "Resample%s: %s,\n", kind, w.function("resample"+kind, "Resample", w.lanes, tileFrame, func(k *kernel) {
			(&resample{kernel: k, maximum: kind == "Max"}).write()
		}))
		fmt.Fprintf(&s, "Reduce%s: %s,\n", kind, w.function("reduce"+kind, "Reduce", w.lanes, tileFrame, func(k *kernel) { k.reduce(kind == "Max", 0) }))
	}
	s.WriteString("Deviations: [2]func(*Reduce){")
	for power := 1; power <= 2; power++ {
		fmt.Fprintf(&s, "%s,", w.function(fmt.Sprint("deviations", power), "Reduce", w.lanes, tileFrame, func(k *kernel) { k.reduce(false, power) }))
	}
	s.WriteString("},\n")
	s.WriteString("Interleave: map[int]func(*Interleave){")
	for _, lines := range []int{2, 3} {
		fmt.Fprintf(&s, "%d: %s,", lines, w.function(fmt.Sprint("interleave", lines), "Interleave", 4, 0, func(k *kernel) { k.interleave(lines) }))
	}
	return s.String() + "},\n}\n}\n"
}

// extreme sets x to the maximum or minimum of x and y, or to NaN if either is. It
// picks both ways round, as an instruction keeps only one operand's NaN.
func (k *kernel) extreme(pick func(dst, bound, x vec), x, y, spare vec) {
	pick(spare, x, y)
	pick(x, y, x)
	k.orVec(x, x, spare)
}

// eachWholeVector emits body for the whole vectors of a row, with index at each.
// It leaves index at the last vector.
func (k *kernel) eachWholeVector(index, left gpr, body func()) {
	k.set(index, 0)
	k.get(left, k.field("Columns.Vectors"))
	k.ifAtLeast(left, 1, func() {
		k.loop("vector", left, func() {
			body()
			k.point(index, index.at(k.lanes))
		})
	})
}

func (k *kernel) lastVector(body func(last access)) {
	k.withTail(k.field("Columns.Tail"), afterLocals, body)
}

// reduce writes a kernel for simd.Reduce: that for deviations if their power is not 0.
func (k *kernel) reduce(maximum bool, power int) {
	const result, next, spare, filler, centre vec = 0, 1, 2, 3, 4
	centres := k.register()
	deviate := func(x vec) {
		if power > 0 {
			k.subVec(x, x, centre)
		}
	}
	raise := func(x vec) {
		if power == 2 {
			k.mulVec(x, x, x)
		}
	}
	dst, src, rows, index, left, last := k.register(), k.register(), k.register(), k.register(), k.register(), k.register()
	combine := func() {
		if maximum {
			k.extreme(k.maxVec, result, next, spare)
		} else {
			k.addVec(result, result, next)
		}
	}
	k.prepareTail(k.field("Columns.Tail"), afterLocals)
	k.load(filler, k.field("Filler"))
	k.get(dst, k.field("Dst.Data"))
	k.get(src, k.field("Src.Data"))
	k.get(centres, k.field("Centres.Data"))
	k.get(rows, k.field("Rows"))
	k.get(last, k.field("Columns.Vectors"))
	k.set(tmp, k.lanes)
	k.mul(last, tmp)
	k.loop("row", rows, func() {
		k.zero(result)
		k.lastVector(func(via access) { via.load(result, addr{base: src, index: last}) })
		if power == 0 {
			k.addVec(result, result, filler)
		} else {
			k.broadcast(centre, centres.at(0))
			k.advance(centres, k.field("Centres.Stride"))
			deviate(result)
			k.mulVec(result, result, filler)
			raise(result)
		}
		k.eachWholeVector(index, left, func() {
			k.load(next, addr{base: src, index: index})
			deviate(next)
			raise(next)
			combine()
		})
		for distance := k.lanes / 2; distance > 0; distance /= 2 {
			k.copyVec(next, result)
			k.swapLanes(next, distance)
			combine()
		}
		k.storeScalar(dst.at(0), result)
		k.advance(dst, k.field("Dst.Stride"))
		k.advance(src, k.field("Src.Stride"))
	})
}
