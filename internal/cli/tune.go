package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/convtune/convtune/fuzzer"
	"github.com/convtune/convtune/internal/measure"
)

// maxSamples is days of one core, and keeps a slip of the finger from filling memory.
const maxSamples = 1_000_000

// tuneFlags are tune's own.
type tuneFlags struct {
	measure measureFlags
	shapes  shapeFlags
	spread  spreadFlags
	space   measure.Space
	budget  time.Duration // 0 for none
	samples int
	format  *string

	fixedSet, seeded bool // --samples and --seed were given
}

func (a *app) tuneCommand() *cobra.Command {
	var f tuneFlags
	cmd := &cobra.Command{
		Use:   "tune [SHAPES]",
		Short: "Measure shapes on this machine, and train a model on them",
		Long: `Time the backends on SHAPES and on fuzzed shapes, train a decision tree on the
times, and summarise. Running it again adds to the profile, and renews the times
of upgraded backends. Ctrl-C stops early and still trains.`,
		Example: `  convtune tune net:resnet50 --budget 60s
  convtune tune model.onnx --backends builtin,onednn --layout nhwc
  convtune tune --samples 5000 --seed 1 --cores 2-5
  convtune tune --samples 50000 --shard 0/100 --db shard-0.db
  convtune tune --samples 50000 --fleet nats://queue:4222
  convtune tune --worker 'python3 worker.py' --bounds n=1,k=..3`,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			start := time.Now()
			if err := f.settle(cmd); err != nil {
				return err
			}
			if f.space.Layers, err = f.shapes.load(a, cmd, args); err != nil {
				return err
			}
			if f.spread.server.URL != "" {
				return a.tuneFleet(cmd.Context(), &f, start)
			}
			return a.tuneHere(cmd.Context(), &f, start)
		},
	}
	flags := cmd.Flags()
	flags.DurationVar(&f.budget, "budget", 0, "how long to measure (default 60s, or no limit with --samples)")
	flags.IntVar(&f.samples, "samples", 0, "measure exactly `N` distinct fuzzed shapes")
	flags.Uint64Var(&f.space.Seed, "seed", 1, "the fuzzer's seed; with --samples it names one reproducible set")
	flags.TextVar(&f.space.Bounds, "bounds", fuzzer.Bounds{}, "fuzz within these `RANGES`, such as n=1,c=16..512,macs=..1e8")
	f.measure.register(cmd)
	f.shapes.register(cmd)
	f.spread.register(cmd)
	f.format = formatFlag(cmd, "table", "json")
	return configurable(cmd)
}

// settle checks the flags, and fills in the defaults that depend on others.
func (f *tuneFlags) settle(cmd *cobra.Command) error {
	given := cmd.Flags().Changed
	f.fixedSet, f.seeded = given("samples"), given("seed")
	switch {
	case f.samples < 0 || f.samples > maxSamples:
		return usagef("--samples is %d, but must be from 0 to %d", f.samples, maxSamples)
	case given("budget") && f.budget <= 0:
		return usagef("--budget is %v, but must be positive", f.budget)
	case !given("budget") && !f.fixedSet:
		f.budget = time.Minute
	}
	return f.spread.check(cmd)
}

// plan returns the work that the flags ask for on a profile.
func (f *tuneFlags) plan(target *measure.Target, start time.Time) (plan measure.Plan, err error) {
	plan.Space = f.space
	if f.budget > 0 {
		// Even if loading a library used up the budget, measure something.
		plan.Deadline = time.Now().Add(max(f.budget-time.Since(start), min(f.budget, time.Second)))
	}
	if !f.fixedSet {
		return plan, nil
	}
	if f.spread.shard.Count > 0 {
		return f.shardPlan(plan)
	}
	avoid := target.Known
	if f.seeded {
		avoid = nil // the set must not depend on the store
	}
	plan.Fuzzed, err = f.space.SampleSet(f.samples, avoid)
	return plan, err
}

// openRig gives up on workers that are still starting when the run should be over.
func (f *tuneFlags) openRig(ctx context.Context, config measure.Config, start time.Time) (*measure.Pool, error) {
	const grace = 12 * time.Second
	if f.budget > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadlineCause(ctx, start.Add(f.budget).Add(grace), errors.New("it did not answer hello within --budget"))
		defer cancel()
	}
	return measure.Open(ctx, config)
}

// tuneHere measures on this machine's own cores.
func (a *app) tuneHere(ctx context.Context, f *tuneFlags, start time.Time) error {
	config, err := f.measure.config(a)
	if err != nil {
		return err
	}
	rig, err := f.openRig(ctx, config, start)
	if err != nil {
		return err
	}
	defer rig.Close()
	target, err := rig.Target(a.store(), a.profile)
	if err != nil {
		return err
	}
	plan, err := f.plan(target, start)
	if err != nil {
		return err
	}

	a.notef("tuning %s on CPU %v", target.Name, rig.Cores())
	bar := a.startProgress("measuring")
	plan.Progress = func(share float64, shapes int) { bar.update(share, quantity(shapes, "shape")) }
	outcome, err := target.Tune(ctx, plan)
	bar.clear()
	rig.Close() // training needs no reserved core
	if err != nil {
		return fmt.Errorf("%w\nwhat was saved until then stays in profile %s", err, target.Name)
	}
	if ctx.Err() != nil {
		a.notef("interrupted: training on what was measured; interrupt again to skip that")
	}
	for _, warning := range rig.Warnings() {
		a.warnf("%s", warning)
	}
	return a.finishTune(*f.format, map[string]measure.Outcome{target.Name: outcome})
}
