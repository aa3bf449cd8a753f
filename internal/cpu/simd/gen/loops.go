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
	}
	fmt.Fprintf(&s, "RowProduct: %s,\n", w.function("rowProduct", "RowProduct", w.lanes, 0, (*kernel).rowProduct))
	fmt.Fprintf(&s, "Move: %s,\n", w.function("move", "Move", 4, 0, (*kernel).move))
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

// inGroups emits body for as long as left is n or more, and takes that from it each time.
func (k *kernel) inGroups(left gpr, n int, body func()) {
	k.ifAtLeast(left, n, func() {
		top := k.newLabel("group")
		k.label(top)
		body()
		k.point(left, left.at(-n))
		k.jumpIfMore(left, n-1, top)
	})
}

// rowProduct writes the kernel for simd.RowProduct.
func (k *kernel) rowProduct() {
	dst, a, b, left, sums := k.register(), k.register(), k.register(), k.register(), vec(k.constant("RowVectors"))
	k.get(dst, k.field("Dst"))
	k.get(a, k.field("A"))
	k.get(b, k.field("B"))
	k.get(left, k.field("Depth"))
	for v := range sums {
		k.zero(v)
	}
	k.loop("term", left, func() {
		k.broadcast(sums, a.at(0))
		for v := range sums {
			k.mulAdd(v, sums, b.at(int(v)*k.vectorSize()), sums+1)
		}
		k.point(a, a.at(floatSize))
		k.point(b, b.at(int(sums)*k.vectorSize()))
	})
	for v := range sums {
		k.store(dst.at(int(v)*k.vectorSize()), v)
	}
}
