package main

// The activation subroutine takes a *simd.Activation in tmp, and works on as many
// of the first vector registers as activationCount says, or on one more. It
// overwrites activationKind and the four vector registers after the most sums.
const activationCount, activationKind = free, free + 1

// activate emits the activation at a, if there is one, for the first n vector registers.
func (k *kernel) activate(a addr, n int) {
	k.ifSet(a, func() {
		k.set(activationCount, n)
		k.call(k.subroutine("activate"))
	})
}

// activation writes the subroutine. One copy serves every size of tile, and
// still finds the sums in their registers.
type activation struct {
	*kernel
	sums      vec  // the most that a kernel has
	constants gpr  // points to the simd.Activation
	keepsNaN  bool // in bounds. The activations need not, as they use x again.
}

// function is a function of each lane. Setting it up loads constants, and returns
// what applies it to a register.
type function struct {
	name  string
	setUp func() (apply func(x vec))
}

func (a *activation) kinds() []function {
	return []function{{"ReLU", a.relu}, {"Clamp", a.clamp}, {"LeakyReLU", a.leakyReLU}, {"HardSwish", a.hardSwish}, {"SiLU", a.silu}, {"GELU", a.gelu}}
}

func (a *activation) constantAt(path string) addr {
	return a.constants.at(offsetOf(a.scope.Lookup("Activation").Type(), path))
}

func (a *activation) write() {
	a.get(activationKind, a.constantAt("Kind"))
	for _, kind := range a.kinds() {
		next := a.newLabel("after" + kind.name)
		a.jumpIfMore(activationKind, a.constant(kind.name), next)
		a.each(kind.setUp())
		a.label(next)
	}
	a.ret()
}

func (a *activation) each(apply func(x vec)) {
	done := a.newLabel("activated")
	for x := vec(0); x < a.sums; x += 2 {
		if x > 0 {
			a.jumpIfLess(activationCount, int(x)+1, done)
		}
		apply(x)
		apply(x + 1)
	}
	a.label(done)
	a.ret()
}

// value broadcasts a field of the activation into spare register i, and returns that.
func (a *activation) value(i vec, name string) vec {
	a.broadcast(a.sums+i, a.constantAt(name))
	return a.sums + i
}

func (a *activation) relu() func(vec) {
	zero := a.value(0, "Zero")
	return func(x vec) { a.maxVec(x, zero, x) }
}

func (a *activation) clamp() func(vec) {
	low, high := a.value(0, "P"), a.value(1, "Q")
	return func(x vec) {
		a.maxVec(x, low, x)
		a.minVec(x, high, x)
	}
}

func (a *activation) leakyReLU() func(vec) {
	zero, slope, negative := a.value(0, "Zero"), a.value(1, "P"), a.sums+2
	return func(x vec) {
		a.minVec(negative, zero, x)
		a.maxVec(x, zero, x)
		a.mulAddVec(x, negative, slope)
	}
}

func (a *activation) hardSwish() func(vec) {
	zero, one, sixth := a.value(0, "Zero"), a.value(1, "One"), a.value(2, "Sixth")
	return func(x vec) {
		gate := a.value(3, "Half")
		a.mulAddVec(gate, x, sixth)
		a.maxVec(gate, zero, gate)
		a.minVec(gate, one, gate)
		a.mulVec(x, x, gate)
	}
}

func (a *activation) silu() func(vec) {
	return func(x vec) { a.divVec(x, x, a.onePlusExpOfMinus(x)) }
}

func (a *activation) gelu() func(vec) {
	return func(x vec) {
		r, gate := a.sigmoidal(x), a.value(1, "Half")
		a.mulAddVec(gate, gate, r)
		a.mulVec(x, x, gate)
	}
}

// sigmoidal returns spare register 0, set to the activation's rational function of x.
func (a *activation) sigmoidal(x vec) vec {
	r, square := a.sums, a.sums+1
	a.bound(r, x, "Domain", 2)
	a.mulVec(square, r, r)
	a.mulVec(r, r, a.polynomial(square, 2, a.constantAt("Numerator"), 6))
	a.divVec(r, r, a.polynomial(square, 2, a.constantAt("Denominator"), 5))
	a.bound(r, r, "Range", 2)
	return r
}

// bound clamps x to a pair of simd.Splats. It overwrites spare register i.
func (a *activation) bound(dst, x vec, pair string, i vec) {
	low, high := a.constantAt(pair), a.constantAt(pair).plus(splatSize)
	if !a.keepsNaN {
		a.withSplat(atLeast, dst, x, low, a.sums+i)
		a.withSplat(atMost, dst, dst, high, a.sums+i)
		return
	}
	a.maxVec(dst, a.value(i, pair), x)
	a.broadcast(a.sums+i, high)
	a.minVec(dst, a.sums+i, dst)
}

// polynomial applies Horner's rule to so many simd.Splats. It overwrites spare register i, and returns the next.
func (a *activation) polynomial(x, i vec, splats addr, terms int) vec {
	sum := a.sums + i + 1
	a.broadcast(sum, splats)
	for n := 1; n < terms; n++ {
		a.withSplat(horner, sum, x, splats.plus(n*splatSize), a.sums+i)
	}
	return sum
}

const splatSize = 8 * floatSize

func (a *activation) onePlusExpOfMinus(x vec) vec {
	fraction, power := a.expOfMinus(x)
	a.withSplat(horner, fraction, power, a.constantAt("Exp").plus(5*splatSize), a.sums) // its last coefficient is 1
	return fraction
}

// expOfMinus returns spare registers 1 and 3, whose product is exp(-x). They hold
// exp(-r) and 2^k, where k is whole and r is small enough for a polynomial.
func (a *activation) expOfMinus(x vec) (fraction, power vec) {
	r, k, power := a.sums+2, a.sums+1, a.sums+3
	a.bound(r, x, "ExpRange", 0)
	a.value(3, "Rounder")
	a.withSplat(addTimes, power, r, a.constantAt("MinusLog2E"), a.sums)
	a.withSplat(minus, k, power, a.constantAt("Rounder"), a.sums)
	a.shiftLeft(power, 23)
	a.withSplat(addTimes, r, k, a.constantAt("Ln2"), a.sums)
	return a.polynomial(r, 0, a.constantAt("Exp"), 6), power
}
