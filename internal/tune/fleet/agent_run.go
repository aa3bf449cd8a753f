package fleet

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/convtune/convtune/internal/tune/measure"
	"github.com/convtune/convtune/profile"
)

// maxTries is how often a suspect shape is tried alone before it is given up.
const maxTries = 3

// agentRun is one agent's part in one run.
type agentRun struct {
	*Conn
	agent        Agent
	run          run
	pool         Pool
	machineClass machineClass
	queue        string

	heartbeatMu sync.Mutex
	heartbeat   heartbeat
	unanswered  atomic.Bool // no coordinator answered the last heartbeat
	measured    atomic.Int64

	fetching, publishing consecutiveFailures
}

// work measures batches until there is neither work nor a coordinator.
func (ar *agentRun) work(ctx context.Context) (err error) {
	if ar.pool, err = ar.agent.Open(ctx, ar.run.RunSpec); err != nil {
		return err
	}
	defer func() {
		ar.pool.Close()
		for _, warning := range ar.pool.Warnings() {
			ar.warn(warning)
		}
	}()
	ar.machineClass = machineClass{ar.pool.Machine(), ar.pool.Backends(), ar.pool.Operator()}
	if err := ar.machineClass.check(); err != nil {
		return fmt.Errorf("describing this machine: %w", err)
	}
	ar.queue = ar.machineClass.queue(ar.run.ID)
	_ = ar.probe(ctx, 0) // a denied permission ends the agent now, before any shape is blamed for it
	ar.updateHeartbeat(ctx, func(h *heartbeat) { h.Class = &ar.machineClass })
	ar.agent.Note(ar.agent.Name + " has joined a run")

	measuring, ctx := errgroup.WithContext(ctx)
	measuring.Go(func() error { ar.dispatch(ctx, measuring); return nil })
	return measuring.Wait()
}

// dispatch takes a batch whenever an instance of the pool is free. A suspect gets
// them all, so that no other shape is blamed if it takes the agent down.
func (ar *agentRun) dispatch(ctx context.Context, measuring *errgroup.Group) {
	instances := int64(ar.pool.Instances())
	free := semaphore.NewWeighted(instances)
	for msg := range ar.deliveries(ctx, free) {
		b, err := decode[batch](msg.Data())
		if err != nil {
			ar.warnf("dropping a malformed batch: %v", err)
			_ = msg.Ack() // if this is lost, the batch is dropped again
			continue
		}
		share := int64(1)
		if b.Suspect {
			share = instances
		}
		release := ar.keepInProgress(msg)
		acquired := free.Acquire(ctx, share) == nil
		measuring.Go(func() error {
			defer release()
			err := ar.handle(ctx, msg, b)
			if acquired && err == nil { // else the agent could take its failed batch again, and hand it back as new
				free.Release(share)
			}
			return err
		})
	}
}

// deliveries yields the queue's messages, asking for each only when it could be
// started. It carries on without a coordinator for as long as there is work.
func (ar *agentRun) deliveries(ctx context.Context, free *semaphore.Weighted) iter.Seq[jetstream.Msg] {
	return func(yield func(jetstream.Msg) bool) {
		for ctx.Err() == nil {
			queue, err := ar.js.Consumer(ctx, jobStream, ar.queue)
			if ar.runIsOver(ctx, err) {
				return
			}
			for err == nil && free.Acquire(ctx, 1) == nil {
				free.Release(1)
				var msg jetstream.Msg
				if msg, err = queue.Next(jetstream.FetchMaxWait(ar.interval)); err == nil {
					if ar.fetching.record(nil); !yield(msg) {
						return
					}
				}
			}
			if err == nil || errors.Is(err, nats.ErrTimeout) || errors.Is(err, jetstream.ErrConsumerNotFound) { // no work yet
				ar.fetching.record(nil)
			} else {
				ar.fetching.record(fmt.Errorf("fetching jobs: %w", ar.nameLimit(err)))
			}
			if !errors.Is(err, nats.ErrTimeout) {
				ar.sleep(ctx, 0.25)
			}
		}
	}
}

// runIsOver takes the error from looking up the queue, which the coordinator removes as it ends.
func (ar *agentRun) runIsOver(ctx context.Context, lookup error) bool {
	return errors.Is(lookup, jetstream.ErrConsumerNotFound) && ar.coordinatorGone(ctx)
}

// keepInProgress keeps the server from redelivering msg until release is called.
func (ar *agentRun) keepInProgress(msg jetstream.Msg) (release func()) {
	ctx, release := context.WithCancel(context.Background())
	go func() {
		for ar.sleep(ctx, 1) {
			_ = msg.InProgress() // if these are lost, the batch is measured twice and counted once
		}
	}()
	return release
}

// handle deals with one delivery. A batch that comes round again may have killed
// its agent, so it is split, and the shape to blame ends up failing alone.
func (ar *agentRun) handle(ctx context.Context, msg jetstream.Msg, b batch) error {
	delivery, err := msg.Metadata()
	if err != nil {
		return err
	}
	res := result{Run: ar.run.ID, Agent: ar.agent.Name, Class: ar.machineClass}
	var requeue []batch
	switch {
	case !b.Suspect && delivery.NumDelivered > 1:
		for jobs := range slices.Chunk(b.Jobs, 1) {
			requeue = append(requeue, batch{Jobs: jobs, Suspect: true})
		}
	case delivery.NumDelivered > maxTries:
		res.Samples, res.GivenUp = ar.giveUp(b.Jobs), true
	default:
		res.Samples, err = ar.measure(ctx, b.Jobs)
		if err != nil && ctx.Err() == nil {
			_ = ar.send(ctx, res, nil) // the pool's error comes first
			_ = msg.Nak()              // it counts as a try; if this is lost, the wait for an ack runs out
			return err
		}
		if rest := b.Jobs[len(res.Samples):]; len(rest) > 0 {
			requeue = []batch{{Jobs: rest, Suspect: b.Suspect}}
		}
	}
	err = ar.send(ctx, res, requeue)
	if err != nil && !errors.Is(err, errLimit) {
		return nil // the agent is leaving, and the wait for an ack runs out
	}
	// After a refusal the coordinator queues the shapes again. A redelivery would count against them.
	_ = msg.Ack() // if this is lost, the batch is measured twice and counted once
	return err
}

// measure returns samples for as many of the jobs as it finished.
func (ar *agentRun) measure(ctx context.Context, jobs []measure.Job) (samples []profile.Sample, err error) {
	for _, job := range jobs {
		if ctx.Err() != nil {
			break
		}
		sample, err := ar.pool.Do(ctx, job)
		if err != nil {
			return samples, fmt.Errorf("measuring %s: %w", job.Shape, err)
		}
		samples = append(samples, sample)
		ar.measured.Add(1)
	}
	return samples, nil
}

// giveUp records a crash of every backend, so that the shapes are not queued again.
func (ar *agentRun) giveUp(jobs []measure.Job) (samples []profile.Sample) {
	for _, job := range jobs {
		sample := profile.Sample{}.For(job.Shape)
		for _, b := range ar.machineClass.Backends {
			if c, ok := b.FirstFor(job.Shape); ok {
				sample.Measurements = append(sample.Measurements, profile.Measurement{
					Backend: c.Name, Version: b.Version, Status: profile.Crashed,
					Note: fmt.Sprintf("given up: %d agents in a row stopped on this shape", maxTries),
				})
			}
		}
		samples = append(samples, sample)
	}
	return samples
}

// send publishes a result and the batches that go back on the queue.
func (ar *agentRun) send(ctx context.Context, res result, requeue []batch) (err error) {
	if len(res.Samples) > 0 {
		err = ar.sendResult(ctx, res)
	}
	for _, b := range requeue {
		if err == nil {
			err = ar.retry(ctx, func(ctx context.Context) error { return ar.publish(ctx, jobSubjects+ar.queue, b) })
		}
	}
	return err
}

// sendResult publishes a result, one sample at a time if a limit refuses the whole.
func (ar *agentRun) sendResult(ctx context.Context, res result) error {
	unsent, size := res.Samples, len(res.Samples)
	return ar.retry(ctx, func(ctx context.Context) error {
		for len(unsent) > 0 {
			res.Samples = unsent[:size]
			switch err := ar.publish(ctx, resultSubject, res); {
			case err == nil:
				unsent = unsent[size:]
			case errors.Is(err, errLimit) && size > 1:
				size = 1
			default:
				return err
			}
		}
		return nil
	})
}

// retry publishes once even if ctx has ended. While ctx lasts, it then waits for an
// absent server, and for a full one until the run is over.
func (ar *agentRun) retry(ctx context.Context, publish func(context.Context) error) error {
	connected, cancel := ar.watch(context.WithoutCancel(ctx))
	defer cancel()
	for {
		err := publish(connected)
		ar.publishing.record(err)
		if errors.Is(err, errFull) {
			if _, lookup := ar.js.Consumer(ctx, jobStream, ar.queue); ar.runIsOver(ctx, lookup) {
				return err
			}
		} else if err == nil || errors.Is(err, errLimit) {
			return err
		}
		if !ar.sleep(ctx, 1) {
			return err
		}
	}
}
