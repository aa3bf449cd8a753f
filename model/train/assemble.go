package train

import (
	"cmp"
	"math"
	"slices"

	"github.com/convtune/convtune/features"
	"github.com/convtune/convtune/model"
)

// A model is not confident of a shape with maxExcess times the size of its largest neighbour.
const maxExcess, minNeighbours = 4, 3

// assemble turns a tree into a model.
func (set *trainingSet) assemble(root *node, info model.Info) (*model.Model, error) {
	info.Backends = set.backends
	a := assembler{info: info, size: set.size()}
	a.add(root, set.examples, set.rows, set.rows)
	info.Shapes, info.Features = len(set.rows), a.importances()
	return model.New(model.Spec{Info: info, Nodes: a.nodes, Measured: measuredRanges(set.ranges, set.rows), Work: set.work, Costs: set.teacher.costs()})
}

type assembler struct {
	info    model.Info
	size    features.Feature
	nodes   []model.Node
	savings []model.Importance
}

// add appends a subtree in preorder. Its neighbours are its own rows, or else those of
// the nearest node above it that has enough.
func (a *assembler) add(n *node, examples []*example, rows, neighbours []*row) {
	if len(rows) >= minNeighbours {
		neighbours = rows
	}
	if n.isLeaf() {
		a.nodes = append(a.nodes, a.leaf(n, examples, len(rows), neighbours))
		return
	}
	at := len(a.nodes)
	a.nodes = append(a.nodes, model.Node{If: n.test, Then: at + 1})
	yes, no := n.divide(examples)
	passing, failing := partition(rows, func(r *row) bool { return n.test.Holds(&r.terms) })
	a.add(n.then, yes, passing, neighbours)
	a.nodes[at].Else = len(a.nodes)
	a.add(n.els, no, failing, neighbours)
	a.credit(n.test.Feature, newLeaf(examples, n.ranking).loss-newLeaf(yes, n.ranking).loss-newLeaf(no, n.ranking).loss)
}

func (a *assembler) leaf(n *node, examples []*example, shapes int, neighbours []*row) model.Node {
	weight := math.SmallestNonzeroFloat64
	for _, e := range examples {
		weight += float64(e.weight)
	}
	leaf := model.Node{If: model.Test{Feature: a.size}, Shapes: shapes, Regret: digits(1+totalLoss(examples, n.ranking)/weight, 4)}
	for _, r := range neighbours {
		leaf.If.Threshold = max(leaf.If.Threshold, digits(maxExcess*a.size.Value(&r.terms), 2))
	}
	for _, b := range withFallbacks(examples, n.ranking) {
		leaf.Ranking = append(leaf.Ranking, a.info.Backends[b].Name)
	}
	return leaf
}

// withFallbacks orders the rest of a ranking. Each place goes to the best
// backend for the examples that get that far, or for all if none does. A backend
// that runs no example goes last.
func withFallbacks(examples []*example, ranking []int) []int {
	known, unknown := partition(ranking, func(b int) bool {
		return slices.ContainsFunc(examples, func(e *example) bool { return e.runs(b) })
	})
	waiting := examples
	for place := 1; place < len(known); place++ {
		waiting, _ = partition(waiting, func(e *example) bool { return !e.runs(known[place-1]) })
		deciding := waiting
		if len(waiting) == 0 {
			deciding = examples
		}
		copy(known[place:], rank(deciding, known[place:], 1))
	}
	return slices.Concat(known, unknown)
}

func (a *assembler) credit(f features.Feature, saving float64) {
	i := slices.IndexFunc(a.savings, func(s model.Importance) bool { return exponentsOf(s.Feature) == exponentsOf(f) })
	if i < 0 {
		i, a.savings = len(a.savings), append(a.savings, model.Importance{Feature: f})
	}
	a.savings[i].Share += max(saving, 0)
}

func (a *assembler) importances() (top []model.Importance) {
	total := 0.0
	for _, s := range a.savings {
		total += s.Share
	}
	slices.SortStableFunc(a.savings, func(x, y model.Importance) int { return cmp.Compare(y.Share, x.Share) })
	for _, s := range a.savings {
		if len(s.Feature.Num)+len(s.Feature.Den) > 1 && s.Share > 0 {
			top = append(top, model.Importance{Feature: s.Feature, Share: digits(s.Share/total, 3)})
		}
	}
	return first(top, 5)
}

func measuredRanges(of []features.Feature, rows []*row) []model.Range {
	all := make([]model.Range, len(of))
	for i, f := range of {
		all[i] = model.Range{Feature: f, Min: math.Inf(1), Max: math.Inf(-1)}
		for _, r := range rows {
			value := f.Value(&r.terms)
			all[i].Min, all[i].Max = min(all[i].Min, value), max(all[i].Max, value)
		}
	}
	return all
}
