package train

import (
	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/model"
)

// Priority returns how much measuring s is worth: the regret that m expects
// there, beyond 1, for each second that one run of every backend would take.
func Priority(m *model.Model, s conv.Shape) float64 {
	p := m.Predict(s)
	us := overheadUS
	for _, choice := range p.Ranking {
		us += choice.TimeUS
	}
	return (p.ExpectedRegret - 1) / (us / 1e6)
}

// overheadUS stands for the part of measuring that does not shrink with the shape.
const overheadUS = 2000.0
