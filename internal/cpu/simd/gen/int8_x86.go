package main

import (
	"fmt"

	"github.com/mmcloughlin/avo/ir"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

func (m *x86) moveBytes(dst, src addr, size int, spare vec) {
	via := map[int]reg.Register{16: sized(spare, 4), 8: reg.RAX, 4: reg.EAX, 2: reg.AX, 1: reg.AL}[size]
	move := map[int]func(from, to operand.Op){16: m.VMOVDQU, 8: m.MOVQ, 4: m.MOVL, 2: m.MOVW, 1: m.MOVB}[size]
	if size == 16 && spare >= 16 {
		move = func(from, to operand.Op) { m.VMOVUPS(from, to) }
	}
	move(m.mem(src), via)
	move(via, m.mem(dst))
}

func (m *x86) storeFirst(dst addr, src vec, size int) {
	if size == 8 {
		m.VMOVQ(sized(src, 4), m.mem(dst))
	} else {
		m.VMOVUPS(sized(src, size/4), m.mem(dst))
	}
}

func (m *x86) storeMasked(dst addr, src vec, size addr, spare gpr) bool {
	if m.lanes == 16 {
		m.get(spare, size)
		m.set(tmp, -1)
		m.BZHIQ(m.r(spare), m.r(tmp), m.r(tmp))
		m.KMOVQ(m.r(tmp), reg.K1)
		m.VMOVDQU8(m.v(src), reg.K1, m.mem(dst))
	}
	return m.lanes == 16
}

// bySize emits the instruction for int16s or that for int32s.
func bySize(size int, words, doubles func(...operand.Op), operands ...operand.Op) {
	if size == 2 {
		words(operands...)
	} else {
		doubles(operands...)
	}
}

func (m *x86) loadWidened(dst vec, src addr, size int) {
	bySize(size, m.VPMOVZXBW, m.VPMOVZXBD, m.mem(src), m.v(dst))
}

func (m *x86) addInt(dst, a, b vec, size int) {
	bySize(size, m.VPADDW, m.VPADDD, m.v(b), m.v(a), m.v(dst))
}
func (m *x86) subInt(dst, a, b vec, size int) {
	bySize(size, m.VPSUBW, m.VPSUBD, m.v(b), m.v(a), m.v(dst))
}
func (m *x86) shiftRight(v vec, bits int)           { m.VPSRAD(operand.U8(bits), m.v(v), m.v(v)) }
func (m *x86) xorVec(dst, a, b vec)                 { m.VXORPS(m.v(b), m.v(a), m.v(dst)) }
func (m *x86) maxBytes(dst, a, b vec)               { m.VPMAXUB(m.v(b), m.v(a), m.v(dst)) }
func (m *x86) toInt(v vec)                          { m.VCVTPS2DQ(m.v(v), m.v(v)) }
func (m *x86) scaleAndShift(v, scale, shift, _ vec) { m.VFMADD213PS(m.v(shift), m.v(scale), m.v(v)) }

// ones returns int16s for adding up pairs: from memory, if the register is one too many.
func (m *x86) ones(v vec) operand.Op {
	if int(v) < 2*m.lanes {
		return m.v(v)
	}
	return m.repeated(0x00010001)
}

func (m *x86) repeated(word uint32) operand.Mem {
	return m.table(fmt.Sprintf("repeated%08x", word), func(int) uint32 { return word })
}

func (m *x86) prepareProduct(p product, free vec) {
	if p == pairs && int(free) < 2*m.lanes {
		m.VMOVUPS(m.repeated(0x00010001), m.v(free))
	}
}

// split writes the kernel of that name in simd.Int8Set.
func (k *byteKernel) split() {
	const x, excess, ones, limit vec = 0, 1, 2, 3
	m := k.machine.(*x86)
	m.VMOVUPS(m.repeated(0x01010101), m.v(ones))
	m.VMOVUPS(m.repeated(0x01000100), m.v(limit))
	dst := free + k.nextReg // as mapRows assigns it
	k.mapRows(k.vectorSize(), 1, 1, func(a, _ addr) []vec {
		k.load(x, a)
		m.VPMADDUBSW(m.v(ones), m.v(x), m.v(excess))
		m.VPSUBUSW(m.v(limit), m.v(excess), m.v(excess))
		k.subInt(x, x, excess, 2)
		k.get(tmp, k.field("Step"))
		k.add(tmp, dst)
		k.store(tmp.at(0), excess)
		return []vec{x}
	})
}

func (m *x86) broadcastInput(dst vec, src addr, _ product) { m.broadcast(dst, src) }

func (m *x86) loadWeights(dst vec, src addr, p product) {
	if p == widened {
		m.VPMOVSXBW(m.mem(src), m.v(dst))
	} else {
		m.load(dst, src)
	}
}

func (m *x86) multiply(sum, input, weights, spare vec, p product) {
	switch {
	case p == pairs:
		m.VPMADDUBSW(m.v(weights), m.v(input), m.v(spare))
		m.VPMADDWD(m.ones(spare+1), m.v(spare), m.v(spare))
		m.addInt(sum, sum, spare, 4)
	case !p.dot:
		m.VPMADDWD(m.v(weights), m.v(input), m.v(spare))
		m.addInt(sum, sum, spare, 4)
	case m.lanes == 16:
		bySize(p.terms, m.VPDPWSSD, m.VPDPBUSD, m.v(weights), m.v(input), m.v(sum))
	default: // Go's assembler knows only the encoding of AVX-512, and not AVX-VNNI's
		name, opcode := "VPDPBUSD", vec(0x50)
		if p.terms == 2 {
			name, opcode = "VPDPWSSD", 0x52
		}
		m.Comment(fmt.Sprintf("%s Y%d, Y%d, Y%d", name, weights, input, sum))
		prefix := 0xc4 | (0xe2^sum>>3<<7^weights>>3<<5)<<8 | (0x7d^input<<3)<<16
		m.Instruction(&ir.Instruction{Opcode: "LONG", Operands: []operand.Op{operand.U32(prefix | opcode<<24)}})
		m.Instruction(&ir.Instruction{Opcode: "BYTE", Operands: []operand.Op{operand.U8(0xc0 | sum&7<<3 | weights&7)}})
	}
}

func (m *x86) multiplyFrom(sum vec, input addr, weights, spare vec, p product) {
	if p.dot {
		m.load(spare, input)
		m.multiply(sum, spare, weights, spare, p)
		return
	}
	m.VPMADDWD(m.mem(input), m.v(weights), m.v(spare))
	m.addInt(sum, sum, spare, 4)
}

func (m *x86) loadOrder(order vec, forZip bool) {
	name, n := "packed", m.lanes/4
	if forZip {
		name, n = "zipped", 4
	}
	m.VMOVUPS(m.table(name, func(i int) uint32 { return uint32(i%n*(m.lanes/n) + i/n) }), m.v(order))
}

func (m *x86) pack(vectors []vec, zero, order, spare vec) {
	last := len(vectors) - 1
	for i := 0; i <= last; i += 2 {
		m.VPACKSSDW(m.v(vectors[min(i+1, last)]), m.v(vectors[i]), m.v(vectors[i]))
		m.VPADDSW(m.v(zero), m.v(vectors[i]), m.v(vectors[i]))
	}
	if first := vectors[0]; m.lanes == 8 && last < 2 { // a permutation across quads is slow on AMD's processors
		m.VEXTRACTI128(operand.U8(1), m.v(first), sized(spare, 4))
		m.VPACKUSWB(sized(spare, 4), sized(first, 4), sized(first, 4))
		m.VPSHUFD(operand.U8(0b11_01_10_00), sized(first, 4), sized(first, 4))
	} else {
		m.VPACKUSWB(m.v(vectors[last/2*2]), m.v(first), m.v(first))
		m.VPERMD(m.v(first), m.v(order), m.v(first))
	}
}

func (m *x86) loadForZip(dst vec, src addr, order vec) { m.VPERMD(m.mem(src), m.v(order), m.v(dst)) }

func (m *x86) zipBytes(dst, a, b vec, unit int, high bool) {
	if high {
		bySize(2*unit, m.VPUNPCKHBW, m.VPUNPCKHWD, m.v(b), m.v(a), m.v(dst))
	} else {
		bySize(2*unit, m.VPUNPCKLBW, m.VPUNPCKLWD, m.v(b), m.v(a), m.v(dst))
	}
}

// lookup looks the low seven bits up in both halves of the table, and then chooses by the top bit. Without
// VBMI's permutation it takes 16 entries at a time: a shuffle gives 0 once the index has fallen below
// zero, so the differences add up to the entry.
func (m *x86) lookup(values, differences addr, permute bool) func() {
	const x, index, entries, lower, upper, lowBits, sixteen vec = 0, 1, 2, 3, 4, 8, 9
	m.VMOVUPS(m.repeated(0x7f7f7f7f), m.v(lowBits))
	m.VMOVUPS(m.repeated(0x10101010), m.v(sixteen))
	shuffle := func(half vec, i int) {
		from := m.mem(differences.plus(128*int(half-lower) + 16*i))
		if m.lanes == 16 {
			m.VBROADCASTI32X4(from, m.v(entries))
		} else {
			m.VBROADCASTI128(from, m.v(entries))
		}
		if i == 0 {
			m.VPSHUFB(m.v(index), m.v(entries), m.v(half))
			return
		}
		m.VPSHUFB(m.v(index), m.v(entries), m.v(entries))
		m.xorVec(half, half, entries)
	}
	return func() {
		m.andVec(index, x, lowBits)
		for i := 0; i < 8 && !permute; i++ {
			if i > 0 {
				m.VPSUBB(m.v(sixteen), m.v(index), m.v(index))
			}
			shuffle(lower, i)
			shuffle(upper, i)
		}
		for i := 0; i < 2 && permute; i++ {
			m.load(lower+vec(i), values.plus(128*i))
			m.VPERMT2B(m.mem(values.plus(128*i+64)), m.v(index), m.v(lower+vec(i)))
		}
		if m.lanes == 16 {
			m.VPMOVB2M(m.v(x), reg.K1)
			m.VPBLENDMB(m.v(upper), m.v(lower), reg.K1, m.v(x))
		} else {
			m.VPBLENDVB(m.v(x), m.v(upper), m.v(lower), m.v(x))
		}
	}
}
