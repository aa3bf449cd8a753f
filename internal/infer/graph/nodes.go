package graph

import (
	"iter"
	"maps"
	"slices"
)

// Operator returns the node's operator, with its domain unless that is the standard one.
func (n *Node) Operator() string {
	if isStandard(n.Domain) {
		return n.Op
	}
	return n.Domain + "." + n.Op
}

func (n *Node) functionID() functionID { return functionID{n.Domain, n.Op, n.overload} }

func (n *Node) ownSteps() int { return 1 + len(n.Inputs) + len(n.Outputs) + len(n.Attributes) }

// Graphs yields the graphs among the node's attributes.
func (n *Node) Graphs() iter.Seq[*Graph] {
	return func(yield func(*Graph) bool) {
		for _, name := range slices.Sorted(maps.Keys(n.Attributes)) {
			if g := n.Attributes[name].Graph; g != nil && !yield(g) {
				return
			}
		}
	}
}

// reads returns the names of the node's inputs, and of the outer values that its graphs use.
func (n *Node) reads() []string {
	names := slices.Clip(n.Inputs)
	for g := range n.Graphs() {
		own := g.makers()
		names = append(names, slices.DeleteFunc(g.reads(), func(name string) bool { _, ok := own[name]; return ok })...)
	}
	return names
}

// reads returns the names that the graph's nodes and outputs use.
func (g *Graph) reads() (names []string) {
	for _, n := range g.Nodes {
		names = append(names, n.reads()...)
	}
	for _, out := range g.Outputs {
		names = append(names, out.Name)
	}
	return names
}

// Function returns the node's operator, if the model defines that itself.
func (m *Model) Function(n *Node) *Function { return m.functions[n.functionID()] }

// makers returns the first node to make each of the graph's own values, or nil for
// an input or a constant.
func (g *Graph) makers() map[string]*Node {
	makers := make(map[string]*Node, len(g.Nodes))
	for _, n := range slices.Backward(g.Nodes) {
		for _, name := range n.Outputs {
			makers[name] = n
		}
	}
	for _, in := range g.Inputs {
		makers[in.Name] = nil
	}
	for name := range g.Constants {
		makers[name] = nil
	}
	delete(makers, "")
	return makers
}

// sort puts each node after those that make its inputs. The standard demands that
// order, but some converters ignore it. A cycle stays, as a value that is read before it is made.
func (g *Graph) sort() {
	for _, n := range g.Nodes {
		sortGraphs(n.Attributes)
	}
	if len(g.Nodes) < 2 {
		return
	}
	makers, placed := g.makers(), make(map[*Node]bool, len(g.Nodes))
	sorted := make([]*Node, 0, len(g.Nodes))
	var place func(*Node)
	place = func(n *Node) {
		if n == nil || placed[n] {
			return
		}
		placed[n] = true
		for _, name := range n.reads() {
			place(makers[name])
		}
		sorted = append(sorted, n)
	}
	for _, n := range g.Nodes {
		place(n)
	}
	g.Nodes = sorted
}

func sortGraphs(attributes map[string]*Attribute) {
	for _, a := range attributes {
		if a.Graph != nil {
			a.Graph.sort()
		}
	}
}
