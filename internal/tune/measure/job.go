package measure

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"

	"github.com/convtune/convtune/internal/decide/operator"
	"github.com/convtune/convtune/profile"
)

// layerRuns is high because a user's layer is answered from its own times.
const layerRuns = 7

// Job is a shape to measure, with the labels that its sample will carry.
type Job struct {
	Shape   profile.Shape `json:"-"`
	Network string        `json:"network,omitempty"`
	Count   int           `json:"count,omitempty"` // occurrences in Network
	HeldOut bool          `json:"held_out,omitempty"`

	// Layer marks a user's own layer, which is measured with more care.
	Layer bool `json:"layer,omitempty"`
	// Backends are the only ones to time, such as [Missing] gives. Empty means
	// all. None of them is stopped early, since the others are not in the trial.
	Backends []string `json:"backends,omitempty"`
}

// encodedJob is a job as a fleet sends it.
type encodedJob struct {
	operator.Encoded
	plainJob
}

type plainJob Job

// MarshalJSON writes the shape under the key that a sample has it.
func (j Job) MarshalJSON() ([]byte, error) {
	return json.Marshal(encodedJob{operator.Encode(j.Shape), plainJob(j)})
}

// UnmarshalJSON leaves the shape nil if there is none.
func (j *Job) UnmarshalJSON(data []byte) error {
	var e encodedJob
	err := json.Unmarshal(data, &e)
	*j = Job(e.plainJob)
	j.Shape = e.Key()
	return err
}

// JobFor returns the job that measures a stored sample's shape again.
func JobFor(s profile.Sample) Job {
	return Job{Shape: s.Key(), Network: s.Network, Count: s.Count, HeldOut: s.HeldOut, Layer: s.Count > 0}
}

// Missing returns the backends that take the sample's shape and have no current
// measurement on it, in any configuration. A shape is done when there are none.
//
// A failure is a measurement, even one that [Transient]. So is a lower bound, unless
// every backend has its result and no median beats the bound: the winner has been
// dropped or has slowed. So ask again after timing what was missing.
func Missing(s profile.Sample, backends []profile.Backend) []string {
	var missing []string
	var current profile.Sample
	for _, b := range backends {
		if !b.Supports(s.Key()) {
			continue
		}
		own := filter(s.Measurements, func(m profile.Measurement) bool { return b.Has(m.Backend) && m.Version == b.Version })
		if current.Measurements = append(current.Measurements, own...); len(own) == 0 {
			missing = append(missing, b.Name)
		}
	}
	if missing != nil {
		return missing
	}
	return undecided(current)
}

// undecided returns the backends whose lower bounds no median beats.
func undecided(s profile.Sample) (names []string) {
	best, hasBest := s.Best()
	for _, m := range s.Measurements {
		if m.Status == profile.LowerBound && (!hasBest || m.TimeUS < best.TimeUS) {
			names = append(names, m.Backend)
		}
	}
	return names
}

// Overlay returns the newer sample of a shape, with the older one's measurements
// of the backends that it lacks.
func Overlay(older, newer profile.Sample) profile.Sample {
	kept := filter(older.Measurements, func(m profile.Measurement) bool {
		_, replaced := newer.Of(m.Backend)
		return !replaced
	})
	newer.Measurements, newer.Default = append(kept, newer.Measurements...), cmp.Or(newer.Default, older.Default)
	slices.SortFunc(newer.Measurements, func(a, b profile.Measurement) int { return cmp.Compare(a.Backend, b.Backend) })
	return newer
}

// Do measures a job with the care that its kind calls for.
func (p *Pool) Do(ctx context.Context, job Job) (_ profile.Sample, err error) {
	if job.Shape, err = p.op.Normalize(job.Shape); err != nil { // it has come from another process
		return profile.Sample{}, err
	}
	return p.Complete(ctx, job, profile.Sample{})
}

// Complete is [Pool.Do] for a shape that has some current measurements already.
// It also times any backend whose lower bound the new times leave undecided. The
// sample holds only what it timed.
func (p *Pool) Complete(ctx context.Context, job Job, known profile.Sample) (profile.Sample, error) {
	sample, err := p.do(ctx, job, known)
	if job.Backends = undecided(Overlay(known, sample)); err != nil || len(job.Backends) == 0 {
		return sample, err
	}
	more, err := p.do(ctx, job, known)
	return Overlay(sample, more), err
}

func (p *Pool) do(ctx context.Context, job Job, known profile.Sample) (profile.Sample, error) {
	effort := Effort{Full: job.HeldOut || len(job.Backends) > 0, Only: job.Backends, search: job.HeldOut || job.Layer}
	if job.Layer {
		effort.MinRuns = layerRuns
	}
	sample, err := p.measure(ctx, job.Shape, effort, known)
	sample.Network, sample.Count, sample.HeldOut = job.Network, job.Count, job.HeldOut
	return sample, err
}
