package resolve

import (
	"cmp"
	"math"
	"slices"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/snapshot"
	"github.com/convtune/convtune/model"
)

const (
	nearestCount = 3
	kindDistance = 4 // between a transposed layer and an ordinary one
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
	Shape   conv.Shape `json:"shape"`
	Backend string     `json:"backend"`
	TimeUS  float64    `json:"time_us"`
	// Distance is the number of doublings or halvings of fields that part the shapes.
	Distance float64 `json:"distance"`
}

func (r *Resolver) explain(d Decision) *Explanation {
	e := &Explanation{Tests: []model.Step{}, Nearest: nearest(r.Profile.Measured, d.Shape)}
	if len(d.Ranking) > 1 {
		e.RunnerUp = &d.Ranking[1]
	}
	if i := slices.IndexFunc(r.Models, func(m Model) bool { return m.Model.Version() == d.Model }); i >= 0 {
		m := r.Models[i].Model
		e.Tests = append(e.Tests, m.Explain(d.Shape)...)
		prediction := m.Predict(d.Shape)
		e.Doubt = prediction.Doubt
		if i := slices.IndexFunc(prediction.Ranking, func(c model.Choice) bool { return !r.dropped(c.Backend) }); i >= 0 {
			e.ModelBackend = prediction.Ranking[i].Backend
		}
	}
	return e
}

func nearest(samples snapshot.Samples, shape conv.Shape) []Neighbour {
	found := make([]Neighbour, 0, nearestCount+1)
	for other := range samples.Shapes() {
		n := Neighbour{Shape: other, Distance: distance(shape, other)}
		at, _ := slices.BinarySearchFunc(found, n, func(a, b Neighbour) int {
			if a.Distance == b.Distance {
				return snapshot.CompareShapes(a.Shape, b.Shape)
			}
			return cmp.Compare(a.Distance, b.Distance)
		})
		if at == nearestCount || other == shape {
			continue
		}
		sample, _ := samples.Get(other)
		if best, ok := sample.Best(); ok {
			n.Backend, n.TimeUS = best.Backend, best.TimeUS
			found = slices.Insert(found, at, n)[:min(len(found)+1, nearestCount)]
		}
	}
	return found
}

// distance counts kernel, stride and dilation twice, since they decide which
// algorithms apply at all, and leaves out padding, which hardly matters.
func distance(a, b conv.Shape) float64 {
	ratio := func(x, y int) float64 { return float64(max(x, y)) / float64(min(x, y)) }
	sizes := ratio(a.N, b.N) * ratio(a.H, b.H) * ratio(a.W, b.W) * ratio(a.Groups, b.Groups) *
		ratio(a.C/a.Groups, b.C/b.Groups) * ratio(a.M/a.Groups, b.M/b.Groups)
	window := ratio(a.KH, b.KH) * ratio(a.KW, b.KW) * ratio(a.SH, b.SH) * ratio(a.SW, b.SW) *
		ratio(a.DH, b.DH) * ratio(a.DW, b.DW)
	d := math.Log2(sizes * window * window)
	if a.Transposed != b.Transposed {
		d += kindDistance
	}
	return math.Round(100*d) / 100
}
