package program

import "slices"

// dag is the values that some outputs need.
type dag struct {
	values  []*Value // that have an operation, each after its inputs
	outputs []*Value
}

// prune drops the values that are no longer needed, and counts the uses of the rest.
func (g *dag) prune() {
	use := func(values []*Value) {
		for _, v := range values {
			if v.op != nil {
				v.uses++
			}
		}
	}
	for _, v := range g.values {
		v.uses = 0
	}
	use(g.outputs)
	for _, v := range slices.Backward(g.values) {
		if v.uses > 0 {
			use(v.inputs)
		}
	}
	g.values = slices.DeleteFunc(g.values, func(v *Value) bool { return v.uses == 0 })
}

// rewrite changes values in place, to equal ones that take fewer steps.
func (g *dag) rewrite() {
	for _, pass := range []func(*dag){joinActivations, markSparse, fuseConvolutions, spacePixels, simplifyConcats, fuseExpressions} {
		pass(g)
		g.prune()
	}
}
