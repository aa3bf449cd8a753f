package measure

import (
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/convtune/convtune/profile"
)

const (
	saveInterval = time.Second // the most that a killed run can lose
	// overtime is how far past its end measuring may go to finish the user's
	// own layers, and any shape that is under way.
	overtime = 5 * time.Second
)

// Plan says what a tuning run measures: the user's layers, the stale shapes
// among Known, and then fuzzed shapes.
type Plan struct {
	Space
	// Known is what the profile already holds.
	Known []profile.Sample
	// Fuzzed is a fixed set, such as [Space.SampleSet] gives. If it is nil,
	// shapes are drawn until the deadline.
	Fuzzed []Job
	// Deadline may be zero when Fuzzed is given.
	Deadline time.Time

	// Save stores a batch of samples. Its error ends the run.
	Save func([]profile.Sample) error
	// Progress, if set, is told now and then what share of the run is over.
	Progress func(share float64, shapes int)
}

// Outcome is what a tuning run did.
type Outcome struct {
	Samples   []profile.Sample
	Renewed   int // of the samples, those that replace stale ones
	Unreached int // layers that the run ended without ever having measured

	// NoiseFloor is the geomean regret of the run's winners when a second
	// measurement judges them, over Rechecked shapes.
	NoiseFloor float64
	Rechecked  int

	Elapsed time.Duration
	// Overhead is the share of Elapsed spent outside the backends' set-up and runs.
	Overhead float64
}

// Tune carries out a plan. Cancelling ctx ends it early, and is no error: what
// was measured is saved and returned.
func Tune(ctx context.Context, rig *Pool, plan Plan) (Outcome, error) {
	if plan.Fuzzed == nil && plan.Deadline.IsZero() {
		return Outcome{}, errors.New("tuning needs a deadline or a fixed set of shapes")
	}
	r := &run{rig: rig, plan: plan, agenda: newAgenda(rig, plan)}
	before := rig.health.inBackends.Load()
	err := r.measureAndSave(ctx)

	outcome := r.agenda.outcome()
	useful := float64(rig.health.inBackends.Load()-before) / float64(rig.Instances())
	outcome.Overhead = max(1-useful/float64(outcome.Elapsed), 0)
	return outcome, err
}

// run is a call of [Tune].
type run struct {
	rig  *Pool
	plan Plan

	mu     sync.Mutex
	agenda *agenda
	saved  int // how many of the agenda's samples
}

func (r *run) measureAndSave(ctx context.Context) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	lanes, ctx := errgroup.WithContext(ctx)
	for range r.rig.Instances() {
		lanes.Go(func() error { return r.measure(ctx) })
	}
	done := make(chan error)
	go func() { done <- lanes.Wait() }()

	ticker := time.NewTicker(saveInterval)
	defer ticker.Stop()
	for {
		select {
		case err := <-done:
			return errors.Join(err, r.save())
		case <-ticker.C:
			if err := r.save(); err != nil {
				stop()
				return errors.Join(err, <-done)
			}
		}
	}
}

// measure keeps one lane busy until the agenda or the time runs out.
func (r *run) measure(ctx context.Context) error {
	for {
		if more, err := r.measureNext(ctx); !more {
			return err
		}
	}
}

func (r *run) measureNext(ctx context.Context) (more bool, err error) {
	r.mu.Lock()
	task, ok := r.agenda.next()
	end := r.agenda.end()
	r.mu.Unlock()
	if !ok {
		return false, nil
	}
	if !end.IsZero() {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, end.Add(overtime))
		defer cancel()
	}
	sample, err := r.rig.do(ctx, task.Job, task.full)
	if err != nil {
		if ctx.Err() != nil {
			return false, nil
		}
		return false, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.agenda.record(task, sample)
	return true, nil
}

func (r *run) save() error {
	r.mu.Lock()
	samples, share := r.agenda.samples, r.agenda.share()
	r.mu.Unlock()
	if r.plan.Progress != nil {
		r.plan.Progress(share, len(samples))
	}
	if len(samples) == r.saved {
		return nil
	}
	batch := samples[r.saved:len(samples):len(samples)]
	r.saved = len(samples)
	return r.plan.Save(batch)
}
