package train

import (
	"math/rand/v2"

	"github.com/convtune/convtune/features"
	"github.com/convtune/convtune/internal/decide/operator"
	"github.com/convtune/convtune/model"
	"github.com/convtune/convtune/profile"
)

// prior is what the learner assumes of an operator before it looks for a tree.
// That of a convolution is written by hand, and any other is derived from the rows.
type prior struct {
	op operator.Operator

	work         []features.Feature // what a backend may spend its time on
	segmentTests []model.Test       // by which libraries commonly switch algorithms
	ratios       []features.Feature // matter to most algorithms; the search adds those for the backends at hand
	starts       []features.Feature // for that search
	fields       []features.Feature // as a user would give them to CART
	ranges       []features.Feature // whose measured range bounds a model's confidence; the last is a shape's size

	identities, nearIdentities []exponents     // equal 1 on every shape, and are near 1 on most
	rounded                    []features.Term // are easily mistaken for plainer terms

	// vary returns a shape that is like a parent's, with some sizes from others of the rows. It may be invalid.
	vary func(parent *row, rows []*row, rng *rand.Rand) profile.Shape
}

func newPrior(declaration *profile.Operator, rows []*row) *prior {
	if declaration == nil {
		return convPrior
	}
	return derivePrior(declaration, rows)
}

func (p *prior) size() features.Feature { return p.ranges[len(p.ranges)-1] }

func (p *prior) term(t features.Term) features.Feature {
	return p.op.Terms().Feature([]features.Term{t}, nil)
}

func atMost(f features.Feature, thresholds ...float64) (tests []model.Test) {
	for _, t := range thresholds {
		tests = append(tests, model.Test{Feature: f, Threshold: t})
	}
	return tests
}
