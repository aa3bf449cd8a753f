package cli

import (
	"io"

	"github.com/spf13/cobra"

	"github.com/convtune/convtune/internal/cpu/machine"
	"github.com/convtune/convtune/internal/decide/resolve"
	"github.com/convtune/convtune/internal/report"
)

func (a *app) reportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "report",
		Short: "Show the model and its evidence as one HTML page",
		Long: `Report writes a self-contained page: where each backend wins, regret against the
baselines, the gain on each network, the tree, the costliest mistakes and the
machine. Without a profile it shows the embedded model.`,
		Example: `  convtune report -o report.html`,
		Args:    cobra.NoArgs,
	}
	formatFlag(cmd, "html")
	cmd.RunE = func(*cobra.Command, []string) error {
		r, err := a.shownResolver()
		if err != nil {
			return err
		}
		a.warnAll(r.Warnings)
		page, err := report.Build(report.From(a.db, r))
		if err != nil {
			return err
		}
		snap, err := a.store().Snapshot()
		if err != nil {
			return err
		}
		return a.write(func(w io.Writer) error {
			return page.Write(w, report.Frame{Profiles: resolve.Summaries(snap, machine.This())})
		})
	}
	return cmd
}
