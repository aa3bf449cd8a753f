package convtune

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"slices"
	"sync/atomic"
	"time"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/cpu/machine"
	"github.com/convtune/convtune/internal/decide/resolve"
	"github.com/convtune/convtune/internal/decide/snapshot"
	"github.com/convtune/convtune/internal/decide/workload"
	"github.com/convtune/convtune/model"
	"github.com/convtune/convtune/profile"
)

// ClientConfig says how to reach a server. Only URL is required.
type ClientConfig struct {
	URL   string // such as http://127.0.0.1:8080
	Token string
	// Profile names the profile to decide by. The default is the server's
	// --profile, or else the one that best suits the client's machine, which
	// it keeps as the server does when others are tuned.
	Profile string
	Refresh time.Duration // how often to ask for changes; 10 s by default
	// HTTPClient makes the requests. The default gives a server 5 s to begin its
	// reply, and a minute to finish.
	HTTPClient *http.Client
}

// Client keeps a copy of a server's models, pins and measurements, and decides
// from it without a request. Goroutines may share it.
type Client struct {
	config ClientConfig
	url    string
	state  atomic.Pointer[clientState]
	stop   context.CancelFunc
	done   chan struct{}
}

// clientState is the last good copy, and how the last attempt to renew it went.
type clientState struct {
	snapshot.Copy
	etag string
	err  error
}

// Decision is the answer for one shape, with the meaning that it has over HTTP.
type Decision struct {
	Backend string
	Params  map[string]int64 // of the backend, if it has any
	Source  string           // "pinned", "measured", "model" or "fallback"
	// Ranking begins with Backend. It names a configuration in full, as in gemm:mr=4.
	// A backend whose timing was stopped early, being far
	// behind, has no known time: its TimeUS is 0.
	Ranking   []model.Choice
	Confident bool
	Profile   string
	Model     string // the version
	Warnings  []string
}

// errRefused marks the replies that a retry will not change.
var errRefused = errors.New("the server refused")

// NewClient fetches the server's profiles, and keeps them up to date until [Client.Close].
// ctx limits only that first fetch.
//
// A server that refuses, as for a wrong token or profile, is an error, and so is
// one that needs a newer client. One that is down is not: the embedded model answers
// until it is up, and [Client.Err] says why.
func NewClient(ctx context.Context, config ClientConfig) (*Client, error) {
	base, err := url.Parse(config.URL)
	if err != nil || base.Host == "" || base.Scheme != "http" && base.Scheme != "https" {
		return nil, errors.New("convtune: the server's URL must be like http://127.0.0.1:8080")
	}
	if config.Refresh < 0 {
		return nil, fmt.Errorf("convtune: Refresh is %v, but must be positive", config.Refresh)
	}
	config.Refresh = cmp.Or(config.Refresh, 10*time.Second)
	config.HTTPClient = cmp.Or(config.HTTPClient, defaultHTTPClient)
	if base = base.JoinPath("snapshot"); config.Profile != "" {
		base.RawQuery = url.Values{"profile": {config.Profile}}.Encode()
	}
	c := &Client{config: config, url: base.String(), done: make(chan struct{})}
	c.state.Store(&clientState{})
	if c.state.Store(c.refreshed(ctx)); errors.Is(c.Err(), errRefused) || errors.Is(c.Err(), snapshot.ErrNewer) {
		return nil, c.Err()
	}
	ctx, c.stop = context.WithCancel(context.WithoutCancel(ctx))
	go c.follow(ctx)
	return c, nil
}

var defaultHTTPClient = &http.Client{
	Timeout: time.Minute,
	Transport: &http.Transport{
		Proxy:                 http.ProxyFromEnvironment,
		DialContext:           (&net.Dialer{Timeout: 5 * time.Second}).DialContext,
		ResponseHeaderTimeout: 5 * time.Second,
		IdleConnTimeout:       time.Minute,
	},
}

// Decide answers as the server would if it ran on this machine. [WithLayout],
// [WithThreads], [WithAvailableBackends], [WithPass], [WithDType] and [WithDevice]
// select among profiles, and [WithMaxWorkspace] among backends. Other options have no effect.
func (c *Client) Decide(s conv.Shape, options ...Option) (Decision, error) {
	s, errShape := s.Normalize()
	o, errOptions := resolve.Apply(options)
	if err := cmp.Or(errShape, errOptions); err != nil {
		return Decision{}, fmt.Errorf("convtune: %w", err)
	}
	return c.decide(s, o)
}

// DecideFields is [Client.Decide] for a shape of another operator, such as
// "matmul" with {"M": 64, "N": 64, "K": 8}. The error for a wrong shape lists the operator's fields.
func (c *Client) DecideFields(operator string, fields map[string]int, options ...Option) (Decision, error) {
	o, err := resolve.Apply(options)
	if err != nil {
		return Decision{}, fmt.Errorf("convtune: %w", err)
	}
	names, values := slices.Sorted(maps.Keys(fields)), make([]int, len(fields))
	for i, name := range names {
		values[i] = fields[name]
	}
	o.Workload.Operator = operator
	return c.decide(profile.NewFields(names, values), o)
}

func (c *Client) decide(s profile.Shape, o resolve.ConvOptions) (Decision, error) {
	state := c.state.Load()
	o.Workload.Operator = cmp.Or(o.Workload.Operator, workload.Conv)
	q := resolve.Query{Machine: machine.This(), Backends: o.Backends, Default: state.Profile, Seniority: state.Seniority, Threads: o.Threads, Layout: o.Layout, Workload: o.Workload}
	if c.config.Profile != "" {
		q.Profile = state.Profile // which is empty until the server has answered
	}
	r, err := resolve.Select(&state.Snapshot, q)
	if err != nil {
		return Decision{}, err
	}
	d, err := r.Decide(s, resolve.Options{MaxWorkspace: o.MaxWorkspace})
	if err != nil {
		return Decision{}, err
	}
	if state.err != nil {
		d.Warnings = append(d.Warnings, state.err.Error())
	}
	ranking := make([]model.Choice, len(d.Ranking))
	for i, choice := range d.Ranking {
		ranking[i].Backend = choice.Name
		if !choice.LowerBound {
			ranking[i].TimeUS = choice.TimeUS
		}
	}
	return Decision{d.Backend, d.Params, string(d.Source), ranking, d.Confident, d.Profile, d.Model, d.Warnings}, nil
}

// Err returns why the last refresh failed, or nil if it did not.
func (c *Client) Err() error { return c.state.Load().err }

// Close ends the refreshing. The client goes on deciding from what it has.
func (c *Client) Close() {
	c.stop()
	<-c.done
}

func (c *Client) follow(ctx context.Context) {
	defer close(c.done)
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(c.config.Refresh):
			if next := c.refreshed(ctx); ctx.Err() == nil {
				c.state.Store(next)
			}
		}
	}
}

// refreshed returns the next state, which keeps the old copy if there is no new one.
func (c *Client) refreshed(ctx context.Context) *clientState {
	next := *c.state.Load()
	if next.err = c.fetch(ctx, &next); next.err != nil {
		next.err = fmt.Errorf("convtune: fetching from the server: %w", next.err)
	}
	return &next
}

func (c *Client) fetch(ctx context.Context, into *clientState) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, c.url, nil)
	if err != nil {
		return err
	}
	if into.etag != "" {
		request.Header.Set("If-None-Match", into.etag)
	}
	request.Header.Set(snapshot.DeltaHeader, snapshot.DeltaName)
	if c.config.Token != "" {
		request.Header.Set("Authorization", "Bearer "+c.config.Token)
	}
	reply, err := c.config.HTTPClient.Do(request)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	if reply.StatusCode == http.StatusNotModified {
		return nil
	}
	if reply.StatusCode != http.StatusOK && reply.StatusCode != http.StatusIMUsed {
		return replyError(reply)
	}
	fresh, err := snapshot.Read(reply.Body, into.Copy)
	if err == nil {
		into.Copy, into.etag = fresh, reply.Header.Get("ETag")
	}
	return err
}

func replyError(reply *http.Response) error {
	var body struct{ Error string }
	_ = json.NewDecoder(io.LimitReader(reply.Body, 1<<16)).Decode(&body) // a proxy's reply may be anything
	cause := cmp.Or(body.Error, reply.Status)
	if code := reply.StatusCode; code >= 500 || code == http.StatusRequestTimeout || code == http.StatusTooManyRequests {
		return errors.New(cause)
	}
	return fmt.Errorf("%w: %s", errRefused, cause)
}
