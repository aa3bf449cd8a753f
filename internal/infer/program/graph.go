package program

import "slices"

// graph is the values that some outputs need.
type graph struct {
	values  []*Value // that have an operation, each after its inputs
	outputs []*Value
	users   map[*Value][]*Value // one for each use; nil stands for an output
}

func newGraph(values, outputs []*Value) *graph {
	g := &graph{values: values, outputs: outputs}
	g.prune()
	return g
}

// prune drops the values that are no longer needed, and finds the users of the rest.
func (g *graph) prune() {
	g.users = map[*Value][]*Value{}
	for _, v := range g.outputs {
		g.users[v] = append(g.users[v], nil)
	}
	for _, v := range slices.Backward(g.values) {
		if g.users[v] != nil {
			for _, in := range v.inputs {
				g.users[in] = append(g.users[in], v)
			}
		}
	}
	g.values = slices.DeleteFunc(g.values, func(v *Value) bool { return g.users[v] == nil })
}

// rewrite changes values in place, to equal ones that take fewer steps.
func (g *graph) rewrite() {
	for _, pass := range []func(*graph){joinActivations, fuseConvolutions, simplifyConcats, fuseExpressions} {
		pass(g)
		g.prune()
	}
}
