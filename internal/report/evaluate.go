package report

import (
	"fmt"
	"slices"

	"github.com/convtune/convtune/internal/decide/operator"
	"github.com/convtune/convtune/internal/decide/resolve"
	"github.com/convtune/convtune/internal/formats"
	"github.com/convtune/convtune/model/train"
	"github.com/convtune/convtune/profile"
)

// Evaluate scores the profile's own model on the rows of a timing table whose
// shapes it was not trained on. Only the resolver's Backends count.
func Evaluate(r *resolve.Resolver, table *formats.Table, warn func(string)) (*train.Evaluation, error) {
	own, err := r.Export()
	if err != nil {
		return nil, err
	}
	if !operator.Same(table.Operator, r.Profile.Operator) {
		return nil, fmt.Errorf("the table is for the operator %s; give that with --operator", operator.Name(table.Operator))
	}
	if r.Profile.Name == resolve.Embedded {
		warn("scoring the embedded model, whose training shapes are not on record and may be in the table")
	}
	for _, name := range table.Backends {
		if !own.Model.Info().Knows(name) && r.Backends.Has(name) {
			warn(fmt.Sprintf("ignoring backend %q, which the model of profile %s does not rank", name, r.Profile.Name))
		}
	}
	samples := table.Samples()
	for i, s := range samples {
		samples[i].Measurements = slices.DeleteFunc(s.Measurements, func(m profile.Measurement) bool { return !r.Backends.Has(m.Backend) })
	}
	return train.Evaluate(own.Model, slices.Concat(r.Profile.Samples(), r.Profile.StaleSamples()), samples)
}
