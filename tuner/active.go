package tuner

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/convtune/convtune/internal/decide/operator"
	"github.com/convtune/convtune/internal/decide/stats"
	"github.com/convtune/convtune/internal/tune/measure"
	"github.com/convtune/convtune/model/train"
	"github.com/convtune/convtune/profile"
)

const (
	// workPerShape is the work up to which every drawn shape is kept, when one
	// core has a minute. It is about a millisecond a run.
	workPerShape = 3e7
	firstWork    = 1e3 // takes its place for a declared operator, until that has been timed
	maxPassed    = 10_000

	// After a third of the run, a small surrogate model picks each shape from a few.
	candidateShapes  = 4
	surrogateLeaves  = 32
	minSurrogateRows = 50
	minSurrogateTime = 10 * time.Second // less would not repay the pause for training it
)

// activeSampler chooses the fuzzed shapes that fill a budget.
type activeSampler struct {
	sampler    *measure.Sampler
	op         operator.Operator
	random     *rand.Rand
	profile    profile.Profile
	known      []profile.Sample
	targetWork float64
	scale      float64       // of the target, for the length of the run
	calibrated int           // how many of the run's samples have set the target
	passed     []measure.Job // drawn but not chosen, in case the shapes run out

	now               func() time.Time
	trainAt, deadline time.Time
	maxRows           int
	priority          func(profile.Shape) float64 // nil until the surrogate is trained
}

func newActiveSampler(pool workerPool, p worklist, now func() time.Time) (*activeSampler, error) {
	shapes, budget := p.shapes, p.deadline.Sub(now())
	// A later run draws afresh, and so does a concurrent one.
	shapes.Seed += uint64(len(p.known))<<32 + uint64(pool.Cores()[0])<<16
	// A longer run buys both more shapes and larger ones.
	minutes := max(budget, time.Second).Minutes() * float64(pool.Instances())
	sampler, err := shapes.Sampler(p.known)
	a := &activeSampler{
		sampler: sampler, op: operator.For(pool.Operator()), random: rand.New(rand.NewPCG(shapes.Seed, 2)),
		profile: profile.Profile{Settings: pool.Settings(), Operator: pool.Operator(), Backends: pool.Backends()},
		known:   p.known, targetWork: workPerShape, scale: math.Sqrt(minutes),
		now: now, trainAt: now().Add(budget / 3), deadline: p.deadline, maxRows: surrogateRows(budget),
	}
	if pool.Operator() != nil {
		a.targetWork = firstWork
		a.calibrate(p.known)
	}
	return a, err
}

// calibrate raises the target to what a declared operator's backends do in
// half a millisecond at their best, since its work may be in any unit.
func (a *activeSampler) calibrate(samples []profile.Sample) {
	const targetUS = 500
	for _, s := range samples {
		us, timed := 0.0, 0.0
		for _, m := range s.Measurements {
			if stats.HasTime(m) {
				us, timed = us+m.TimeUS, timed+1
			}
		}
		if us > 0 {
			a.targetWork = max(a.targetWork, a.op.Cost(s.Key())*targetUS*timed/us)
		}
	}
}

// surrogateRows is how many shapes the surrogate may learn from. Its training
// grows with their square, so this holds the pause to a twentieth of the run.
func surrogateRows(budget time.Duration) int {
	const inAMinute, limit = 500, 2000
	return int(min(inAMinute*math.Sqrt(max(budget, 0).Minutes()), limit))
}

// next returns a shape to measure, given what the run has measured so far.
func (a *activeSampler) next(measured []profile.Sample) (measure.Job, error) {
	if a.priority == nil && a.now().After(a.trainAt) && a.deadline.Sub(a.now()) > minSurrogateTime {
		a.trainSurrogate(measured)
	}
	if a.profile.Operator != nil {
		a.calibrate(measured[a.calibrated:])
		a.calibrated = len(measured)
	}
	best, err := a.draw()
	if err != nil && len(a.passed) > 0 {
		best = slices.MinFunc(a.passed, func(x, y measure.Job) int { return cmp.Compare(a.op.Cost(x.Shape), a.op.Cost(y.Shape)) })
		a.passed = slices.DeleteFunc(a.passed, func(j measure.Job) bool { return j.Shape == best.Shape })
		return best, nil
	}
	if err != nil || a.priority == nil || best.HeldOut {
		return best, err
	}
	// A held-out shape is measured only if it is drawn first, so the model
	// never chooses among them.
	for range candidateShapes - 1 {
		job, err := a.draw()
		if err != nil {
			break
		}
		if !job.HeldOut && a.priority(job.Shape) > a.priority(best.Shape) {
			best, job = job, best
		}
		a.pass(job)
	}
	return best, nil
}

func (a *activeSampler) pass(job measure.Job) {
	if len(a.passed) < maxPassed {
		a.passed = append(a.passed, job)
	}
}

// trainSurrogate runs between shapes rather than beside them, where it would
// disturb their times. If it can't train yet, it puts the next try off.
func (a *activeSampler) trainSurrogate(measured []profile.Sample) {
	a.trainAt = a.now().Add(minSurrogateTime / 2)
	latest := map[profile.Shape]int{}
	var rows []profile.Sample
	for _, s := range slices.Concat(a.known, measured) {
		if i, seen := latest[s.Key()]; seen {
			rows[i] = measure.Overlay(rows[i], s)
		} else if !s.HeldOut {
			latest[s.Key()], rows = len(rows), append(rows, s)
		}
	}
	if len(rows) < minSurrogateRows {
		return
	}
	a.random.Shuffle(len(rows), func(i, j int) { rows[i], rows[j] = rows[j], rows[i] })
	m, err := train.Fit(a.profile, rows[:min(len(rows), a.maxRows)], train.Options{MaxLeaves: surrogateLeaves, Quick: true})
	if err == nil {
		a.priority = func(s profile.Shape) float64 { return train.ShapePriority(m, s) }
	}
}

// draw thins out the shapes above the target in proportion to their work, so
// that each size gets about the same time and none is left unseen.
func (a *activeSampler) draw() (measure.Job, error) {
	const (
		maxRatio = 50  // a shape beyond this would take a visible part of the run
		maxDraws = 200 // bounds may allow nothing but large shapes
	)
	for draws := 1; ; draws++ {
		job, err := a.sampler.Next()
		if err != nil || draws == maxDraws {
			return job, err
		}
		if ratio := a.op.Cost(job.Shape) / (a.targetWork * a.scale); ratio < maxRatio && a.random.Float64()*ratio < 1 {
			return job, nil
		}
		a.pass(job)
	}
}
