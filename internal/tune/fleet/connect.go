package fleet

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	connectTimeout = 3 * time.Second
	requestTimeout = 5 * time.Second
	// reportAfter is the number of heartbeats for which NATS may fail before the user is told.
	reportAfter = 2
)

// ErrURL is the error for a malformed URL. It doesn't quote the URL, since
// there is no telling which part of it is a secret.
var ErrURL = errors.New("--fleet: the URL must be nats://[USER:PASSWORD@]HOST[:PORT], or the same with tls, ws or wss, " +
	"and punctuation in a password must be percent-encoded")

// Server says how to reach NATS. All but URL are optional.
type Server struct {
	URL                   string // or several, with commas between them
	User, Password, Token string
	Creds, NKey           string // files
	CA, Cert, Key         string // PEM files
}

// Conn is a connection to NATS that outlasts the server's restarts.
type Conn struct {
	nc   *nats.Conn
	js   jetstream.JetStream
	name string // the URL without credentials
	warn func(string)
	// interval is the time between heartbeats. Tests shorten it, and with it every other wait.
	interval time.Duration

	failed context.Context // ends, with the cause, when the server refuses us for good
	fail   context.CancelCauseFunc
}

// Connect fails at once if the server can't be reached, refuses the credentials
// or has no JetStream. Later trouble goes to warn, from any goroutine.
func Connect(ctx context.Context, server Server, warn func(string)) (*Conn, error) {
	name, err := publicURL(server.URL)
	if err != nil {
		return nil, err
	}
	c := &Conn{name: name, warn: warn, interval: time.Second}
	if err := c.dial(ctx, server); err != nil {
		c.Close()
		return nil, fmt.Errorf("connecting to %s: %w", name, err)
	}
	return c, nil
}

// Close ends the connection.
func (c *Conn) Close() { c.nc.Close() }

func (c *Conn) dial(ctx context.Context, server Server) error {
	options, err := server.options()
	if err != nil {
		return err
	}
	c.nc, err = nats.Connect(server.URL, append(options, c.lifecycle()...)...)
	if errors.Is(err, nats.ErrNoServers) {
		return errors.New("no NATS server is listening there")
	}
	// The server's reason is lost if it hangs up while we write.
	if op, ok := errors.AsType[*net.OpError](err); errors.Is(err, io.EOF) || ok && (op.Op == "write" || op.Op == "read") && !op.Timeout() {
		return fmt.Errorf("the server hung up, as it does at max_connections: %w", err)
	}
	if err != nil {
		return c.nameLimit(err)
	}
	if c.js, err = jetstream.New(c.nc); err != nil {
		return err
	}
	ctx, cancel := c.watch(ctx)
	defer cancel()
	_, err = c.js.AccountInfo(ctx)
	if errors.Is(err, jetstream.ErrJetStreamNotEnabled) {
		return errors.New("the server has no JetStream: start it with nats-server -js")
	}
	if errors.Is(err, jetstream.ErrJetStreamNotEnabledForAccount) {
		return errors.New("the account has no JetStream: enable it in the server's configuration")
	}
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

func (c *Conn) lifecycle() []nats.Option {
	c.failed, c.fail = context.WithCancelCause(context.Background())
	warn := c.warnOnce()
	return []nats.Option{
		nats.Name("convtune"),
		nats.Timeout(connectTimeout),
		nats.MaxReconnects(-1),
		nats.ReconnectWait(500 * time.Millisecond),
		nats.ReconnectBufSize(-1), // a heartbeat or a request for work is worthless late
		nats.PingInterval(10 * time.Second),
		nats.NoCallbacksAfterClientClose(),
		nats.DisconnectErrHandler(func(_ *nats.Conn, err error) {
			c.warnf("lost %s (%v); waiting for it to return", c.name, c.nameLimit(err))
		}),
		nats.ReconnectErrHandler(func(_ *nats.Conn, err error) {
			if _, down := errors.AsType[*net.OpError](err); !down {
				warn(fmt.Errorf("reconnecting to %s: %w", c.name, c.nameLimit(err)))
			}
		}),
		nats.ClosedHandler(func(nc *nats.Conn) {
			c.fail(fmt.Errorf("%s closed the connection: %w", c.name, c.nameLimit(nc.LastError())))
		}),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
			if err = c.nameLimit(err); errors.Is(err, nats.ErrPermissionViolation) || errors.Is(err, errLimit) {
				c.fail(err)
			} else {
				c.warnf("%s: %v", c.name, err)
			}
		}),
	}
}

// watch returns a context that also ends when the connection is of no more use.
func (c *Conn) watch(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(withoutDeadline{ctx})
	stop := context.AfterFunc(c.failed, func() { cancel(context.Cause(c.failed)) })
	return ctx, func() { stop(); cancel(nil) }
}

// withoutDeadline hides a context's deadline, though it still ends then. The NATS client
// times a request out only if there is none, so a lost reply would cost the whole budget.
type withoutDeadline struct{ context.Context }

func (withoutDeadline) Deadline() (deadline time.Time, ok bool) { return }

func (c *Conn) warnf(format string, args ...any) { c.warn(fmt.Sprintf(format, args...)) }

// warnOnce returns a function that warns of an error, unless it was last given the same.
func (c *Conn) warnOnce() func(error) {
	var last string
	return func(err error) {
		if err != nil && err.Error() != last {
			c.warn(err.Error())
		}
		last = fmt.Sprint(err)
	}
}

// sleep waits for some heartbeats, and reports whether ctx is still live.
func (c *Conn) sleep(ctx context.Context, heartbeats float64) bool {
	select {
	case <-ctx.Done():
	case <-time.After(time.Duration(heartbeats * float64(c.interval))):
	}
	return ctx.Err() == nil
}

func (s Server) options() ([]nats.Option, error) {
	options := []nats.Option{nats.UserInfo(s.User, s.Password), nats.Token(s.Token)}
	if s.Creds != "" {
		options = append(options, nats.UserCredentials(s.Creds))
	}
	if s.CA != "" {
		options = append(options, nats.RootCAs(s.CA))
	}
	if s.Cert != "" || s.Key != "" {
		options = append(options, nats.ClientCert(s.Cert, s.Key))
	}
	if s.NKey != "" {
		nkey, err := nats.NkeyOptionFromSeed(s.NKey)
		return append(options, nkey), err
	}
	return options, nil
}

// publicURL checks a list of URLs, and returns it without user, password or token.
func publicURL(list string) (string, error) {
	var public []string
	for text := range strings.SplitSeq(list, ",") {
		u, err := url.Parse(strings.TrimSpace(text))
		if err != nil || !slices.Contains([]string{"nats", "tls", "ws", "wss"}, u.Scheme) || u.Hostname() == "" {
			return "", ErrURL
		}
		// After a bare /, ? or # in a password, its first part would pass for the host.
		if strings.Contains(u.Path+u.RawQuery+u.Fragment, "@") {
			return "", ErrURL
		}
		public = append(public, u.Scheme+"://"+u.Host)
	}
	return strings.Join(public, ","), nil
}
