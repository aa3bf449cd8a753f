package tuner

import (
	"fmt"
	"time"

	"github.com/convtune/convtune/internal/measure"
	"github.com/convtune/convtune/profile"
)

// plan says what a run measures: the user's layers, what the known shapes lack,
// and then fuzzed shapes.
type plan struct {
	space measure.Space
	known []profile.Sample
	// repeatLayers has layers timed again though they lack nothing.
	repeatLayers bool
	// jobs are a fixed set of further shapes.
	jobs []measure.Job
	// fill has shapes drawn until the deadline.
	fill     bool
	deadline time.Time // zero for none
}

func (c Config) plan(t *target, backends []profile.Backend, start time.Time) (p plan, err error) {
	p = plan{space: measure.Space{Layers: c.Layers, Seed: 1, Bounds: c.Bounds, Backends: backends}, known: t.known, repeatLayers: !t.changed}
	avoid := t.known
	if c.Seed != nil {
		p.space.Seed, avoid = *c.Seed, nil // the set must not depend on the store
	}
	switch {
	case c.Samples == nil:
		p.fill = true
	case c.Shards == 0:
		p.jobs, err = p.space.SampleSet(*c.Samples, avoid)
	default:
		p.jobs, err = c.shard(p.space)
		p.space.Layers = nil // the shard has its share of them
	}
	if c.Budget > 0 {
		// Even if loading a library or drawing the set used up the budget, measure something.
		p.deadline = time.Now().Add(max(c.Budget-time.Since(start), min(c.Budget, time.Second)))
	}
	return p, err
}

// shard deals the jobs in turn, so that the shares differ by at most one job and
// each gets its part of a network's costly layers.
func (c Config) shard(space measure.Space) (share []measure.Job, err error) {
	jobs, err := space.SharedSet(*c.Samples)
	if err != nil {
		return nil, err
	}
	if len(jobs) < c.Shards {
		return nil, fmt.Errorf("%w: %d shapes can't make %d shards", ErrConfig, len(jobs), c.Shards)
	}
	for i := c.Shard; i < len(jobs); i += c.Shards {
		share = append(share, jobs[i])
	}
	return share, nil
}
