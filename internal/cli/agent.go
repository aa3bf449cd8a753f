package cli

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/convtune/convtune/internal/decide/workload"
	"github.com/convtune/convtune/internal/tune/fleet"
	"github.com/convtune/convtune/internal/tune/measure"
)

// agentFlags are the measuring flags that belong to a machine. The coordinator gives the others.
var agentFlags = []string{"worker", "python", "cores", "timeout", "max-memory"}

func (a *app) agentCommand() *cobra.Command {
	var (
		server    serverFlags
		measuring measureFlags
	)
	agent := fleet.Agent{Note: a.note}
	cmd := &cobra.Command{
		Use:   "agent --fleet URL",
		Short: "Measure shapes for tune --fleet",
		Long: `Agent takes shapes from a NATS server, times them on this machine and sends the
results back. It may be started before or during a run, and stopped at any time.

The coordinator names the backends and the settings. Only the agent's own flags
say which programs run.`,
		Example: `  convtune agent --fleet nats://queue:4222 --cores 2-15
  convtune agent --fleet tls://queue:4222 --fleet-creds agent.creds --once`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 { // cobra's own check would print a URL's password
				return errors.New("agent takes no arguments; the URL goes after --fleet")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, _ []string) error {
			plan, err := measuring.plan(a, cmd)
			if err != nil {
				return err
			}
			conn, err := fleet.Connect(cmd.Context(), server.withSecrets(), plan.Warn)
			if err != nil {
				return err
			}
			defer conn.Close()
			if agent.Name == "" {
				host, _ := os.Hostname()
				agent.Name = fmt.Sprintf("%s-%d", host, os.Getpid())
			}
			agent.Open = func(ctx context.Context, spec fleet.RunSpec) (fleet.Pool, error) {
				return measure.Open(ctx, spec.Apply(plan))
			}
			return agent.Run(cmd.Context(), conn)
		},
	}
	server.register(cmd)
	_ = cmd.MarkFlagRequired("fleet") // it was just registered
	var all cobra.Command
	measuring.register(&all)
	for _, name := range agentFlags {
		cmd.Flags().AddFlag(all.Flag(name))
	}
	cmd.Flags().Var(textFlag{&a.workload.Device, checked(workload.CheckDevice)}, "device", "the `DEVICE` to use when a run is for its kind, such as cuda:1")
	cmd.Flags().StringVar(&agent.Name, "name", "", "this agent's `NAME` in the coordinator's progress (default HOST-PID)")
	cmd.Flags().BoolVar(&agent.Once, "once", false, "exit when the first run is over")
	return cmd
}

// serverFlags say how to reach a fleet's NATS server.
type serverFlags struct{ fleet.Server }

func (s *serverFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&s.URL, "fleet", "", "the `URL` of the fleet's NATS server, or several with commas")
	flags.StringVar(&s.Creds, "fleet-creds", "", "a NATS credentials `FILE`")
	flags.StringVar(&s.NKey, "fleet-nkey", "", "a `FILE` with an NKey seed")
	flags.StringVar(&s.CA, "fleet-ca", "", "trust the certificates in this PEM `FILE`")
	flags.StringVar(&s.Cert, "fleet-cert", "", "a client certificate's PEM `FILE`")
	flags.StringVar(&s.Key, "fleet-key", "", "the PEM `FILE` of that certificate's key")
	cmd.MarkFlagsRequiredTogether("fleet-cert", "fleet-key")
}

// withSecrets takes them from the environment, where other users can't read them.
func (s *serverFlags) withSecrets() fleet.Server {
	s.User = os.Getenv("CONVTUNE_FLEET_USER")
	s.Password = os.Getenv("CONVTUNE_FLEET_PASSWORD")
	s.Token = os.Getenv("CONVTUNE_FLEET_TOKEN")
	return s.Server
}
