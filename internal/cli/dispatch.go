package cli

import (
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/plain"
	"github.com/convtune/convtune/internal/resolve"
	"github.com/convtune/convtune/profile"
)

func (a *app) dispatchCommand() *cobra.Command {
	var (
		shapes  shapeFlags
		query   resolve.Query
		layout  conv.Layout
		options resolve.Options
	)
	cmd := &cobra.Command{
		Use:   "dispatch SHAPES",
		Short: "Say which backend each shape should get",
		Long: `Dispatch answers from a pin, else a current measurement, else the profile's
model, else a fallback. It gives one decision per argument or row, in order, and
one per distinct layer of a network.`,
		Example: `  convtune dispatch 1,64,56,56,128,3,3,1,1,1,1,1
  convtune dispatch c=64,h=56,w=56,m=128,k=3,p=1 --explain
  convtune dispatch net:resnet50 --layout nhwc --format json`,
		Args: cobra.MinimumNArgs(1),
	}
	shapes.register(cmd)
	flags := cmd.Flags()
	flags.BoolVar(&options.Explain, "explain", false, "show the tests passed, the runner-up and the nearest measured shapes")
	flags.BoolVar(&options.ModelOnly, "model-only", false, "disregard pins and measurements")
	flags.IntVar(&query.Threads, "threads", 0, "choose a profile tuned for `N` threads")
	flags.TextVar(&layout, "layout", conv.NCHW, "choose a profile tuned for this layout, `nchw|nhwc`")
	flags.Lookup("layout").DefValue = "" // left out, it does not narrow the choice
	flags.StringVar(&query.DType, "dtype", "", "choose a profile of dtype `T`")
	format := formatFlag(cmd, "table", "json", "csv")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if flags.Changed("threads") && query.Threads < 1 {
			return usagef("--threads is %d, but must be at least 1", query.Threads)
		}
		if options.Explain && *format == "csv" {
			return usagef("--explain needs --format table or json")
		}
		if flags.Changed("layout") {
			query.Layout = &layout
		}
		layers, err := shapes.load(a, cmd, args)
		if err != nil {
			return err
		}
		decisions, err := a.decideAll(layers, query, options)
		if err != nil {
			return err
		}
		switch {
		case *format == "csv":
			return a.writeResult(*format, decisions, decisionCSV(decisions))
		case *format == "table" && options.Explain:
			return a.write(func(w io.Writer) error { return writeExplanations(w, decisions) })
		}
		return a.writeResult(*format, decisions, decisionTable(decisions))
	}
	return cmd
}

// decideAll shows each distinct warning once.
func (a *app) decideAll(layers []profile.Layer, q resolve.Query, o resolve.Options) ([]resolve.Decision, error) {
	r, err := a.resolver(q)
	if err != nil {
		return nil, err
	}
	decisions, warn := make([]resolve.Decision, len(layers)), a.warnOnce()
	for i, layer := range layers {
		if err := a.ctx.Err(); err != nil {
			return nil, err
		}
		if decisions[i], err = r.Decide(layer.Shape, o); err != nil {
			return nil, err
		}
		for _, warning := range decisions[i].Warnings {
			warn(warning)
		}
	}
	return decisions, nil
}

func decisionCSV(decisions []resolve.Decision) table {
	return tableOf(decisions, []string{"shape", "backend", "source", "confident", "time_us", "profile", "model"}, func(d resolve.Decision) []string {
		us := ""
		if c := d.Ranking[0]; c.TimeUS > 0 && !c.LowerBound {
			us = strconv.FormatFloat(c.TimeUS, 'f', -1, 64)
		}
		return []string{d.Shape.String(), d.Backend, string(d.Source), strconv.FormatBool(d.Confident), us, d.Profile, d.Model}
	})
}

func decisionTable(decisions []resolve.Decision) table {
	return tableOf(decisions, []string{"shape", "backend", "source", "confident", "ranking"}, func(d resolve.Decision) []string {
		return []string{d.Shape.String(), d.Backend, string(d.Source), yesNo(d.Confident), rankingText(d.Ranking)}
	})
}

func rankingText(ranking []resolve.Choice) string {
	texts := make([]string, len(ranking))
	for i, c := range ranking {
		texts[i] = choiceText(c)
	}
	return strings.Join(texts, ", ")
}

func choiceText(c resolve.Choice) string {
	switch {
	case c.TimeUS == 0:
		return c.Backend
	case c.LowerBound:
		return c.Backend + " over " + plain.Duration(c.TimeUS)
	}
	return c.Backend + " " + plain.Duration(c.TimeUS)
}

func writeExplanations(w io.Writer, decisions []resolve.Decision) error {
	tables := make([]table, len(decisions))
	for i, d := range decisions {
		tables[i].rows = explanationRows(d)
	}
	return writeTables(w, tables...)
}

func explanationRows(d resolve.Decision) (rows [][]string) {
	section := func(title string, lines ...string) {
		for _, line := range lines {
			rows, title = append(rows, []string{title, line}), ""
		}
	}
	e := d.Explain
	section("shape", d.Shape.String())
	section("backend", choiceText(d.Ranking[0]))
	if e.RunnerUp != nil {
		section("runner-up", choiceText(*e.RunnerUp))
	}
	section("source", fmt.Sprintf("%s (profile %s)", d.Source, d.Profile))
	section("confident", yesNo(d.Confident))
	var tree, nearest []string
	for _, step := range e.Tests {
		tree = append(tree, fmt.Sprintf("%s = %.6g %s %.6g", step.Feature, step.Value, step.Op, step.Threshold))
	}
	if e.ModelBackend != "" {
		tree = append(tree, fmt.Sprintf("model %s picks %s", d.Model, e.ModelBackend))
	}
	section("tree", tree...)
	if e.Doubt != "" {
		section("doubt", e.Doubt)
	}
	for _, n := range e.Nearest {
		nearest = append(nearest, fmt.Sprintf("%v: %s %s", n.Shape, n.Backend, plain.Duration(n.TimeUS)))
	}
	section("nearest", nearest...)
	return rows
}
