package main

import (
	"bytes"
	"fmt"
)

// neon is the machine for arm64. avo has no arm64, so it prints text.
type neon struct {
	out    bytes.Buffer
	labels int
}

// Registers beyond the machine's own.
const (
	neonAddress = "R16"
	neonTail    = "R17"
)

func newNEON() machine {
	m := new(neon)
	m.out.WriteString(generatedHeader + "//go:build !purego\n\n#include \"textflag.h\"\n")
	return m
}

func (m *neon) emit(format string, operands ...any) {
	fmt.Fprintf(&m.out, "\t"+format+"\n", operands...)
}

// encode emits a vector instruction that Go's assembler doesn't know.
func (m *neon) encode(name string, opcode uint32, dst, a, b vec) {
	m.emit("WORD $0x%08x // %s V%d, V%d, V%d", opcode|uint32(b<<16|a<<5|dst), name, dst, a, b)
}

// split returns a register and an offset that add up to a.
func (m *neon) split(a addr) (base string, offset int) {
	switch {
	case a.base == frame:
		return "RSP", word + a.disp // past the saved link register
	case a.index == args:
		return fmt.Sprint("R", a.base), a.disp
	}
	m.emit("ADD R%d<<2, R%d, %s", a.index, a.base, neonAddress)
	return neonAddress, a.disp
}

func (m *neon) mem(a addr) string {
	base, offset := m.split(a)
	return fmt.Sprintf("%d(%s)", offset, base)
}

func (m *neon) begin(name string, _, frameSize int) {
	m.labels = 0
	fmt.Fprintf(&m.out, "\nTEXT ·%s(SB), $%d-8\n", name, frameSize)
	m.emit("MOVD args+0(FP), R%d", args)
}

func (m *neon) beginSubroutine(name string, _ int) {
	fmt.Fprintf(&m.out, "\nTEXT ·%s(SB), NOSPLIT, $0-0\n", name)
}

func (m *neon) end()                      { m.ret() }
func (m *neon) ret()                      { m.emit("RET") }
func (m *neon) call(name string)          { m.emit("CALL ·%s(SB)", name) }
func (m *neon) assembly() ([]byte, error) { return m.out.Bytes(), nil }
func (m *neon) label(name string)         { fmt.Fprintf(&m.out, "%s:\n", name) }
func (m *neon) jump(label string)         { m.emit("B %s", label) }

func (m *neon) jumpIfLess(r gpr, n int, label string) {
	m.emit("CMP $%d, R%d", n, r)
	m.emit("BLT %s", label)
}

func (m *neon) jumpIfMore(r gpr, n int, label string) {
	m.emit("CMP $%d, R%d", n, r)
	m.emit("BGT %s", label)
}

func (m *neon) countDown(r gpr, by int, label string) {
	m.emit("SUBS $%d, R%d", by, r)
	m.emit("BGT %s", label)
}

func (m *neon) point(dst gpr, to addr) {
	base, offset := m.split(to)
	m.emit("ADD $%d, %s, R%d", offset, base, dst)
}

func (m *neon) set(dst gpr, n int)         { m.emit("MOVD $%d, R%d", n, dst) }
func (m *neon) get(dst gpr, src addr)      { m.emit("MOVD %s, R%d", m.mem(src), dst) }
func (m *neon) put(dst addr, src gpr)      { m.emit("MOVD R%d, %s", src, m.mem(dst)) }
func (m *neon) add(dst, src gpr)           { m.emit("ADD R%d, R%d", src, dst) }
func (m *neon) sub(dst, src gpr)           { m.emit("SUB R%d, R%d", src, dst) }
func (m *neon) mul(dst, src gpr)           { m.emit("MUL R%d, R%d", src, dst) }
func (m *neon) prefetch(a addr, level int) { m.emit("PRFM %s, PLDL%dKEEP", m.mem(a), level) }

func (m *neon) load(dst vec, src addr)            { m.emit("FMOVQ %s, F%d", m.mem(src), dst) }
func (m *neon) loadQuad(dst vec, src addr, _ int) { m.load(dst, src) }
func (m *neon) store(dst addr, src vec)           { m.emit("FMOVQ F%d, %s", src, m.mem(dst)) }
func (m *neon) zero(dst vec)                      { m.emit("VEOR V%[1]d.B16, V%[1]d.B16, V%[1]d.B16", dst) }
func (m *neon) mulAddVec(sum, a, b vec)           { m.emit("VFMLA V%d.S4, V%d.S4, V%d.S4", b, a, sum) }
func (m *neon) copyVec(dst, src vec)              { m.emit("VMOV V%d.B16, V%d.B16", src, dst) }
func (m *neon) shiftLeft(v vec, bits int)         { m.emit("VSHL $%d, V%d.S4, V%[2]d.S4", bits, v) }
func (m *neon) mulVec(dst, a, b vec)              { m.encode("FMUL", 0x6e20dc00, dst, a, b) }
func (m *neon) divVec(dst, a, b vec)              { m.encode("FDIV", 0x6e20fc00, dst, a, b) }
func (m *neon) sqrtVec(dst, x vec)                { m.encode("FSQRT", 0x6ea1f800, dst, x, 0) }
func (m *neon) orVec(dst, a, b vec)               { m.emit("VORR V%d.B16, V%d.B16, V%d.B16", b, a, dst) }
func (m *neon) storeScalar(dst addr, src vec)     { m.emit("FMOVS F%d, %s", src, m.mem(dst)) }
func (m *neon) maxVec(dst, bound, x vec)          { m.encode("FMAX", 0x4e20f400, dst, bound, x) }
func (m *neon) minVec(dst, bound, x vec)          { m.encode("FMIN", 0x4ea0f400, dst, bound, x) }
func (m *neon) addVec(dst, a, b vec)              { m.encode("FADD", 0x4e20d400, dst, a, b) }
func (m *neon) subVec(dst, a, b vec)              { m.encode("FSUB", 0x4ea0d400, dst, a, b) }
func (m *neon) maxUnsigned(dst, a, b vec)         { m.encode("UMAX", 0x6ea06400, dst, a, b) }
func (m *neon) mulScalar(dst, a, scalar vec)      { m.encode("FMUL[0]", 0x4f809000, dst, a, scalar) }
func (m *neon) mulAddScalar(sum, a, scalar vec)   { m.encode("FMLA[0]", 0x4f801000, sum, a, scalar) }

func (m *neon) signedToFloat(v vec)     { m.encode("SCVTF", 0x4e21d800, v, v, 0) }
func (m *neon) andVec(dst, a, b vec)    { m.encode("AND", 0x4e201c00, dst, a, b) }
func (m *neon) andNotVec(dst, a, b vec) { m.encode("BIC", 0x4e601c00, dst, a, b) }

func (m *neon) compare(dst, a vec, r relation, b vec) {
	m.encode([]string{"FCMEQ", "FCMGT", "FCMGE"}[r], []uint32{0x4e20e400, 0x6ea0e400, 0x6e20e400}[r], dst, b, a)
}

func (m *neon) round(dst, x vec, to rounding) {
	m.encode([]string{"FRINTN", "FRINTM", "FRINTP", "FRINTZ"}[to], []uint32{0x4e218800, 0x4e219800, 0x4ea18800, 0x4ea19800}[to], dst, x, 0)
}

func (m *neon) mulAdd(sum, a vec, b addr, spare vec) {
	m.load(spare, b)
	m.mulAddVec(sum, a, spare)
}

func (m *neon) withSplat(op splatOp, dst, x vec, splat addr, spare vec) {
	if m.load(spare, splat); op == horner {
		m.mulAddVec(spare, dst, x)
		m.copyVec(dst, spare)
		return
	}
	[]func(dst, a, b vec){addTimes: m.mulAddVec, m.subVec, m.maxVec, m.minVec}[op](dst, x, spare)
}

func (m *neon) broadcast(dst vec, src addr) {
	base, offset := m.split(src)
	m.emit("ADD $%d, %s, %s", offset, base, neonAddress)
	m.emit("VLD1R (%s), [V%d.S4]", neonAddress, dst)
}

func (m *neon) loadScalar(dst vec, src addr) {
	if src.index != args && src.disp == 0 {
		m.emit("FMOVS (R%d)(R%d<<2), F%d", src.base, src.index, dst)
		return
	}
	m.emit("FMOVS %s, F%d", m.mem(src), dst)
}

func (m *neon) loadEvens(dst vec, src addr, spare vec) {
	m.load(dst, src)
	m.load(spare, src.plus(4*floatSize))
	m.emit("VUZP1 V%d.S4, V%d.S4, V%d.S4", spare, dst, dst)
}

func (m *neon) swapLanes(v vec, distance int) {
	if distance == 1 {
		m.emit("VREV64 V%[1]d.S4, V%[1]d.S4", v)
	} else {
		m.emit("VEXT $8, V%[1]d.B16, V%[1]d.B16, V%[1]d.B16", v)
	}
}

func (m *neon) zip(dst, a, b vec, unit int, high bool) {
	name := map[bool]string{false: "VZIP1", true: "VZIP2"}[high]
	m.emit("%[1]s V%[2]d.%[5]s, V%[3]d.%[5]s, V%[4]d.%[5]s", name, b, a, dst, map[int]string{1: "S4", 2: "D2"}[unit])
}

func (m *neon) prepareTail(tail, _ addr) { m.emit("MOVD %s, %s", m.mem(tail), neonTail) }

func (m *neon) withTail(_, _ addr, body func(last access)) {
	m.labels++
	partial, done := fmt.Sprint("partial", m.labels), fmt.Sprint("tailDone", m.labels)
	m.emit("TBZ $2, %s, %s", neonTail, partial)
	body(m)
	m.jump(done)
	m.label(partial)
	body(byLane{m})
	m.label(done)
}

// byLane reaches one, two or three lanes; NEON has no masks.
type byLane struct{ *neon }

func (m byLane) each(a addr, format string, v vec) {
	base, offset := m.split(a)
	m.emit("ADD $%d, %s, %s", offset, base, neonAddress)
	m.emit(format, v, 0)
	m.emit("TBZ $1, %s, 4(PC)", neonTail)
	m.emit(format, v, 1)
	m.emit("TBZ $0, %s, 2(PC)", neonTail)
	m.emit(format, v, 2)
}

func (m byLane) load(dst vec, src addr)  { m.each(src, "VLD1.P 4("+neonAddress+"), V%d.S[%d]", dst) }
func (m byLane) store(dst addr, src vec) { m.each(dst, "VST1.P V%d.S[%d], 4("+neonAddress+")", src) }

func (m byLane) mulAdd(sum, a vec, b addr, spare vec) {
	m.load(spare, b)
	m.mulAddVec(sum, a, spare)
}
