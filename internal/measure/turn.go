package measure

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/protocol"
	"github.com/convtune/convtune/profile"
)

const (
	// maxMACs is several seconds of the fastest backend, for each of many runs.
	maxMACs = 2e11

	// Short runs are repeated to fill a batch, which dwarfs the clock's
	// resolution and the cost of asking for it.
	usualBatch = 700 * time.Microsecond
	// overlappingBatch dwarfs the delay between the starts of concurrent instances.
	overlappingBatch = 10 * time.Millisecond
	maxBatchRuns     = 10000
)

func tensorBytes(s conv.Shape) int64 { return 4 * int64(s.InputLen()+s.WeightLen()+s.OutputLen()) }

// TooLarge says why s is too large to time, or returns "".
func (p *Pool) TooLarge(s conv.Shape) string {
	// The other half is for packed weights, reorders and scratch.
	if size, limit := tensorBytes(s), p.config.MaxMemory; size > limit/2 {
		return fmt.Sprintf("its tensors take %d MiB, over half of a worker's %d MiB", size>>20, limit>>20)
	}
	if s.MACs() > maxMACs {
		return fmt.Sprintf("it takes %.2g multiply-adds, over the limit of %.2g", s.MACs(), maxMACs)
	}
	return ""
}

// turn gives a candidate that is still running its part in a round. Round 0
// checks and warms it, and each later round times it once.
func (r *race) turn(ctx context.Context, c *candidate, round int) error {
	if !c.running() {
		return nil
	}
	r.pauseOthers(c.supervisor)
	err := r.ready(ctx, c)
	if err == nil && round > 0 {
		err = r.time(ctx, c)
	}
	var f *fault
	if !errors.As(err, &f) {
		if err != nil {
			c.supervisor.stop()
		}
		return err
	}
	if f.status != profile.Unsupported {
		shared := len(c.supervisor.prepared) > 1
		c.supervisor.stop()
		// Another backend may have corrupted the process or used up its memory,
		// so a first fault is retried in a process of its own. A hang takes too long to repeat.
		if shared && f.status != profile.Hung && !r.pool.statistics.hasFailed(c.result.Backend) {
			c.isolate()
			return r.turn(ctx, c, round)
		}
		r.pool.statistics.noteFailure(c.result.Backend)
	}
	c.result.Status, c.result.Note = f.status, f.cause
	return nil
}

// pauseOthers freezes the instance's other workers, because thread pools spin for a
// while after their work, on the cores that sup is about to need.
func (r *race) pauseOthers(sup *supervisor) {
	if r.pool.config.Settings.Threads > 1 {
		for _, other := range r.instance.supervisors {
			other.setPaused(other != sup)
		}
	}
}

// ready brings the candidate's process, which may have been restarted, to where
// the candidate is prepared, checked and warm.
func (r *race) ready(ctx context.Context, c *candidate) error {
	if err := r.load(ctx, c.supervisor); err != nil || c.supervisor.prepared[c.result.Backend] {
		return err
	}
	c.supervisor.prepared[c.result.Backend] = true
	if _, err := r.prepare(ctx, c); err != nil {
		return err
	}
	reply, err := r.execute(ctx, c, 1, r.probe.indices)
	if err != nil {
		return err
	}
	if c.result.Error, err = r.probe.check(reply.Values); err != nil {
		return err
	}
	for start, i := time.Now(), 1; err == nil && i < r.effort.Warmup && time.Since(start) < r.effort.Limit; i++ {
		_, err = r.execute(ctx, c, 1, nil)
	}
	return err
}

func (r *race) load(ctx context.Context, sup *supervisor) error {
	if sup.loaded == r {
		return nil
	}
	if sup.process == nil {
		if _, err := sup.start(ctx); err != nil {
			return err
		}
	}
	sup.loaded, sup.prepared = r, map[string]bool{}
	reply, err := r.call(ctx, sup, protocol.Request{Op: protocol.Load, Shape: protocol.FromShape(r.shape), Seed: tensorSeed})
	if err != nil {
		sup.loaded = nil
	} else if validName.MatchString(reply.Default) {
		r.defaultBackend = cmp.Or(r.defaultBackend, reply.Default)
	}
	return err
}

// time adds one timing to the candidate's.
func (r *race) time(ctx context.Context, c *candidate) error {
	count, setup := int(min(math.Ceil(float64(r.batch)/c.fastestRun), maxBatchRuns)), 0.0
	if r.pool.config.Settings.IncludeSetup {
		var err error
		if setup, err = r.prepare(ctx, c); err != nil {
			return err
		}
		count = 1
	}
	reply, err := r.execute(ctx, c, count, nil)
	if err != nil {
		return err
	}
	// A clock can be too coarse for one short run, but no run takes no time.
	c.add(setup + max(*reply.NS/float64(count), 1))
	if reply.CPUNS > 0 {
		use := threadUseOf(reply, r.pool.config.Settings.Threads)
		c.threads.add(use)
		r.pool.statistics.noteTiming(c.result.Backend, *reply.NS, use)
	}
	return nil
}

func (r *race) prepare(ctx context.Context, c *candidate) (ns float64, err error) {
	reply, err := r.call(ctx, c.supervisor, protocol.Request{Op: protocol.Prepare, Backend: c.result.Backend})
	if err != nil {
		return 0, err
	}
	c.setups, c.result.ScratchBytes = append(c.setups, *reply.NS), max(reply.ScratchBytes, 0)
	return *reply.NS, nil
}

func (r *race) execute(ctx context.Context, c *candidate, count int, sample []int) (protocol.Reply, error) {
	reply, err := r.call(ctx, c.supervisor, protocol.Request{Op: protocol.Run, Backend: c.result.Backend, Count: count, Sample: sample})
	if err == nil {
		ns := max(*reply.NS/float64(count), 1)
		c.fastestRun = min(cmp.Or(c.fastestRun, ns), ns)
	}
	return reply, err
}

func (r *race) call(ctx context.Context, sup *supervisor, request protocol.Request) (protocol.Reply, error) {
	reply, err := sup.process.call(ctx, request, r.pool.timeout(r.shape, request))
	if err == nil && reply.NS != nil {
		r.pool.statistics.backendNS.Add(int64(*reply.NS))
	}
	return reply, err
}
