package main

// halvesOrder holds the permutation that puts the first int16 of each word in a vector's
// lower half, and the second in its upper, as a widening multiplication takes them.
const halvesOrder vec = 31

func (m *neon) moveBytes(dst, src addr, size int, spare vec) {
	if size == 16 {
		m.load(spare, src)
		m.store(dst, spare)
		return
	}
	name := map[int]string{8: "MOVD", 4: "MOVW", 2: "MOVH", 1: "MOVB"}[size]
	m.emit("%s %s, R%d", name, m.mem(src), tmp)
	m.emit("%s R%d, %s", name, tmp, m.mem(dst))
}

var floatMoves = map[int]string{4: "FMOVS", 8: "FMOVD", 16: "FMOVQ"}

func (m *neon) storeFirst(dst addr, src vec, size int) {
	m.emit("%s F%d, %s", floatMoves[size], src, m.mem(dst))
}

func (m *neon) storeMasked(addr, vec, addr, gpr) bool { return false }

func (m *neon) loadWidened(dst vec, src addr, size int) {
	m.emit("%s %s, F%d", floatMoves[16/size], m.mem(src), dst)
	if m.encode("UXTL", 0x2f08a400, dst, dst, 0); size == 4 {
		m.encode("UXTL", 0x2f10a400, dst, dst, 0)
	}
}

func (m *neon) addInt(dst, a, b vec, size int) {
	m.encode("ADD", 0x4e208400|uint32(size/2)<<22, dst, a, b)
}
func (m *neon) subInt(dst, a, b vec, size int) {
	m.encode("SUB", 0x6e208400|uint32(size/2)<<22, dst, a, b)
}
func (m *neon) shiftRight(v vec, bits int) { m.encode("SSHR", 0x4f000400|uint32(64-bits)<<16, v, v, 0) }
func (m *neon) xorVec(dst, a, b vec)       { m.encode("EOR", 0x6e201c00, dst, a, b) }
func (m *neon) maxBytes(dst, a, b vec)     { m.encode("UMAX", 0x6e206400, dst, a, b) }
func (m *neon) toInt(v vec)                { m.encode("FCVTNS", 0x4e21a800, v, v, 0) }

func (m *neon) scaleAndShift(v, scale, shift, spare vec) {
	m.copyVec(spare, shift)
	m.mulAddVec(spare, v, scale)
	m.copyVec(v, spare)
}

func (m *neon) prepareProduct(p product, _ vec) {
	if !p.dot {
		m.emit("VMOVQ $0x0d0c090805040100, $0x0f0e0b0a07060302, V%d", halvesOrder)
	}
}

func (m *neon) arrange(v vec, p product) {
	if !p.dot {
		m.encode("TBL", 0x4e000000, v, v, halvesOrder)
	}
}

func (m *neon) loadWeights(dst vec, src addr, p product) {
	if m.emit("%s %s, F%d", floatMoves[4*p.terms*p.weightSize], m.mem(src), dst); p == widened {
		m.encode("SXTL", 0x0f08a400, dst, dst, 0)
	}
	m.arrange(dst, p)
}

func (m *neon) broadcastInput(dst vec, src addr, p product) {
	if p.dot { // it multiplies by the first lane
		m.loadScalar(dst, src)
		return
	}
	m.broadcast(dst, src)
	m.arrange(dst, p)
}

func (m *neon) multiply(sum, input, weights, _ vec, p product) {
	if p.dot {
		m.encode("SDOT[0]", 0x4f80e000, sum, weights, input)
		return
	}
	m.encode("SMLAL", 0x0e608000, sum, weights, input)
	m.encode("SMLAL2", 0x4e608000, sum, weights, input)
}

func (m *neon) multiplyFrom(sum vec, input addr, weights, spare vec, p product) {
	if m.load(spare, input); p.dot {
		m.encode("SDOT", 0x4e809400, sum, weights, spare)
		return
	}
	m.arrange(spare, p)
	m.multiply(sum, spare, weights, spare, p)
}

func (m *neon) loadOrder(vec, bool)                 {}
func (m *neon) loadForZip(dst vec, src addr, _ vec) { m.load(dst, src) }

func (m *neon) pack(vectors []vec, zero, _, _ vec) {
	const upper = 1 << 30 // selects the half of the result
	for i, v := range vectors {
		m.encode("SQXTN", 0x0e614800|uint32(i%2*upper), vectors[i/2*2], v, 0)
	}
	for i := 0; i < len(vectors); i += 2 {
		m.encode("SQADD", 0x4e600c00, vectors[i], vectors[i], zero)
		m.encode("SQXTUN", 0x2e212800|uint32(i/2*upper), vectors[0], vectors[i], 0)
	}
}

func (m *neon) zipBytes(dst, a, b vec, unit int, high bool) {
	name := map[bool]string{false: "VZIP1", true: "VZIP2"}[high]
	m.emit("%[1]s V%[2]d.%[5]s, V%[3]d.%[5]s, V%[4]d.%[5]s", name, b, a, dst, map[int]string{1: "B16", 2: "H8"}[unit])
}

// lookup keeps the table in 16 registers. An instruction reads four, and passes over an index beyond them.
func (m *neon) lookup(values, _ addr, _ bool) func() {
	const x, index, table, quarter vec = 0, 1, 8, 24
	for i := range 16 {
		m.load(table+vec(i), values.plus(16*i))
	}
	m.emit("VMOVI $64, V%d.B16", quarter)
	return func() {
		m.copyVec(index, x)
		for i := range vec(4) {
			m.encode("TBX", 0x4e007000, x, table+4*i, index)
			m.subInt(index, index, quarter, 1)
		}
	}
}
