package tuner

import (
	"time"

	"github.com/convtune/convtune/internal/tune/measure"
	"github.com/convtune/convtune/profile"
)

// worklist says what a run measures: the user's layers, what the known shapes lack,
// and then fuzzed shapes.
type worklist struct {
	shapes measure.ShapeDistribution
	known  []profile.Sample
	// repeatLayers has layers timed again though they lack nothing.
	repeatLayers bool
	// jobs are a fixed set of further shapes.
	jobs []measure.Job
	// fill has shapes drawn until the deadline.
	fill     bool
	deadline time.Time // zero for none
}

func (c Config) worklist(t *target, pool workerPool) (p worklist, err error) {
	start := time.Now()
	p = worklist{shapes: measure.ShapeDistribution{Operator: pool.Operator(), Layers: c.Layers, Seed: 1, Bounds: t.bounds, Backends: pool.Backends()}, known: t.known, repeatLayers: !t.changed}
	avoid := t.known
	if c.Seed != nil {
		p.shapes.Seed, avoid = *c.Seed, nil // the set must not depend on the store
	}
	switch {
	case c.Samples == nil:
		p.fill = true
	case c.Shards == 0:
		p.jobs, err = p.shapes.SampleSet(*c.Samples, avoid)
	default:
		if t.shard, err = c.shard(p.shapes, t.known); err != nil {
			return p, err
		}
		p.jobs, p.shapes.Layers = t.shard.jobs, nil // it has its share of the layers
		err = t.add(nil)
	}
	if c.Budget > 0 {
		// Even if drawing the set used up the budget, measure something.
		p.deadline = time.Now().Add(max(c.Budget-time.Since(start), min(c.Budget, time.Second)))
	}
	return p, err
}
