package train

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/model"
	"github.com/convtune/convtune/profile"
)

// ErrNothingUnseen means that no shape is left on which to judge a model fairly.
var ErrNothingUnseen = errors.New("no unseen shapes to score")

// Evaluation sets a model beside simpler ways of choosing, on shapes that none of them saw.
type Evaluation struct {
	// Results has the model first. Then come, where there is data for them, CART
	// on cross features and on raw fields, the best fixed order, the best single
	// backend, and the rule in the samples' Default, named "default".
	Results []Result `json:"results"`
	Calibration
	// Seen counts the rows left out because the model was trained on their shapes.
	Seen int `json:"seen"`
	// DefaultLosses are the shapes on which the default rule loses most time.
	DefaultLosses []Outcome `json:"default_losses,omitempty"`
}

// Evaluate scores m on the rows of table whose shapes are not in trainedOn. It
// trains the baselines on trainedOn, which may be empty.
func Evaluate(m *model.Model, trainedOn, table []profile.Sample) (*Evaluation, error) {
	backends := m.Info().Backends
	rows, err := newRows(backends, trainedOn)
	if err != nil && !errors.Is(err, ErrNoData) {
		return nil, err
	}
	seen := map[conv.Shape]bool{}
	for _, r := range rows {
		seen[r.shape] = true
	}
	sc := newScorer(backends, table)
	var known []*row
	known, sc.rows = partition(sc.rows, func(r *row) bool { return seen[r.shape] })
	switch {
	case len(sc.rows) > 0:
	case len(known) > 0:
		return nil, fmt.Errorf("%w: the model was trained on all %d rows", ErrNothingUnseen, len(known))
	default:
		return nil, ErrNoData
	}
	e, err := sc.evaluate(m, rows)
	if err == nil {
		e.Seen = len(known)
	}
	return e, err
}

// EvaluateHeldOut repeats the held-out run of [Fit], and scores the baselines too.
func EvaluateHeldOut(p profile.Profile, samples []profile.Sample, o Options) (*Evaluation, error) {
	info, rows, err := prepare(p, samples, o)
	if err != nil {
		return nil, err
	}
	parts := splitRows(rows)
	if len(parts.test) == 0 {
		return nil, fmt.Errorf("%w: holding some out takes %d measured shapes, but there are %d", ErrNothingUnseen, minRowsToTest, len(rows))
	}
	t, err := runHeldOut(parts, info)
	if err != nil {
		return nil, err
	}
	return scorer{info.Backends, parts.test}.evaluate(t.model, parts.train)
}

func (sc scorer) evaluate(m *model.Model, trainedOn []*row) (*Evaluation, error) {
	baselines, err := sc.baselines(m, trainedOn)
	if err != nil {
		return nil, err
	}
	e := &Evaluation{Results: append([]Result{sc.model(m)}, baselines...), Calibration: sc.calibration(m)}
	if defaultRule := sc.defaultRule(); defaultRule.Shapes > 0 {
		e.Results, e.DefaultLosses = append(e.Results, defaultRule), costliest(defaultRule.Outcomes, 10)
	}
	return e, nil
}

func (sc scorer) baselines(m *model.Model, rows []*row) ([]Result, error) {
	if len(rows) == 0 {
		return nil, nil
	}
	var tests []model.Test
	for queue := m.Nodes()[:1:1]; len(queue) > 0; queue = queue[1:] {
		if n := queue[0]; !n.IsLeaf() {
			tests, queue = append(tests, n.If), append(queue, m.Nodes()[n.Then], m.Nodes()[n.Else])
		}
	}
	leaves := cmp.Or(m.Info().MaxLeaves, DefaultLeaves)
	cross, errCross := fitCART(rows, shortlist(tests), leaves)
	raw, errRaw := fitCART(rows, rawFields, leaves)
	if err := cmp.Or(errCross, errRaw); err != nil {
		return nil, err
	}
	single := singleFirst(rows)
	return []Result{
		sc.tree("CART, cross features", cross),
		sc.tree("CART, raw fields", raw),
		sc.tree("best fixed order", &node{ranking: fixedOrder(rows)}),
		sc.tree("always "+sc.backends[single[0]].Name, &node{ranking: single}),
	}, nil
}

// singleFirst returns the ranking of someone who commits to the best of the
// backends that run nearly everything, and leaves it only where it has no time.
func singleFirst(rows []*row) []int {
	order, examples := fixedOrder(rows), newExamples(rows, 1)
	runs := make([]int, len(order))
	for _, r := range rows {
		for b, c := range r.cells {
			runs[b] += int(bit(c.hasTime()))
		}
	}
	var options [][]int
	for place, b := range order {
		if 10*runs[b] >= 9*slices.Max(runs) {
			options = append(options, slices.Clone(order))
			promote(options[len(options)-1], place)
		}
	}
	return slices.MinFunc(options, func(a, b []int) int { return cmp.Compare(totalLoss(examples, a), totalLoss(examples, b)) })
}

// costliest returns up to n distinct shapes, by the time that their outcomes lose.
func costliest(outcomes []Outcome, n int) []Outcome {
	losses, _ := partition(outcomes, func(o Outcome) bool { return o.TimeUS > o.BestUS })
	slices.SortStableFunc(losses, func(a, b Outcome) int { return cmp.Compare(b.TimeUS-b.BestUS, a.TimeUS-a.BestUS) })
	return first(slices.CompactFunc(losses, func(a, b Outcome) bool { return a.Shape == b.Shape }), n)
}
