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

// reconcile gives each machine class that has work a queue with jobs in it, and
// removes the other queues, which would count towards the account's limits.
func (cr *coordinatorRun) reconcile(ctx context.Context) (first error) {
	hasWork := func(cp *classProgress) bool { return cp.required && cp.remaining > 0 }
	for name := range cr.queues {
		if cr.progress.findFunc(func(cp *classProgress) bool { return cp.queue == name && hasWork(cp) }) != nil {
			continue
		}
		err := cr.removeQueue(ctx, name)
		if first = cmp.Or(first, err); err == nil {
			delete(cr.queues, name)
		}
	}
	for _, cp := range cr.progress.classes {
		if !hasWork(cp) {
			continue
		}
		err := cr.fill(ctx, cp)
		if errors.Is(err, errNothingUsable) {
			return err
		}
		// A class that gets no consumer can have that of the next class to finish.
		if cp.blocked = nil; errors.Is(err, jetstream.ErrMaximumConsumersLimit) && len(cr.queues) > 0 {
			cp.blocked, err = err, nil
		}
		first = cmp.Or(first, err)
	}
	return first
}

// fill tops up a class's queue, and starts another pass over its pending jobs when the
// last has drained. That starts a run, and makes good whatever a crash of the server,
// a malformed message or clearJobs has lost.
func (cr *coordinatorRun) fill(ctx context.Context, cp *classProgress) error {
	consumer, err := cr.js.Consumer(ctx, jobStream, cp.queue)
	if errors.Is(err, jetstream.ErrConsumerNotFound) {
		delete(cr.queues, cp.queue)
		consumer, err = cr.consumer(ctx, jobStream, cp.queue, jobSubjects+cp.queue)
	}
	if err != nil {
		return fmt.Errorf("opening the queue of %s: %w", cp.profile.Name, err)
	}
	q := cmp.Or(cr.queues[cp.queue], &jobQueue{})
	cr.queues[cp.queue] = q
	q.waiting, q.held = int(consumer.CachedInfo().NumPending), consumer.CachedInfo().NumAckPending

	if len(q.unsent) == 0 {
		if q.waiting+q.held > 0 {
			return nil
		}
		// An agent publishes before it acknowledges, so the results are looked at last.
		if idle, err := cr.noResultsWait(ctx); !idle {
			return err
		}
		if cp.refills >= maxRefills {
			return fmt.Errorf("the agents of %s were sent %d shapes %d times, and %w",
				cp.profile.Name, cp.remaining, maxRefills, errNothingUsable)
		}
		cp.refills++
		q.startPass(cp, cr.run.ID)
	}
	return cr.topUp(ctx, cp, q)
}

// noResultsWait reports that every result on the server has been stored.
func (cr *coordinatorRun) noResultsWait(ctx context.Context) (bool, error) {
	info, err := cr.streams.results.Info(ctx)
	return err == nil && info.NumPending == 0 && info.NumAckPending == 0, err
}

// clearJobs withdraws every job. The passes that it stops early are no fault of the agents.
func (cr *coordinatorRun) clearJobs(ctx context.Context) error {
	clear(cr.queues)
	for _, cp := range cr.progress.classes {
		cp.refills = 0
	}
	return cr.removeQueues(ctx)
}

// admitClasses starts each class that has a live agent. One whose profile is in use
// with other backends or versions waits until those agents have gone.
func (cr *coordinatorRun) admitClasses() error {
	var live []machineClass // distinct
	hasAgent := map[string]bool{}
	for _, agent := range cr.registry.list() {
		if agent.Class == nil || !agent.isLive(cr.interval) {
			continue
		}
		if queue := agent.Class.queue(cr.run.ID); !hasAgent[queue] {
			live, hasAgent[queue] = append(live, *agent.Class), true
		}
	}
	cr.waiting = map[string]string{}
	for _, k := range live {
		cp, err := cr.progress.admit(k, func(other *classProgress) bool { return hasAgent[other.queue] })
		if err != nil {
			return err
		}
		if queue := k.queue(cr.run.ID); cp.queue == queue {
			cp.required = true
		} else {
			cr.waiting[queue] = cp.profile.Name
		}
	}
	return nil
}
