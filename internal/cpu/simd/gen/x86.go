package main

import (
	"fmt"

	"github.com/mmcloughlin/avo/attr"
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/pass"
	"github.com/mmcloughlin/avo/printer"
	"github.com/mmcloughlin/avo/reg"
)

// x86 is the machine for AVX2 with FMA, and for AVX-512, built with avo.
type x86 struct {
	*build.Context
	lanes  int // of the function being written
	labels int
	// Tables of constants, declared when first needed.
	tables map[string]operand.Mem
}

func newX86() machine {
	m := &x86{Context: build.NewContext(), tables: map[string]operand.Mem{}}
	m.ConstraintExpr("!purego")
	return m
}

// R15 comes last: under dynamic linking, reading a table overwrites it, so
// kernels either do that first or use fewer registers.
var x86Registers = []reg.Register{
	reg.RDI, reg.RAX, reg.RBX, reg.RCX, reg.RDX, reg.RSI,
	reg.R8, reg.R9, reg.R10, reg.R11, reg.R12, reg.R13, reg.R14, reg.R15,
}

func (m *x86) r(r gpr) reg.Register { return x86Registers[r] }

func (m *x86) v(v vec) reg.Register { return sized(v, m.lanes) }

func sized(v vec, lanes int) reg.Register {
	return reg.Vector.Lookup(reg.Index(v), map[int]reg.Spec{4: reg.S128, 8: reg.S256, 16: reg.S512}[lanes])
}

func (m *x86) mem(a addr) operand.Mem {
	if a.base == frame {
		return operand.NewStackAddr(a.disp)
	}
	mem := operand.Mem{Base: m.r(a.base), Disp: a.disp}
	if a.index != args {
		mem = mem.Idx(m.r(a.index), floatSize)
	}
	return mem
}

// table returns a constant table of 16 words.
func (m *x86) table(name string, element func(i int) uint32) operand.Mem {
	if _, declared := m.tables[name]; !declared {
		m.tables[name] = m.StaticGlobal(name)
		m.DataAttributes(attr.RODATA | attr.NOPTR)
		for i := range 16 {
			m.AppendDatum(operand.U32(element(i)))
		}
	}
	return m.tables[name]
}

func (m *x86) begin(name string, lanes, frameSize int) {
	m.lanes, m.labels = lanes, 0
	m.Function(name)
	m.SignatureExpr("func(args *byte)")
	m.AllocLocal(frameSize)
	m.Load(m.Param("args"), m.r(args))
}

func (m *x86) end() {
	m.VZEROUPPER()
	m.RET()
}

func (m *x86) beginSubroutine(name string, lanes int) {
	m.lanes = lanes
	m.Function(name)
	m.Attributes(attr.NOSPLIT)
	m.SignatureExpr("func()")
}

func (m *x86) call(name string) { m.CALL(operand.LabelRef("·" + name + "(SB)")) }
func (m *x86) ret()             { m.RET() }

func (m *x86) assembly() ([]byte, error) {
	file, err := m.Result()
	if err != nil {
		return nil, err
	}
	if err := pass.Compile.Execute(file); err != nil {
		return nil, err
	}
	return printer.NewGoAsm(printer.Config{Name: "gen"}).Print(file)
}

func (m *x86) label(name string) { m.Label(name) }
func (m *x86) jump(label string) { m.JMP(operand.LabelRef(label)) }

func (m *x86) jumpIfLess(r gpr, n int, label string) {
	m.CMPQ(m.r(r), operand.I8(n))
	m.JL(operand.LabelRef(label))
}

func (m *x86) jumpIfMore(r gpr, n int, label string) {
	m.CMPQ(m.r(r), operand.I8(n))
	m.JG(operand.LabelRef(label))
}

func (m *x86) countDown(r gpr, by int, label string) {
	m.SUBQ(operand.I8(by), m.r(r))
	m.JG(operand.LabelRef(label))
}

func (m *x86) set(dst gpr, n int)    { m.MOVQ(operand.I32(n), m.r(dst)) }
func (m *x86) get(dst gpr, src addr) { m.MOVQ(m.mem(src), m.r(dst)) }
func (m *x86) put(dst addr, src gpr) { m.MOVQ(m.r(src), m.mem(dst)) }
func (m *x86) add(dst, src gpr)      { m.ADDQ(m.r(src), m.r(dst)) }
func (m *x86) sub(dst, src gpr)      { m.SUBQ(m.r(src), m.r(dst)) }
func (m *x86) mul(dst, src gpr)      { m.IMULQ(m.r(src), m.r(dst)) }

func (m *x86) point(dst gpr, to addr) {
	if to == dst.at(to.disp) { // more ports can add than can form an address
		m.ADDQ(operand.I32(to.disp), m.r(dst))
		return
	}
	m.LEAQ(m.mem(to), m.r(dst))
}

func (m *x86) prefetch(a addr, level int) {
	if level == 1 {
		m.PREFETCHT0(m.mem(a))
	} else {
		m.PREFETCHT1(m.mem(a))
	}
}

func (m *x86) load(dst vec, src addr)           { m.VMOVUPS(m.mem(src), m.v(dst)) }
func (m *x86) store(dst addr, src vec)          { m.VMOVUPS(m.v(src), m.mem(dst)) }
func (m *x86) zero(dst vec)                     { m.VXORPS(m.v(dst), m.v(dst), m.v(dst)) }
func (m *x86) mulAddVec(sum, a, b vec)          { m.VFMADD231PS(m.v(b), m.v(a), m.v(sum)) }
func (m *x86) copyVec(dst, src vec)             { m.VMOVAPS(m.v(src), m.v(dst)) }
func (m *x86) addVec(dst, a, b vec)             { m.VADDPS(m.v(b), m.v(a), m.v(dst)) }
func (m *x86) subVec(dst, a, b vec)             { m.VSUBPS(m.v(b), m.v(a), m.v(dst)) }
func (m *x86) mulAdd(sum, a vec, b addr, _ vec) { m.VFMADD231PS(m.mem(b), m.v(a), m.v(sum)) }
func (m *x86) loadScalar(dst vec, src addr)     { m.VBROADCASTSS(m.mem(src), m.v(dst)) }
func (m *x86) broadcast(dst vec, src addr)      { m.loadScalar(dst, src) }
func (m *x86) mulVec(dst, a, b vec)             { m.VMULPS(m.v(b), m.v(a), m.v(dst)) }
func (m *x86) divVec(dst, a, b vec)             { m.VDIVPS(m.v(b), m.v(a), m.v(dst)) }
func (m *x86) sqrtVec(dst, x vec)               { m.VSQRTPS(m.v(x), m.v(dst)) }
func (m *x86) orVec(dst, a, b vec)              { m.VORPS(m.v(b), m.v(a), m.v(dst)) }
func (m *x86) storeScalar(dst addr, src vec)    { m.VMOVSS(sized(src, 4), m.mem(dst)) }
func (m *x86) maxVec(dst, bound, x vec)         { m.VMAXPS(m.v(x), m.v(bound), m.v(dst)) }
func (m *x86) minVec(dst, bound, x vec)         { m.VMINPS(m.v(x), m.v(bound), m.v(dst)) }
func (m *x86) shiftLeft(v vec, bits int)        { m.VPSLLD(operand.U8(bits), m.v(v), m.v(v)) }
func (m *x86) maxUnsigned(dst, a, b vec)        { m.VPMAXUD(m.v(b), m.v(a), m.v(dst)) }
func (m *x86) mulScalar(dst, a, scalar vec)     { m.mulVec(dst, a, scalar) }
func (m *x86) mulAddScalar(sum, a, scalar vec)  { m.mulAddVec(sum, a, scalar) }

func (m *x86) signedToFloat(v vec)     { m.VCVTDQ2PS(m.v(v), m.v(v)) }
func (m *x86) andVec(dst, a, b vec)    { m.VANDPS(m.v(b), m.v(a), m.v(dst)) }
func (m *x86) andNotVec(dst, a, b vec) { m.VANDNPS(m.v(a), m.v(b), m.v(dst)) }

func (m *x86) compare(dst, a vec, r relation, b vec) {
	if m.lanes == 16 {
		m.VCMPPS(operand.U8(r), m.v(b), m.v(a), reg.K2)
		m.VPMOVM2D(reg.K2, m.v(dst))
		return
	}
	m.VCMPPS(operand.U8(r), m.v(b), m.v(a), m.v(dst))
}

func (m *x86) round(dst, x vec, to rounding) {
	if m.lanes == 16 {
		m.VRNDSCALEPS(operand.U8(to), m.v(x), m.v(dst))
		return
	}
	m.VROUNDPS(operand.U8(to), m.v(x), m.v(dst))
}

func (m *x86) loadEvens(dst vec, src addr, spare vec) {
	second := m.mem(src.plus(m.lanes * floatSize))
	m.load(dst, src)
	if m.lanes == 16 {
		m.VMOVUPS(m.table("evens", func(i int) uint32 { return uint32(2 * i) }), m.v(spare))
		m.VPERMT2PS(second, m.v(spare), m.v(dst))
		return
	}
	m.VSHUFPS(operand.U8(0b10_00_10_00), second, m.v(dst), m.v(dst))
	m.VPERMPD(operand.U8(0b11_01_10_00), m.v(dst), m.v(dst))
}

func (m *x86) loadQuad(dst vec, src addr, quad int) {
	switch {
	case quad == 0:
		m.VMOVUPS(m.mem(src), sized(dst, 4))
	case m.lanes == 16:
		m.VINSERTF32X4(operand.U8(quad), m.mem(src), m.v(dst), m.v(dst))
	default:
		m.VINSERTF128(operand.U8(quad), m.mem(src), m.v(dst), m.v(dst))
	}
}

func (m *x86) swapLanes(v vec, distance int) {
	const neighbours, halves = operand.U8(0b10_11_00_01), operand.U8(0b01_00_11_10)
	switch distance {
	case 1:
		m.VPERMILPS(neighbours, m.v(v), m.v(v))
	case 2:
		m.VPERMILPS(halves, m.v(v), m.v(v))
	case 4:
		m.VPERMPD(halves, m.v(v), m.v(v))
	default:
		m.VSHUFF64X2(halves, m.v(v), m.v(v), m.v(v))
	}
}

func (m *x86) zip(dst, a, b vec, unit int, high bool) {
	ops := []operand.Op{m.v(b), m.v(a), m.v(dst)}
	switch {
	case unit == 1 && high:
		m.VUNPCKHPS(ops...)
	case unit == 1:
		m.VUNPCKLPS(ops...)
	case high:
		m.VUNPCKHPD(ops...)
	default:
		m.VUNPCKLPD(ops...)
	}
}

func (m *x86) prepareTail(tail, mask addr) {
	m.VPBROADCASTD(m.mem(tail), m.v(0))
	counting := m.table("counting", func(i int) uint32 { return uint32(i) })
	if m.lanes == 16 {
		m.VPCMPGTD(counting, m.v(0), reg.K1)
		return
	}
	m.VPCMPGTD(counting, m.v(0), m.v(0))
	m.store(mask, 0)
}

func (m *x86) withTail(tail, mask addr, body func(last access)) {
	if m.lanes == 16 {
		body(opmask{m})
		return
	}
	// Masked moves are slow on AVX2, so whole vectors get code of their own.
	m.labels++
	partial, done := fmt.Sprint("partial", m.labels), fmt.Sprint("tailDone", m.labels)
	m.get(tmp, tail)
	m.jumpIfLess(tmp, m.lanes, partial)
	body(m)
	m.jump(done)
	m.label(partial)
	m.VMOVUPS(m.mem(mask), reg.Y15)
	body(vectorMask{m, tail})
	m.label(done)
}

// opmask reaches the lanes selected by K1.
type opmask struct{ *x86 }

func (m opmask) load(dst vec, src addr)  { m.VMOVUPS_Z(m.mem(src), reg.K1, m.v(dst)) }
func (m opmask) store(dst addr, src vec) { m.VMOVUPS(m.v(src), reg.K1, m.mem(dst)) }
func (m opmask) mulAdd(sum, a vec, b addr, _ vec) {
	m.VFMADD231PS(m.mem(b), m.v(a), reg.K1, m.v(sum))
}

// vectorMask reaches the lanes selected by Y15.
type vectorMask struct {
	*x86
	tail addr
}

func (m vectorMask) load(dst vec, src addr) { m.VMASKMOVPS(m.mem(src), reg.Y15, m.v(dst)) }

// store writes four, two and one lanes in turn, as a masked store takes over ten
// cycles on AMD's processors.
func (m vectorMask) store(dst addr, src vec) {
	x := sized(src, 4)
	piece := func(lanes int, store func(to operand.Mem)) {
		m.labels++
		skip := fmt.Sprint("stored", m.labels)
		m.TESTB(operand.U8(lanes), m.mem(m.tail))
		m.JEQ(operand.LabelRef(skip))
		if store(m.mem(dst)); lanes > 1 {
			m.point(dst.index, dst.index.at(lanes))
		}
		m.label(skip)
	}
	piece(4, func(to operand.Mem) { m.VMOVUPS(x, to); m.VEXTRACTF128(operand.U8(1), m.v(src), x) })
	piece(2, func(to operand.Mem) { m.VMOVLPS(x, to); m.VMOVHLPS(x, x, x) })
	piece(1, func(to operand.Mem) { m.VMOVSS(x, to) })
}

func (m vectorMask) mulAdd(sum, a vec, b addr, spare vec) {
	m.load(spare, b)
	m.mulAddVec(sum, a, spare)
}
