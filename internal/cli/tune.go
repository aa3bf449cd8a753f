package cli

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/convtune/convtune/internal/decide/operator"
	"github.com/convtune/convtune/model/train"
	"github.com/convtune/convtune/tuner"
)

// maxSamples is days of one core, and keeps a slip of the finger from filling memory.
const maxSamples = 1_000_000

// tuneFlags are tune's own.
type tuneFlags struct {
	measure     measureFlags
	shapes      shapeFlags
	spread      spreadFlags
	budget      time.Duration
	samples     int
	maxBackends int
	seed        uint64
	bounds      string
	format      *string
}

func (a *app) tuneCommand() *cobra.Command {
	var f tuneFlags
	cmd := &cobra.Command{
		Use:   "tune [SHAPES]",
		Short: "Measure shapes on this machine, and train a model on them",
		Long: `Time the backends on SHAPES and on fuzzed shapes, train a decision tree on the
times, and summarise. Ctrl-C stops early and still trains.

Running it again adds to the profile. With --profile NAME it continues that profile
with its own settings and backends, unless flags say otherwise. When backends are
added or upgraded, stored shapes are timed only on those.`,
		Example: `  convtune tune net:resnet50 --budget 60s
  convtune tune model.onnx --backends builtin,onednn --layout nhwc
  convtune tune net:resnet50 --backends torch --pass backward-data --dtype bfloat16
  convtune tune --backends torch --operator conv3d --budget 30s
  convtune tune --profile mine --backends builtin,onednn --samples 0
  convtune tune --samples 5000 --seed 1 --cores 2-5
  convtune tune --samples 50000 --shard 0/100 --db shard-0.db
  convtune tune --samples 50000 --fleet nats://queue:4222
  convtune tune --worker 'python3 worker.py' --bounds n=1,k=..3`,
		Args: cobra.ArbitraryArgs,
		RunE: func(cmd *cobra.Command, args []string) error {
			start := time.Now()
			config, err := f.config(a, cmd, args)
			if err != nil {
				return err
			}
			if reading := time.Since(start); config.Budget > 0 {
				if reading > config.Budget/5 && reading > time.Second {
					a.notef("reading SHAPES took %v of the budget", reading.Round(time.Second))
				}
				config.Budget = max(config.Budget-reading, min(config.Budget, time.Second))
			}
			if f.spread.server.URL != "" {
				return a.tuneFleet(cmd.Context(), &f, config)
			}
			result, err := a.tune(cmd.Context(), config)
			if err != nil {
				return err
			}
			if err := a.writeTuneResults(*f.format, f.shapes.words, result); err != nil || result.Unfinished == 0 {
				return err
			}
			return exitError{fmt.Errorf("shard %d/%d is unfinished, with %s left; the same command resumes it",
				config.Shard, config.Shards, quantity(result.Unfinished, "shape")), exitUnfinished}
		},
	}
	flags := cmd.Flags()
	flags.DurationVar(&f.budget, "budget", 0, "how long to measure (default 60s, or no limit with --samples)")
	flags.IntVar(&f.samples, "samples", 0, "measure exactly `N` distinct fuzzed shapes")
	flags.Uint64Var(&f.seed, "seed", 1, "the fuzzer's seed; with --samples it names one reproducible set")
	flags.StringVar(&f.bounds, "bounds", "", "fuzz within these `RANGES`, such as n=1,c=16..512,work=..1e8 (default: the profile's)")
	flags.IntVar(&f.maxBackends, "max-backends", 0, "keep the `N` backends or configurations that work best together, now and in later runs")
	f.measure.register(cmd)
	f.shapes.register(cmd)
	f.spread.register(cmd)
	f.format = formatFlag(cmd, "table", "json")
	return configurable(cmd, "shapes")
}

// config checks the flags, and returns the run that they ask for.
func (f *tuneFlags) config(a *app, cmd *cobra.Command, args []string) (c tuner.Config, err error) {
	switch {
	case f.samples < 0 || f.samples > maxSamples:
		return c, usagef("--samples is %d, but must be from 0 to %d", f.samples, maxSamples)
	case cmd.Flags().Changed("max-backends") && (f.maxBackends < 1 || f.maxBackends > train.BackendLimit):
		return c, usagef("--max-backends is %d, but must be from 1 to %d", f.maxBackends, train.BackendLimit)
	case cmd.Flags().Changed("budget") && f.budget <= 0:
		return c, usagef("--budget is %v, but must be positive", f.budget)
	}
	if err := f.spread.check(cmd); err != nil {
		return c, err
	}
	if c, err = f.measure.config(a, cmd); err != nil {
		return c, err
	}
	c.Budget, c.Samples, c.Seed, c.FieldBounds = f.budget, given(cmd, "samples", f.samples), given(cmd, "seed", f.seed), f.bounds
	if _, err := operator.Conv.Fuzzer(0, f.bounds); err != nil && a.namedOperator() == nil { // any other waits for its worker
		return c, usagef("--bounds: %w", err)
	}
	if c.Samples == nil {
		c.Budget = cmp.Or(c.Budget, tuner.DefaultBudget)
	}
	c.Shard, c.Shards, c.MaxBackends = f.spread.shard, f.spread.shards, f.maxBackends
	c.Layers, err = f.shapes.load(a, cmd, args)
	return c, err
}

// tune measures on this machine's own cores.
func (a *app) tune(ctx context.Context, config tuner.Config) (*tuner.Result, error) {
	bar := a.startProgress("measuring")
	config.Progress = func(share float64, shapes int) {
		if share < 1 {
			bar.update(share, quantity(shapes, "shape"))
		} else {
			bar.clear()
		}
	}
	return tuner.Tune(ctx, config)
}
