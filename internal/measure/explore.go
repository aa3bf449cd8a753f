package measure

import (
	"math"
	"slices"
	"time"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/model/train"
	"github.com/convtune/convtune/profile"
)

const (
	// workPerShape is the work up to which every drawn shape is kept, when one
	// core has a minute. It is about a millisecond a run.
	workPerShape = 3e7

	// After a third of the run, a rough model picks each shape from a few.
	contenders    = 4
	guideLeaves   = 32
	minGuideRows  = 50
	minGuidedTime = 10 * time.Second // less would not repay the pause for training it
)

// explorer chooses the fuzzed shapes of a run that has a deadline.
type explorer struct {
	*drawer
	profile   profile.Profile
	known     []profile.Sample
	allowance float64

	guideAt, deadline time.Time
	guideRows         int
	priority          func(conv.Shape) float64 // nil during the broad start
}

func newExplorer(rig *Pool, plan Plan) *explorer {
	space, budget := plan.Space, time.Until(plan.Deadline)
	// A later run draws afresh, and so does a concurrent one.
	space.Seed += uint64(len(plan.Known))<<32 + uint64(rig.Cores()[0])<<16
	// A longer run buys both more shapes and larger ones.
	minutes := max(budget, time.Second).Minutes() * float64(rig.Instances())
	return &explorer{
		drawer:  space.drawer(plan.Known),
		profile: profile.Profile{Settings: rig.Settings(), Backends: rig.Backends()},
		known:   plan.Known, allowance: workPerShape * math.Sqrt(minutes),
		guideAt: time.Now().Add(budget / 3), deadline: plan.Deadline, guideRows: guideRows(budget),
	}
}

// guideRows is how many shapes the rough model may learn from. Its training
// grows with their square, so this holds the pause to a twentieth of the run.
func guideRows(budget time.Duration) int {
	const inAMinute, most = 500, 2000
	return int(min(inAMinute*math.Sqrt(max(budget, 0).Minutes()), most))
}

// next returns a shape to measure, given what the run has measured so far.
func (e *explorer) next(measured []profile.Sample) (Job, error) {
	if e.priority == nil && time.Now().After(e.guideAt) && time.Until(e.deadline) > minGuidedTime {
		e.trainGuide(measured)
	}
	best, err := e.affordable()
	if err != nil || e.priority == nil || best.HeldOut {
		return best, err
	}
	// A held-out shape is measured only if it is drawn first, so the model
	// never chooses among them.
	for range contenders - 1 {
		if job, err := e.affordable(); err == nil && !job.HeldOut && e.priority(job.Shape) > e.priority(best.Shape) {
			best = job
		}
	}
	return best, nil
}

// trainGuide runs between shapes rather than beside them, where it would
// disturb their times. If it can't train yet, it puts the next try off.
func (e *explorer) trainGuide(measured []profile.Sample) {
	e.guideAt = time.Now().Add(minGuidedTime / 2)
	rows := filter(slices.Concat(measured, e.known), func(s profile.Sample) bool { return !s.HeldOut })
	if len(rows) < minGuideRows {
		return
	}
	e.random.Shuffle(len(rows), func(i, j int) { rows[i], rows[j] = rows[j], rows[i] })
	guide, err := train.Fit(e.profile, rows[:min(len(rows), e.guideRows)], train.Options{MaxLeaves: guideLeaves, Quick: true})
	if err == nil {
		e.priority = func(s conv.Shape) float64 { return train.Priority(guide, s) }
	}
}

// affordable thins out the shapes above the allowance in proportion to their
// work, so that each size gets about the same time and none is left unseen.
func (e *explorer) affordable() (Job, error) {
	const (
		maxAllowances = 50  // a shape beyond this would take a visible part of the run
		maxDraws      = 200 // bounds may allow nothing but large shapes
	)
	for draws := 1; ; draws++ {
		job, err := e.draw()
		if err != nil || draws == maxDraws {
			return job, err
		}
		runnable := slices.ContainsFunc(e.profile.Backends, func(b profile.Backend) bool { return b.Rule.Allows(job.Shape) })
		if ratio := work(job.Shape) / e.allowance; runnable && ratio < maxAllowances && e.random.Float64()*ratio < 1 {
			return job, nil
		}
	}
}
