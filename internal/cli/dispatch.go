package cli

import (
	"errors"
	"io"
	"iter"

	"github.com/spf13/cobra"

	"github.com/convtune/convtune/conv"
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
		rows, err := shapes.rows(a, cmd, args)
		if err != nil {
			return err
		}
		r, err := a.resolver(query)
		if err != nil {
			return err
		}
		// Deciding twice spares holding the answers, and still prints none before an error.
		if err := a.checkAnswers(answers(r, rows, resolve.Options{ModelOnly: options.ModelOnly}), partial); err != nil {
			return err
		}
		return a.stream(func(w io.Writer) error {
			return a.writeAnswers(w, answers(r, rows, options), *format, options.Explain, partial)
		})
	}
	return cmd
}

// answer is a decision, or the failure in its place.
type answer struct {
	resolve.Decision
	failure *resolve.Failure
}

func answers(r *resolve.Resolver, layers iter.Seq[profile.Layer], o resolve.Options) iter.Seq[answer] {
	return func(yield func(answer) bool) {
		for layer := range layers {
			d, err := r.Decide(layer.Shape, o)
			a := answer{Decision: d}
			if err != nil {
				a.failure = &resolve.Failure{Shape: layer.Shape.String(), Error: err.Error()}
			}
			if !yield(a) {
				return
			}
		}
	}
}

// checkAnswers shows each distinct warning once, and fails on a failure unless partial is set.
func (a *app) checkAnswers(answers iter.Seq[answer], partial bool) error {
	warn := a.warnOnce()
	for d := range answers {
		if err := a.ctx.Err(); err != nil {
			return err
		} else if d.failure != nil && !partial {
			return errors.New(d.failure.Error)
		}
		for _, warning := range d.Warnings {
			warn(warning)
		}
	}
	return nil
}
