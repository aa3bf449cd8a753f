package resolve

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/decide/snapshot"
	"github.com/convtune/convtune/model"
	"github.com/convtune/convtune/profile"
)

// ErrNoModel is wrapped by the error for a profile that has no model of its own.
var ErrNoModel = errors.New("no model")

// Export is what a model file or exported code carries.
type Export struct {
	Profile  string
	Model    *model.Model
	Answers  map[conv.Shape]string // measured or pinned backends, which go before the model's choice
	Warnings []string
}

// OwnModel returns the profile's own model, never a fallback. The embedded model
// is its own profile's. The only error is [ErrNoModel].
func (r *Resolver) OwnModel() (*model.Model, error) {
	if len(r.Models) == 0 || r.Models[0].From != r.Profile.Name {
		return nil, fmt.Errorf("profile %s has %w; run `convtune tune` or `convtune train`", r.Profile.Name, ErrNoModel)
	}
	return r.Models[0].Model, nil
}

// ServedModel returns the model that decides for the caller, which may be a
// fallback, less the backends that no decision would name.
func (r *Resolver) ServedModel() (Export, error) {
	if len(r.Models) == 0 {
		_, err := r.OwnModel()
		return Export{}, err
	}
	first := r.Models[0]
	e := Export{Profile: first.From, Warnings: slices.Clip(r.Warnings)}
	if first.From != r.Profile.Name {
		e.Warnings = append(e.Warnings, fmt.Sprintf("profile %s has no model; this one is from %s", r.Profile.Name, first.From))
	}
	usable := func(backend string) bool {
		_, own := r.Profile.Backend(backend)
		return r.Backends.Has(backend) && (own || !r.Named || first.From == r.Profile.Name)
	}
	if !slices.ContainsFunc(first.Model.Info().Backends, func(b profile.Backend) bool { return usable(b.Name) }) {
		return Export{}, fmt.Errorf("%w: %s", ErrNoBackend, r.noModelReason())
	}
	var err error
	e.Model, err = restrict(first.Model, usable)
	return e, err
}

// restrict returns m with only the backends that keep accepts.
func restrict(m *model.Model, keep func(backend string) bool) (*model.Model, error) {
	if !slices.ContainsFunc(m.Info().Backends, func(b profile.Backend) bool { return !keep(b.Name) }) {
		return m, nil
	}
	var spec model.Spec
	file, err := m.MarshalJSON()
	if err = cmp.Or(err, json.Unmarshal(file, &spec)); err != nil {
		return nil, err
	}
	for i, b := range slices.Backward(spec.Backends) {
		if keep(b.Name) {
			continue
		}
		if spec.Backends = slices.Delete(spec.Backends, i, i+1); len(spec.Costs) > 0 {
			spec.Costs = slices.Delete(spec.Costs, i, i+1)
		}
	}
	for i, node := range spec.Nodes {
		spec.Nodes[i].Ranking = slices.DeleteFunc(node.Ranking, func(name string) bool { return !keep(name) })
	}
	spec.HeldOut = nil // it was tested with the others
	return model.New(spec)
}

// Export carries [Resolver.OwnModel], since a file is used long after a warning
// of a fallback was read. For each of the shapes that is measured or pinned, it
// adds the best backend that the exported code can call.
func (r *Resolver) Export(shapes []conv.Shape, callable func(backend string) bool) (Export, error) {
	m, err := r.OwnModel()
	if err != nil {
		return Export{}, err
	}
	e := Export{Profile: r.Profile.Name, Model: m, Answers: map[conv.Shape]string{}, Warnings: slices.Clip(r.Warnings)}
	unknown := map[conv.Shape]bool{}
	for _, shape := range shapes {
		if backend, ok := r.knownAnswer(shape, callable); ok {
			e.Answers[shape] = backend
		} else {
			unknown[shape] = true
		}
	}
	if len(unknown) > 0 {
		e.Warnings = append(e.Warnings, fmt.Sprintf("%d of the shapes are neither measured nor pinned, so the tree answers for them", len(unknown)))
	}
	return e, nil
}

func (r *Resolver) knownAnswer(shape conv.Shape, callable func(backend string) bool) (string, bool) {
	_, measured := r.Profile.Measured.Get(shape)
	d, err := r.Decide(shape, Options{})
	if err != nil || d.Profile != r.Profile.Name || !measured && d.Source != Pinned {
		return "", false
	}
	for _, c := range d.Ranking {
		if callable(c.Name) {
			return c.Name, true
		}
	}
	return "", false
}

// ExportSamples returns the rows of the profile's timing table: those of the
// given shapes, or all if none is given.
func ExportSamples(p *snapshot.Profile, shapes []conv.Shape) (samples []profile.Sample, warnings []string) {
	if len(shapes) == 0 {
		return p.Samples(), nil
	}
	wanted := map[conv.Shape]bool{}
	for _, shape := range shapes {
		wanted[shape] = true
	}
	samples = slices.DeleteFunc(p.Samples(), func(s profile.Sample) bool { return !wanted[s.Shape] })
	if missing := len(wanted) - len(samples); missing > 0 {
		warnings = append(warnings, fmt.Sprintf("%d of the shapes are not measured, and have no row", missing))
	}
	return samples, warnings
}
