package fleet

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/convtune/convtune/internal/store"
	"github.com/convtune/convtune/internal/tune/measure"
)

const (
	// minHeartbeats is the least number of heartbeats that a run lasts, so that every
	// waiting agent is heard before it is declared complete.
	minHeartbeats = 3
	// maxResults is how many results go into one commit of the store.
	maxResults = 1024
)

// Coordinator has every machine class that turns up measure the same shapes.
type Coordinator struct {
	RunSpec  RunSpec
	Jobs     []measure.Job
	Set      *ShapeSet // takes the place of Jobs where only the agents know the operator
	Bounds   string    // that the jobs were drawn within, for the profiles to keep
	Store    *store.Store
	Profile  string       // a name for the profile of the first class that can take it; optional
	Progress func(Status) // called every heartbeat and at the end; optional
}

// Run returns when each machine class that has sent an agent has measured every
// shape, or when ctx ends, which is no error. Whatever arrived is in the store.
func (c Coordinator) Run(ctx context.Context, conn *Conn) (Status, error) {
	if c.Progress == nil {
		c.Progress = func(Status) {}
	}
	cr := &coordinatorRun{Conn: conn, started: time.Now(), queues: map[string]*jobQueue{}}
	cr.run = run{Protocol: protocolVersion, ID: runID(c.RunSpec, c.Jobs, c.Set), RunSpec: c.RunSpec}
	cr.progress = &progress{Coordinator: c, runID: cr.run.ID}
	cr.deadline, _ = ctx.Deadline()
	ctx, cancel := conn.watch(ctx)
	defer cancel()

	stop, err := cr.open(ctx)
	if err != nil && ctx.Err() != nil {
		return Status{}, context.Cause(conn.failed)
	} else if err != nil {
		return Status{}, err
	}
	err = cr.loop(ctx, c.Progress)
	stop()
	problem := cr.diagnose()
	if (err == nil || errors.Is(err, errLimit)) && conn.failed.Err() == nil {
		err = errors.Join(err, cr.close(context.WithoutCancel(ctx)))
	}
	status := cr.status()
	if status.complete() {
		problem = nil // the last heartbeat may have begun with an error that has passed
	}
	status.Final, status.Problem = true, problem
	c.Progress(status)
	return status, errors.Join(err, context.Cause(conn.failed))
}

// coordinatorRun is one coordinator at work.
type coordinatorRun struct {
	*Conn
	run      run
	started  time.Time
	deadline time.Time // zero for none
	streams  streams
	progress *progress
	registry registry
	waiting  map[string]string // by queue, the profile that a class waits for

	queues        map[string]*jobQueue // by name, those that are on the server
	window        int64                // bytes
	lastFull      time.Time            // when jobs last left no room for a result
	reducedWindow int64                // bytes, for a while after that

	failures   consecutiveFailures // of heartbeats with an error from NATS
	stall      consecutiveFailures // of heartbeats with a reason why no result comes
	lastResult time.Time
}

// open takes over from any coordinator that died, and starts to answer agents.
func (cr *coordinatorRun) open(ctx context.Context) (stop func(), err error) {
	if other, err := cr.sendHeartbeat(ctx, heartbeat{}); err != nil || other.ID != "" {
		return nil, fmt.Errorf("another tune --fleet is running at %s, which takes one at a time for each account", cr.name)
	}
	if cr.streams, err = cr.createStreams(ctx); err != nil {
		return nil, fmt.Errorf("preparing the queues at %s: %w", cr.name, err)
	}
	reply, err := json.Marshal(cr.run)
	if err != nil {
		return nil, err
	}
	heartbeats, err := cr.nc.Subscribe(heartbeatSubject, func(msg *nats.Msg) {
		cr.onHeartbeat(msg.Data)
		if err := cr.nameLimit(msg.Respond(reply)); errors.Is(err, errLimit) { // else the agent asks again
			cr.fail(fmt.Errorf("answering an agent: %w", err))
		}
	})
	if err != nil {
		return nil, err
	}
	stop = func() { _ = heartbeats.Unsubscribe() }
	if err = cr.clearJobs(ctx); err == nil {
		err = cr.resizeWindow(ctx)
	}
	if err != nil {
		stop()
		return nil, fmt.Errorf("preparing the queues at %s: %w", cr.name, err)
	}
	return stop, nil
}

// onHeartbeat notes an agent's state. One of another version leaves when it has the reply.
func (cr *coordinatorRun) onHeartbeat(data []byte) {
	h, err := decode[heartbeat](data)
	switch {
	case err != nil:
		cr.warnf("ignoring a malformed heartbeat: %v", err)
		return
	case h.Protocol != protocolVersion: // version 1 states none
		h = heartbeat{Agent: h.Agent, Problem: versionError("it", max(h.Protocol, 1)).Error()}
	case h.Run != cr.run.ID:
		h = heartbeat{Agent: h.Agent}
	}
	if h.Agent != "" {
		cr.registry.onHeartbeat(h)
	}
}

// loop stores results as they come and replaces their jobs. Once a heartbeat it admits
// new classes, checks on the server and reports.
func (cr *coordinatorRun) loop(ctx context.Context, report func(Status)) error {
	var (
		beat    time.Time
		natsErr error // the first in this heartbeat; NATS may well recover
		warn    = cr.warnOnce()
	)
	for ctx.Err() == nil {
		msgs, fetchErr := cr.fetch(ctx)
		if err := cr.accept(msgs); err != nil {
			return err
		}
		due := time.Since(beat) >= cr.interval
		if due {
			if err := cr.admitClasses(); err != nil {
				return err
			}
		}
		err := cr.reconcile(ctx)
		if errors.Is(err, errNothingUsable) {
			return err
		}
		if natsErr = cmp.Or(natsErr, fetchErr, err); !due {
			continue
		}
		if err := cr.checkServer(ctx, natsErr); err != nil {
			return fmt.Errorf("%s: %w", cr.name, err)
		}
		beat, natsErr = time.Now(), nil
		cr.stall.record(cr.diagnose())
		status := cr.status()
		warn(status.Problem)
		report(status)
		if status.complete() && time.Since(cr.started) > minHeartbeats*cr.interval {
			break
		}
	}
	return nil
}

// checkServer adapts the run to the server as it is now, given the heartbeat's error
// from NATS. It fails when a limit leaves no way on.
func (cr *coordinatorRun) checkServer(ctx context.Context, natsErr error) error {
	if natsErr != nil && !errors.Is(natsErr, errLimit) { // the server may have lost the streams, or have new limits
		if s, err := cr.createStreams(ctx); err == nil {
			cr.streams = s
		} else {
			natsErr = err
		}
	}
	if err := cr.resizeWindow(ctx); err != nil && (natsErr == nil || errors.Is(natsErr, errLimit)) {
		natsErr = err
	}
	if ctx.Err() != nil {
		return nil
	}
	cr.failures.record(natsErr)
	if errors.Is(natsErr, nats.ErrMaxPayload) {
		return natsErr // no wait will help
	}
	if err := cr.failures.lasting(ackWait * cr.interval); errors.Is(err, errLimit) {
		return err
	}
	return nil
}

// close withdraws the work that is left, and takes in the last results.
func (cr *coordinatorRun) close(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if err := cr.clearJobs(ctx); err != nil && cr.nc.IsConnected() {
		cr.warnf("withdrawing the jobs from %s: %v", cr.name, err)
	}
	for ctx.Err() == nil {
		msgs, _ := cr.fetch(ctx) // what stays on the server is there for the next coordinator
		if err := cr.accept(msgs); len(msgs) == 0 || err != nil {
			return err
		}
	}
	return nil
}

// fetch returns the results of a quarter of a heartbeat, even with an error.
func (cr *coordinatorRun) fetch(ctx context.Context) (msgs []jetstream.Msg, err error) {
	n := maxResults
	if limit := cr.streams.results.CachedInfo().Config.MaxRequestBatch; limit > 0 {
		n = min(n, limit)
	}
	fetched, err := cr.streams.results.Fetch(n, jetstream.FetchMaxWait(cr.interval/4))
	if err == nil {
		for msg := range fetched.Messages() {
			msgs = append(msgs, msg)
		}
		err = fetched.Error()
	}
	if err != nil {
		cr.sleep(ctx, 0.25)
		return msgs, fmt.Errorf("fetching results: %w", cr.nameLimit(err))
	}
	return msgs, nil
}

// accept stores results, and then acknowledges them. Only the store can fail it.
func (cr *coordinatorRun) accept(msgs []jetstream.Msg) error {
	for _, msg := range msgs {
		res, err := decode[result](msg.Data())
		if err == nil && res.Run != cr.run.ID {
			continue // a probe, or late from a run with other shapes or settings
		}
		if err != nil {
			cr.warnf("dropping a malformed result: %v", err)
			continue
		}
		added, err := cr.progress.add(res)
		if errors.Is(err, errNotAsked) {
			cr.warnf("dropping a result: %v", err)
			continue
		} else if err != nil {
			return err
		}
		cr.lastResult = time.Now()
		cr.failures.record(nil)
		cr.stall.record(nil)
		cr.registry.countShapes(res, len(added))
		if res.GivenUp && len(added) > 0 {
			cr.warnf("gave up on %s: %d agents in a row stopped on it", added[0].Key(), maxTries)
		}
	}
	if err := cr.progress.commit(); err != nil {
		return err
	}
	for _, msg := range msgs {
		_ = msg.Ack() // if this is lost, the result comes again and is dropped
	}
	return nil
}
