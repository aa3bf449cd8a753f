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
	sums vec // the most that a kernel has
}

func (a *activation) write() {
	a.get(activationKind, tmp.at(a.field("Kind").disp))
	for _, kind := range []struct {
		name  string
		setUp func() func(x vec)
	}{{"ReLU", a.relu}, {"Clamp", a.clamp}, {"LeakyReLU", a.leakyReLU}, {"HardSwish", a.hardSwish}, {"SiLU", a.silu}} {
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
	a.broadcast(a.sums+i, tmp.at(a.field(name).disp))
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

// onePlusExpOfMinus returns a register that holds 1 + exp(-x). It writes exp(-x)
// as 2^k * exp(-r), where k is whole and r is small enough for a polynomial.
func (a *activation) onePlusExpOfMinus(x vec) vec {
	r, k := a.sums+2, a.sums+1
	a.maxVec(r, a.value(0, "ExpLow"), x)
	a.minVec(r, a.value(0, "ExpHigh"), r)
	power := a.sums + 3
	a.copyVec(power, a.value(1, "Rounder"))
	a.mulAddVec(power, r, a.value(0, "MinusLog2E"))
	a.subVec(k, power, k)
	a.shiftLeft(power, 23)
	a.mulAddVec(r, k, a.value(0, "Ln2"))

	sum := a.value(0, "Exp5")
	for i, name := range []string{"Exp4", "Exp3", "Exp2", "Exp1", "One"} {
		next := a.value(vec(1-i%2), name)
		a.mulAddVec(next, sum, r)
		sum = next
	}
	result := a.value(0, "One")
	a.mulAddVec(result, sum, power)
	return result
}
