package train

import (
	"math"

	"gonum.org/v1/gonum/stat"
)

// The learners, as a model's Info names them.
const (
	regretLearner = "regret tree"
	crossLearner  = "CART"
	rawLearner    = "CART, raw fields"
)

// learned is a learner's tree.
type learned struct {
	learner string
	tree    *node
}

// choice is the learner and the size that did best in validation.
type choice struct {
	learner string
	leaves  int
}

// choose halves the regret tree for as long as that costs nothing on some unseen
// rows, and then compares each baseline with it. It returns the winner.
func choose(tree *node, baselines []learned, rows []*row) (*node, choice) {
	c := choice{regretLearner, LeafLimit}
	if len(rows) < minRowsToTest {
		return tree, c
	}
	for whole, size := tree, len(tree.tests())+1; size > DefaultLeaves; {
		size = max(size/2, DefaultLeaves)
		smaller := whole.clone()
		if smaller.prune(size, leafPenalty); stat.Mean(savings(smaller, whole, rows), nil) < 0 {
			break
		}
		tree, c.leaves = smaller, size
	}
	for _, r := range baselines {
		if beats(r.tree, tree, rows) {
			tree, c.learner = r.tree, r.learner
		}
	}
	return tree, c
}

// apply makes the same choice on other rows, given their regret tree.
func (c choice) apply(tree *node, set *trainingSet, limit int) (*node, error) {
	switch c.learner {
	case crossLearner:
		return fitCART(set.rows, set.shortlist(tree.tests()), limit)
	case rawLearner:
		return fitCART(set.rows, set.fields, limit)
	}
	tree.prune(c.leaves, leafPenalty)
	return tree, nil
}

// beats reports whether a tree loses less on rows than another does, by more
// than chance would explain: two standard errors.
func beats(tree, other *node, rows []*row) bool {
	mean, deviation := stat.MeanStdDev(savings(tree, other, rows), nil)
	return mean > 2*deviation/math.Sqrt(float64(len(rows)))
}

// savings returns what a tree saves on each row. The loss counts total time as well as the geomean.
func savings(tree, other *node, rows []*row) (all []float64) {
	for _, e := range newExamples(rows, float64(len(rows))) {
		all = append(all, float64(e.lossOf(other.leafFor(e.terms).ranking)-e.lossOf(tree.leafFor(e.terms).ranking)))
	}
	return all
}
