package train

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/convtune/convtune/internal/decide/stats"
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
	// SameShapes is set where the model and the default rule are scored on
	// different shapes, so that their Results can't be compared.
	SameShapes *SameShapes `json:"same_shapes,omitempty"`
	// DefaultLosses are the shapes on which the default rule loses most time, seen ones included.
	DefaultLosses []Outcome `json:"default_losses,omitempty"`
	// Speedup sets the model against the default rule, where there is one.
	Speedup *Speedup `json:"against_default,omitempty"`
}

// SameShapes is how the model and the default rule do on the shapes where both can be scored.
type SameShapes struct {
	Model   Result `json:"model"`
	Default Result `json:"default"`
}

// Speedup says what gets faster than by the default rule, and what gets slower.
type Speedup = stats.Speedup

// Evaluate scores m on the rows of table whose shapes are not in trainedOn. It
// trains the baselines on trainedOn, which may be empty.
func Evaluate(m *model.Model, trainedOn, table []profile.Sample) (*Evaluation, error) {
	rows, err := newRows(m.Info(), trainedOn)
	if err != nil && !errors.Is(err, ErrNoData) {
		return nil, err
	}
	seen := map[profile.Shape]bool{}
	for _, r := range rows {
		seen[r.shape] = true
	}
	sc := newScorer(m.Info(), table)
	losses := sc.defaultLosses()
	var known []*row
	known, sc.rows = partition(sc.rows, func(r *row) bool { return seen[r.shape] })
	switch {
	case len(sc.rows) > 0:
	case len(known) > 0:
		return nil, fmt.Errorf("%w: the model was trained on all %d rows", ErrNothingUnseen, len(known))
	default:
		return nil, ErrNoData
	}
	var baselines []learned
	if rows = forTrees(rows, m.Info().Operator, m.Info().Backends); len(rows) > 0 {
		if baselines, err = newPrior(m.Info().Operator, rows).fitCARTs(rows, testsOf(m), cmp.Or(m.Info().MaxLeaves, LeafLimit)); err != nil {
			return nil, err
		}
	}
	e := sc.evaluate(m, baselines, rows)
	e.Seen, e.DefaultLosses = len(known), losses
	return e, nil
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
	return t.evaluation, nil
}

// evaluate sets a model beside its baselines, which were trained on the given rows, if there are any.
func (sc scorer) evaluate(m *model.Model, baselines []learned, trainedOn []*row) *Evaluation {
	e := &Evaluation{Results: []Result{sc.model(m)}, Calibration: sc.calibration(m)}
	for _, r := range baselines {
		e.Results = append(e.Results, sc.tree(map[string]string{crossLearner: "CART, cross features", rawLearner: rawLearner}[r.learner], r.tree))
	}
	if len(trainedOn) > 0 {
		single := singleFirst(trainedOn)
		e.Results = append(e.Results,
			sc.tree("best fixed order", &node{ranking: fixedOrder(trainedOn)}), sc.tree("always "+sc.backends[single[0]].Name, &node{ranking: single}))
	}
	if defaultRule := sc.defaultRule(); defaultRule.Shapes > 0 {
		e.Results, e.Speedup = append(e.Results, defaultRule), sc.speedup(m)
		if same := sc.sameShapes(m); same.Model.Shapes < max(e.Results[0].Shapes, defaultRule.Shapes) {
			e.SameShapes = &same
		}
	}
	return e
}

func (sc scorer) sameShapes(m *model.Model) SameShapes {
	sc.rows, _ = partition(sc.rows, func(r *row) bool {
		one := scorer{sc.backends, []*row{r}}
		return (r.byDefault.hasTime() || r.byDefault.cannotRun()) && one.model(m).Shapes > 0
	})
	return SameShapes{sc.model(m), sc.defaultRule()}
}

// speedup leaves out the rows on which the default rule's own time is not exact.
func (sc scorer) speedup(m *model.Model) *Speedup {
	var changes []stats.Change
	for _, r := range sc.rows {
		if r.byDefault.state == timed {
			one := scorer{sc.backends, []*row{r}}.model(m)
			for _, o := range one.Outcomes {
				changes = append(changes, stats.Change{
					Shape: o.Shape, Fields: o.Fields, Network: o.Network, Default: r.defaultChoice, DefaultUS: r.byDefault.us,
					Chosen: o.Chosen, TimeUS: o.TimeUS, AtLeast: one.Bounded > 0,
				})
			}
		}
	}
	return new(stats.SpeedupOf(changes))
}

// testsOf returns a model's tests, level by level.
func testsOf(m *model.Model) (tests []model.Test) {
	for queue := m.Nodes()[:1:1]; len(queue) > 0; queue = queue[1:] {
		if n := queue[0]; !n.IsLeaf() {
			tests, queue = append(tests, n.If), append(queue, m.Nodes()[n.Then], m.Nodes()[n.Else])
		}
	}
	return tests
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

// defaultLosses returns the distinct shapes on which the default rule loses most time.
func (sc scorer) defaultLosses() []Outcome {
	const n = 10
	losses, _ := partition(sc.defaultRule().Outcomes, func(o Outcome) bool { return o.TimeUS > o.BestUS && !o.CannotRun })
	slices.SortStableFunc(losses, func(a, b Outcome) int { return cmp.Compare(b.TimeUS-b.BestUS, a.TimeUS-a.BestUS) })
	return first(slices.CompactFunc(losses, func(a, b Outcome) bool { return a.Key() == b.Key() }), n)
}
