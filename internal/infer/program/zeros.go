package program

import (
	"slices"

	"github.com/convtune/convtune/internal/cpu/vector"
)

// markSparse finds the convolutions that can expect at least half of their input to be zeros.
func markSparse(g *dag) {
	isSparse := func(v *Value) bool { return v.sparse }
	for _, v := range g.values {
		switch op := v.op.(type) {
		case *convolution:
			op.sparse = v.inputs[0].sparse
		case mapping:
			low, high, clamps := boundsOf(op.Function)
			v.sparse = clamps && low == 0 && high > 1 || op.Function == vector.Equal ||
				op.Function == vector.Mul && slices.ContainsFunc(v.inputs, isSparse)
		case concat, slice, reshape, *transpose:
			v.sparse = !slices.ContainsFunc(v.inputs, func(v *Value) bool { return !v.sparse })
		}
	}
}
