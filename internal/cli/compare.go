package cli

import (
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/convtune/convtune/internal/compare"
)

func (a *app) compareCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "compare OLD NEW",
		Short: "Show what got slower between two runs, and which winners changed",
		Long: `Compare takes two timing tables, bench JSON files or profiles, in any mix.
NAME@previous is a profile as it was before its last upgrade.

Differences within the noise are ties. The exit code is 3 if a backend is gone,
newly fails on a shape, or is slower by more than both the noise and --threshold.`,
		Example: `  convtune compare before.json after.json
  convtune compare old.csv new.csv --threshold 10%
  convtune compare xeon-t1@previous xeon-t1`,
		Args: cobra.ExactArgs(2),
	}
	threshold := cmd.Flags().String("threshold", "20%", "the `SLOWDOWN` to tolerate, as a percentage (20%) or a ratio (1.2x)")
	format := formatFlag(cmd, "table", "json", "csv")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		limit, err := parseThreshold(*threshold)
		if err != nil {
			return err
		}
		result, err := a.compareRuns(args[0], args[1], limit)
		if err != nil {
			return err
		}
		if err := a.write(func(w io.Writer) error { return writeComparison(w, *format, result) }); err != nil {
			return err
		}
		if result.Regressions > 0 {
			return exitError{fmt.Errorf("regressions past the threshold of %s: %d", changeText(limit), result.Regressions), exitRegression}
		}
		return nil
	}
	return cmd
}

// parseThreshold returns a ratio. A bare number is a percentage.
func parseThreshold(text string) (float64, error) {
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
	return 0, usagef("--threshold is %.20q, but must be a slowdown such as 20%% or 1.2x", text)
}

func (a *app) compareRuns(oldName, newName string, threshold float64) (*compare.Result, error) {
	runs := compare.Loader{Open: a.readInput, Store: a.store(), Warn: a.warnOnce()}
	before, err := runs.Load(oldName)
	if err != nil {
		return nil, err
	}
	after, err := runs.Load(newName)
	if err != nil {
		return nil, err
	}
	result, err := compare.Runs(before, after, threshold)
	if err != nil {
		return nil, err
	}
	a.warnAll(result.Warnings)
	return result, nil
}
