package main

import "slices"

// A function's result, and its first operand, is in register 0.
const operandA, operandB, operandC, firstSpare vec = 1, 2, 3, 4

// elementwise writes the kernels for simd.Map.
type elementwise struct {
	activation
	dst, rows, index, left gpr
	src                    [3]gpr
}

func newElementwise(k *kernel) *elementwise {
	e := &elementwise{activation: activation{k, firstSpare, k.register()}}
	for _, r := range []*gpr{&e.dst, &e.rows, &e.index, &e.left, &e.src[0], &e.src[1], &e.src[2]} {
		*r = k.register()
	}
	return e
}

// mapping is a function with its number of operands.
type mapping struct {
	function
	operands int
}

func (e *elementwise) functions() (all []mapping) {
	add := func(name string, operands int, apply func(x vec)) {
		all = append(all, mapping{function{name, func() func(vec) { return apply }}, operands})
	}
	for _, f := range e.kinds() {
		all = append(all, mapping{f, 1})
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
		e.divVec(x, e.value(1, "One"), divisor)
	})
	add("Mish", 1, e.mish)
	add("Sigmoidal", 1, func(x vec) { e.copyVec(x, e.sigmoidal(x)) })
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
	for to, name := range []string{toEven: "Round", down: "Floor", up: "Ceil"} {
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
	return all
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

var operandNames = []string{"A", "B", "C"}

func (e *elementwise) write(f mapping) {
	e.prepareTail(e.field("Columns.Tail"), afterLocals)
	e.get(e.constants, e.field("Constants"))
	e.get(e.dst, e.field("Dst.Data"))
	e.get(e.rows, e.field("Rows"))
	for i := range f.operands {
		e.get(e.src[i], e.field(operandNames[i]+".Data"))
	}
	apply := f.setUp()
	// Each choice of the operands that repeat gets a loop of its own.
	var choose func(repeats []bool)
	choose = func(repeats []bool) {
		if len(repeats) == f.operands {
			e.eachRow(repeats, apply)
			return
		}
		e.get(tmp, e.field(operandNames[len(repeats)]+".Step"))
		e.either(func(label string) { e.jumpIfLess(tmp, 1, label) },
			func() { choose(append(slices.Clip(repeats), false)) }, func() { choose(append(slices.Clip(repeats), true)) })
	}
	choose(nil)
}

func (e *elementwise) eachRow(repeats []bool, apply func(x vec)) {
	compute := func(via access) {
		for i, repeated := range repeats {
			if !repeated {
				via.load(operandA+vec(i), addr{base: e.src[i], index: e.index})
			}
		}
		e.copyVec(0, operandA)
		apply(0)
		via.store(addr{base: e.dst, index: e.index}, 0)
	}
	e.loop("row", e.rows, func() {
		for i, repeated := range repeats {
			if repeated {
				e.broadcast(operandA+vec(i), e.src[i].at(0))
			}
		}
		e.eachWholeVector(e.index, e.left, func() { compute(e.machine) })
		e.lastVector(compute)
		e.advance(e.dst, e.field("Dst.Stride"))
		for i := range repeats {
			e.advance(e.src[i], e.field(operandNames[i]+".Stride"))
		}
	})
}
