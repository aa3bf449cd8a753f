package main

// gpr and vec number the general and the vector registers.
type (
	gpr int
	vec int
)

const (
	args  gpr = iota // points to the kernel's argument
	tmp              // holds nothing across the helpers in kernel.go
	free             // the first of the 12 registers that a kernel may assign
	frame gpr = -1   // the base of locals
)

// addr is base + 4*index + disp bytes. The index args stands for none.
type addr struct {
	base, index gpr
	disp        int
}

func (r gpr) at(disp int) addr { return addr{base: r, disp: disp} }

func (a addr) plus(disp int) addr { return addr{a.base, a.index, a.disp + disp} }

// These are numbered as x86 numbers them.
type (
	relation uint8
	rounding uint8
)

const (
	equal relation = iota
	less
	lessOrEqual
)

const (
	toEven rounding = iota
	down
	up
	toZero
)

// splatOp is an instruction whose last operand, c, is a simd.Splat.
type splatOp int

const (
	horner   splatOp = iota // dst*x + c
	addTimes                // dst + x*c
	minus                   // x - c
	atLeast                 // max(x, c); if x is NaN, it may be c
	atMost                  // likewise
)

// machine is the small vector computer that every kernel is written for, once.
// Destinations come first.
type machine interface {
	integerMachine

	begin(name string, lanes, frameSize int)
	end()
	// A subroutine has no frame, and shares all registers with its caller.
	beginSubroutine(name string, lanes int)
	call(name string)
	ret()
	assembly() ([]byte, error)

	label(name string)
	jump(label string)
	jumpIfLess(r gpr, n int, label string)
	jumpIfMore(r gpr, n int, label string)
	countDown(r gpr, by int, label string) // r -= by; jump if r > 0

	set(dst gpr, n int)
	get(dst gpr, src addr)
	put(dst addr, src gpr)
	point(dst gpr, to addr)
	add(dst, src gpr)
	sub(dst, src gpr)
	mul(dst, src gpr)
	prefetch(a addr, level int)

	load(dst vec, src addr)
	store(dst addr, src vec)
	zero(dst vec)
	copyVec(dst, src vec)
	addVec(dst, a, b vec)
	subVec(dst, a, b vec)
	mulAdd(sum, a vec, b addr, spare vec)
	mulAddVec(sum, a, b vec)
	withSplat(op splatOp, dst, x vec, splat addr, spare vec)
	mulVec(dst, a, b vec)
	divVec(dst, a, b vec)
	sqrtVec(dst, x vec)
	orVec(dst, a, b vec)
	andVec(dst, a, b vec)
	andNotVec(dst, a, b vec) // a &^ b
	// compare sets all the bits of the lanes where the relation holds, and clears the others.
	compare(dst, a vec, r relation, b vec)
	round(dst, x vec, to rounding)
	// The bound must not be NaN. If x is, so is the result.
	maxVec(dst, bound, x vec)
	minVec(dst, bound, x vec)
	shiftLeft(v vec, bits int) // of each lane, as an integer
	signedToFloat(v vec)       // each lane, from an integer
	maxUnsigned(dst, a, b vec)
	broadcast(dst vec, src addr)

	// A scalar is one float32 in a vector register, in whatever form
	// multiplies fastest.
	loadScalar(dst vec, src addr)
	storeScalar(dst addr, src vec) // of the first lane
	mulScalar(dst, a, scalar vec)
	mulAddScalar(sum, a, scalar vec)

	// prepareTail readies a function for a last vector of fewer lanes, whose
	// number is stored at tail. It may keep 32 bytes at mask.
	prepareTail(tail, mask addr)
	// withTail emits body, perhaps twice, with the way to reach that vector. It
	// may overwrite tmp and vector register 15 of 16.
	withTail(tail, mask addr, body func(last access))

	// loadEvens loads every second element of two vectors' worth.
	loadEvens(dst vec, src addr, spare vec)
	// loadQuad fills the given quarter, of four elements, of a vector.
	loadQuad(dst vec, src addr, quad int)
	// swapLanes exchanges each lane x with x^distance, for a power of two.
	swapLanes(v vec, distance int)
	// zip interleaves the low or high halves of each quad of a and b, in units
	// of 1 or 2 elements.
	zip(dst, a, b vec, unit int, high bool)
}

// access reaches vectors in memory.
type access interface {
	load(dst vec, src addr)
	// store may overwrite src, and the index register that dst must have.
	store(dst addr, src vec)
	mulAdd(sum, a vec, b addr, spare vec)
}
