package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/convtune/convtune/model"
	"github.com/convtune/convtune/model/train"
	"github.com/convtune/convtune/profile"
	"github.com/convtune/convtune/tuner"
)

func (a *app) trainCommand() *cobra.Command {
	var options tuner.TrainOptions
	cmd := &cobra.Command{
		Use:   "train",
		Short: "Refit a profile's model on all its measurements",
		Long: `Refit a profile's model on all its current measurements, and save it. tune and
import do this by themselves; train is for another size of tree, which they
then keep.`,
		Example: `  convtune train
  convtune train --max-leaves 8 && convtune export --format python`,
		Args: cobra.NoArgs,
	}
	cmd.Flags().IntVar(&options.MaxLeaves, "max-leaves", train.LeafLimit, "the most leaves that the tree may have; validation picks its size")
	cmd.Flags().IntVar(&options.MaxBackends, "max-backends", 0, "keep the `N` backends or configurations that work best together, until it is given again; 0 lifts the limit")
	backends := backendsFlag(cmd, "train on only these `NAMES` or families")
	format := formatFlag(cmd, "table", "json")
	cmd.RunE = func(*cobra.Command, []string) error {
		if options.MaxLeaves < 1 || options.MaxLeaves > train.LeafLimit {
			return usagef("--max-leaves is %d, but must be from 1 to %d", options.MaxLeaves, train.LeafLimit)
		}
		if options.MaxBackends < 0 || options.MaxBackends > train.BackendLimit {
			return usagef("--max-backends is %d, but must be from 0 to %d", options.MaxBackends, train.BackendLimit)
		} else if cmd.Flags().Changed("max-backends") {
			options.MaxBackends = cmp.Or(options.MaxBackends, -1)
		}
		options.Backends = *backends
		p, err := a.storedProfile()
		if err != nil {
			return err
		}
		a.notef("training profile %s", p.Name)
		result, err := tuner.Train(a.db, p.Name, options)
		if err != nil {
			return err
		}
		m := result.Model
		return a.writeResult(*format, struct {
			Profile string `json:"profile"`
			Model   string `json:"model"`
			Leaves  int    `json:"leaves"`
			model.Info
		}{p.Name, m.Version(), m.Leaves(), m.Info()}, table{rows: append([][]string{{"profile", p.Name}}, modelRows(m)...)})
	}
	return cmd
}

// modelRows describes a newly trained model, as labels and values.
func modelRows(m *model.Model) [][]string {
	info := m.Info()
	rows := [][]string{
		{"model", fmt.Sprintf("%s (%s)", m.Version(), info.Learner)},
		{"shapes", strconv.Itoa(info.Shapes)},
		{"leaves", strconv.Itoa(m.Leaves())},
	}
	if info.MaxBackends > 0 || slices.ContainsFunc(info.Backends, func(b profile.Backend) bool { return strings.Contains(b.Name, ":") }) {
		rows = append(rows, []string{"backends kept", strings.Join(profile.Profile{Backends: info.Backends}.BackendNames(), ", ")})
	}
	regret := "unknown: too few shapes to hold some out"
	if h := info.HeldOut; h != nil {
		regret = fmt.Sprintf("%.3f on %d shapes%s; always %s: %.3f", h.Regret, h.Shapes, cannotRunText(h), h.Single, h.SingleRegret)
		if h.DefaultRegret > 0 {
			regret += fmt.Sprintf("; the default rule: %.3f", h.DefaultRegret)
		}
	}
	rows = append(rows, []string{"held-out regret", regret})
	var useful []string
	for _, f := range info.Features {
		useful = append(useful, f.Feature.String())
	}
	if len(useful) > 0 {
		rows = append(rows, []string{"cross features", strings.Join(useful, ", ")})
	}
	return rows
}
