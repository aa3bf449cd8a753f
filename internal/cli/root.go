// Package cli is the convtune command: it parses flags and prints results, one
// file to a command. The work itself is done by other packages.
package cli

import (
	"cmp"
	"context"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"sync"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/convtune/convtune/internal/decide/workload"
	"github.com/convtune/convtune/internal/store"
)

// version is set by the linker in a release.
var version string

// app is one run of the command: its streams and the common flags.
type app struct {
	ctx            context.Context // ends at the first interrupt
	stdin          io.Reader
	stdout, stderr io.Writer
	printing       sync.Mutex // guards stderr

	db      string // --db
	profile string // --profile
	output  string // -o
	// workload is what --pass, --dtype and --device say, on the commands that have them.
	workload workload.Workload

	opened  *store.Store // see the store method
	running bool         // the command line was accepted
}

// commands lists the commands in the order of the help.
func (a *app) commands() []*cobra.Command {
	return []*cobra.Command{
		// Run a network.
		a.runCommand(),

		// Measure.
		a.workloadFlags(a.tuneCommand(), false),
		a.workloadFlags(a.benchCommand(), false),

		// Bring data in.
		a.workloadFlags(a.shapesCommand(), false),
		a.workloadFlags(a.importCommand(), false),

		// Learn.
		a.workloadFlags(a.trainCommand(), true),
		a.workloadFlags(a.evalCommand(), true),
		a.workloadFlags(a.overridesCommand(), true),

		// Decide.
		a.workloadFlags(a.dispatchCommand(), true),

		// Serve.
		a.workloadFlags(a.serveCommand(), false),

		// Export.
		a.workloadFlags(a.exportCommand(), true),

		// Look at results.
		a.workloadFlags(a.compareCommand(), false),
		a.workloadFlags(a.reportCommand(), true),

		// Manage.
		a.profilesCommand(),
		a.workloadFlags(a.pinCommand(), true),

		// Measure for another process.
		a.agentCommand(),
		a.workerCommand(),
	}
}

// Main runs the process's command line and returns its exit code. The first
// interrupt asks the command to finish; a second one ends the process.
func Main() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop)
	return Run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr)
}

// Run runs one command line and returns its exit code.
func Run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	a := &app{ctx: ctx, stdin: stdin, stdout: stdout, stderr: stderr}
	root := a.rootCommand()
	root.SetArgs(append([]string{}, args...)) // cobra takes nil to mean os.Args
	return a.exit(root.ExecuteContextC(ctx))
}

func init() { cobra.EnableCommandSorting = false }

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "convtune",
		Short: "Learn which convolution backend is fastest for each shape",
		Long: `convtune times competing convolution backends on this machine, learns which is
fastest for each shape, and serves that knowledge, exports it as code, or runs
whole networks with it.`,
		Example: `  convtune run model.onnx
  convtune tune net:resnet50 --budget 60s
  convtune dispatch c=64,h=56,w=56,m=128,k=3,p=1 --explain
  convtune serve
  convtune export --format go -o dispatch.go`,
		Version:       buildVersion(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetIn(a.stdin)
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	flags := root.PersistentFlags()
	flags.StringVar(&a.db, "db", "convtune.db", "the store's `FILE`")
	flags.StringVar(&a.profile, "profile", "", "the profile's `NAME` (default: this machine's latest)")
	flags.StringVarP(&a.output, "output", "o", "", "write the result to `FILE` instead of standard output")
	for _, cmd := range a.commands() {
		root.AddCommand(a.withChecks(cmd))
	}
	root.InitDefaultHelpCmd()
	help, _, _ := root.Find([]string{"help"})
	help.Args = knownCommand // cobra's own help takes an unknown one for success
	return root
}

// knownCommand accepts arguments that name a command, or none.
func knownCommand(cmd *cobra.Command, args []string) error {
	_, _, err := cmd.Root().Find(args)
	return err
}

// withChecks checks the common flags before cmd runs. It also records that cmd
// started, since any earlier error is one of usage.
func (a *app) withChecks(cmd *cobra.Command) *cobra.Command {
	run := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		a.running = true
		if a.db == "" {
			return usagef("--db needs a file's name")
		}
		if err := a.checkOutput(); err != nil {
			return err
		}
		return run(cmd, args)
	}
	return cmd
}

func buildVersion() string {
	var module string
	if info, ok := debug.ReadBuildInfo(); ok {
		module = info.Main.Version
	}
	return cmp.Or(version, module, "(devel)")
}
