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
func (s *agentRun) work(ctx context.Context) (err error) {
	if s.pool, err = s.agent.Open(ctx, s.run.Order); err != nil {
		return err
	}
	defer func() {
		s.pool.Close()
		for _, warning := range s.pool.Warnings() {
			s.warn(warning)
		}
	}()
	s.kind = kind{s.pool.Machine(), s.pool.Backends()}
	if !s.run.Cores {
		s.kind.Machine = machine.WithoutCore(s.kind.Machine)
	}
	if err := s.kind.check(); err != nil {
		return fmt.Errorf("describing this machine: %w", err)
	}
	s.queue = s.kind.queue(s.run.ID)
	s.updateHello(ctx, func(h *hello) { h.Kind = &s.kind })
	s.agent.Note(s.agent.Name + " has joined a run")

	measuring, ctx := errgroup.WithContext(ctx)
	measuring.Go(func() error { s.dispatch(ctx, measuring); return nil })
	return measuring.Wait()
}

// dispatch takes a batch whenever an instance of the pool is free. A suspect gets
// them all, so that no other shape is blamed if it takes the agent down.
func (s *agentRun) dispatch(ctx context.Context, measuring *errgroup.Group) {
	instances := int64(s.pool.Instances())
	free := semaphore.NewWeighted(instances)
	for msg := range s.deliveries(ctx, free) {
		b, err := decode[batch](msg.Data())
		if err != nil {
			s.warnf("dropping a malformed batch: %v", err)
			_ = msg.Ack() // if this is lost, the batch is dropped again
			continue
		}
		share := int64(1)
		if b.Suspect {
			share = instances
		}
		release := s.keepInProgress(msg)
		acquired := free.Acquire(ctx, share) == nil
		measuring.Go(func() error {
			defer release()
			if acquired {
				defer free.Release(share)
			}
			return s.handle(ctx, msg, b)
		})
	}
}

// deliveries yields the queue's messages, asking for each only when it could be
// started. It carries on without a coordinator for as long as there is work.
func (s *agentRun) deliveries(ctx context.Context, free *semaphore.Weighted) iter.Seq[jetstream.Msg] {
	return func(yield func(jetstream.Msg) bool) {
		for ctx.Err() == nil {
			queue, err := s.js.Consumer(ctx, jobStream, s.queue)
			if errors.Is(err, jetstream.ErrConsumerNotFound) && s.coordinatorGone(ctx) {
				return // the coordinator removes the queue when the run is over
			}
			for err == nil && free.Acquire(ctx, 1) == nil {
				free.Release(1)
				var msg jetstream.Msg
				if msg, err = queue.Next(jetstream.FetchMaxWait(s.heartbeat)); err == nil && !yield(msg) {
					return
				}
			}
			if !errors.Is(err, nats.ErrTimeout) {
				s.sleep(ctx, 0.25)
			}
		}
	}
}

// keepInProgress keeps the server from redelivering msg until release is called.
func (s *agentRun) keepInProgress(msg jetstream.Msg) (release func()) {
	ctx, release := context.WithCancel(context.Background())
	go func() {
		for s.sleep(ctx, 1) {
			_ = msg.InProgress() // if these are lost, the batch is measured twice and counted once
		}
	}()
	return release
}

// handle deals with one delivery. A batch that comes round again may have killed
// its agent, so it is split, and the shape to blame ends up failing alone.
func (s *agentRun) handle(ctx context.Context, msg jetstream.Msg, b batch) error {
	delivery, err := msg.Metadata()
	if err != nil {
		return err
	}
	res := result{Run: s.run.ID, Agent: s.agent.Name, Kind: s.kind}
	var requeue []batch
	switch {
	case !b.Suspect && delivery.NumDelivered > 1:
		for jobs := range slices.Chunk(b.Jobs, 1) {
			requeue = append(requeue, batch{Jobs: jobs, Suspect: true})
		}
	case delivery.NumDelivered > maxTries:
		res.Samples, res.GivenUp = s.giveUp(b.Jobs), true
	default:
		res.Samples, err = s.measure(ctx, b.Jobs)
		if err != nil && ctx.Err() == nil {
			s.send(ctx, res, nil)
			_ = msg.Nak() // it counts as a try; if this is lost, the wait for an ack runs out
			return err
		}
		if rest := b.Jobs[len(res.Samples):]; len(rest) > 0 {
			requeue = []batch{{Jobs: rest, Suspect: b.Suspect}}
		}
	}
	if s.send(ctx, res, requeue) {
		_ = msg.Ack() // if this is lost, the batch is measured twice and counted once
	}
	return nil
}

// measure returns samples for as many of the jobs as it finished.
func (s *agentRun) measure(ctx context.Context, jobs []measure.Job) (samples []profile.Sample, err error) {
	for _, job := range jobs {
		if ctx.Err() != nil {
			break
		}
		sample, err := s.pool.Do(ctx, job)
		if err != nil {
			return samples, fmt.Errorf("measuring %s: %w", job.Shape, err)
		}
		samples = append(samples, sample)
		s.measured.Add(1)
	}
	return samples, nil
}

// giveUp records a crash of every backend, so that the shapes are not queued again.
func (s *agentRun) giveUp(jobs []measure.Job) (samples []profile.Sample) {
	for _, job := range jobs {
		sample := profile.Sample{Shape: job.Shape}
		for _, b := range s.kind.Backends {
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
func (s *agentRun) send(ctx context.Context, res result, requeue []batch) bool {
	sent := len(res.Samples) == 0 || s.publishWithRetry(ctx, resultSubject, res)
	for _, b := range requeue {
		sent = sent && s.publishWithRetry(ctx, jobSubjects+s.queue, b)
	}
	return sent
}
