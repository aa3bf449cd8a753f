package train

import (
	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/model"
	"github.com/convtune/convtune/profile"
)

// Priority returns how much measuring s is worth: the regret that m expects
// there, beyond 1, for each second that one run of every backend would take.
func Priority(m *model.Model, s conv.Shape) float64 { return ShapePriority(m, s) }

// ShapePriority is [Priority] for a shape of any operator.
func ShapePriority(m *model.Model, s profile.Shape) float64 {
	p := m.PredictShape(s)
	us := overheadUS
	for _, choice := range p.Ranking {
		us += choice.TimeUS
	}
	return (p.ExpectedRegret - 1) / (us / 1e6)
}

// overheadUS stands for the part of measuring that does not shrink with the shape.
const overheadUS = 2000.0
