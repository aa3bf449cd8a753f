package resolve

import (
	"errors"
	"fmt"
	"slices"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/model"
)

// ErrNoModel is wrapped by the error for exporting a profile that has no model.
var ErrNoModel = errors.New("no model")

// Export is what a model file or exported code carries.
type Export struct {
	Profile  string
	Model    *model.Model
	Answers  map[conv.Shape]string // measured or pinned backends, which go before the model's choice
	Warnings []string
}

// Export returns the profile's own model, never a fallback, since a file is
// used long after a warning about it was read. For each of the shapes that is
// measured or pinned, it adds the best backend that the exported code can call.
// Its only error is [ErrNoModel].
func (r *Resolver) Export(shapes []conv.Shape, callable func(backend string) bool) (Export, error) {
	if len(r.Models) == 0 || r.Models[0].From != r.Profile.Name {
		return Export{}, fmt.Errorf("profile %s has %w; run `convtune tune` or `convtune train`", r.Profile.Name, ErrNoModel)
	}
	e := Export{Profile: r.Profile.Name, Model: r.Models[0].Model, Answers: map[conv.Shape]string{}, Warnings: slices.Clip(r.Warnings)}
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
		if callable(c.Backend) {
			return c.Backend, true
		}
	}
	return "", false
}
