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

// bud is a leaf that may be split.
type bud struct {
	*node
	examples []*example
	hints    []features.Feature // of the tests above it
}

func (n *node) buds(examples []*example, hints []features.Feature) []bud {
	if n.isLeaf() {
		return []bud{{n, examples, hints}}
	}
	yes, no := n.divide(examples)
	hints = append(slices.Clip(hints), n.test.Feature)
	return append(n.then.buds(yes, hints), n.els.buds(no, hints)...)
}

// byLeaf returns examples in the order of their leaves.
func (n *node) byLeaf(examples []*example) (sorted []*example) {
	for _, b := range n.buds(examples, nil) {
		sorted = append(sorted, b.examples...)
	}
	return sorted
}

// grow splits the leaf that loses most, until the tree has the given size.
func (s *searcher) grow(root *node, examples []*example, leaves int) {
	buds := root.buds(examples, nil)
	for size := len(buds); size < leaves && len(buds) > 0; {
		worst := slices.MaxFunc(buds, func(a, b bud) int { return cmp.Compare(a.loss, b.loss) })
		buds = slices.DeleteFunc(buds, func(b bud) bool { return b.node == worst.node })
		if children := s.split(worst); children != nil {
			buds = append(buds, children...)
			size++
		}
	}
}

// split separates the shapes on which the leaf's ranking is right from those
// on which its strongest challengers are.
func (s *searcher) split(b bud) []bud {
	if len(b.hints) == maxDepth {
		return nil
	}
	votes := make([]vote, 0, len(b.examples))
	for contest, rival := range challengers(b.examples, b.ranking, maxContests) {
		for _, e := range b.examples {
			if current := e.under(b.ranking); e.loss[rival] != absent && e.loss[rival] != current {
				votes = append(votes, newVote(e, contest, current, e.loss[rival]))
			}
		}
	}
	test, found := s.search(votes, purity, slices.Concat(b.hints, first(ratios, 8), work[3:4]))
	if !found {
		return nil
	}
	b.test = test
	yes, no := b.divide(b.examples)
	b.then, b.els = newLeaf(yes, b.ranking), newLeaf(no, b.ranking)
	hints := append(slices.Clip(b.hints), test.Feature)
	return []bud{{b.then, yes, hints}, {b.els, no, hints}}
}

// refine revisits each test now that the subtrees below it are known. Only the
// shapes that fare differently in the two have a say, and no change adds loss.
func (s *searcher) refine(n *node, examples []*example) {
	n.ranking = rank(examples, n.ranking, 1)
	n.loss = totalLoss(examples, n.ranking)
	if n.isLeaf() {
		return
	}
	var votes []vote
	for _, e := range examples {
		then, els := e.under(n.then.leafFor(e.terms).ranking), e.under(n.els.leafFor(e.terms).ranking)
		if then != els {
			votes = append(votes, newVote(e, 0, then, els))
		}
	}
	if test, found := s.search(votes, agreement, []features.Feature{n.test.Feature}); found {
		current, _ := misrouted(votes, n.test)
		straight, crossed := misrouted(votes, test)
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

// misrouted returns the stakes lost if test leads to option 0, and if it leads to option 1.
func misrouted(votes []vote, test model.Test) (straight, crossed float64) {
	for _, v := range votes {
		if test.Holds(v.terms) == (v.side == 0) {
			crossed += float64(v.stake)
		} else {
			straight += float64(v.stake)
		}
	}
	return straight, crossed
}

// prune cuts the tree to the subtree of at most the given size that has the
// least loss, when each leaf is charged rent.
func (n *node) prune(leaves int, rent float64) {
	plans := map[*node][]plan{}
	options := n.plan(leaves, rent, plans)
	best := slices.MinFunc(options, func(a, b plan) int { return cmp.Compare(a.loss, b.loss) })
	n.follow(best, plans)
}

// plan is the best way to spend some number of leaves on a subtree.
type plan struct {
	loss      float64
	then, els int // leaves on each side; none for a single leaf
}

// plan returns, at index i, the best plan with i+1 leaves.
func (n *node) plan(leaves int, rent float64, plans map[*node][]plan) []plan {
	options := []plan{{loss: n.loss + rent}}
	if !n.isLeaf() {
		then, els := n.then.plan(leaves, rent, plans), n.els.plan(leaves, rent, plans)
		for i, a := range then {
			for j, b := range first(els, leaves-i-1) {
				if p := (plan{a.loss + b.loss, i + 1, j + 1}); i+j+1 == len(options) {
					options = append(options, p)
				} else if p.loss < options[i+j+1].loss {
					options[i+j+1] = p
				}
			}
		}
	}
	plans[n] = options
	return options
}

func (n *node) follow(p plan, plans map[*node][]plan) {
	if p.then == 0 {
		n.then, n.els = nil, nil
		return
	}
	n.then.follow(plans[n.then][p.then-1], plans)
	n.els.follow(plans[n.els][p.els-1], plans)
}
