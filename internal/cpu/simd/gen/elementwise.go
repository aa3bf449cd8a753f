package main

import "slices"

// A function's result, and its first operand, is in register 0.
const operandA, operandB, operandC, firstSpare vec = 1, 2, 3, 4

// elementwise writes the kernels for simd.Map.
type elementwise struct {
	activation
	dst, rows, index, left gpr
	src                    [3]gpr
	common                 gpr
	repeats                []bool // by operand, in the loop that is being written
}

func newElementwise(k *kernel) *elementwise {
	e := &elementwise{activation: activation{kernel: k, sums: firstSpare, constants: k.register()}}
	for _, r := range []*gpr{&e.dst, &e.rows, &e.index, &e.left, &e.src[0], &e.src[1], &e.src[2], &e.common} {
		*r = k.register()
	}
	return e
}

// mapping is a function with its number of operands.
type mapping struct {
	function
	operands int
	row      func() // if it is of whole rows, writes the code for one
}

func (e *elementwise) functions() (all []mapping) {
	add := func(name string, operands int, apply func(x vec)) {
		all = append(all, mapping{function{name, func() func(vec) { return apply }}, operands, nil})
	}
	for _, f := range e.kinds() {
		all = append(all, mapping{f, 1, nil})
	}
	add("Copy", 1, func(vec) {})
	add("Sqrt", 1, func(x vec) { e.sqrtVec(x, x) })
	add("Exp", 1, func(x vec) {
		e.mulVec(x, x, e.value(0, "MinusOne"))
		fraction, power := e.expOfMinus(x)
		e.mulVec(x, fraction, power)
	})
	add("Sigmoid", 1, func(x vec) {
		divisor := e.onePlusExpOfMinus(x)
		e.divVec(x, e.value(0, "One"), divisor)
	})
	add("Mish", 1, e.mish)
	add("Sigmoidal", 1, func(x vec) { e.copyVec(x, e.sigmoidal(x)) })
	add("Binade", 1, func(x vec) { e.andVec(x, x, e.commonValue(0, "Infinity")) })
	add("Log", 1, e.log)
	add("Softplus", 1, e.softplus)
	add("Add", 2, func(x vec) { e.addVec(x, x, operandB) })
	add("Sub", 2, func(x vec) { e.subVec(x, x, operandB) })
	add("Mul", 2, func(x vec) { e.mulVec(x, x, operandB) })
	add("Div", 2, func(x vec) { e.divVec(x, x, operandB) })
	add("Max", 2, func(x vec) { e.extreme(e.maxVec, x, operandB, firstSpare) })
	add("Min", 2, func(x vec) { e.extreme(e.minVec, x, operandB, firstSpare) })
	add("PReLU", 2, func(x vec) {
		zero, negative := e.value(0, "Zero"), firstSpare+1
		e.minVec(negative, zero, x)
		e.maxVec(x, zero, x)
		e.mulAddVec(x, negative, operandB)
	})
	add("MulAdd", 3, func(x vec) {
		e.copyVec(firstSpare, operandC)
		e.mulAddVec(firstSpare, x, operandB)
		e.copyVec(x, firstSpare)
	})
	add("RectifiedMulAdd", 3, func(x vec) {
		e.copyVec(firstSpare, operandC)
		e.mulAddVec(firstSpare, x, operandB)
		e.zero(x)
		e.maxVec(x, x, firstSpare)
	})
	for to, name := range []string{toEven: "Round", down: "Floor", up: "Ceil", toZero: "Truncate"} {
		add(name, 1, func(x vec) { e.round(x, x, rounding(to)) })
	}
	for r, name := range []string{equal: "Equal", less: "Less", lessOrEqual: "LessOrEqual"} {
		add(name, 2, func(x vec) {
			e.compare(x, x, relation(r), operandB)
			e.andVec(x, x, e.value(0, "One"))
		})
	}
	add("Where", 3, func(x vec) {
		e.compare(x, x, equal, e.value(0, "Zero"))
		e.andNotVec(firstSpare, operandB, x)
		e.andVec(x, x, operandC)
		e.orVec(x, x, firstSpare)
	})
	add("Quantize", 3, func(x vec) {
		e.divVec(x, x, operandB)
		e.round(x, x, toEven)
		e.compare(firstSpare, x, equal, x)
		e.andVec(x, x, firstSpare)
		e.addVec(x, x, operandC)
		e.clamp()(x)
	})
	add("Dequantize", 3, func(x vec) {
		e.subVec(x, x, operandC)
		e.mulVec(x, x, operandB)
	})
	return append(all, e.rowFunctions()...)
}

// mish uses that tanh(log(1 + exp(x))) is (1/2 + t) / (1/2 + t + t²), for t = exp(-x).
// Dividing through by 1/2 + t keeps t² from overflowing, and an infinite t gives 0.
func (e *elementwise) mish(x vec) {
	fraction, power := e.expOfMinus(x)
	t, share := firstSpare+2, firstSpare+3
	e.mulVec(t, fraction, power)
	half := e.value(0, "Half")
	e.addVec(share, t, half)
	e.divVec(share, half, share)
	divisor := e.value(1, "One")
	e.subVec(share, divisor, share)
	e.mulAddVec(divisor, t, share)
	e.divVec(x, x, divisor)
}

func (e *elementwise) commonAt(name string) addr {
	return e.common.at(offsetOf(e.scope.Lookup("Common").Type(), name))
}

// commonValue is [activation.value] for a field of simd.Common.
func (e *elementwise) commonValue(i vec, name string) vec {
	e.broadcast(firstSpare+i, e.commonAt(name))
	return firstSpare + i
}

// logOfRatio sets x, which is at most 1/3 in size, to log((1+x) / (1-x)).
func (e *elementwise) logOfRatio(x vec) {
	const square = firstSpare + 2
	e.mulVec(square, x, x)
	e.mulVec(x, x, e.polynomial(square, 0, e.commonAt("Series"), 7))
}

// log takes x apart into a power of two and a factor between 1/√2 and √2.
func (e *elementwise) log(x vec) {
	const exponent, test, given = operandB, operandC, operandA
	infinity, one := e.commonValue(3, "Infinity"), e.value(2, "One")
	e.andVec(exponent, x, infinity)
	e.signedToFloat(exponent)
	e.mulVec(exponent, exponent, e.commonValue(0, "Ulp"))
	e.subVec(exponent, exponent, e.commonValue(0, "Bias"))
	e.andNotVec(x, x, infinity)
	e.orVec(x, x, one)
	e.compare(test, e.commonValue(0, "Sqrt2"), less, x)
	e.andVec(test, test, one)
	e.addVec(exponent, exponent, test)
	e.addVec(one, one, test)
	e.addVec(test, x, one)
	e.subVec(x, x, one)
	e.divVec(x, x, test)
	e.logOfRatio(x)
	e.mulAddVec(x, exponent, e.value(0, "Ln2"))

	zero := e.value(0, "Zero")
	e.compare(test, given, equal, infinity)
	e.andVec(test, test, infinity)
	e.addVec(x, x, test)
	e.compare(test, given, equal, zero)
	e.andNotVec(x, x, test)
	e.andVec(test, test, infinity)
	e.subVec(x, x, test)
	e.compare(test, zero, lessOrEqual, given)
	e.compare(test, test, equal, zero) // all its bits make a NaN
	e.orVec(x, x, test)
}

// softplus is max(x, 0) + log(1 + exp(-|x|)).
func (e *elementwise) softplus(x vec) {
	const t, positive = operandB, operandC
	e.maxVec(positive, e.value(0, "Zero"), x)
	e.subVec(t, firstSpare, x)
	e.maxVec(x, t, x)
	fraction, power := e.expOfMinus(x)
	e.mulVec(x, fraction, power)
	e.addVec(t, x, e.value(0, "One"))
	e.addVec(t, t, firstSpare)
	e.divVec(x, x, t)
	e.logOfRatio(x)
	e.addVec(x, x, positive)
}

var operandNames = []string{"A", "B", "C"}

func (e *elementwise) write(f mapping) {
	e.keepsNaN = e.constant(f.name) > e.constant("GELU")
	e.prepareTail(e.field("Columns.Tail"), afterLocals)
	e.get(e.constants, e.field("Constants"))
	e.get(e.common, e.field("Common"))
	e.get(e.dst, e.field("Dst.Data"))
	e.get(e.rows, e.field("Rows"))
	for i := range f.operands {
		e.get(e.src[i], e.field(operandNames[i]+".Data"))
	}
	apply, row := f.setUp(), f.row
	if row == nil {
		row = func() { e.mapRow(apply) }
	}
	// Each choice of the operands that repeat gets a loop of its own.
	var choose func(repeats []bool)
	choose = func(repeats []bool) {
		if len(repeats) == f.operands {
			e.repeats = repeats
			e.eachRow(row)
			return
		}
		e.get(tmp, e.field(operandNames[len(repeats)]+".Step"))
		e.either(func(label string) { e.jumpIfLess(tmp, 1, label) },
			func() { choose(append(slices.Clip(repeats), false)) }, func() { choose(append(slices.Clip(repeats), true)) })
	}
	choose(nil)
}

func (e *elementwise) eachRow(row func()) {
	e.loop("row", e.rows, func() {
		for i, repeated := range e.repeats {
			if repeated {
				e.broadcast(operandA+vec(i), e.src[i].at(0))
			}
		}
		row()
		e.advance(e.dst, e.field("Dst.Stride"))
		for i := range e.repeats {
			e.advance(e.src[i], e.field(operandNames[i]+".Stride"))
		}
	})
}

// read loads the first n operands from so many bytes past the index.
func (e *elementwise) read(via access, n, ahead int) {
	for i, repeated := range e.repeats[:n] {
		if !repeated {
			via.load(operandA+vec(i), addr{e.src[i], e.index, ahead})
		}
	}
	e.copyVec(0, operandA)
}

func (e *elementwise) mapRow(apply func(x vec)) {
	compute := func(via access) {
		e.read(via, len(e.repeats), 0)
		apply(0)
		via.store(addr{base: e.dst, index: e.index}, 0)
	}
	e.eachWholeVector(e.index, e.left, func() { compute(e.machine) })
	e.lastVector(compute)
}
