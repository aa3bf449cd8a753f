package report

import (
	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/features"
	"github.com/convtune/convtune/internal/decide/resolve"
	"github.com/convtune/convtune/model"
)

// Form is the state of the form that tries a shape.
type Form struct {
	Profile, Shape string
	Error          string

	Decision *resolve.Decision
	Measured bool            // its times are, and not estimated
	Unlikely map[string]bool // backends that are ranked although their inferred rules exclude the shape
	Skipped  []string        // what the tree's leaf ranks first in vain
}

// Try decides the form's shape.
func (f *Form) Try(r *resolve.Resolver) error {
	shape, err := conv.Parse(f.Shape)
	if err != nil {
		return err
	}
	d, err := r.Decide(shape, resolve.Options{Explain: true})
	if err != nil {
		return err
	}
	sample, _ := r.Profile.Measured.Get(shape)
	f.Decision, f.Unlikely = &d, map[string]bool{}
	for _, c := range d.Ranking {
		m, timed := sample.Of(c.Name)
		b, _ := r.Profile.Backend(c.Name)
		f.Measured, f.Unlikely[c.Name] = f.Measured || timed && m.TimeUS == c.TimeUS, !timed && !b.Rule.Allows(shape)
	}
	for _, m := range r.Models {
		if m.Model.Version() == d.Model {
			f.Skipped = rankedBefore(m.Model, shape, d.Explain.ModelBackend)
		}
	}
	return nil
}

// rankedBefore returns what a shape's leaf ranks before a backend.
func rankedBefore(m *model.Model, s conv.Shape, backend string) (names []string) {
	terms, n := features.Of(s), m.Nodes()[0]
	for !n.IsLeaf() {
		n = m.Nodes()[map[bool]int{true: n.Then, false: n.Else}[n.If.Holds(&terms)]]
	}
	for _, name := range n.Ranking {
		if name == backend {
			break
		}
		names = append(names, name)
	}
	return names
}
