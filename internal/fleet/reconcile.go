package fleet

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/convtune/convtune/internal/measure"
)

// maxRefills bounds how often a queue is filled again with nothing gained.
const maxRefills = 3

// reconcile gives each kind of machine its queue, and fills those that are empty
// before their work is done. That starts a run, and makes good whatever a crash
// of the server or a malformed message has lost.
func (cr *coordinatorRun) reconcile(ctx context.Context) error {
	if err := cr.admitKinds(); err != nil {
		return err
	}
	for _, kp := range cr.progress.kinds {
		if !kp.required || kp.remaining == 0 {
			continue
		}
		drained, err := cr.isDrained(ctx, kp.queue)
		if drained && kp.refills >= maxRefills {
			return fmt.Errorf("the agents of %s were sent %d shapes %d times, and returned nothing usable",
				kp.profile.Name, kp.remaining, maxRefills)
		}
		if drained {
			if err = cr.enqueue(ctx, kp.queue, kp.pendingJobs()); err == nil {
				kp.refills++
			}
		}
		cr.warnOnce(ctx, err)
	}
	return nil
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

// isDrained reports that no work is queued, under way or on its way back. An agent
// publishes before it acknowledges, so the results are looked at last.
func (cr *coordinatorRun) isDrained(ctx context.Context, queue string) (bool, error) {
	jobs, err := cr.js.Consumer(ctx, jobStream, queue)
	if errors.Is(err, jetstream.ErrConsumerNotFound) || errors.Is(err, jetstream.ErrStreamNotFound) {
		if _, err = cr.createStreams(ctx); err == nil {
			jobs, err = cr.consumer(ctx, jobStream, queue, jobSubjects+queue)
		}
	}
	if err != nil || backlog(jobs.CachedInfo()) > 0 {
		return false, err
	}
	results, err := cr.results.Info(ctx)
	return err == nil && backlog(results) == 0, err
}

// enqueue queues the jobs. Few jobs go in small batches, so that they still spread.
func (cr *coordinatorRun) enqueue(ctx context.Context, queue string, jobs []measure.Job) error {
	publishing, ctx := errgroup.WithContext(ctx)
	publishing.SetLimit(32)
	for jobs := range slices.Chunk(jobs, min(1+len(jobs)/100, maxBatch)) {
		publishing.Go(func() error { return cr.publish(ctx, jobSubjects+queue, batch{Jobs: jobs}) })
	}
	return publishing.Wait()
}

// warnOnce warns of an error from NATS, which may well recover.
func (cr *coordinatorRun) warnOnce(ctx context.Context, err error) {
	if err != nil && ctx.Err() == nil && cr.nc.IsConnected() && err.Error() != cr.lastWarning {
		cr.lastWarning = err.Error()
		cr.warnf("%s: %v", cr.name, err)
	}
}
