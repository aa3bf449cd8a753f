package cli

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/convtune/convtune/internal/bench"
	"github.com/convtune/convtune/internal/compare"
	"github.com/convtune/convtune/internal/formats"
	"github.com/convtune/convtune/internal/store"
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
			return exitError{fmt.Errorf("regressions past the threshold of %s: %d", change(limit), result.Regressions), exitRegression}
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
	before, err := a.loadRun(oldName)
	if err != nil {
		return nil, err
	}
	after, err := a.loadRun(newName)
	if err != nil {
		return nil, err
	}
	result, err := compare.Runs(before, after, threshold)
	if err != nil {
		return nil, err
	}
	for _, warning := range result.Warnings {
		a.warnf("%s", warning)
	}
	return result, nil
}

// loadRun reads the file with the given name or, if there is none, the profile.
func (a *app) loadRun(name string) (run compare.Run, err error) {
	err = a.readInput(name, func(name string, file io.Reader) (err error) {
		run, err = a.readRun(name, file)
		return err
	})
	if errors.Is(err, fs.ErrNotExist) {
		return a.profileRun(name)
	}
	return run, err
}

func (a *app) profileRun(name string) (compare.Run, error) {
	snap, err := a.store().Snapshot()
	if err != nil {
		return compare.Run{}, err
	}
	p, err := snap.Find(name)
	if err != nil {
		return compare.Run{}, fmt.Errorf("there is no file %s, and %w", name, err)
	}
	return compare.Run{Machine: p.Machine, Settings: p.Settings, Backends: p.Backends, Samples: p.Samples(), Partial: true}, nil
}

func (a *app) readRun(name string, file io.Reader) (compare.Run, error) {
	// PowerShell saves a command's output as UTF-16, or with a byte-order mark.
	in := bufio.NewReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)))
	head, _ := in.Peek(512) // the reader that follows meets any error again
	if store.HasMagic(head) {
		return compare.Run{}, fmt.Errorf("%s is a store; give it as --db and name its profiles, or export them with --format csv", name)
	}
	if !bytes.HasPrefix(bytes.TrimSpace(head), []byte("{")) {
		table, err := formats.ReadTable(name, in, a.warnOnce())
		return compare.Run{Backends: table.Backends, Samples: table.Samples}, err
	}
	r, err := bench.Read(in)
	if err != nil {
		return compare.Run{}, fmt.Errorf("%s: %w", name, err)
	}
	return compare.Run{Machine: r.Machine, Settings: r.Settings, Instances: r.Instances, Backends: r.Backends, Samples: r.Samples()}, nil
}
