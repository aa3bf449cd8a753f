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
	sums      vec // the most that a kernel has
	constants gpr // points to the simd.Activation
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
	a.maxVec(r, a.value(2, "Sigmoidal.Low"), x)
	a.minVec(r, a.value(2, "Sigmoidal.High"), r)
	a.mulVec(square, r, r)
	a.mulVec(r, r, a.polynomial(square, 2, "Sigmoidal.P5", "Sigmoidal.P4", "Sigmoidal.P3", "Sigmoidal.P2", "Sigmoidal.P1", "Sigmoidal.P0"))
	a.divVec(r, r, a.polynomial(square, 2, "Sigmoidal.Q4", "Sigmoidal.Q3", "Sigmoidal.Q2", "Sigmoidal.Q1", "One"))
	a.maxVec(r, a.value(2, "MinusOne"), r)
	a.minVec(r, a.value(2, "One"), r)
	return r
}

// polynomial applies Horner's rule in spare registers i and i+1, and returns the one with the result.
func (a *activation) polynomial(x, i vec, coefficients ...string) vec {
	sum := a.value(i, coefficients[0])
	for n, name := range coefficients[1:] {
		next := a.value(i+vec(1-n%2), name)
		a.mulAddVec(next, sum, x)
		sum = next
	}
	return sum
}

func (a *activation) onePlusExpOfMinus(x vec) vec {
	fraction, power := a.expOfMinus(x)
	result := a.value(0, "One")
	a.mulAddVec(result, fraction, power)
	return result
}

// expOfMinus returns spare registers 1 and 3, whose product is exp(-x). They hold
// exp(-r) and 2^k, where k is whole and r is small enough for a polynomial.
func (a *activation) expOfMinus(x vec) (fraction, power vec) {
	r, k, power := a.sums+2, a.sums+1, a.sums+3
	a.maxVec(r, a.value(0, "ExpLow"), x)
	a.minVec(r, a.value(0, "ExpHigh"), r)
	a.copyVec(power, a.value(1, "Rounder"))
	a.mulAddVec(power, r, a.value(0, "MinusLog2E"))
	a.subVec(k, power, k)
	a.shiftLeft(power, 23)
	a.mulAddVec(r, k, a.value(0, "Ln2"))
	return a.polynomial(r, 0, "Exp5", "Exp4", "Exp3", "Exp2", "Exp1", "One"), power
}
