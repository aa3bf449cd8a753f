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

	"github.com/convtune/convtune/internal/machine"
	"github.com/convtune/convtune/internal/measure"
	"github.com/convtune/convtune/profile"
)

// maxTries is how often a suspect shape is tried alone before it is given up.
const maxTries = 3

// agentRun is one agent's part in one run.
type agentRun struct {
	*Conn
	agent Agent
	run   run
	pool  Pool
	kind  kind
	queue string

	helloMu    sync.Mutex
	hello      hello
	unanswered atomic.Bool // no coordinator answered the last hello
	measured   atomic.Int64
}

// work measures batches until there is neither work nor a coordinator.
func (ar *agentRun) work(ctx context.Context) (err error) {
	if ar.pool, err = ar.agent.Open(ctx, ar.run.Order); err != nil {
		return err
	}
	defer func() {
		ar.pool.Close()
		for _, warning := range ar.pool.Warnings() {
			ar.warn(warning)
		}
	}()
	ar.kind = kind{ar.pool.Machine(), ar.pool.Backends()}
	if !ar.run.Cores {
		ar.kind.Machine = machine.WithoutCore(ar.kind.Machine)
	}
	if err := ar.kind.check(); err != nil {
		return fmt.Errorf("describing this machine: %w", err)
	}
	ar.queue = ar.kind.queue(ar.run.ID)
	ar.updateHello(ctx, func(h *hello) { h.Kind = &ar.kind })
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
			if acquired {
				defer free.Release(share)
			}
			return ar.handle(ctx, msg, b)
		})
	}
}

// deliveries yields the queue's messages, asking for each only when it could be
// started. It carries on without a coordinator for as long as there is work.
func (ar *agentRun) deliveries(ctx context.Context, free *semaphore.Weighted) iter.Seq[jetstream.Msg] {
	return func(yield func(jetstream.Msg) bool) {
		for ctx.Err() == nil {
			queue, err := ar.js.Consumer(ctx, jobStream, ar.queue)
			if errors.Is(err, jetstream.ErrConsumerNotFound) && ar.coordinatorGone(ctx) {
				return // the coordinator removes the queue when the run is over
			}
			for err == nil && free.Acquire(ctx, 1) == nil {
				free.Release(1)
				var msg jetstream.Msg
				if msg, err = queue.Next(jetstream.FetchMaxWait(ar.heartbeat)); err == nil && !yield(msg) {
					return
				}
			}
			if !errors.Is(err, nats.ErrTimeout) {
				ar.sleep(ctx, 0.25)
			}
		}
	}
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
	res := result{Run: ar.run.ID, Agent: ar.agent.Name, Kind: ar.kind}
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
			ar.send(ctx, res, nil)
			_ = msg.Nak() // it counts as a try; if this is lost, the wait for an ack runs out
			return err
		}
		if rest := b.Jobs[len(res.Samples):]; len(rest) > 0 {
			requeue = []batch{{Jobs: rest, Suspect: b.Suspect}}
		}
	}
	if ar.send(ctx, res, requeue) {
		_ = msg.Ack() // if this is lost, the batch is measured twice and counted once
	}
	return nil
}

// measure returns samples for as many of the jobs as it finished.
func (ar *agentRun) measure(ctx context.Context, jobs []measure.Job) (samples []profile.Sample, err error) {
	for _, job := range jobs {
		if ctx.Err() != nil {
			break
		}
		job.Layer = job.Layer || job.Count > 0 // an older coordinator marks a layer only by its count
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
		sample := profile.Sample{Shape: job.Shape}
		for _, b := range ar.kind.Backends {
			if b.Rule.Allows(job.Shape) {
				sample.Measurements = append(sample.Measurements, profile.Measurement{
					Backend: b.Name, Version: b.Version, Status: profile.Crashed,
					Note: fmt.Sprintf("given up: %d agents in a row stopped on this shape", maxTries),
				})
			}
		}
		samples = append(samples, sample)
	}
	return samples
}

// send publishes a result and the batches that go back on the queue, and reports
// whether they all arrived.
func (ar *agentRun) send(ctx context.Context, res result, requeue []batch) bool {
	sent := len(res.Samples) == 0 || ar.publishWithRetry(ctx, resultSubject, res)
	for _, b := range requeue {
		sent = sent && ar.publishWithRetry(ctx, jobSubjects+ar.queue, b)
	}
	return sent
}
