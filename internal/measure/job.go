package measure

import (
	"context"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/profile"
)

// layerRuns is high because a user's layer is answered from its own times.
const layerRuns = 7

// Job is a shape to measure, with the labels that its sample will carry.
type Job struct {
	Shape   conv.Shape `json:"shape"`
	Network string     `json:"network,omitempty"`
	Count   int        `json:"count,omitempty"` // occurrences in Network
	HeldOut bool       `json:"held_out,omitempty"`

	// Layer marks a user's own layer, which is measured with more care.
	Layer bool `json:"layer,omitempty"`
	// Backends are the only ones to time, such as [Missing] gives. Empty means
	// all. None of them is cut short, since its real rivals are not in the race.
	Backends []string `json:"backends,omitempty"`
}

// Missing returns the backends that take the sample's shape and have no current
// measurement on it. A shape is done when there are none.
//
// A failure is a measurement. So is a lower bound, unless every backend has its
// result and no median beats the bound: the winner has been dropped or has
// slowed. So ask again after timing what was missing.
func Missing(s profile.Sample, backends []profile.Backend) []string {
	var missing []string
	var current profile.Sample
	for _, b := range backends {
		if !b.Rule.Allows(s.Shape) {
			continue
		}
		if m, ok := s.Of(b.Name); ok && m.Version == b.Version {
			current.Measurements = append(current.Measurements, m)
		} else {
			missing = append(missing, b.Name)
		}
	}
	if missing != nil {
		return missing
	}
	best, hasBest := current.Best()
	for _, m := range current.Measurements {
		if m.Status == profile.LowerBound && (!hasBest || m.TimeUS < best.TimeUS) {
			missing = append(missing, m.Backend)
		}
	}
	return missing
}

// Do measures a job with the care that its kind calls for.
func (r *Pool) Do(ctx context.Context, job Job) (profile.Sample, error) {
	return r.do(ctx, job, false)
}

func (r *Pool) do(ctx context.Context, job Job, full bool) (profile.Sample, error) {
	effort := Effort{Full: full || job.HeldOut || len(job.Backends) > 0}
	if job.Layer {
		effort.MinRuns = layerRuns
	}
	sample, err := r.measure(ctx, job.Shape, job.Backends, effort)
	sample.Network, sample.Count, sample.HeldOut = job.Network, job.Count, job.HeldOut
	return sample, err
}
