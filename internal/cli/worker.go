package cli

import (
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/convtune/convtune/internal/tune/measure"
)

func (a *app) workerCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "worker",
		Short: "Serve the built-in backends over the worker protocol",
		Long: `Serve the built-in backends on standard input and output. tune and bench start
this command themselves; run it by hand to see how a worker should answer.`,
		Example: `  echo '{"op":"hello","protocol":1,"threads":1,"layout":"nchw"}' | convtune worker`,
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			signal.Reset(os.Interrupt, syscall.SIGTERM) // a worker has nothing to save
			return measure.ServeBuiltins(a.stdin, a.stdout)
		},
	}
}
