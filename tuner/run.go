package tuner

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/convtune/convtune/internal/cpu/machine"
	"github.com/convtune/convtune/internal/tune/measure"
	"github.com/convtune/convtune/profile"
)

// saveInterval is the most that a killed run can lose.
const saveInterval = time.Second

// workerPool is the part of [measure.Pool] that a run needs.
type workerPool interface {
	Machine() profile.Machine
	Backends() []profile.Backend
	Settings() profile.Settings
	Operator() *profile.Operator
	Cores() []int
	Instances() int
	TooLarge(profile.Shape) string
	Complete(context.Context, measure.Job, profile.Sample) (profile.Sample, error)
	Learn(maxBackends int, samples []profile.Sample)
	BackendTime() time.Duration
	Warnings() []string
}

// outcome is what a run did.
type outcome struct {
	samples    []profile.Sample
	renewed    int // of the samples, those that complete stored ones
	unreached  int // layers that the run left incomplete
	unfinished int // shapes that a shard left
	noiseFloor float64
	elapsed    time.Duration
	overhead   float64 // the share of elapsed spent outside the backends' set-up and runs

	timeIsUp  bool
	training  time.Duration // that was left room for
	exhausted error         // why no more shapes could be drawn
}

// run carries out the worklist, which took startup to get to. An error from save ends
// it. So does cancelling ctx, which is no error: what was measured is saved and returned.
func (p worklist) run(ctx context.Context, pool workerPool, startup time.Duration, save func([]profile.Sample) error, progress func(float64, int)) (outcome, error) {
	clock := machine.StartClock()
	defer clock.Stop()
	s := newScheduler(pool, p, clock, startup)
	if p.fill {
		var err error
		if s.sampler, err = newActiveSampler(pool, p, clock.Now); err != nil {
			return outcome{}, err
		}
	}
	r := &runner{pool: pool, save: save, progress: progress, scheduler: s}
	err := r.measureAndSave(ctx)
	progress(1, len(s.samples))

	elapsed := max(clock.Since(s.start), 1)
	useful := float64(pool.BackendTime()) / float64(pool.Instances())
	return outcome{
		samples: s.samples, renewed: s.renewed, unreached: s.unreached, noiseFloor: s.noise.floor(),
		elapsed: elapsed, overhead: max(1-useful/float64(elapsed), 0),
		timeIsUp: s.timeIsUp(), training: s.training(), exhausted: s.exhausted,
	}, err
}

// runner feeds a pool's instances from a scheduler.
type runner struct {
	pool     workerPool
	save     func([]profile.Sample) error
	progress func(share float64, shapes int)
	saved    int // how many of the scheduler's samples

	mu        sync.Mutex
	scheduler *scheduler
}

func (r *runner) measureAndSave(ctx context.Context) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	instances, ctx := errgroup.WithContext(ctx)
	for range r.pool.Instances() {
		instances.Go(func() error {
			for {
				if more, err := r.measureNext(ctx); !more {
					return err
				}
			}
		})
	}
	done := make(chan error)
	go func() { done <- instances.Wait() }()

	ticker := time.NewTicker(saveInterval)
	defer ticker.Stop()
	for {
		select {
		case err := <-done:
			return errors.Join(err, r.flush())
		case <-ticker.C:
			if err := r.flush(); err != nil {
				stop()
				return errors.Join(err, <-done)
			}
		}
	}
}

func (r *runner) measureNext(ctx context.Context) (more bool, err error) {
	r.mu.Lock()
	task, ok := r.scheduler.next()
	limit, limited := r.scheduler.limit(task)
	r.mu.Unlock()
	if !ok {
		return false, nil
	}
	clock, taskCtx := r.scheduler.clock, ctx
	if limited {
		var cancel context.CancelFunc
		taskCtx, cancel = clock.WithTimeout(ctx, limit, context.DeadlineExceeded)
		defer cancel()
	}
	start := clock.Now()
	sample, err := r.pool.Complete(taskCtx, task.Job, task.known)
	switch {
	case err == nil:
	case taskCtx.Err() == nil:
		return false, err
	case task.purpose == retry && ctx.Err() == nil:
		sample = task.unchanged()
	default:
		return false, nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.scheduler.record(task, sample, clock.Since(start))
	return true, nil
}

// flush reports progress, and saves the samples that are new since its last call.
func (r *runner) flush() error {
	r.mu.Lock()
	samples, share := r.scheduler.samples, r.scheduler.share()
	r.mu.Unlock()
	if share < 1 {
		r.progress(share, len(samples))
	}
	batch := slices.Clip(samples[r.saved:])
	if r.saved = len(samples); len(batch) == 0 {
		return nil
	}
	return r.save(batch)
}
