package main

import (
	"fmt"
	"strings"

	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// The sparse kernels load a weight for every multiply-add. Only x86 keeps up with that.

// sparse writes them, and returns their fields of a simd.Set.
func (w *writer) sparse() string {
	if w.sparseVectors == 0 {
		return ""
	}
	var names []string
	for v := 1; v <= w.sparseVectors; v++ {
		names = append(names, w.function(fmt.Sprint("sparse", v*w.lanes), "Sparse", w.lanes, tileFrame, func(k *kernel) {
			(&tile{kernel: k, rows: 1, vectors: v, unroll: 1}).writeSparse()
		}))
	}
	return fmt.Sprintf("Sparse: []func(*Sparse){%s},\nNonzeros: %s,\n",
		strings.Join(names, ", "), w.function("nonzeros", "Nonzeros", w.lanes, tileFrame, (*kernel).nonzeros))
}

// writeSparse writes a kernel for simd.Sparse. The end of each row's loop is mispredicted,
// and only the multiply-adds still in flight hide that. So little else is done for a row.
func (t *tile) writeSparse() {
	t.index, t.b, t.count, t.ahead = t.register(), t.register(), t.register(), t.register()
	rows, left, nonzero, start, sums, row, weights := t.register(), t.register(), t.register(), t.register(), t.register(), t.register(), t.register()
	t.prepareTail(t.field("Tail"), afterLocals)
	t.get(rows, t.field("Rows"))
	t.get(left, t.field("Rows").plus(word))
	t.get(nonzero, t.field("Nonzero"))
	t.get(start, t.field("Start.Data"))
	t.get(sums, t.field("Sums"))
	t.get(t.ahead, t.field("Ahead"))
	t.set(tmp, 0)
	t.column, t.table = t.save(tmp), t.save(tmp)
	t.loop("row", left, func() {
		t.get(t.count, nonzero.at(0))
		t.get(t.b, t.field("B"))
		t.get(row, t.field("A"))
		t.advance(row, rows.at(0))
		for v := range t.vectors {
			t.load(t.sum(0, v), start.at(v*t.vectorSize()))
		}
		t.eachBit(t.index, t.count, func() {
			t.loadScalar(t.weight(0), addr{base: row, index: t.index})
			t.machine.(*x86).IMUL3Q(operand.U32(t.vectors*t.vectorSize()), x86Registers[t.index], x86Registers[weights])
			t.add(weights, t.b)
			for v := range t.vectors {
				t.mulAdd(t.sum(0, v), t.weight(0), weights.at(v*t.vectorSize()), t.weight(1))
			}
		})
		t.either(func(last string) { t.jumpIfLess(sums, 1, last) }, func() {
			for v := range t.vectors {
				t.store(sums.at(v*t.vectorSize()), t.sum(0, v))
			}
			t.point(sums, sums.at(t.vectors*t.vectorSize()))
		}, func() {
			t.put(t.table, rows)
			t.storeSums()
		})
		t.get(t.count, t.field("AheadLines"))
		t.loop("line", t.count, func() {
			t.prefetch(t.ahead.at(0), 2)
			t.point(t.ahead, t.ahead.at(lineSize))
		})
		t.advance(start, t.field("Start.Stride"))
		t.point(nonzero, nonzero.at(word))
		t.point(rows, rows.at(rowSize))
	})
}

// eachBit emits body to run with the place of each bit in index, from the lowest. It clears the bits.
func (k *kernel) eachBit(index, bits gpr, body func()) {
	m, top, done := k.machine.(*x86), k.newLabel("bit"), k.newLabel("noBits")
	m.TESTQ(m.r(bits), m.r(bits))
	m.JEQ(operand.LabelRef(done))
	k.label(top)
	m.TZCNTQ(m.r(bits), m.r(index)) // which is BSF where there is no BMI1
	body()
	k.point(tmp, bits.at(-1))
	m.ANDQ(m.r(tmp), m.r(bits))
	m.JNE(operand.LabelRef(top))
	k.label(done)
}

// nonzeros writes the kernel for simd.Nonzeros.
func (k *kernel) nonzeros() {
	m, rows, rowsLeft, dst, bits := k.machine.(*x86), k.register(), k.register(), k.register(), k.register()
	src, left, step := k.register(), k.register(), k.register()
	const x, zero vec = 0, 1
	perWord := k.constant("SparseDepth") / k.lanes
	mark := func(via access, v int) {
		const notEqual = operand.U8(4) // which a NaN is too
		via.load(x, src.at(v*k.vectorSize()))
		if to := m.mem(bits.at(v * k.lanes / 8)); k.lanes == 16 {
			m.VCMPPS(notEqual, m.v(zero), m.v(x), reg.K2)
			m.KMOVW(reg.K2, to)
		} else {
			m.VCMPPS(notEqual, m.v(zero), m.v(x), m.v(x))
			m.VMOVMSKPS(m.v(x), reg.EAX)
			m.MOVB(reg.AL, to)
		}
	}
	k.prepareTail(k.field("Columns.Tail"), afterLocals)
	k.zero(zero)
	k.get(rows, k.field("Rows"))
	k.get(rowsLeft, k.field("Rows").plus(word))
	k.get(dst, k.field("Dst"))
	k.point(step, rowsLeft.at(0))
	k.add(step, step) // a word is two elements
	k.loop("row", rowsLeft, func() {
		k.point(bits, dst.at(0))
		k.get(src, k.field("A"))
		k.advance(src, rows.at(0))
		k.get(left, k.field("Columns.Vectors"))
		k.ifAtLeast(left, perWord, func() {
			top := k.newLabel("word")
			k.label(top)
			for v := range perWord {
				mark(k.machine, v)
			}
			k.point(src, src.at(perWord*k.vectorSize()))
			k.point(bits, addr{base: bits, index: step})
			k.point(left, left.at(-perWord))
			k.jumpIfMore(left, perWord-1, top)
		})
		k.set(tmp, 0)
		k.put(bits.at(0), tmp)
		k.ifAtLeast(left, 1, func() {
			k.loop("vector", left, func() {
				mark(k.machine, 0)
				k.point(src, src.at(k.vectorSize()))
				k.point(bits, bits.at(k.lanes/8))
			})
		})
		k.lastVector(func(last access) { mark(last, 0) })
		k.point(dst, dst.at(word))
		k.point(rows, rows.at(rowSize))
	})
}
