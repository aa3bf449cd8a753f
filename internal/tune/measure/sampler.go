package measure

import (
	"errors"
	"math/rand/v2"
	"slices"

	"github.com/convtune/convtune/internal/decide/operator"
	"github.com/convtune/convtune/internal/decide/stats"
	"github.com/convtune/convtune/profile"
)

// nearOneIn of the fuzzed shapes lie near a layer, when the user named some.
const nearOneIn = 5

// ShapeDistribution says which shapes a run is about.
type ShapeDistribution struct {
	Operator *profile.Operator // nil for convolution
	Layers   []profile.Layer   // the user's own; some fuzzed shapes lie near them
	Seed     uint64
	Bounds   string
	// Backends, if given, keep the fuzzed shapes to those that one of them supports.
	Backends []profile.Backend
}

// LayerJobs returns a job for each distinct shape among the layers.
func (d ShapeDistribution) LayerJobs() []Job {
	var jobs []Job
	seen := map[profile.Shape]bool{}
	for _, l := range d.Layers {
		if !seen[l.Key()] {
			seen[l.Key()] = true
			jobs = append(jobs, Job{Shape: l.Key(), Network: l.Network, Count: max(l.Count, 1), Layer: true})
		}
	}
	return jobs
}

// SampleSet returns n distinct fuzzed jobs, none of them a layer's shape or one
// of those to avoid. Equal arguments give equal sets on every machine.
func (d ShapeDistribution) SampleSet(n int, avoid []profile.Sample) ([]Job, error) {
	sampler, err := d.Sampler(avoid)
	if err != nil {
		return nil, err
	}
	jobs := make([]Job, 0, n)
	for range n {
		job, err := sampler.Next()
		if err != nil {
			return nil, err
		}
		jobs = append(jobs, job)
	}
	return jobs, nil
}

// SharedSet returns the layers' jobs and then n fuzzed ones. It depends on no
// store, so every shard, and a restarted coordinator, has the same.
func (d ShapeDistribution) SharedSet(n int) ([]Job, error) {
	fuzzed, err := d.SampleSet(n, nil)
	return append(d.LayerJobs(), fuzzed...), err
}

// Sampler draws the fuzzed jobs of a distribution.
type Sampler struct {
	fuzzer   operator.Fuzzer
	random   *rand.Rand
	centres  []profile.Shape
	avoid    map[profile.Shape]bool
	backends []profile.Backend
}

// Sampler returns one that draws neither a layer's shape nor one of those to avoid.
func (d ShapeDistribution) Sampler(avoid []profile.Sample) (*Sampler, error) {
	op := operator.For(d.Operator)
	fuzzer, err := op.Fuzzer(d.Seed, d.Bounds)
	if err != nil {
		return nil, err
	}
	sampler := &Sampler{fuzzer: fuzzer, random: rand.New(rand.NewPCG(d.Seed, 1)), avoid: map[profile.Shape]bool{}, backends: d.Backends}
	for _, l := range d.Layers {
		sampler.avoid[l.Key()] = true
		if op.Cost(l.Key()) <= maxCentreWork {
			sampler.centres = append(sampler.centres, l.Key())
		}
	}
	for _, s := range avoid {
		sampler.avoid[s.Key()] = true
	}
	return sampler, nil
}

// Next returns a job that the sampler has not returned before.
func (s *Sampler) Next() (Job, error) {
	const maxUnsupported = 20_000 // in a row
	for unsupported := 0; unsupported < maxUnsupported; {
		job, err := s.draw()
		switch {
		case err != nil:
			return job, err
		case s.backends != nil && !slices.ContainsFunc(s.backends, func(b profile.Backend) bool { return b.Supports(job.Shape) }):
			unsupported++
		case !s.avoid[job.Shape]:
			return job, nil
		}
	}
	return Job{}, errors.New("the backends support next to none of the fuzzed shapes; narrow --bounds to what they take")
}

func (s *Sampler) draw() (Job, error) {
	if len(s.centres) > 0 && s.random.IntN(nearOneIn) == 0 {
		i := s.random.IntN(len(s.centres))
		if shape, err := s.fuzzer.Near(s.centres[i]); err == nil {
			return Job{Shape: shape}, nil
		}
		s.centres = append(s.centres[:i], s.centres[i+1:]...) // nothing is left near it
	}
	shape, err := s.fuzzer.Next()
	return Job{Shape: shape, HeldOut: err == nil && stats.HeldOut(shape)}, err
}

// maxCentreWork keeps a huge layer from filling a run with huge neighbours.
const maxCentreWork = 5e9
