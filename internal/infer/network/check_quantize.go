package network

import (
	"slices"

	"github.com/convtune/convtune/internal/cpu/vector"
	"github.com/convtune/convtune/internal/infer/graph"
	"github.com/convtune/convtune/internal/infer/program"
)

// checkOperands checks the scale and the zero point that follow each of the given inputs.
func (n node) checkOperands(inputs ...int) {
	for _, i := range inputs {
		n.checkQuantization(n.dtype(i), i+1)
	}
}

// checkQuantization checks the scale that is the given input, and the zero point after it, of a tensor of the dtype.
func (n node) checkQuantization(dtype graph.DType, scale int) {
	if n.tensor(scale); n.isListing() {
		return
	}
	if n.checkZero(dtype, scale+1); n.filled(scale+1) && n.in(scale+1).Size() > 1 && n.in(scale+1).Size() != n.in(scale).Size() {
		n.fail("has %d scales, but %d zero points", n.in(scale).Size(), n.in(scale+1).Size())
	}
	if n.hasSignedScales(dtype) {
		n.checkScale(scale, anyScale)
	} else {
		n.checkScale(scale, isPositive)
	}
}

// hasSignedScales is true of weights in blocks, or of fewer than 8 bits, whose quantisers put a sign in the scale.
func (n node) hasSignedScales(dtype graph.DType) bool {
	return n.int("block_size", 0) > 0 || dtype.Bits() < 8
}

func isPositive(scale float32) bool { return scale > 0 }
func anyScale(float32) bool         { return true }

// checkScale checks that an input is finite numbers, which are allowed.
func (n node) checkScale(scale int, allowed func(float32) bool) {
	if n.tensor(scale); n.isListing() {
		return
	} else if n.dtype(scale).IsInteger() || n.in(scale).Size() == 0 {
		n.fail("needs floating-point numbers for a scale, as input %d", scale)
	}
	wrong := func(s float32) bool { return s-s != 0 || !allowed(s) }
	const message = "has the scale %v in input %d, but needs a positive, finite number"
	if s := n.real(scale); !s.IsConstant() {
		n.args[scale].Value = program.Each(n.b, func(s, _ float32) float32 {
			if wrong(s) {
				vector.Fail(message, s, scale)
			}
			return s
		}, s, s)
	} else if i := slices.IndexFunc(s.Words, wrong); i >= 0 {
		n.fail(message, s.Words[i], scale)
	}
}

// checkCount checks that a scale or a zero point is one number, or one for each of so many channels.
func (n node) checkCount(i, channels int) {
	if n.filled(i) && n.in(i).Size() != 1 && n.in(i).Size() != channels {
		n.fail("has %d scales or zero points in input %d, but needs %d", n.in(i).Size(), i, channels)
	}
}

func (n node) checkZero(dtype graph.DType, i int) {
	if n.filled(i) && n.dtype(i) != dtype && !n.isListing() {
		n.fail("has a zero point of %v in input %d, for a tensor of %v", n.dtype(i), i, dtype)
	}
}
