package fleet

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"

	"github.com/convtune/convtune/internal/tune/measure"
	"github.com/convtune/convtune/profile"
)

// Pool measures shapes on this machine, as a [measure.Pool] does.
type Pool interface {
	Machine() profile.Machine
	// Backends are sorted by name.
	Backends() []profile.Backend
	// Operator is nil for convolution.
	Operator() *profile.Operator
	// Instances is the number of goroutines that may call Do at once.
	Instances() int
	// Do times the job's backends on one shape. It fails only if the pool does.
	Do(context.Context, measure.Job) (profile.Sample, error)
	// Warnings are reasons to doubt the times.
	Warnings() []string
	Close()
}

// Agent measures shapes for one coordinator after another.
type Agent struct {
	Name string
	Open func(context.Context, RunSpec) (Pool, error)
	Once bool // stop when the first run is over
	Note func(string)
}

// Run works until ctx ends, and hands back what it has not measured by then.
func (a Agent) Run(ctx context.Context, conn *Conn) error {
	if err := checkTexts(a.Name); err != nil {
		return fmt.Errorf("the agent's name: %w", err)
	}
	ctx, cancel := conn.watch(ctx)
	defer cancel()
	for {
		r, err := a.waitForRun(ctx, conn)
		if err == nil {
			err = a.serve(ctx, conn, r)
		}
		switch {
		case ctx.Err() != nil || conn.failed.Err() != nil:
			return context.Cause(conn.failed)
		case err != nil || a.Once:
			return err
		}
	}
}

// waitForRun returns once a coordinator answers.
func (a Agent) waitForRun(ctx context.Context, conn *Conn) (run, error) {
	a.Note(fmt.Sprintf("%s is waiting for a run at %s", a.Name, conn.name))
	for {
		if r, err := conn.sendHeartbeat(ctx, heartbeat{Agent: a.Name}); err != nil || r.ID != "" {
			return r, err
		}
		if !conn.sleep(ctx, 1) {
			return run{}, ctx.Err()
		}
	}
}

// serve takes part in one run. An agent that can't follow the run spec says why to
// the coordinator, and stays for a while, since the next run spec may suit it.
func (a Agent) serve(ctx context.Context, conn *Conn, r run) error {
	ctx, leave := context.WithCancel(ctx)
	ar := &agentRun{Conn: conn, agent: a, run: r, heartbeat: heartbeat{Agent: a.Name, Run: r.ID}}
	var heartbeats sync.WaitGroup
	heartbeats.Go(func() { ar.sendHeartbeats(ctx); leave() })
	defer heartbeats.Wait()
	defer leave()

	err := ar.work(ctx)
	if conn.failed.Err() != nil { // a refusal may leave the connection open for a last heartbeat
		ar.reportFailure(context.WithoutCancel(ctx), context.Cause(conn.failed))
		return nil
	}
	if err == nil || ctx.Err() != nil {
		a.Note(fmt.Sprintf("%s measured %d shapes", a.Name, ar.measured.Load()))
		return nil
	}
	ar.reportFailure(ctx, err)
	if a.Once {
		return err
	}
	conn.warnf("%v", err)
	conn.sleep(ctx, 3*ackWait)
	return nil
}

// reportFailure tells the coordinator why the agent has stopped measuring.
func (ar *agentRun) reportFailure(ctx context.Context, err error) {
	ar.updateHeartbeat(ctx, func(h *heartbeat) { h.Class, h.Problem = nil, ar.shorten(err) })
}

// shorten returns as much of an error's text as surely fits in a heartbeat.
func (ar *agentRun) shorten(err error) string {
	return fmt.Sprintf("%.*s", min(1000, ar.nc.MaxPayload()/3), err)
}

// sendHeartbeats returns when another run has taken this one's place. Both ends
// are told of lasting errors from NATS, which the agent meanwhile retries.
func (ar *agentRun) sendHeartbeats(ctx context.Context) {
	warn := ar.warnOnce()
	update := func(h *heartbeat) {
		if h.Class == nil || !ar.nc.IsConnected() { // either has been told already
			return
		}
		wait := reportAfter * ar.interval
		err := cmp.Or(ar.publishing.lasting(wait), ar.fetching.lasting(wait))
		if h.Problem = ""; err != nil {
			h.Problem, err = ar.shorten(err), fmt.Errorf("%s: %w; still trying", ar.name, err)
		}
		warn(err)
	}
	for ar.updateHeartbeat(ctx, update) && ar.sleep(ctx, 1) {
	}
}

// coordinatorGone reports that no coordinator answers, after asking once more.
func (ar *agentRun) coordinatorGone(ctx context.Context) bool {
	return ar.unanswered.Load() && ar.updateHeartbeat(ctx, func(*heartbeat) {}) && ar.unanswered.Load()
}

// updateHeartbeat changes the agent's heartbeat and sends it. It reports false if another run answers.
func (ar *agentRun) updateHeartbeat(ctx context.Context, change func(*heartbeat)) bool {
	ar.heartbeatMu.Lock()
	defer ar.heartbeatMu.Unlock()
	change(&ar.heartbeat)
	r, err := ar.sendHeartbeat(ctx, ar.heartbeat)
	ar.unanswered.Store(r.ID == "")
	return err == nil && (r.ID == "" || r.ID == ar.run.ID)
}

// sendHeartbeat returns the run that is on, or the zero run if no coordinator answers.
func (c *Conn) sendHeartbeat(ctx context.Context, h heartbeat) (run, error) {
	h.Protocol = protocolVersion
	data, err := json.Marshal(h)
	if err != nil {
		return run{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	reply, err := c.nc.RequestWithContext(ctx, heartbeatSubject, data)
	if err != nil {
		if err = c.nameLimit(err); errors.Is(err, errLimit) {
			c.fail(fmt.Errorf("publishing to %s: %w", heartbeatSubject, err))
		}
		return run{}, nil
	}
	r, err := decode[run](reply.Data)
	if r.Protocol != 0 && r.Protocol != protocolVersion {
		return run{}, versionError("the coordinator", r.Protocol)
	} else if err != nil {
		return run{}, fmt.Errorf("refusing the coordinator's run spec: %w", err)
	}
	return r, nil
}
