package main

import (
	"fmt"
	"strings"
)

// product is how a kernel multiplies; see simd.Product.
type product struct {
	name              string
	terms, weightSize int
	dot               bool // it takes an instruction that only some processors have
}

var (
	widened, wide = product{"Widened", 2, 1, false}, product{"Wide", 2, 2, false}
	pairs         = product{"Pairs", 4, 1, false}
	dot4, dot2    = product{"Dot4", 4, 1, true}, product{"Dot2", 2, 2, true}
)

// integerMachine is the part of the machine that the kernels for bytes add. Sizes count bytes.
type integerMachine interface {
	moveBytes(dst, src addr, size int, spare vec) // may overwrite tmp
	storeFirst(dst addr, src vec, size int)       // a power of two
	// storeMasked stores as many bytes as the word at size says, if the machine can. It may overwrite tmp.
	storeMasked(dst addr, src vec, size addr, spare gpr) bool
	loadWidened(dst vec, src addr, size int) // from unsigned bytes

	addInt(dst, a, b vec, size int)
	subInt(dst, a, b vec, size int)
	shiftRight(v vec, bits int) // keeps the sign
	xorVec(dst, a, b vec)
	maxBytes(dst, a, b vec)
	toInt(v vec) // rounds to even
	scaleAndShift(v, scale, shift, spare vec)

	// The operands of a product are loaded by the methods here, after prepareProduct.
	prepareProduct(p product, free vec)
	loadWeights(dst vec, src addr, p product)
	broadcastInput(dst vec, src addr, p product)
	multiply(sum, input, weights, spare vec, p product)
	multiplyFrom(sum vec, input addr, weights, spare vec, p product)

	// Packing and zipping work within quads. loadOrder loads what undoes that.
	loadOrder(order vec, forZip bool)
	// pack narrows up to four vectors of int32s to the bytes of the first, and adds the int16s of zero on the way.
	pack(vectors []vec, zero, order, spare vec)
	loadForZip(dst vec, src addr, order vec)
	zipBytes(dst, a, b vec, unit int, high bool)

	// lookup returns what replaces the bytes of register 0 by a simd.ByteTable. It keeps the registers from 8 on.
	lookup(values, differences addr, permute bool) func()
}

// These registers are the arguments of the subroutine that copies a few bytes.
const copyTo, copyFrom, copySize = free, free + 1, free + 2

// int8Set writes the kernels of simd.Int8Set, and returns its declaration and that of any other products.
func (w *writer) int8Set() string {
	var s strings.Builder
	w.subroutine("copyBytes", "ByteMap", func(k *kernel) { w.bytes(k).writeCopy() })
	for v := range w.bestVectors {
		for _, rows := range w.heights(v + 1) {
			w.subroutine(finishName(rows, v+1), "Int8Tile", func(k *kernel) { (&int8Tile{byteKernel: w.bytes(k), rows: rows, vectors: v + 1}).writeFinish() })
		}
	}
	function := func(name, argType string, write func(*byteKernel)) string {
		return w.function(name, argType, w.lanes, maxLocals*word, func(k *kernel) { write(w.bytes(k)) })
	}
	fmt.Fprintf(&s, "var %sInt8 = Int8Set{\nName: %[1]q, Base: %[1]q, Lanes: %d,\nNarrow: %s,\nWide: %s,\n", w.name, w.lanes, w.product(widened), w.product(wide))
	if w.arch == "amd64" {
		fmt.Fprintf(&s, "Pairs: %s,\nSplit: %s,\n", w.product(pairs), function("bytesSplit", "ByteMap", (*byteKernel).split))
	}
	for _, m := range byteMaps {
		fmt.Fprintf(&s, "%s: %s,\n", m.name, function("bytes"+m.name, "ByteMap", m.write))
	}
	fmt.Fprintf(&s, "Interleave: [2]func(*ByteMap){%s, %s},\n",
		function("bytesInterleave2", "ByteMap", func(k *byteKernel) { k.interleave(2) }),
		function("bytesInterleave4", "ByteMap", func(k *byteKernel) { k.interleave(4) }))
	fmt.Fprintf(&s, "PoolMax: %s, PoolSum: %s,\n",
		function("bytesPoolMax", "BytePool", func(k *byteKernel) { k.pool(true) }),
		function("bytesPoolSum", "BytePool", func(k *byteKernel) { k.pool(false) }))
	fmt.Fprintf(&s, "WinogradIn: %s,\nWinogradOut: []func(*Int8Tile){", function("int8WinogradIn", "Int8Transform", (*byteKernel).winogradIn))
	for v := range w.bestVectors {
		s.WriteString(function(fmt.Sprint("int8WinogradOut", (v+1)*w.lanes), "Int8Tile", func(k *byteKernel) {
			(&int8Tile{byteKernel: k, rows: 4, vectors: v + 1}).writeWinogradOut()
		}) + ",")
	}
	fmt.Fprintf(&s, "},\n}\n\nvar %sDot4 = %s\n", w.name, w.product(dot4))
	if w.arch == "amd64" {
		fmt.Fprintf(&s, "\nvar %sDot2 = %s\n", w.name, w.product(dot2))
	}
	if w.name == "avx512" {
		function("permuteBytes", "ByteMap", func(k *byteKernel) { k.lookUp(true) })
	}
	return s.String()
}

// heights returns those of the integer tiles: for one pixel, for Winograd's four, and the most.
func (w *writer) heights(vectors int) []int { return []int{1, 4, w.dense[vectors-1]} }

func (w *writer) product(p product) string {
	var s strings.Builder
	fmt.Fprintf(&s, "Product{\nTerms: %d, WeightSize: %d, Signed: %t,\n", p.terms, p.weightSize, p == dot4 && w.arch == "arm64")
	for _, kind := range []string{"Dense", "Depthwise"} {
		if kind == "Depthwise" && (p == widened || p == pairs) {
			continue
		}
		fmt.Fprintf(&s, "%s: [][]Int8Kernel{\n", kind)
		for v := range w.bestVectors {
			s.WriteString("{")
			for _, rows := range w.heights(v + 1) {
				name := fmt.Sprintf("int8%s%s%dx%d", p.name, kind, rows, (v+1)*w.lanes)
				fmt.Fprintf(&s, "{%d, %s},", rows, w.function(name, "Int8Tile", w.lanes, maxLocals*word, func(k *kernel) {
					(&int8Tile{byteKernel: w.bytes(k), product: p, rows: rows, vectors: v + 1, depthwise: kind == "Depthwise"}).write()
				}))
			}
			s.WriteString("},\n")
		}
		s.WriteString("},\n")
	}
	return s.String() + "}"
}

// byteKernel is a kernel that can round to bytes, and store any number of them. It leaves the
// registers of the copy to be used between stores, and the last four vector registers too.
type byteKernel struct {
	*kernel
	high, zeroPoint, order, spare vec
}

func (w *writer) bytes(k *kernel) *byteKernel {
	k.nextReg = copySize + 1 - free
	last := vec(w.registers - 1)
	return &byteKernel{k, last - 3, last - 2, last - 1, last}
}

func (k *byteKernel) writeCopy() {
	piece := func(size int) {
		k.moveBytes(copyTo.at(0), copyFrom.at(0), size, k.spare)
		k.point(copyTo, copyTo.at(size))
		k.point(copyFrom, copyFrom.at(size))
		k.point(copySize, copySize.at(-size))
	}
	k.label("again")
	k.ifAtLeast(copySize, 16, func() {
		piece(16)
		k.jump("again")
	})
	for size := 8; size > 0; size /= 2 {
		k.ifAtLeast(copySize, size, func() { piece(size) })
	}
	k.ret()
}

// storeAll stores so many bytes of the vectors at copyTo.
func (k *byteKernel) storeAll(vectors []vec, size int) {
	for i, v := range vectors {
		k.storeFirst(copyTo.at(i*k.vectorSize()), v, min(size, k.vectorSize()))
	}
}

// storeSome is storeAll for as many bytes as the word at size says.
func (k *byteKernel) storeSome(vectors []vec, size addr) {
	if len(vectors) == 1 && k.storeMasked(copyTo.at(0), vectors[0], size, copySize) {
		return
	}
	for i, v := range vectors {
		k.store(k.field("Spill").plus(i*k.vectorSize()), v)
	}
	k.point(copyFrom, k.field("Spill"))
	k.get(copySize, size)
	k.call(k.subroutine("copyBytes"))
}

// prepareRounding loads the argument's simd.Rounding, and puts its lower bound in low.
func (k *byteKernel) prepareRounding(low vec) {
	k.broadcast(k.zeroPoint, k.field("Rounding.Zero"))
	k.broadcast(low, k.field("Rounding.Low"))
	k.loadOrder(k.order, false)
}

// addFrom adds the word at a to r.
func (k *byteKernel) addFrom(r gpr, a addr) {
	k.get(tmp, a)
	k.add(r, tmp)
}

// increaseBy adds the word at step to that at a.
func (k *byteKernel) increaseBy(a, step addr) {
	k.get(copySize, a)
	k.addFrom(copySize, step)
	k.put(a, copySize)
}

func vectorsFrom(first vec, n int) (list []vec) {
	for i := range vec(n) {
		list = append(list, first+i)
	}
	return list
}
