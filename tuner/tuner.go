// Package tuner learns which backend of an operator is fastest for each shape on
// this machine. [Tune] plans what to measure, times the backends in pinned
// worker processes, stores the times in a profile, and trains its model.
// [Worker] adds backends written in Go, [Train] fits a profile's model again,
// and [Refine] improves a profile while it is being served.
//
// A run is one line of steps: plan, start workers, open the profile, measure, train
// and save. A fleet has other machines do the second and the fourth, and an import
// brings its own times.
//
// Workers are copies of the running program, so there is nothing to install.
// Any number of processes may use one store at once.
package tuner

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/convtune/convtune/internal/cpu/machine"
	"github.com/convtune/convtune/internal/decide/operator"
	"github.com/convtune/convtune/internal/store"
	"github.com/convtune/convtune/internal/tune/measure"
)

// Tune measures, adds the times to a profile, and trains its model on all that
// the profile holds. It first times what the profile's shapes lack, such as a
// backend that is new or has a new version, and then goes on to new shapes.
//
// Times are saved every second. Cancelling ctx ends the measuring early and is
// no error: Tune still trains on what it has.
func Tune(ctx context.Context, c Config) (*Result, error) {
	clock := machine.StartClock()
	defer clock.Stop()
	start := clock.Now()
	c, err := c.withDefaults()
	if err != nil {
		return nil, err
	}
	st := store.New(c.Store)
	plan, err := c.localPlan(st)
	if err != nil {
		return nil, err
	}
	pool, err := c.startWorkers(ctx, plan, clock)
	if err != nil {
		return nil, err
	}
	if c, err = c.forOperator(operator.For(pool.Operator())); err != nil {
		pool.Close()
		return nil, err
	}
	name, run, err := c.measure(ctx, st, pool, func() time.Duration { return clock.Since(start) })
	pool.Close() // training needs no reserved core
	if err != nil {
		return nil, err
	}
	if suspended := clock.Suspended(); suspended >= time.Second {
		c.Note(fmt.Sprintf("suspended for %v, which does not count towards the budget", suspended.Round(time.Second)))
	}
	if ctx.Err() != nil {
		c.Note("interrupted: training on what was measured")
	}
	if run.unreached > 0 {
		c.Warn(fmt.Sprintf("the run ended before %d of your layers; tune again, or give it a larger budget", run.unreached))
	}
	result, err := trainAndDescribe(st, name, TrainOptions{MaxBackends: c.MaxBackends, Added: run.samples, Layers: c.Layers, Warn: c.Warn})
	if err != nil {
		return nil, explainNoData(err, run.samples)
	}
	result.Renewed, result.Seconds, result.Overhead = run.renewed, run.elapsed.Seconds(), run.overhead
	result.Unfinished = run.unfinished
	return result, nil
}

// measure adds the pool's times to a profile, and returns the profile's name.
func (c Config) measure(ctx context.Context, st *store.Store, pool workerPool, sinceStart func() time.Duration) (string, outcome, error) {
	t, err := openTarget(st, c, pool)
	if err != nil {
		return "", outcome{}, err
	}
	opening := sinceStart()
	work, err := c.worklist(t, pool)
	if err != nil {
		return "", outcome{}, err
	}
	c.Note(fmt.Sprintf("tuning %s on CPU %v", t.name, pool.Cores()))
	startup := sinceStart()
	run, err := work.run(ctx, pool, opening, t.add, c.Progress)
	if err = errors.Join(err, t.finish(run.noiseFloor, pool.Warnings())); err != nil {
		return "", run, fmt.Errorf("%w\nwhat was saved until then stays in profile %s", err, t.name)
	}
	if t.shard != nil {
		run.unfinished = len(t.shard.pending)
	}
	for _, warning := range pool.Warnings() {
		c.Warn(warning)
	}
	if why := run.shortfall(c.Budget, startup); why != "" {
		c.Warn(why)
	}
	return t.name, run, nil
}

// startWorkers gives up on those that are still starting when the run should be over.
func (c Config) startWorkers(ctx context.Context, plan measure.Plan, clock *machine.Clock) (*measure.Pool, error) {
	if c.Budget > 0 {
		var cancel context.CancelFunc
		ctx, cancel = clock.WithTimeout(ctx, c.Budget+startGrace, fmt.Errorf("it did not answer hello within the budget: %w", context.DeadlineExceeded))
		defer cancel()
	}
	return measure.Open(ctx, plan)
}
