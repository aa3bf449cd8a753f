package report

import (
	"fmt"
	"slices"

	"github.com/convtune/convtune/internal/decide/resolve"
	"github.com/convtune/convtune/internal/formats"
	"github.com/convtune/convtune/model/train"
	"github.com/convtune/convtune/profile"
)

// Evaluate scores the profile's own model on the rows of a timing table whose
// shapes it was not trained on.
func Evaluate(r *resolve.Resolver, table *formats.Table, warn func(string)) (*train.Evaluation, error) {
	m, err := r.OwnModel()
	if err != nil {
		return nil, err
	}
	if r.Profile.Name == resolve.Embedded {
		warn("scoring the embedded model, whose training shapes are not on record and may be in the table")
	}
	ranked := profile.Profile{Backends: m.Info().Backends}.BackendNames()
	for _, name := range table.Backends {
		if !slices.Contains(ranked, name) {
			warn(fmt.Sprintf("ignoring backend %q, which the model of profile %s does not rank", name, r.Profile.Name))
		}
	}
	return train.Evaluate(m, slices.Concat(r.Profile.Samples(), r.Profile.StaleSamples()), table.Samples())
}
