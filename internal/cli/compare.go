package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/convtune/convtune/internal/bench/compare"
	"github.com/convtune/convtune/internal/decide/operator"
	"github.com/convtune/convtune/internal/formats"
	"github.com/convtune/convtune/internal/tune/measure"
	"github.com/convtune/convtune/profile"
)

type compareFlags struct {
	live     bool
	measure  measureFlags
	shapes   shapeFlags
	declared func() (*profile.Operator, error)
}

func (a *app) compareCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "compare OLD NEW [SHAPES...]",
		Short: "Show what got slower between two runs or two workers",
		Long: `Compare takes two timing tables, bench JSON files or profiles, in any mix,
or two JSON files of run, for a whole network's latency.
NAME@previous is a profile as it was before its last upgrade.

With --live, OLD and NEW are workers' commands. It times them in turn on SHAPES,
on one core, and measures suspects again. That works on a busy machine too.

Differences within the noise are ties. The exit code is 3 if a backend is gone,
newly fails on a shape, or is slower by more than both the noise and --threshold.
It is 4 if a slowdown is past the threshold, but the timings are too noisy to confirm it.`,
		Example: `  convtune compare before.json after.json
  convtune compare old.csv new.csv --threshold 10%
  convtune compare xeon-t1@previous xeon-t1
  convtune compare --live 'old/convtune worker' 'new/convtune worker' net:resnet50`,
		Args: cobra.MinimumNArgs(2),
	}
	var f compareFlags
	threshold := cmd.Flags().String("threshold", "20%", "the `SLOWDOWN` to tolerate, as a percentage (20%) or a ratio (1.2x)")
	cmd.Flags().BoolVar(&f.live, "live", false, "OLD and NEW are workers to time now")
	format := formatFlag(cmd, "table", "json", "csv")
	f.measure.registerConditions(cmd)
	f.shapes.register(cmd)
	f.declared = a.fieldsFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		limit, err := parseSlowdown("threshold", *threshold)
		if err != nil {
			return err
		}
		var result *compare.Result
		if f.live {
			result, err = a.compareWorkers(cmd, &f, args, limit)
		} else {
			result, err = a.compareRuns(cmd, &f, args, limit)
		}
		if err != nil {
			return err
		}
		a.warnAll(result.Warnings)
		return cmp.Or(a.writeResult(*format, result, comparisonTables(*format, result)...), regressionError(result))
	}
	return cmd
}

func regressionError(r *compare.Result) error {
	switch limit := changeText(r.Threshold); {
	case r.Regressions > 0:
		return exitError{fmt.Errorf("regressions past the threshold of %s: %d", limit, r.Regressions), exitRegression}
	case len(r.Unconfirmed) > 0:
		return exitError{fmt.Errorf("slowdowns past the threshold of %s that are too noisy to confirm: %d", limit, len(r.Unconfirmed)), exitUnconfirmed}
	}
	return nil
}

// parseSlowdown returns a ratio. A bare number is a percentage.
func parseSlowdown(flag, text string) (float64, error) {
	number, isRatio := strings.CutSuffix(text, "x")
	if !isRatio {
		number = strings.TrimSuffix(text, "%")
	}
	ratio, err := strconv.ParseFloat(number, 64)
	if !isRatio {
		ratio = 1 + ratio/100
	}
	if err == nil && ratio >= 1 && ratio <= 1e6 {
		return ratio, nil
	}
	return 0, usagef("--%s is %.20q, but must be a slowdown such as 20%% or 1.2x", flag, text)
}

func (a *app) compareRuns(cmd *cobra.Command, f *compareFlags, args []string, threshold float64) (*compare.Result, error) {
	liveOnly := []string{"threads", "layout", "include-setup", "dtype", "device", "cores", "timeout", "max-memory", "transposed", "batch", "input", "python"}
	if len(args) > 2 || slices.ContainsFunc(liveOnly, cmd.Flags().Changed) {
		return nil, usagef("compare takes only OLD and NEW; SHAPES and the flags for measuring need --live")
	}
	op, err := f.declared()
	if err != nil {
		return nil, err
	}
	runs := compare.Loader{Operator: op, Open: a.readInput, Store: a.store(), Pass: a.workload.Pass, Warn: a.warnOnce()}
	before, err := runs.Load(args[0])
	if err != nil {
		return nil, err
	}
	after, err := runs.Load(args[1])
	if err != nil {
		return nil, err
	}
	return compare.Runs(before, after, threshold)
}

func (a *app) compareWorkers(cmd *cobra.Command, f *compareFlags, args []string, threshold float64) (*compare.Result, error) {
	if len(args) == 2 {
		return nil, usagef("--live needs SHAPES after the two workers, such as net:resnet50")
	}
	f.measure.workers = args[:2]
	plan, err := f.measure.plan(a, cmd)
	if err != nil {
		return nil, err
	}
	layers, err := f.shapes.load(a, cmd, args[2:])
	if err != nil {
		return nil, err
	}
	paired, err := measure.OpenPaired(cmd.Context(), plan, [2][]string(plan.Workers))
	if err != nil {
		return nil, err
	}
	defer paired.Close()
	if layers, err = operator.Normalize(operator.For(paired.Operator()), layers); err != nil {
		return nil, err
	}
	bar := a.startProgress("measuring")
	defer bar.clear()
	return compare.Live(cmd.Context(), paired, formats.Distinct(layers), threshold, func(done, total int) {
		bar.update(float64(done)/float64(total), fmt.Sprintf("%d of %d", done, total))
	})
}
