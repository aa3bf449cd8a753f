package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/convtune/convtune/internal/bench"
	"github.com/convtune/convtune/internal/decide/operator"
	"github.com/convtune/convtune/internal/decide/resolve"
	"github.com/convtune/convtune/internal/decide/snapshot"
	"github.com/convtune/convtune/internal/decide/workload"
	"github.com/convtune/convtune/internal/tune/measure"
	"github.com/convtune/convtune/profile"
)

type benchFlags struct {
	measureFlags
	effort    measure.Effort
	instances int
}

func (a *app) benchCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "bench SHAPES...",
		Short: "Time every backend on some layers, now",
		Long: `Bench times every backend in full on each layer, and adds the times up by network.
It searches a backend that has parameters, and shows its fastest configuration.
It sets the dispatched choice beside the best possible one. It stores nothing.`,
		Example: `  convtune bench net:resnet50
  convtune bench model.onnx --batch 1,8,32 --backends builtin,onednn
  convtune bench net:resnet50 --format json -o before.json`,
		Args: cobra.MinimumNArgs(1),
	}
	var f benchFlags
	var shapes shapeFlags
	f.register(cmd)
	shapes.register(cmd)
	format := formatFlag(cmd, "table", "json", "csv")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		plan, err := f.plan(a, cmd)
		if err != nil {
			return err
		}
		lists, err := shapes.loadBatches(a, cmd, args)
		if err != nil {
			return err
		}
		result, err := a.runBench(cmd.Context(), plan, f.effort, lists)
		if result == nil || len(result.Networks) == 0 {
			return cmp.Or(err, fmt.Errorf("no shape to time in %q", args))
		}
		return cmp.Or(a.write(func(w io.Writer) error { return writeBench(w, *format, result) }), err, result.Err())
	}
	return configurable(cmd, "shapes")
}

func (f *benchFlags) register(cmd *cobra.Command) {
	f.measureFlags.register(cmd)
	flags := cmd.Flags()
	flags.IntVar(&f.effort.Warmup, "warmup", 2, "untimed runs of each backend, at least the one that is checked")
	flags.IntVar(&f.effort.MinRuns, "runs", 9, "timings of each backend; a close trial gets up to three times as many")
	flags.DurationVar(&f.effort.Limit, "time-limit", 3*time.Second, "stop timing a layer after this long, once every backend has a time")
	flags.IntVar(&f.instances, "instances", 1, "run `N` copies at once, each on its own cores, and report their throughput")
	flags.Lookup("cores").Usage = "use only this `LIST` of CPUs, such as 2,4-7"
}

func (f *benchFlags) plan(a *app, cmd *cobra.Command) (measure.Plan, error) {
	switch {
	case f.effort.Warmup < 0:
		return measure.Plan{}, usagef("--warmup is %d, but must not be negative", f.effort.Warmup)
	case f.effort.MinRuns < 1:
		return measure.Plan{}, usagef("--runs is %d, but must be at least 1", f.effort.MinRuns)
	case f.effort.Limit <= 0:
		return measure.Plan{}, usagef("--time-limit is %v, but must be positive", f.effort.Limit)
	case f.instances < 1:
		return measure.Plan{}, usagef("--instances is %d, but must be at least 1", f.instances)
	}
	plan, err := f.measureFlags.plan(a, cmd)
	plan.Instances = f.instances
	if _, err := os.Stat(plan.Store); err != nil {
		plan.Store = "" // no tune can be using it, and bench must not create its lock file
	}
	return plan, err
}

func (a *app) runBench(ctx context.Context, plan measure.Plan, effort measure.Effort, lists [][]profile.Layer) (*bench.Result, error) {
	pool, err := measure.Open(ctx, plan)
	if err != nil {
		return nil, err
	}
	defer pool.Close()
	for i := range lists {
		if lists[i], err = operator.Normalize(operator.For(pool.Operator()), lists[i]); err != nil {
			return nil, err
		}
	}
	settings := plan.Settings
	q := resolve.Query{Threads: settings.Threads, Layout: &settings.Layout, Workload: workload.Of(settings)}
	if a.profile == "" {
		q.Device = cmp.Or(pool.Machine().Device, q.Device)
	}
	resolver, err := a.resolver(q)
	if errors.Is(err, snapshot.ErrNoProfile) && a.profile == "" { // nothing is tuned for this workload, and nothing is embedded
		resolver, err = nil, nil
	}
	if err != nil {
		return nil, err
	}

	progress := a.startProgress("benchmarking")
	result, err := bench.Bench{Pool: pool, Effort: effort, Resolver: resolver, Version: buildVersion(), Progress: func(done, total int) {
		progress.update(float64(done)/float64(total), fmt.Sprintf("layer %d of %d", done+1, total))
	}}.Run(ctx, lists)
	progress.clear()
	a.warnAll(result.Warnings)
	return result, err
}
