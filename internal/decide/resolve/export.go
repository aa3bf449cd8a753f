package resolve

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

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
	Doubts   []string                 // of that profile
	Answers  map[profile.Shape]string // measured or pinned backends, which go before the model's choice
	Backends []profile.Backend        // those that Answers may name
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
		e.warnf("profile %s has no model; this one is from %s", r.Profile.Name, first.From)
	} else {
		e.Doubts = r.Profile.Doubts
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
		if backend, _ := profile.SplitName(b.Name); !spec.Knows(backend) {
			spec.Omitted = append(spec.Omitted, backend)
		}
	}
	slices.Sort(spec.Omitted)
	for i, node := range spec.Nodes {
		spec.Nodes[i].Ranking = slices.DeleteFunc(node.Ranking, func(name string) bool { return !keep(name) })
	}
	spec.HeldOut = nil // it was tested with the others
	return model.New(spec)
}

// Export carries [Resolver.OwnModel], since a file is used long after a warning
// of a fallback was read, less the backends that the caller lacks.
func (r *Resolver) Export() (Export, error) {
	m, err := r.OwnModel()
	if err != nil {
		return Export{}, err
	}
	known := r.Profile.Profile
	if known.Name == Embedded {
		known.Backends = m.Info().Backends
	}
	if _, _, err := r.Backends.Restrict(known, nil); err != nil {
		return Export{}, err
	}
	if len(r.Backends.among(m.Info().Backends)) == 0 {
		return Export{}, fmt.Errorf("%w: the model of profile %s names none of %.200s; run `convtune train` with the same --backends", ErrNoBackend, known.Name, r.Backends)
	}
	m, err = restrict(m, r.Backends.Has)
	return Export{Profile: known.Name, Model: m, Doubts: known.Doubts, Warnings: slices.Clip(r.Warnings)}, err
}

// ForFile warns of what a model file leaves out.
func (r *Resolver) ForFile(e *Export) {
	if pins := len(r.Profile.Pins); pins > 0 {
		e.warnf("a model file cannot hold pins, and profile %s has %d; exported code carries them", r.Profile.Name, pins)
	}
}

// ForCode adds every pin that a decision would follow. For each of the shapes that
// is measured, it adds the best backend that the exported code can call.
func (r *Resolver) ForCode(e *Export, shapes []profile.Shape, callable func(backend string) bool) {
	e.Answers, e.Backends = map[profile.Shape]string{}, r.Profile.Backends
	r.addPins(e, callable)
	unknown := map[profile.Shape]bool{}
	for _, shape := range shapes {
		if _, answered := e.Answers[shape]; answered {
			continue
		}
		if backend, ok := r.measuredAnswer(shape, callable); ok {
			e.Answers[shape] = backend
		} else {
			unknown[shape] = true
		}
	}
	if len(unknown) > 0 {
		e.warnf("%d of the shapes are neither measured nor pinned, so the tree answers for them", len(unknown))
	}
}

func (r *Resolver) addPins(e *Export, callable func(backend string) bool) {
	const maxWarnings = 10 // since a server sends each as a header
	var warnings []string
	for shape, pin := range r.Profile.Pins {
		q, d := request{Resolver: r.forShape(shape), shape: shape}, Decision{Profile: r.Profile.Name}
		q.sample, _ = r.Profile.Measured.Get(shape)
		if !callable(pin) {
			d.warnf("ignoring the pin: this format cannot call %s", pin)
		} else if q.pinned(&d, pin); d.Source == Pinned {
			e.Answers[shape] = d.Name()
		}
		for _, warning := range d.Warnings {
			warnings = append(warnings, shape.String()+": "+warning)
		}
	}
	slices.Sort(warnings)
	e.Warnings = append(e.Warnings, warnings[:min(len(warnings), maxWarnings)]...)
	if more := len(warnings) - maxWarnings; more > 0 {
		e.warnf("%d more pins have warnings", more)
	}
}

func (r *Resolver) measuredAnswer(shape profile.Shape, callable func(backend string) bool) (string, bool) {
	_, measured := r.Profile.Measured.Get(shape)
	d, err := r.Decide(shape, Options{})
	if err != nil || d.Profile != r.Profile.Name || !measured {
		return "", false
	}
	for _, c := range d.Ranking {
		if callable(c.Name) && r.keeps(c.Name) {
			return c.Name, true
		}
	}
	return "", false
}

func (e *Export) warnf(format string, args ...any) {
	e.Warnings = append(e.Warnings, fmt.Sprintf(format, args...))
}

// ExportSamples returns the rows of the profile's timing table: those of the
// given shapes, or all if none is given.
func ExportSamples(p *snapshot.Profile, shapes []profile.Shape) (samples []profile.Sample, warnings []string) {
	if len(shapes) == 0 {
		return p.Samples(), nil
	}
	wanted := map[profile.Shape]bool{}
	for _, shape := range shapes {
		wanted[shape] = true
	}
	samples = slices.DeleteFunc(p.Samples(), func(s profile.Sample) bool { return !wanted[s.Key()] })
	if missing := len(wanted) - len(samples); missing > 0 {
		warnings = append(warnings, fmt.Sprintf("%d of the shapes are not measured, and have no row", missing))
	}
	return samples, warnings
}
