package cli

import (
	"cmp"
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"golang.org/x/sync/errgroup"

	"github.com/convtune/convtune/internal/cpu/machine"
	"github.com/convtune/convtune/internal/decide/resolve"
	"github.com/convtune/convtune/server"
	"github.com/convtune/convtune/tuner"
)

const tokenVariable = "CONVTUNE_TOKEN"

// servingFlags are those that mean something without --refine.
var servingFlags = []string{"db", "profile", "output", "listen", "token", "token-file", "refine"}

type serveFlags struct {
	listen           string
	token, tokenFile string
	refine           bool
	limits           tuner.RefineOptions
	measure          measureFlags
}

func (a *app) serveCommand() *cobra.Command {
	var f serveFlags
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Answer dispatch queries over HTTP",
		Long: `Serve answers GET and POST /dispatch from the store, and follows what tune, import
and pin add to it. With --refine it also measures the shapes that it is asked for.

The measuring flags apply to --refine. They default to the served profile's settings.`,
		Example: `  convtune serve
  convtune serve --refine
  convtune serve --listen :8080 --token-file /etc/convtune/token`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return a.serve(cmd, &f) },
	}
	flags := cmd.Flags()
	flags.StringVar(&f.listen, "listen", "127.0.0.1:8080", "the `ADDRESS` to listen on; port 0 takes a free one")
	flags.StringVar(&f.token, "token", "", "require this bearer `TOKEN` (default $"+tokenVariable+")")
	flags.StringVar(&f.tokenFile, "token-file", "", "require the bearer token in `FILE`")
	cmd.MarkFlagsMutuallyExclusive("token", "token-file")
	flags.BoolVar(&f.refine, "refine", false, "measure asked-for shapes in the background, and retrain")
	flags.Float64Var(&f.limits.MaxMACs, "refine-max-macs", 2e10, "refine no shape with more than `N` multiply-adds")
	flags.DurationVar(&f.limits.PerHour, "refine-budget", 15*time.Minute, "refine for at most this long in each hour")
	f.measure.register(cmd)
	return cmd
}

func (a *app) serve(cmd *cobra.Command, f *serveFlags) error {
	if _, _, err := net.SplitHostPort(f.listen); err != nil {
		return usagef("--listen is %q, but must be HOST:PORT, such as 127.0.0.1:8080", f.listen)
	}
	token, err := f.readToken(cmd)
	if err != nil {
		return err
	}
	refinement, err := a.refineConfig(cmd, f)
	if err != nil {
		return err
	}
	s, err := server.New(server.Config{Store: a.db, Profile: a.profile, Token: token, Warn: a.warn})
	if err != nil {
		return err
	}
	defer func() {
		if err := s.Close(); err != nil {
			a.warn(err.Error())
		}
	}()
	l, err := net.Listen("tcp", f.listen)
	if err != nil {
		return fmt.Errorf("%w; choose another address with --listen", err)
	}
	defer l.Close()
	if err := a.announce(l.Addr().(*net.TCPAddr), token != ""); err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(cmd.Context())
	group.Go(func() error { return s.Serve(ctx, l) })
	if f.refine {
		f.limits.ShapeTraffic = s.ShapeTraffic
		group.Go(func() error { return tuner.Refine(ctx, refinement, f.limits) })
	}
	return group.Wait()
}

// readToken refuses a token that was asked for but is empty, since that would
// leave the server open.
func (f *serveFlags) readToken(cmd *cobra.Command) (string, error) {
	token := cmp.Or(f.token, os.Getenv(tokenVariable))
	switch {
	case cmd.Flags().Changed("token-file"):
		text, err := readText(f.tokenFile)
		if err != nil {
			return "", fmt.Errorf("--token-file: %w", err)
		}
		token = string(text)
	case cmd.Flags().Changed("token"):
		token = f.token
	case token == "":
		return "", nil
	}
	token = strings.TrimSpace(token)
	if token == "" || strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return "", usagef("the token must be one word of printable ASCII, and not empty")
	}
	return token, nil
}

func (a *app) refineConfig(cmd *cobra.Command, f *serveFlags) (c tuner.Config, err error) {
	cmd.Flags().Visit(func(flag *pflag.Flag) {
		if !f.refine && !slices.Contains(servingFlags, flag.Name) {
			err = usagef("--%s has no effect without --refine", flag.Name)
		}
	})
	if err != nil {
		return c, err
	}
	if !(f.limits.MaxMACs >= 1) || f.limits.PerHour <= 0 {
		return c, usagef("--refine-max-macs and --refine-budget must be positive")
	}
	return f.measure.config(a, cmd)
}

// announce says what is served and where, and prints a query that works.
func (a *app) announce(address *net.TCPAddr, hasToken bool) error {
	snap, err := a.store().Snapshot()
	if err != nil {
		return err
	}
	r, err := resolve.Served(snap, resolve.Query{Machine: machine.This(), Profile: a.profile, Workload: a.workload})
	if err != nil {
		return err
	}
	a.warnAll(r.Warnings)
	if !hasToken && !address.IP.IsLoopback() {
		a.warn(fmt.Sprintf("listening on %s without a token: anyone who can reach it can use it; set %s", address, tokenVariable))
	}
	host, header := address.IP.String(), ""
	if address.IP.IsUnspecified() {
		host = "127.0.0.1"
	}
	if hasToken {
		header = `-H "Authorization: Bearer $` + tokenVariable + `" `
	}
	base := "http://" + net.JoinHostPort(host, strconv.Itoa(address.Port))
	a.notef("serving profile %s on %s", r.Profile.Name, base)
	return a.send(strings.NewReader(fmt.Sprintf("curl %s'%s/dispatch?%s'\n", header, base, r.Profile.ExampleQuery())))
}
