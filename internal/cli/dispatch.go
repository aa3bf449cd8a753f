package cli

import (
	"cmp"
	"io"

	"github.com/spf13/cobra"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/decide/resolve"
	"github.com/convtune/convtune/internal/text"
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
  convtune dispatch M=64,N=64,K=8,transa=0,transb=1 --operator matmul
  convtune dispatch net:resnet50 --layout nhwc --format json
  convtune dispatch model.onnx --backends native,winograd --cpu 'AMD EPYC 7763' --partial`,
		Args: cobra.MinimumNArgs(1),
	}
	shapes.register(cmd)
	flags := cmd.Flags()
	flags.BoolVar(&options.Explain, "explain", false, "show the tests passed, the runner-up and the nearest measured shapes")
	flags.BoolVar(&options.ModelOnly, "model-only", false, "disregard pins and measurements")
	flags.BoolVar(&partial, "partial", false, "give an error in place of a shape that has no backend, and answer the rest")
	backends := backendsFlag(cmd, "answer only with these `NAMES` or families, and choose a profile that has them")
	flags.Func("max-workspace", "rank only what needs at most `SIZE` bytes of workspace, such as 65536 or 64K", func(size string) error {
		bytes, err := text.ParseBytes(size)
		options.MaxWorkspace = &bytes
		return err
	})
	flags.StringVar(&query.CPU, "cpu", "", "choose a profile of the CPU with this `NAME` in /proc/cpuinfo")
	flags.IntVar(&query.Threads, "threads", 0, "choose a profile tuned for `N` threads")
	flags.TextVar(&layout, "layout", conv.NCHW, "choose a profile tuned for this layout, `nchw|nhwc`")
	flags.Lookup("layout").DefValue = "" // left out, it does not narrow the choice
	format := formatFlag(cmd, "table", "json", "csv")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if flags.Changed("threads") && query.Threads < 1 {
			return usagef("--threads is %d, but must be at least 1", query.Threads)
		}
		if options.Explain && *format == "csv" {
			return usagef("--explain needs --format table or json")
		}
		query.Layout = given(cmd, "layout", layout)
		query.Backends = *backends
		r, err := a.resolver(query)
		if err != nil {
			return err
		}
		shapes.operator = r.Profile.Operator
		rows, err := shapes.rows(a, cmd, args)
		if err != nil {
			return r.Suggest(err)
		}
		out := answerWriter{format: *format, explain: options.Explain, partial: partial}
		return a.stream(func(w io.Writer) error { return a.decideAll(w, out, r, rows, options) })
	}
	return cmd
}

// answer is a decision, or the failure in its place.
type answer struct {
	resolve.Decision
	failure *resolve.Failure
}

// decideAll holds only a block of answers at a time, and shows each distinct warning once.
func (a *app) decideAll(w io.Writer, out answerWriter, r *resolve.Resolver, layers []profile.Layer, o resolve.Options) error {
	const blockSize = 10_000
	var block []answer
	warn := a.warnOnce()
	for _, layer := range layers {
		if len(block) == blockSize {
			if err := cmp.Or(a.ctx.Err(), out.write(w, block, false)); err != nil {
				return err
			}
			block = block[:0]
		}
		d, err := r.Decide(layer.Key(), o)
		next := answer{Decision: d}
		if err != nil && !out.partial {
			return err
		} else if err != nil {
			next.failure = &resolve.Failure{Shape: layer.Key().String(), Error: err.Error()}
		}
		for _, warning := range d.Warnings {
			warn(warning)
		}
		block = append(block, next)
	}
	return out.write(w, block, true)
}
