package cli

import (
	"errors"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/cpu/machine"
	"github.com/convtune/convtune/internal/decide/snapshot"
	"github.com/convtune/convtune/internal/store/importer"
	"github.com/convtune/convtune/model"
	"github.com/convtune/convtune/model/train"
	"github.com/convtune/convtune/profile"
	"github.com/convtune/convtune/tuner"
)

// imported is one profile after an import.
type imported struct {
	Profile string `json:"profile"`
	Model   string `json:"model"`
	model.Info
}

func (a *app) importCommand() *cobra.Command {
	var settings profile.Settings
	var cpu string
	var backends []string
	cmd := &cobra.Command{
		Use:   "import FILE...",
		Short: "Add timing tables, MIOpen find-db files or another store, then train",
		Long: `Add outside timings to the store, and train each profile that they go to.

A FILE is a timing table, a MIOpen find-db file, another store, or - for standard
input. A table has a NAME_us column for each backend, or a row for each, with the
columns backend and time_us. If any file has a fault, nothing is imported.

--pass, --dtype, --device, --layout, --threads and --include-setup say what the
times are for. Where a file states its own, they choose among its records.

For another operator than convolution, give its name and the columns of its fields.`,
		Example: `  convtune import timings.csv --profile graviton3
  convtune import timings.csv --cpu 'AMD EPYC 7763 64-Core Processor'
  convtune import gfx906_60.HIP.fdb.txt --dtype float16
  convtune import gemm.csv --operator matmul --fields M,N,K,transa,transb
  convtune import shard-*.db`,
		Args: cobra.MinimumNArgs(1),
	}
	format := formatFlag(cmd, "table", "json")
	flags := cmd.Flags()
	flags.TextVar(&settings.Layout, "layout", conv.NCHW, "the layout of the times: `nchw|nhwc`")
	flags.IntVar(&settings.Threads, "threads", 1, "the threads that they were timed with")
	flags.BoolVar(&settings.IncludeSetup, "include-setup", false, "the times include weight packing")
	flags.StringSliceVar(&backends, "backends", nil, "take only the backends with these `NAMES` from a table, whatever their titles suggest")
	flags.StringVar(&cpu, "cpu", "", "the `NAME` in /proc/cpuinfo of the CPU that a table was timed on")
	declared := a.fieldsFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, files []string) error {
		if settings.Threads < 1 || settings.Threads > maxSize {
			return usagef("--threads is %d, but must be from 1 to %d", settings.Threads, maxSize)
		}
		if err := snapshot.CheckName(a.profile); a.profile != "" && err != nil {
			return usagef("%w", err)
		}
		if flags.Changed("cpu") && (len(machine.ModelWords(cpu)) == 0 || len(cpu) > 200) {
			return usagef("--cpu is %.40q, but must be a CPU's name of up to 200 bytes, such as 'AMD EPYC 7763'", cpu)
		}
		op, err := declared()
		if err != nil {
			return err
		}
		batch := importer.Batch{Profile: a.profile, Operator: op, CPU: cpu, Settings: a.givenSettings(cmd), Backends: backends, Note: a.note, Warn: a.warnOnce()}
		for _, file := range files {
			if err := a.readInput(file, batch.Read); err != nil {
				return err
			}
		}
		names, err := batch.Commit(a.store())
		if err != nil {
			return err
		}
		results, err := a.trainImported(names)
		if err != nil {
			return err
		}
		return a.writeResult(*format, results, importedTable(results))
	}
	return cmd
}

func (a *app) trainImported(names []string) ([]imported, error) {
	results := []imported{}
	for _, name := range names {
		a.notef("training profile %s", name)
		result, err := tuner.Train(a.db, name, tuner.TrainOptions{KeepBetter: true, Warn: a.warnOnce()})
		if errors.Is(err, train.ErrNoData) { // another store's profile may be empty
			a.warn(err.Error())
			continue
		} else if err != nil {
			return nil, fmt.Errorf("the times were imported, but %w", err)
		}
		results = append(results, imported{name, result.ModelVersion, result.Model.Info()})
	}
	return results, nil
}

func importedTable(results []imported) table {
	t := table{header: []string{"profile", "shapes", "backends", "model", "held-out regret"}}
	for _, r := range results {
		regret := "too few shapes to tell"
		if h := r.HeldOut; h != nil {
			regret = fmt.Sprintf("%.3f (always %s: %.3f)", h.Regret, h.Single, h.SingleRegret)
		}
		t.rows = append(t.rows, []string{r.Profile, strconv.Itoa(r.Shapes), strconv.Itoa(len(r.Backends)), r.Model, regret})
	}
	return t
}
