package cli

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/convtune/convtune/internal/decide/resolve"
	"github.com/convtune/convtune/internal/formats"
	"github.com/convtune/convtune/internal/report"
	"github.com/convtune/convtune/internal/text"
	"github.com/convtune/convtune/model"
	"github.com/convtune/convtune/model/train"
)

func (a *app) evalCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "eval [TABLE]",
		Short: "Score the model beside simpler rules, on shapes it has not seen",
		Long: `Score the model on a timing table, leaving out the shapes that it was trained on.
Without a table, train on a part of the profile's measurements and score on the
rest; the saved model stays as it is.

Regret is the chosen backend's time over the fastest backend's time. A choice that
can't run is a failure, and costs at least twice the next one that can.`,
		Example: `  convtune eval
  convtune bench net:vgg16 --format csv | convtune eval -
  convtune eval timings.csv --format json`,
		Args: cobra.MaximumNArgs(1),
	}
	format := formatFlag(cmd, "table", "json", "csv")
	backends := backendsFlag(cmd, "score as if there were only this `LIST` of backends")
	cmd.RunE = func(_ *cobra.Command, args []string) (err error) {
		var e *train.Evaluation
		if len(args) == 0 {
			e, err = a.evalHeldOut(*backends)
		} else {
			e, err = a.evalTable(args[0], *backends)
		}
		if err != nil {
			return err
		}
		return a.writeEvaluation(*format, e)
	}
	return cmd
}

func (a *app) evalHeldOut(backends resolve.Backends) (*train.Evaluation, error) {
	p, err := a.storedProfile()
	if err != nil {
		return nil, err
	}
	narrowed, samples, err := backends.Restrict(p.Profile, p.Samples())
	if err != nil {
		return nil, err
	}
	a.warnAll(p.Doubts)
	a.notef("training on a part of profile %s, to score on the rest", p.Name)
	return train.EvaluateHeldOut(narrowed, samples, train.Options{})
}

func (a *app) evalTable(path string, backends resolve.Backends) (e *train.Evaluation, err error) {
	r, err := a.shownResolver()
	if err != nil {
		return nil, err
	}
	r.Backends = backends
	a.warnAll(r.Profile.Doubts)
	err = a.readInput(path, func(name string, file io.Reader) error {
		table, err := formats.ReadTable(name, file, formats.TimingOptions{Settings: formats.SettingsOf(r.Profile.Settings), Operator: r.Profile.Operator, Warn: a.warnOnce()})
		if err == nil {
			e, err = report.Evaluate(r, table, a.warnOnce())
		}
		return err
	})
	return e, err
}

func percentText(share float64) string { return fmt.Sprintf("%.1f%%", 100*share) }
func regretText(regret float64) string { return fmt.Sprintf("%.3f", regret) }

func cannotRunText(h *model.HeldOut) string {
	if h.CannotRun == 0 {
		return ""
	}
	return fmt.Sprintf(" (%d of its choices cannot run)", h.CannotRun)
}

func regretTable(results []train.Result, share func(float64) string) table {
	header := []string{"chooser", "shapes", "accuracy", "within 5%", "geomean", "p99", "worst", "total time", "not first", "cannot run"}
	return tableOf(results, header, func(r train.Result) []string {
		return []string{
			r.Name, strconv.Itoa(r.Shapes), share(r.Accuracy), share(r.Within5), regretText(r.Geomean),
			regretText(r.P99), regretText(r.Worst), regretText(r.Total), strconv.Itoa(r.NotFirst), strconv.Itoa(r.CannotRun),
		}
	})
}

func (a *app) writeEvaluation(format string, e *train.Evaluation) error {
	if format != "table" {
		return a.writeResult(format, e, regretTable(e.Results, func(share float64) string { return fmt.Sprintf("%.4f", share) }))
	}
	regrets := regretTable(e.Results, percentText)
	regrets.title = "Regret on unseen shapes (chosen time / best time):"
	losses := tableOf(e.DefaultLosses, []string{"shape", "default", "time", "fastest", "time", "regret"}, func(o train.Outcome) []string {
		return []string{o.Key().String(), o.Chosen, text.Duration(o.TimeUS), o.Best, text.Duration(o.BestUS), regretText(o.Regret())}
	})
	losses.title = "Where the default rule loses most time, of all shapes:"
	tables := []table{regrets, {rows: calibrationRows(e)}, confusionTable(e.Results[0].Confusion)}
	if e.Speedup != nil {
		tables = append(tables, speedupTable("The model is", *e.Speedup), slowdownTable(*e.Speedup))
	}
	return a.writeResult(format, e, append(tables, losses)...)
}

func calibrationRows(e *train.Evaluation) [][]string {
	confident := percentText(e.Confident) + " of shapes"
	if e.ConfidentRegret > 0 && e.DoubtfulRegret > 0 {
		confident += fmt.Sprintf(", with regret %.3f; the others have %.3f", e.ConfidentRegret, e.DoubtfulRegret)
	}
	rows := [][]string{{"confident", confident}, {"time estimates", "median error " + percentText(e.TimeError)}}
	if same := e.SameShapes; same != nil && same.Model.Shapes > 0 {
		rows = append(rows, []string{"same shapes", fmt.Sprintf("the model has %.3f and the default rule %.3f, on the %s that both cover",
			same.Model.Geomean, same.Default.Geomean, quantity(same.Model.Shapes, "shape"))})
	}
	if e.Seen > 0 {
		rows = append(rows, []string{"left out", fmt.Sprintf("%d of the table's rows, whose shapes the model was trained on", e.Seen)})
	}
	if n := e.Results[0].Bounded; n > 0 {
		rows = append(rows, []string{"stopped early", fmt.Sprintf("%d of the chosen times, so the true regret is higher", n)})
	}
	return rows
}

func confusionTable(confusion map[string]map[string]int) table {
	const maxWidth, maxRows = 100, 12
	chosen := map[string]int{}
	for _, counts := range confusion {
		maps.Copy(chosen, counts)
	}
	columns := slices.Sorted(maps.Keys(chosen))
	if len(strings.Join(columns, "  ")) > maxWidth || len(confusion) > maxRows {
		return commonMistakes(confusion, maxRows)
	}
	rows := [][]string{append([]string{""}, columns...)}
	for _, best := range slices.Sorted(maps.Keys(confusion)) {
		row := []string{best}
		for _, name := range columns {
			row = append(row, strconv.Itoa(confusion[best][name]))
		}
		rows = append(rows, row)
	}
	return table{"The model's choices, by fastest backend:", []string{"fastest", "chosen"}, rows}
}

// commonMistakes lists the largest cells of a confusion table that is too large to print.
func commonMistakes(confusion map[string]map[string]int, n int) table {
	type mistake struct {
		best, chosen string
		shapes       int
	}
	var all []mistake
	for best, counts := range confusion {
		for chosen, shapes := range counts {
			if chosen != best {
				all = append(all, mistake{best, chosen, shapes})
			}
		}
	}
	slices.SortFunc(all, func(a, b mistake) int {
		return cmp.Or(b.shapes-a.shapes, cmp.Compare(a.best, b.best), cmp.Compare(a.chosen, b.chosen))
	})
	t := tableOf(all[:min(n, len(all))], []string{"fastest", "chosen", "shapes"}, func(m mistake) []string {
		return []string{m.best, m.chosen, strconv.Itoa(m.shapes)}
	})
	t.title = "The model's most common mistakes:"
	return t
}
