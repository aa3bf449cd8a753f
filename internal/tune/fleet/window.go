package fleet

import (
	"context"
	"encoding/json"
	"errors"
	"math"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/convtune/convtune/internal/tune/measure"
	"github.com/convtune/convtune/profile"
)

// The window is how many bytes of jobs may be on the server at once. It leaves room
// for results, without which no job could be acknowledged.

const (
	// messageOverhead is about what the server stores beside a message's data.
	messageOverhead = 80 // bytes
	// backoff is the number of heartbeats for which the window stays small after the server was full.
	backoff = 60
)

// jobQueue is the coordinator's side of one class's work queue.
type jobQueue struct {
	unsent    []measure.Job // the rest of this pass over the pending jobs
	batchSize int           // shapes, where the limits allow

	resultBytes, sampleBytes int64 // estimates: a result without samples, and each sample
	batchBytes               int64 // of a batch that was sent lately
	maxResultBytes           int64 // the estimate for the largest batch that was sent

	waiting, held int // batches on the server, and with agents
}

// startPass lines up the class's pending jobs. Few jobs go in small batches, so that they still spread.
func (q *jobQueue) startPass(cp *classProgress, runID string) {
	q.unsent = cp.pendingJobs()
	q.batchSize = min(1+len(q.unsent)/100, maxBatch)

	const long = math.Pi / 1e5 // a number with every digit
	job := q.unsent[0]
	sample := profile.Sample{Default: cp.Backends[0].Name, Network: job.Network, HeldOut: true, At: time.Now()}.For(job.Shape)
	for _, b := range cp.Backends {
		m := profile.Measurement{
			Backend: b.Name + strings.Repeat(":name=100", len(b.Params)), Version: b.Version, Status: profile.OK,
			TimeUS: long, SpreadUS: long, SetupUS: long, Error: long, Runs: 100, ScratchBytes: 1 << 30,
		}
		const triesPerParam = 12 // in a search
		sample.Measurements = append(sample.Measurements, slices.Repeat([]profile.Measurement{m}, 1+triesPerParam*len(b.Params))...)
	}
	q.resultBytes, q.sampleBytes = encodedSize(result{Run: runID, Agent: runID + runID, Class: cp.machineClass}), encodedSize(sample)
}

func encodedSize(message any) int64 {
	data, _ := json.Marshal(message) // messages hold only plain data
	return int64(len(data))
}

// queuedBytes estimates what the queue takes on the server.
func (q *jobQueue) queuedBytes() int64 { return int64(q.waiting+q.held) * q.batchBytes }

// topUp queues batches until the queue has its share of the window, and at least one.
func (cr *coordinatorRun) topUp(ctx context.Context, cp *classProgress, q *jobQueue) error {
	share := cr.window / int64(len(cr.queues))
	// A batch's result must fit in one message, and beside those of other agents.
	fitting := (min(cr.nc.MaxPayload(), cr.window/8) - q.resultBytes) / q.sampleBytes
	size := int(max(1, min(fitting, int64(q.batchSize))))
	q.maxResultBytes = max(q.maxResultBytes, q.resultBytes+int64(size)*q.sampleBytes)

	publishing, failed := errgroup.WithContext(ctx)
	publishing.SetLimit(32)
	var batches []*batch // emptied as they arrive
	for len(q.unsent) > 0 && failed.Err() == nil && q.queuedBytes() < max(share, 1) {
		b := &batch{Jobs: slices.Clone(q.unsent[:min(size, len(q.unsent))])}
		q.unsent = q.unsent[len(b.Jobs):]
		if b.Jobs = slices.DeleteFunc(b.Jobs, func(j measure.Job) bool { return cp.pending[j.Shape] == nil }); len(b.Jobs) == 0 {
			continue
		}
		if batches = append(batches, b); len(batches) == 1 {
			q.batchBytes = encodedSize(b) + messageOverhead
		}
		q.waiting++
		publishing.Go(func() error {
			err := cr.publish(ctx, jobSubjects+cp.queue, b)
			if err == nil {
				b.Jobs = nil
			}
			return err
		})
	}
	err := publishing.Wait()
	for _, b := range slices.Backward(batches) {
		if b.Jobs != nil {
			q.unsent = append(b.Jobs, q.unsent...)
			q.waiting--
		}
	}
	return err
}

// resizeWindow gives jobs half of the storage that the account has for them, and
// takes them all back if no result fits even so: an account is not told the
// server's own limits, and other streams may grow.
func (cr *coordinatorRun) resizeWindow(ctx context.Context) error {
	var queued, resultBytes int64
	for _, q := range cr.queues {
		queued, resultBytes = queued+q.queuedBytes(), max(resultBytes, q.maxResultBytes)
	}
	account, err := cr.js.AccountInfo(ctx)
	if err != nil {
		return err
	}
	tier, _ := tierOf(account)
	limit, used := quota(tier, cr.streams.storage)
	window := min(limit-max(used-queued, 0), cr.streams.maxBytes) / 2
	if time.Since(cr.lastFull) < backoff*cr.interval {
		window = min(window, cr.reducedWindow)
	}
	cr.window = window

	refusal := cr.probe(ctx, resultBytes)
	if !errors.Is(refusal, errFull) {
		return refusal
	}
	if idle, err := cr.noResultsWait(ctx); !idle {
		return err // storing them will make room
	}
	if queued > 0 {
		cr.window = min(window, queued/2)
		cr.lastFull, cr.reducedWindow = time.Now(), queued/2
		return errors.Join(refusal, cr.clearJobs(ctx))
	}
	return refusal
}
