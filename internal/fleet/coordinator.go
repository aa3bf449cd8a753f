package fleet

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/convtune/convtune/internal/measure"
	"github.com/convtune/convtune/internal/store"
)

const (
	// minHeartbeats is the least number of heartbeats that a run lasts, so that every
	// waiting agent is heard before it is declared complete.
	minHeartbeats = 3
	// maxResults is how many results go into one commit of the store.
	maxResults = 1024
)

// Coordinator has every kind of machine that turns up measure the same shapes.
type Coordinator struct {
	Order    Order
	Jobs     []measure.Job
	Store    *store.Store
	Profile  string       // a name for the profile of the first kind that can take it; optional
	Progress func(Status) // called every heartbeat and at the end; optional
}

// Run returns when each kind of machine that has sent an agent has measured every
// shape, or when ctx ends, which is no error. Whatever arrived is in the store.
func (c Coordinator) Run(ctx context.Context, conn *Conn) (Status, error) {
	if c.Progress == nil {
		c.Progress = func(Status) {}
	}
	ctx, cancel := conn.watch(ctx)
	defer cancel()
	cr := &coordinatorRun{Conn: conn, started: time.Now()}
	cr.run = run{Protocol: protocolVersion, ID: runID(c.Order, c.Jobs), Cores: true, Order: c.Order}
	cr.progress = &progress{Coordinator: c, runID: cr.run.ID}

	stop, err := cr.open(ctx)
	if err != nil && ctx.Err() != nil {
		return Status{}, context.Cause(conn.failed)
	} else if err != nil {
		return Status{}, err
	}
	err = cr.loop(ctx, c.Progress)
	stop()
	if err == nil && conn.failed.Err() == nil {
		err = cr.close(context.WithoutCancel(ctx))
	}
	status := cr.status(ctx)
	status.Final = true
	c.Progress(status)
	return status, errors.Join(err, context.Cause(conn.failed))
}

// coordinatorRun is one coordinator at work.
type coordinatorRun struct {
	*Conn
	run         run
	started     time.Time
	results     jetstream.Consumer
	progress    *progress
	registry    registry
	waiting     map[string]string // by queue, the profile that a kind waits for
	lastWarning string            // the last error from NATS, so that it is told once
}

// open takes over from any coordinator that died, and starts to answer agents.
func (cr *coordinatorRun) open(ctx context.Context) (stop func(), err error) {
	if other, err := cr.sendHello(ctx, hello{}); err != nil || other.ID != "" {
		return nil, fmt.Errorf("another tune --fleet is running at %s, which takes one at a time for each account", cr.name)
	}
	reply, err := json.Marshal(cr.run)
	if err != nil {
		return nil, err
	}
	hellos, err := cr.nc.Subscribe(helloSubject, func(msg *nats.Msg) {
		cr.onHello(msg.Data)
		_ = msg.Respond(reply) // the agent asks again
	})
	if err != nil {
		return nil, err
	}
	stop = func() { _ = hellos.Unsubscribe() }
	if cr.results, err = cr.createStreams(ctx); err == nil {
		err = cr.clearJobs(ctx)
	}
	if err != nil {
		stop()
		return nil, fmt.Errorf("preparing the queues at %s: %w", cr.name, err)
	}
	return stop, nil
}

func (cr *coordinatorRun) onHello(data []byte) {
	h, err := decode[hello](data)
	if err != nil {
		cr.warnf("ignoring a malformed hello: %v", err)
		return
	}
	if h.Run != cr.run.ID {
		h = hello{Agent: h.Agent}
	}
	if h.Agent != "" {
		cr.registry.onHello(h)
	}
}

// loop stores results as they come, and reconciles the queues once a heartbeat.
func (cr *coordinatorRun) loop(ctx context.Context, report func(Status)) error {
	var reconciled time.Time
	for ctx.Err() == nil {
		if _, err := cr.collect(ctx); err != nil {
			return err
		}
		if time.Since(reconciled) < cr.heartbeat {
			continue
		}
		reconciled = time.Now()
		if err := cr.reconcile(ctx); err != nil {
			return err
		}
		status := cr.status(ctx)
		report(status)
		if status.complete() && time.Since(cr.started) > minHeartbeats*cr.heartbeat {
			break
		}
	}
	return nil
}

// close withdraws the work that is left, and takes in the last results.
func (cr *coordinatorRun) close(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	cr.warnOnce(ctx, cr.clearJobs(ctx))
	for ctx.Err() == nil {
		if n, err := cr.collect(ctx); n == 0 || err != nil {
			return err
		}
	}
	return nil
}

// collect stores the results of a quarter of a heartbeat, and returns their number.
// Only the store can fail it.
func (cr *coordinatorRun) collect(ctx context.Context) (int, error) {
	fetched, err := cr.results.Fetch(maxResults, jetstream.FetchMaxWait(cr.heartbeat/4))
	var msgs []jetstream.Msg
	if err == nil {
		for msg := range fetched.Messages() {
			msgs = append(msgs, msg)
		}
		err = fetched.Error()
	}
	if err := cr.accept(msgs); err != nil {
		return 0, err
	}
	for _, msg := range msgs {
		_ = msg.Ack() // if this is lost, the result comes again and is dropped
	}
	if err != nil {
		cr.sleep(ctx, 0.25) // reconcile finds out what is wrong
	}
	return len(msgs), nil
}

func (cr *coordinatorRun) accept(msgs []jetstream.Msg) error {
	for _, msg := range msgs {
		res, err := decode[result](msg.Data())
		if err == nil && res.Run != cr.run.ID {
			continue // late from a run with other shapes or settings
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
		cr.registry.countShapes(res, len(added))
		if res.GivenUp && len(added) > 0 {
			cr.warnf("gave up on %s: %d agents in a row stopped on it", added[0].Shape, maxTries)
		}
	}
	return cr.progress.commit()
}
