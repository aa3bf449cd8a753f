package report

import (
	"slices"

	"github.com/convtune/convtune/internal/decide/resolve"
	"github.com/convtune/convtune/model"
	"github.com/convtune/convtune/profile"
)

const maxRanked = 10

// Form is the state of the form that tries a shape.
type Form struct {
	Profile, Operator, Shape string
	MaxWorkspace             *int64
	Error                    string

	Decision *resolve.Decision
	Omitted  int             // from the end of its ranking
	Measured bool            // its times are, and not estimated
	Unlikely map[string]bool // backends that are ranked although their inferred or learned rules exclude the shape
	Skipped  []string        // what the tree's leaf ranks first in vain
}

// Try decides the form's shape.
func (f *Form) Try(r *resolve.Resolver) error {
	shape, err := r.Profile.Op().Parse(f.Shape)
	if err != nil {
		return err
	}
	d, err := r.Decide(shape, resolve.Options{Explain: true, MaxWorkspace: f.MaxWorkspace})
	if err != nil {
		return err
	}
	sample, _ := r.Profile.Measured.Get(shape)
	f.Decision, f.Unlikely, f.Omitted = &d, map[string]bool{}, max(len(d.Ranking)-maxRanked, 0)
	d.Ranking = d.Ranking[:len(d.Ranking)-f.Omitted]
	var decider profile.Profile
	for _, m := range r.Models {
		if m.Model.Version() == d.Model {
			f.Skipped, decider.Backends = rankedBefore(m.Model, shape, d.Explain.ModelBackend), m.Model.Info().Backends
		}
	}
	for _, c := range d.Ranking {
		m, timed := sample.Of(c.Name)
		b, _ := r.Profile.Backend(c.Name)
		modelled, _ := decider.Backend(c.Name)
		f.Measured, f.Unlikely[c.Name] = f.Measured || timed && m.TimeUS == c.TimeUS, !timed && !profile.Allows(slices.Concat(b.Rule, modelled.Learned), shape)
	}
	return nil
}

// rankedBefore returns what a shape's leaf ranks before a backend.
func rankedBefore(m *model.Model, s profile.Shape, backend string) (names []string) {
	terms, n := m.Terms().Of(s), m.Nodes()[0]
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
