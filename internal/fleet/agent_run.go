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

	"github.com/convtune/convtune/internal/measure"
	"github.com/convtune/convtune/profile"
)

// maxTries is how often a suspect shape is tried alone before it is given up.
const maxTries = 3

// shift is one agent's part in one run.
type shift struct {
	*Conn
	agent Agent
	run   run
	rig   Pool
	kind  kind
	queue string

	greeting sync.Mutex
	hello    hello
	alone    atomic.Bool // no coordinator answered the last hello
	measured atomic.Int64
}

// work measures batches until there is neither work nor a coordinator.
func (s *shift) work(ctx context.Context) (err error) {
	if s.rig, err = s.agent.Open(ctx, s.run.Order); err != nil {
		return err
	}
	defer func() {
		s.rig.Close()
		for _, doubt := range s.rig.Warnings() {
			s.warn(doubt)
		}
	}()
	s.kind = kind{s.rig.Machine(), s.rig.Backends()}
	if err := s.kind.check(); err != nil {
		return fmt.Errorf("describing this machine: %w", err)
	}
	s.queue = s.kind.queue(s.run.ID)
	s.say(ctx, func(h *hello) { h.Kind = &s.kind })
	s.agent.Note(s.agent.Name + " has joined a run")

	measuring, ctx := errgroup.WithContext(ctx)
	measuring.Go(func() error { s.dispatch(ctx, measuring); return nil })
	return measuring.Wait()
}

// dispatch takes a batch whenever an instance of the rig is free. A suspect gets
// them all, so that no other shape is blamed if it takes the agent down.
func (s *shift) dispatch(ctx context.Context, measuring *errgroup.Group) {
	instances := int64(s.rig.Instances())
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
		release := s.hold(msg)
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
func (s *shift) deliveries(ctx context.Context, free *semaphore.Weighted) iter.Seq[jetstream.Msg] {
	return func(yield func(jetstream.Msg) bool) {
		for ctx.Err() == nil {
			queue, err := s.js.Consumer(ctx, jobStream, s.queue)
			if errors.Is(err, jetstream.ErrConsumerNotFound) && s.deserted(ctx) {
				return // the coordinator removes the queue when the run is over
			}
			for err == nil && free.Acquire(ctx, 1) == nil {
				free.Release(1)
				var msg jetstream.Msg
				if msg, err = queue.Next(jetstream.FetchMaxWait(s.beat)); err == nil && !yield(msg) {
					return
				}
			}
			if !errors.Is(err, nats.ErrTimeout) {
				s.rest(ctx, 0.25)
			}
		}
	}
}

// hold keeps the server from redelivering msg until release is called.
func (s *shift) hold(msg jetstream.Msg) (release func()) {
	ctx, release := context.WithCancel(context.Background())
	go func() {
		for s.rest(ctx, 1) {
			_ = msg.InProgress() // if these are lost, the batch is measured twice and counted once
		}
	}()
	return release
}

// handle deals with one delivery. A batch that comes round again may have killed
// its agent, so it is split, and the shape to blame ends up failing alone.
func (s *shift) handle(ctx context.Context, msg jetstream.Msg, b batch) error {
	delivery, err := msg.Metadata()
	if err != nil {
		return err
	}
	res := result{Run: s.run.ID, Agent: s.agent.Name, Kind: s.kind}
	var back []batch
	switch {
	case !b.Suspect && delivery.NumDelivered > 1:
		for jobs := range slices.Chunk(b.Jobs, 1) {
			back = append(back, batch{Jobs: jobs, Suspect: true})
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
			back = []batch{{Jobs: rest, Suspect: b.Suspect}}
		}
	}
	if s.send(ctx, res, back) {
		_ = msg.Ack() // if this is lost, the batch is measured twice and counted once
	}
	return nil
}

// measure returns samples for as many of the jobs as it finished.
func (s *shift) measure(ctx context.Context, jobs []measure.Job) (samples []profile.Sample, err error) {
	for _, job := range jobs {
		if ctx.Err() != nil {
			break
		}
		sample, err := s.rig.Do(ctx, job)
		if err != nil {
			return samples, fmt.Errorf("measuring %s: %w", job.Shape, err)
		}
		samples = append(samples, sample)
		s.measured.Add(1)
	}
	return samples, nil
}

// giveUp records a crash of every backend, so that the shapes are not queued again.
func (s *shift) giveUp(jobs []measure.Job) (samples []profile.Sample) {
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
func (s *shift) send(ctx context.Context, res result, back []batch) bool {
	sent := len(res.Samples) == 0 || s.insist(ctx, resultSubject, res)
	for _, b := range back {
		sent = sent && s.insist(ctx, jobSubjects+s.queue, b)
	}
	return sent
}
