package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"
)

// maxRefills bounds how often a queue is filled again with nothing gained.
const maxRefills = 3

// errNothingUsable is wrapped by the error that ends a run after maxRefills.
var errNothingUsable = errors.New("returned nothing usable")

// reconcile gives each kind of machine that has work a queue with jobs in it, and
// removes the other queues, which would count towards the account's limits.
func (cr *coordinatorRun) reconcile(ctx context.Context) (first error) {
	hasWork := func(kp *kindProgress) bool { return kp.required && kp.remaining > 0 }
	for name := range cr.queues {
		if cr.progress.findFunc(func(kp *kindProgress) bool { return kp.queue == name && hasWork(kp) }) != nil {
			continue
		}
		err := cr.removeQueue(ctx, name)
		if first = cmp.Or(first, err); err == nil {
			delete(cr.queues, name)
		}
	}
	for _, kp := range cr.progress.kinds {
		if !hasWork(kp) {
			continue
		}
		err := cr.fill(ctx, kp)
		if errors.Is(err, errNothingUsable) {
			return err
		}
		// A kind that gets no consumer can have that of the next kind to finish.
		if kp.blocked = nil; errors.Is(err, jetstream.ErrMaximumConsumersLimit) && len(cr.queues) > 0 {
			kp.blocked, err = err, nil
		}
		first = cmp.Or(first, err)
	}
	return first
}

// fill tops up a kind's queue, and starts another pass over its pending jobs when the
// last has drained. That starts a run, and makes good whatever a crash of the server,
// a malformed message or clearJobs has lost.
func (cr *coordinatorRun) fill(ctx context.Context, kp *kindProgress) error {
	consumer, err := cr.js.Consumer(ctx, jobStream, kp.queue)
	if errors.Is(err, jetstream.ErrConsumerNotFound) {
		delete(cr.queues, kp.queue)
		consumer, err = cr.consumer(ctx, jobStream, kp.queue, jobSubjects+kp.queue)
	}
	if err != nil {
		return fmt.Errorf("opening the queue of %s: %w", kp.profile.Name, err)
	}
	q := cmp.Or(cr.queues[kp.queue], &jobQueue{})
	cr.queues[kp.queue] = q
	q.waiting, q.held = int(consumer.CachedInfo().NumPending), consumer.CachedInfo().NumAckPending

	if len(q.unsent) == 0 {
		if q.waiting+q.held > 0 {
			return nil
		}
		// An agent publishes before it acknowledges, so the results are looked at last.
		if idle, err := cr.noResultsWait(ctx); !idle {
			return err
		}
		if kp.refills >= maxRefills {
			return fmt.Errorf("the agents of %s were sent %d shapes %d times, and %w",
				kp.profile.Name, kp.remaining, maxRefills, errNothingUsable)
		}
		kp.refills++
		q.startPass(kp, cr.run.ID)
	}
	return cr.topUp(ctx, kp, q)
}

// noResultsWait reports that every result on the server has been stored.
func (cr *coordinatorRun) noResultsWait(ctx context.Context) (bool, error) {
	info, err := cr.streams.results.Info(ctx)
	return err == nil && info.NumPending == 0 && info.NumAckPending == 0, err
}

// clearJobs withdraws every job. The passes that it cuts short are no fault of the agents.
func (cr *coordinatorRun) clearJobs(ctx context.Context) error {
	clear(cr.queues)
	for _, kp := range cr.progress.kinds {
		kp.refills = 0
	}
	return cr.removeQueues(ctx)
}

// admitKinds starts each kind that has a live agent. One whose profile is in use
// with other backends or versions waits until those agents have gone.
func (cr *coordinatorRun) admitKinds() error {
	var live []kind // distinct
	hasAgent := map[string]bool{}
	for _, agent := range cr.registry.list() {
		if agent.Kind == nil || !agent.isLive(cr.heartbeat) {
			continue
		}
		if queue := agent.Kind.queue(cr.run.ID); !hasAgent[queue] {
			live, hasAgent[queue] = append(live, *agent.Kind), true
		}
	}
	cr.waiting = map[string]string{}
	for _, k := range live {
		kp, err := cr.progress.admit(k, func(other *kindProgress) bool { return hasAgent[other.queue] })
		if err != nil {
			return err
		}
		if queue := k.queue(cr.run.ID); kp.queue == queue {
			kp.required = true
		} else {
			cr.waiting[queue] = kp.profile.Name
		}
	}
	return nil
}
