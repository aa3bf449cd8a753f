package model

import (
	"math"
	"slices"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/features"
	"github.com/convtune/convtune/profile"
)

// mixedRegret is the expected regret above which a choice is in doubt.
const mixedRegret = 1.06

// Choice is a backend with its estimated time, which is 0 if unknown.
type Choice struct {
	Backend string  `json:"backend"`
	TimeUS  float64 `json:"time_us,omitempty"`
}

// Prediction is all that a model can say about a shape.
type Prediction struct {
	// Ranking lists the backends whose rules allow the shape, best first, and
	// then those that only an inferred or learned rule excludes. It may be empty.
	Ranking []Choice
	// ExpectedRegret is the likely time of the first choice over the best: 1 or more.
	ExpectedRegret float64
	Confident      bool
	// Doubt says why the prediction is not confident.
	Doubt string
}

// Step is one test on the way to a leaf.
type Step struct {
	Feature   string  `json:"feature"`
	Value     float64 `json:"value"`
	Op        string  `json:"op"` // "<=" or ">": how Value compares with Threshold
	Threshold float64 `json:"threshold"`
}

// Select returns the first backend of [Prediction.Ranking], or "" if there is
// none. It does not allocate.
func (m *Model) Select(s conv.Shape) string {
	if m.spec.Operator != nil {
		return ""
	}
	var v factors
	v.set(&s)
	ranking := m.rankings[m.leaf(&v)]
	if first := &m.supports[ranking[0]]; len(first.declared)+len(first.guessed) == 0 {
		return m.spec.Backends[ranking[0]].Name
	}
	var f fields
	f.set(s.Values())
	return m.first(ranking, &f)
}

// SelectShape is [Model.Select] for a shape of any operator. It allocates.
func (m *Model) SelectShape(s profile.Shape) string {
	var v factors
	var f fields
	if m.locate(s, &v, &f) != nil {
		return ""
	}
	return m.first(m.rankings[m.leaf(&v)], &f)
}

func (m *Model) first(ranking []int, f *fields) (guess string) {
	for _, i := range ranking {
		switch {
		case !f.meet(m.supports[i].declared):
		case f.meet(m.supports[i].guessed):
			return m.spec.Backends[i].Name
		case guess == "":
			guess = m.spec.Backends[i].Name
		}
	}
	return guess
}

// Explain returns the tests that lead s from the root to its leaf.
func (m *Model) Explain(s conv.Shape) []Step { return m.ExplainShape(s) }

// ExplainShape is [Model.Explain] for a shape of any operator.
func (m *Model) ExplainShape(s profile.Shape) (steps []Step) {
	var v factors
	if m.locate(s, &v, new(fields)) != nil {
		return nil
	}
	for node := &m.spec.Nodes[0]; !node.IsLeaf(); {
		op, next := ">", node.Else
		if node.If.Holds(v.terms()) {
			op, next = "<=", node.Then
		}
		steps = append(steps, Step{node.If.Feature.String(), node.If.Feature.Value(v.terms()), op, node.If.Threshold})
		node = &m.spec.Nodes[next]
	}
	return steps
}

// Predict ranks the backends for s, with their times.
func (m *Model) Predict(s conv.Shape) Prediction { return m.PredictShape(s) }

// PredictShape is [Model.Predict] for a shape of any operator.
func (m *Model) PredictShape(s profile.Shape) Prediction {
	var v factors
	var f fields
	if err := m.locate(s, &v, &f); err != nil {
		return Prediction{ExpectedRegret: 1, Doubt: err.Error()}
	}
	leaf := m.leaf(&v)
	order, allowed := m.order(leaf, &f)
	p := Prediction{Ranking: m.estimates(order, v.terms()), ExpectedRegret: 1}
	if allowed > 1 {
		// The leaf's regret is an average over similar shapes; the cost model's is for this one.
		p.ExpectedRegret = math.Sqrt(max(m.spec.Nodes[leaf].Regret, 1) * m.costRegret(order[:allowed], p.Ranking))
	}
	p.Doubt = m.doubt(&m.spec.Nodes[leaf], v.terms(), allowed, p.ExpectedRegret)
	p.Confident = p.Doubt == ""
	makeMonotonic(p.Ranking[:allowed])
	for i, c := range p.Ranking {
		p.Ranking[i].TimeUS = roundTime(c.TimeUS)
	}
	return p
}

// order returns the backends to rank, and how many of them have a rule that allows the shape.
func (m *Model) order(leaf int, f *fields) (order []int, allowed int) {
	order = make([]int, 0, len(m.spec.Backends))
	for _, i := range m.rankings[leaf] {
		switch {
		case !f.meet(m.supports[i].declared):
		case f.meet(m.supports[i].guessed):
			order = slices.Insert(order, allowed, i)
			allowed++
		default:
			order = append(order, i)
		}
	}
	return order, allowed
}

func (m *Model) estimates(order []int, v *features.Values) []Choice {
	const usualFeatures = 128 // fit on the stack
	work := appendValues(make([]float64, 0, maxWork), m.spec.Work, v)
	values := appendValues(make([]float64, 0, usualFeatures), m.estimator.features, v)
	choices := make([]Choice, len(order))
	for rank, i := range order {
		choices[rank].Backend = m.spec.Backends[i].Name
		if len(m.spec.Costs) > 0 {
			cost := &m.spec.Costs[i]
			choices[rank].TimeUS = cost.base(v, work) * cost.correction(m.estimator.tests[i], values)
		}
	}
	return choices
}

// costRegret is the regret to expect of the first choice against its strongest
// alternative, if the estimates have log-normal errors.
func (m *Model) costRegret(order []int, choices []Choice) float64 {
	worst := 0.0
	for rank := 1; rank < len(order); rank++ {
		if choices[0].TimeUS == 0 || choices[rank].TimeUS == 0 {
			continue
		}
		gap := math.Log(choices[0].TimeUS / choices[rank].TimeUS)
		sigma := max(math.Hypot(m.spec.Costs[order[0]].Error, m.spec.Costs[order[rank]].Error), 0.01)
		z := gap / sigma
		worst = max(worst, gap*math.Erfc(-z/math.Sqrt2)/2+sigma*math.Exp(-z*z/2)/math.Sqrt(2*math.Pi))
	}
	return math.Exp(min(worst, maxPercent/100))
}

func (m *Model) doubt(leaf *Node, v *features.Values, allowed int, regret float64) string {
	switch {
	case allowed == 0:
		return "no backend is known to support the shape"
	case m.spec.HeldOut == nil:
		return "the model has too few measurements to have been tested"
	}
	for _, r := range m.spec.Measured {
		if value := r.Feature.Value(v); value < r.Min || value > r.Max {
			return r.Feature.String() + " lies outside what was measured"
		}
	}
	if len(leaf.If.Feature.Num) > 0 && !leaf.If.Holds(v) {
		return "the shape is far larger than the measured ones like it"
	}
	if regret > mixedRegret {
		return "the winner varies among shapes like this one"
	}
	return ""
}

// makeMonotonic makes times rise along the ranking, by isotonic regression. Where the cost model disagrees
// with the tree, the backends concerned share their geometric mean: a tie.
func makeMonotonic(choices []Choice) {
	for end := range choices {
		start, mean := end, choices[end].TimeUS
		for start > 0 && mean > 0 && choices[start-1].TimeUS > mean {
			start--
			mean *= math.Pow(choices[start].TimeUS/mean, 1/float64(end-start+1))
		}
		for i := start; i <= end; i++ {
			choices[i].TimeUS = mean
		}
	}
}

// roundTime keeps three digits, which is more than an estimate can claim.
func roundTime(us float64) float64 {
	if us <= 0 {
		return 0
	}
	exponent := int(math.Floor(math.Log10(us))) - 2
	if exponent < 0 {
		return math.Round(us*math.Pow10(-exponent)) / math.Pow10(-exponent)
	}
	return math.Round(us/math.Pow10(exponent)) * math.Pow10(exponent)
}
