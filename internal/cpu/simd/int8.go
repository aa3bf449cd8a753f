package simd

import (
	"os"
	"slices"
	"strings"
	"sync"
)

// Int8Set is the kernels for integers of 8 bits of one instruction set.
type Int8Set struct {
	Name string
	Base string // names the [Set] that goes with it
	// Lanes is the sums in a vector.
	Lanes int

	// Narrow has weights of 8 bits, and Wide of 16.
	Narrow, Wide Product
	// Pairs is a faster Narrow for processors without a dot product, and may be empty. Its instruction saturates if
	// two adjacent inputs add up to more than 256. So Split takes off any excess, which is multiplied apart.
	Pairs Product
	Split func(*ByteMap) // a less its excess, which goes Step beyond; Columns is whole vectors

	Copy       func(*ByteMap)    // a ^ Flip
	Widen      func(*ByteMap)    // a ^ Flip, as an int16
	Interleave [2]func(*ByteMap) // a word of a and those that follow it Step apart: two int16s, or four bytes
	Zip        func(*ByteMap)    // a and b
	Lookup     func(*ByteMap)    // Table.Values[a]
	Add        func(*ByteMap)    // a*P + (b*Q + R), rounded
	ToFloats   func(*ByteMap)    // (a - Q) * P
	FromFloats func(*ByteMap)    // the float32 a over P, rounded, with 0 for NaN; it reads up to four times the slack

	PoolMax, PoolSum func(*BytePool)

	WinogradIn  func(*Int8Transform)
	WinogradOut []func(*Int8Tile) // by vectors, less 1
}

// Product is a way to multiply a word of inputs by as many weights, and add that to a sum of 32 bits.
type Product struct {
	Terms      int  // in a word: two int16s, or four bytes
	WeightSize int  // in bytes
	Signed     bool // the bytes of input are int8s

	Dense, Depthwise [][]Int8Kernel // by vectors, less 1; the tallest is last
}

// Int8Kernel is a microkernel and the height of its tiles.
type Int8Kernel struct {
	Rows int
	Run  func(*Int8Tile)
}

// AvailableInt8 returns the sets that this processor can run, fastest first.
func AvailableInt8() []*Int8Set { return append(acceleratedInt8(), portableInt8) }

// ActiveInt8 returns the set that CONVTUNE_ISA names, or else the fastest. [Active] reports a wrong name.
var ActiveInt8 = sync.OnceValue(func() *Int8Set {
	sets := AvailableInt8()
	return sets[max(slices.IndexFunc(sets, func(s *Int8Set) bool { return strings.EqualFold(s.Name, os.Getenv("CONVTUNE_ISA")) }), 0)]
})

// with returns a copy of the set that multiplies in other ways.
func (s Int8Set) with(name string, narrow, wide Product) *Int8Set {
	s.Name, s.Narrow, s.Wide, s.Pairs = name, narrow, wide, Product{}
	return &s
}

// Multiply runs t on the rows. It fills the last tile up by repeating its last row.
func (t *Int8Tile) Multiply(kernels []Int8Kernel, rows []Row) {
	k := kernels[len(kernels)-1]
	if t.Rows, t.Tiles = rows, len(rows)/k.Rows; t.Tiles > 0 {
		k.Run(t)
	}
	if rows = rows[t.Tiles*k.Rows:]; len(rows) > 0 {
		k = kernels[slices.IndexFunc(kernels, func(k Int8Kernel) bool { return k.Rows >= len(rows) })]
		for i := range k.Rows {
			t.last[i] = rows[min(i, len(rows)-1)]
		}
		t.Rows, t.Tiles = t.last[:], 1
		k.Run(t)
	}
}

// Run runs a kernel, on one long row if no operand has gaps. The elements of Dst and of the sources have the given sizes.
func (m *ByteMap) Run(kernel func(*ByteMap), dstSize, srcSize, rows, columns int) {
	if m.Dst.Stride == dstSize*columns && m.A.Stride == srcSize*columns && (m.B.Data == nil || m.B.Stride == m.A.Stride) {
		rows, columns = 1, rows*columns
	}
	m.Rows, m.Columns = rows, columns
	kernel(m)
}

// NewRounding adds a zero point, and keeps the result from low to high.
func NewRounding(zero int, low, high byte) Rounding {
	return Rounding{High: float32(int(high) - zero), Zero: [2]int16{int16(zero), int16(zero)}, Low: [4]byte{low, low, low, low}}
}

// NewByteTable returns the function with the given values.
func NewByteTable(values *[256]byte) *ByteTable {
	t := &ByteTable{*values, *values}
	for i := range values {
		if i%128 >= 16 {
			t.Differences[i] ^= values[i-16]
		}
	}
	return t
}
