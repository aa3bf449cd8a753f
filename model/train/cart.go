package train

import (
	"cmp"
	"fmt"
	"math/bits"
	"slices"
	"strconv"

	"github.com/sjwhitworth/golearn/base"
	"github.com/sjwhitworth/golearn/trees"

	"github.com/convtune/convtune/features"
	"github.com/convtune/convtune/model"
)

// golearn's CART takes time in proportion to rows, features and distinct values.
const (
	cartRows     = 15_000
	cartFeatures = 16
	cartBins     = 16
)

// shortlist returns features for CART: the first that tests use, then raw fields.
func (p *prior) shortlist(tests []model.Test) (list []features.Feature) {
	var all []features.Feature
	for _, t := range tests {
		all = append(all, t.Feature)
	}
	for _, f := range append(all, p.fields...) {
		if !slices.ContainsFunc(list, func(g features.Feature) bool { return exponentsOf(f) == exponentsOf(g) }) {
			list = append(list, f)
		}
	}
	return first(list, cartFeatures)
}

// fitCARTs trains CART on the features of some tests, and on raw fields.
func (p *prior) fitCARTs(rows []*row, tests []model.Test, leaves int) ([]learned, error) {
	cross, errCross := fitCART(rows, p.shortlist(tests), leaves)
	raw, errRaw := fitCART(rows, p.fields, leaves)
	return []learned{{crossLearner, cross}, {rawLearner, raw}}, cmp.Or(errCross, errRaw)
}

// fitCART trains golearn's classifier to name each row's winner. A leaf ranks
// its class first, and then the others in the best fixed order.
func fitCART(rows []*row, candidates []features.Feature, leaves int) (*node, error) {
	rows = first(rows, cartRows)
	order := fixedOrder(rows)
	leaf := func(class int64) *node {
		ranking := slices.Clone(order)
		promote(ranking, slices.Index(ranking, int(class)))
		return &node{ranking: ranking}
	}
	g, depth := newBinning(rows, candidates, cartBins), bits.Len(uint(min(leaves, DefaultLeaves, 1+len(rows)/16)))-1
	if len(g.features) == 0 || depth == 0 {
		return &node{ranking: order}, nil
	}
	var classes []int64
	for b := range order {
		if slices.ContainsFunc(rows, func(r *row) bool { return r.best == b }) {
			classes = append(classes, int64(b))
		}
	}
	cart := trees.NewDecisionTreeClassifier(trees.GINI, int64(depth), classes)
	data, err := instances(rows, g.bin(rows))
	if err == nil {
		err = cart.Fit(data)
	}
	if err != nil {
		return nil, fmt.Errorf("training CART: %w", err)
	}
	// Thresholds lie between bin numbers, so 0 marks a root that never split.
	if cart.RootNode.Threshold == 0 {
		return leaf(cart.RootNode.LeftLabel), nil
	}
	// golearn does not export its node type, so no function can recurse on it.
	from, to := listOf(cart.RootNode), []*node{{ranking: order}}
	for i := 0; i < len(from); i++ {
		source, n := from[i], to[i]
		n.test = g.test(binTest{int(source.Feature), uint8(source.Threshold)})
		n.then, n.els = leaf(source.LeftLabel), leaf(source.RightLabel)
		if source.Left != nil {
			from, to = append(from, source.Left), append(to, n.then)
		}
		if source.Right != nil {
			from, to = append(from, source.Right), append(to, n.els)
		}
	}
	return to[0], nil
}

func listOf[T any](items ...T) []T { return items }

// instances returns binned rows as golearn's table, with the winner as the class.
func instances(rows []*row, columns [][]uint8) (*base.DenseInstances, error) {
	data := base.NewDenseInstances()
	specs := make([]base.AttributeSpec, len(columns)+1)
	for j := range specs {
		specs[j] = data.AddAttribute(base.NewFloatAttribute(strconv.Itoa(j)))
	}
	class := specs[len(columns)]
	if err := data.AddClassAttribute(class.GetAttribute()); err != nil {
		return nil, err
	}
	if err := data.Extend(len(rows)); err != nil {
		return nil, err
	}
	for i, r := range rows {
		for j, column := range columns {
			data.Set(specs[j], i, base.PackFloatToBytes(float64(column[i])))
		}
		data.Set(class, i, base.PackFloatToBytes(float64(r.best)))
	}
	return data, nil
}

// fixedOrder returns the best ranking that ignores the shape.
func fixedOrder(rows []*row) []int {
	backends := len(rows[0].cells)
	return rank(newExamples(rows, 1), upTo(backends), backends)
}
