package cli

import (
	"bytes"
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
		partial bool
	)
	cmd := &cobra.Command{
		Use:   "dispatch SHAPES",
		Short: "Say which backend each shape should get",
		Long: `Dispatch answers from a pin, else a current measurement, else the profile's
model, else a fallback. It gives one decision per argument or row, in order, and
one per distinct layer of a network.`,
		Example: `  convtune dispatch 1,64,56,56,128,3,3,1,1,1,1,1
  convtune dispatch c=64,h=56,w=56,m=128,k=3,p=1 --explain
  convtune dispatch net:resnet50 --layout nhwc --format json
  convtune dispatch model.onnx --backends native,winograd --cpu 'AMD EPYC 7763' --partial`,
		Args: cobra.MinimumNArgs(1),
	}
	shapes.register(cmd)
	flags := cmd.Flags()
	flags.BoolVar(&options.Explain, "explain", false, "show the tests passed, the runner-up and the nearest measured shapes")
	flags.BoolVar(&options.ModelOnly, "model-only", false, "disregard pins and measurements")
	flags.BoolVar(&partial, "partial", false, "give an error in place of a shape that has no backend, and answer the rest")
	flags.Func("backends", "answer only with these `NAMES` or families, and choose a profile that has them", func(list string) error {
		query.Backends = append(query.Backends, resolve.ParseBackends(list)...)
		return query.Backends.Check()
	})
	flags.StringVar(&query.CPU, "cpu", "", "choose a profile of the CPU with this `NAME` in /proc/cpuinfo")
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
		answers, err := a.decideAll(layers, query, options, partial)
		if err != nil {
			return err
		}
		switch {
		case *format == "csv":
			return a.writeResult(*format, answers, answerCSV(answers, partial))
		case *format == "table" && options.Explain:
			return a.write(func(w io.Writer) error { return writeExplanations(w, answers) })
		}
		return a.writeResult(*format, answers, answerTable(answers))
	}
	return cmd
}

// answer is a decision, or the failure in its place.
type answer struct {
	resolve.Decision
	failure *resolve.Failure
}

func (a answer) MarshalJSON() ([]byte, error) {
	var text bytes.Buffer
	if a.failure != nil {
		err := writeJSON(&text, a.failure)
		return text.Bytes(), err
	}
	err := writeJSON(&text, a.Decision)
	return text.Bytes(), err
}

// decideAll shows each distinct warning once.
func (a *app) decideAll(layers []profile.Layer, q resolve.Query, o resolve.Options, partial bool) ([]answer, error) {
	r, err := a.resolver(q)
	if err != nil {
		return nil, err
	}
	answers, warn := make([]answer, len(layers)), a.warnOnce()
	for i, layer := range layers {
		if err := a.ctx.Err(); err != nil {
			return nil, err
		}
		if answers[i].Decision, err = r.Decide(layer.Shape, o); err != nil && !partial {
			return nil, err
		} else if err != nil {
			answers[i].failure = &resolve.Failure{Shape: layer.Shape.String(), Error: err.Error()}
		}
		for _, warning := range answers[i].Warnings {
			warn(warning)
		}
	}
	return answers, nil
}

func answerCSV(answers []answer, withErrors bool) table {
	header := []string{"shape", "backend", "source", "confident", "time_us", "profile", "model"}
	if withErrors {
		header = append(header, "error")
	}
	return tableOf(answers, header, func(d answer) []string {
		if d.failure != nil {
			return []string{d.failure.Shape, "", "", "", "", "", "", d.failure.Error}
		}
		us := ""
		if c := d.Ranking[0]; c.TimeUS > 0 && !c.LowerBound {
			us = strconv.FormatFloat(c.TimeUS, 'f', -1, 64)
		}
		return []string{d.Shape.String(), d.Backend, string(d.Source), strconv.FormatBool(d.Confident), us, d.Profile, d.Model, ""}[:len(header)]
	})
}

func answerTable(answers []answer) table {
	return tableOf(answers, []string{"shape", "backend", "source", "confident", "ranking"}, func(d answer) []string {
		if d.failure != nil {
			return []string{d.failure.Shape, "-", "-", "-", d.failure.Error}
		}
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

func writeExplanations(w io.Writer, answers []answer) error {
	tables := make([]table, len(answers))
	for i, d := range answers {
		if d.failure != nil {
			tables[i].rows = [][]string{{"shape", d.failure.Shape}, {"error", d.failure.Error}}
		} else {
			tables[i].rows = explanationRows(d.Decision)
		}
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
