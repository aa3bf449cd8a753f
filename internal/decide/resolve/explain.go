package resolve

import (
	"slices"

	"github.com/convtune/convtune/model"
	"github.com/convtune/convtune/profile"
)

const (
	nearestCount = 3
	// nearestTried allows for shapes that have no time on the caller's backends.
	nearestTried = 32
)

// Explanation is the evidence behind a decision.
type Explanation struct {
	// Tests lead to the shape's leaf in the decision's model. They are given
	// even where a pin or a measurement overrules the model.
	Tests        []model.Step `json:"tests"`
	ModelBackend string       `json:"model_backend,omitempty"` // what that leaf picks
	Doubt        string       `json:"doubt,omitempty"`         // why the model is not confident
	RunnerUp     *Choice      `json:"runner_up,omitempty"`
	Nearest      []Neighbour  `json:"nearest"` // other measured shapes, nearest first
}

// Neighbour is a measured shape with its winner.
type Neighbour struct {
	Shape   string  `json:"shape"`
	Backend string  `json:"backend"`
	TimeUS  float64 `json:"time_us"`
	// Distance is the number of doublings or halvings of fields that part the shapes.
	Distance float64 `json:"distance"`
}

func (r *request) explain(d Decision) *Explanation {
	e := &Explanation{Tests: []model.Step{}, Nearest: r.nearest(r.shape)}
	if len(d.Ranking) > 1 {
		e.RunnerUp = &d.Ranking[1]
	}
	if i := slices.IndexFunc(r.Models, func(m Model) bool { return m.Model.Version() == d.Model }); i >= 0 {
		m := r.Models[i].Model
		e.Tests = append(e.Tests, m.ExplainShape(r.shape)...)
		prediction := m.PredictShape(r.shape)
		e.Doubt = prediction.Doubt
		if i := slices.IndexFunc(prediction.Ranking, func(c model.Choice) bool { return !r.dropped(c.Backend) && r.takes(c.Backend) }); i >= 0 {
			e.ModelBackend = prediction.Ranking[i].Backend
		}
	}
	return e
}

func (r *Resolver) nearest(shape profile.Shape) []Neighbour {
	found := []Neighbour{}
	for _, n := range r.Profile.Nearest(shape, nearestTried) {
		sample, _ := r.Profile.Measured.Get(n.Shape)
		if best, ok := narrow(sample, r.Backends.Has).Best(); ok {
			found = append(found, Neighbour{n.Shape.String(), best.Backend, best.TimeUS, n.Distance})
		}
		if len(found) == nearestCount {
			break
		}
	}
	return found
}
