package train

import (
	"cmp"
	"iter"
	"slices"

	"github.com/convtune/convtune/features"
	"github.com/convtune/convtune/model"
)

const maxDepth = 24

// node is a tree while it is being learned.
type node struct {
	test      model.Test
	then, els *node   // nil in a leaf
	ranking   []int   // the best for the examples that reach the node
	loss      float64 // of that ranking
}

func newLeaf(examples []*example, ranking []int) *node {
	ranking = rank(examples, ranking, 1)
	return &node{ranking: ranking, loss: totalLoss(examples, ranking)}
}

func (n *node) isLeaf() bool { return n.then == nil }

func (n *node) clone() *node {
	c := *n
	if !n.isLeaf() {
		c.then, c.els = n.then.clone(), n.els.clone()
	}
	return &c
}

func (n *node) leafFor(v *features.Values) *node {
	for !n.isLeaf() {
		if n.test.Holds(v) {
			n = n.then
		} else {
			n = n.els
		}
	}
	return n
}

func (n *node) divide(examples []*example) (yes, no []*example) {
	return partition(examples, func(e *example) bool { return n.test.Holds(e.terms) })
}

// branches yields the nodes that have a test, level by level.
func (n *node) branches() iter.Seq[*node] {
	return func(yield func(*node) bool) {
		for queue := []*node{n}; len(queue) > 0; queue = queue[1:] {
			if b := queue[0]; !b.isLeaf() {
				if !yield(b) {
					return
				}
				queue = append(queue, b.then, b.els)
			}
		}
	}
}

func (n *node) tests() (tests []model.Test) {
	for b := range n.branches() {
		tests = append(tests, b.test)
	}
	return tests
}

// frontierLeaf is a leaf that may be split.
type frontierLeaf struct {
	*node
	examples []*example
	hints    []features.Feature // of the tests above it
}

func (n *node) frontier(examples []*example, hints []features.Feature) []frontierLeaf {
	if n.isLeaf() {
		return []frontierLeaf{{n, examples, hints}}
	}
	yes, no := n.divide(examples)
	hints = append(slices.Clip(hints), n.test.Feature)
	return append(n.then.frontier(yes, hints), n.els.frontier(no, hints)...)
}

// byLeaf returns examples in the order of their leaves.
func (n *node) byLeaf(examples []*example) (sorted []*example) {
	for _, b := range n.frontier(examples, nil) {
		sorted = append(sorted, b.examples...)
	}
	return sorted
}

// grow splits the leaf that loses most, until the tree has the given size.
func (s *searcher) grow(root *node, examples []*example, leaves int) {
	frontier := root.frontier(examples, nil)
	for size := len(frontier); size < leaves && len(frontier) > 0; {
		worst := slices.MaxFunc(frontier, func(a, b frontierLeaf) int { return cmp.Compare(a.loss, b.loss) })
		frontier = slices.DeleteFunc(frontier, func(b frontierLeaf) bool { return b.node == worst.node })
		if children := s.split(worst); children != nil {
			frontier = append(frontier, children...)
			size++
		}
	}
}

// split separates the shapes on which the leaf's ranking is right from those
// on which its best alternatives are.
func (s *searcher) split(b frontierLeaf) []frontierLeaf {
	if len(b.hints) == maxDepth {
		return nil
	}
	preferences := make([]preference, 0, len(b.examples))
	for pair, alternative := range bestAlternatives(b.examples, b.ranking, maxPairs) {
		for _, e := range b.examples {
			current := e.lossOf(b.ranking)
			if other := e.lossWith(alternative, b.ranking, current); other != current {
				preferences = append(preferences, newPreference(e, pair, current, other))
			}
		}
	}
	test, found := s.search(preferences, giniGain, slices.Concat(b.hints, s.prior.starts))
	if !found {
		return nil
	}
	b.test = test
	yes, no := b.divide(b.examples)
	b.then, b.els = newLeaf(yes, b.ranking), newLeaf(no, b.ranking)
	hints := append(slices.Clip(b.hints), test.Feature)
	return []frontierLeaf{{b.then, yes, hints}, {b.els, no, hints}}
}

// refine revisits each test now that the subtrees below it are known. Only the
// shapes that fare differently in the two count, and no change adds loss.
func (s *searcher) refine(n *node, examples []*example) {
	n.ranking = rank(examples, n.ranking, 1)
	n.loss = totalLoss(examples, n.ranking)
	if n.isLeaf() {
		return
	}
	var preferences []preference
	for _, e := range examples {
		then, els := e.lossOf(n.then.leafFor(e.terms).ranking), e.lossOf(n.els.leafFor(e.terms).ranking)
		if then != els {
			preferences = append(preferences, newPreference(e, 0, then, els))
		}
	}
	if test, found := s.search(preferences, accuracyGain, []features.Feature{n.test.Feature}); found {
		current, _ := misrouted(preferences, n.test)
		straight, crossed := misrouted(preferences, test)
		if min(straight, crossed) < current {
			n.test = test
			if crossed < straight {
				n.then, n.els = n.els, n.then
			}
		}
	}
	yes, no := n.divide(examples)
	s.refine(n.then, yes)
	s.refine(n.els, no)
}

// misrouted returns the weights lost if test leads to option 0, and if it leads to option 1.
func misrouted(preferences []preference, test model.Test) (straight, crossed float64) {
	for _, v := range preferences {
		if test.Holds(v.terms) == (v.side == 0) {
			crossed += float64(v.weight)
		} else {
			straight += float64(v.weight)
		}
	}
	return straight, crossed
}

// prune cuts the tree to the subtree of at most the given size that has the
// least loss, when each leaf adds a penalty.
func (n *node) prune(leaves int, leafPenalty float64) {
	prunings := map[*node][]pruning{}
	options := n.pruning(leaves, leafPenalty, prunings)
	best := slices.MinFunc(options, func(a, b pruning) int { return cmp.Compare(a.loss, b.loss) })
	n.applyPruning(best, prunings)
}

// pruning is the best way to spend some number of leaves on a subtree.
type pruning struct {
	loss      float64
	then, els int // leaves on each side; none for a single leaf
}

// pruning returns, at index i, the best pruning with i+1 leaves.
func (n *node) pruning(leaves int, leafPenalty float64, prunings map[*node][]pruning) []pruning {
	options := []pruning{{loss: n.loss + leafPenalty}}
	if !n.isLeaf() {
		then, els := n.then.pruning(leaves, leafPenalty, prunings), n.els.pruning(leaves, leafPenalty, prunings)
		for i, a := range then {
			for j, b := range first(els, leaves-i-1) {
				if p := (pruning{a.loss + b.loss, i + 1, j + 1}); i+j+1 == len(options) {
					options = append(options, p)
				} else if p.loss < options[i+j+1].loss {
					options[i+j+1] = p
				}
			}
		}
	}
	prunings[n] = options
	return options
}

func (n *node) applyPruning(p pruning, prunings map[*node][]pruning) {
	if p.then == 0 {
		n.then, n.els = nil, nil
		return
	}
	n.then.applyPruning(prunings[n.then][p.then-1], prunings)
	n.els.applyPruning(prunings[n.els][p.els-1], prunings)
}
