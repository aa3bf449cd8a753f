package tuner

import (
	"math"
	"slices"
	"time"

	"github.com/convtune/convtune/internal/profile"
)

// workPerShape is the work up to which every drawn shape is kept, when one core
// has a minute. It is about a millisecond a run, which yields thousands of shapes.
const workPerShape = 3e7

// explorer chooses the fuzzed shapes of a run that has a deadline.
type explorer struct {
	*drawer
	backends  []profile.Backend
	allowance float64
}

func newExplorer(rig *Rig, plan Plan) *explorer {
	space := plan.Space
	// A later run draws afresh, and so does a concurrent one.
	space.Seed += uint64(len(plan.Known))<<32 + uint64(rig.Cores()[0])<<16
	// A longer run buys both more shapes and larger ones.
	minutes := max(time.Until(plan.Deadline), time.Second).Minutes() * float64(rig.Instances())
	return &explorer{space.drawer(plan.Known), rig.Backends(), workPerShape * math.Sqrt(minutes)}
}

// next thins out the shapes above the allowance in proportion to their work, so
// that each size gets about the same time and none is left unseen.
func (e *explorer) next() (Job, error) {
	const (
		maxAllowances = 50  // a shape beyond this would take a visible part of the run
		maxDraws      = 200 // bounds may allow nothing but large shapes
	)
	for draws := 1; ; draws++ {
		job, err := e.draw()
		if err != nil || draws == maxDraws {
			return job, err
		}
		runnable := slices.ContainsFunc(e.backends, func(b profile.Backend) bool { return b.Rule.Allows(job.Shape) })
		if ratio := work(job.Shape) / e.allowance; runnable && ratio < maxAllowances && e.random.Float64()*ratio < 1 {
			return job, nil
		}
	}
}
