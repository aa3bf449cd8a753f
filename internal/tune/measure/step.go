package measure

import (
	"cmp"
	"context"
	"errors"
	"math"
	"time"

	"github.com/convtune/convtune/internal/worker/protocol"
	"github.com/convtune/convtune/profile"
)

const (
	// Short runs are repeated to fill a batch, which dwarfs the clock's
	// resolution and the cost of asking for it.
	usualBatch = 700 * time.Microsecond
	// overlappingBatch dwarfs the delay between the starts of concurrent instances.
	overlappingBatch = 10 * time.Millisecond
	maxBatchRuns     = 10000
)

// step gives a candidate that is still running its part in a round. Round 0
// checks and warms it, and each later round times it once.
func (t *trial) step(ctx context.Context, c *candidate, round int) error {
	if !c.running() {
		return nil
	}
	t.pauseOthers(c.supervisor)
	err := t.ready(ctx, c)
	if err == nil && round > 0 {
		err = t.time(ctx, c)
	}
	var f *fault
	if !errors.As(err, &f) {
		if err != nil {
			c.supervisor.stop()
		}
		return err
	}
	if f.status != profile.Unsupported {
		shapes := c.supervisor.shapes
		c.supervisor.stop()
		if f.status == profile.Crashed && t.pool.plan.shortOfMemory() {
			f.cause = underLimit + f.cause
		}
		if t.needsConfirming(ctx, c, f, shapes) {
			c.isolate(f)
			return t.step(ctx, c, round)
		}
		t.pool.statistics.noteFailure(c.result.Backend, f.status)
	}
	c.result.Status, c.result.Note = f.status, f.cause
	return nil
}

// needsConfirming reports whether a fault should count only if it recurs in a
// process of its own. It may pass, or another backend or an earlier shape may have
// corrupted the process. A fault that the backend is known for is not worth the
// time, unless the process died: a backend that overruns its buffers dies late.
func (t *trial) needsConfirming(ctx context.Context, c *candidate, f *fault, shapes map[string]int) bool {
	if before, _ := t.known.Of(c.result.Backend); c.isolated || before.Status == f.status {
		return false
	}
	shared, reused := len(shapes) > 1, shapes[c.result.Backend] > 1
	if t.pool.statistics.hasFailed(c.result.Backend, f.status) {
		return reused && f.died()
	}
	if deadline, limited := ctx.Deadline(); limited && f.status == profile.Hung {
		return time.Until(deadline) > 2*t.pool.usualTimeout(t.shape, protocol.Request{}) // or the whole shape would be lost
	}
	return shared || reused || f.transient()
}

// pauseOthers freezes the instance's other workers, because thread pools spin for a
// while after their work, on the cores that sup is about to need.
func (t *trial) pauseOthers(sup *supervisor) {
	if t.pool.plan.Settings.Threads > 1 {
		for _, other := range t.instance.supervisors {
			other.setPaused(other != sup)
		}
	}
}

// ready brings the candidate's process, which may have been restarted, to where
// the candidate is prepared, checked and warm.
func (t *trial) ready(ctx context.Context, c *candidate) error {
	if err := t.load(ctx, c.supervisor); err != nil || c.supervisor.prepared[c.result.Backend] {
		return err
	}
	c.supervisor.prepared[c.result.Backend] = true
	c.supervisor.shapes[c.result.Backend]++
	if _, err := t.prepare(ctx, c); err != nil {
		return err
	}
	err := t.check(ctx, c)
	for start, i := t.pool.clock.Now(), 1; err == nil && i < t.effort.Warmup && t.pool.clock.Since(start) < t.effort.Limit; i++ {
		_, err = t.execute(ctx, c, protocol.Request{Count: 1})
	}
	return err
}

// check runs the candidate once, and has its result compared with the true one.
func (t *trial) check(ctx context.Context, c *candidate) error {
	if t.probe == nil {
		reply, err := t.execute(ctx, c, protocol.Request{Count: 1, Check: true})
		c.result.Error = reply.RelativeError
		return err
	}
	reply, err := t.execute(ctx, c, protocol.Request{Count: 1, Sample: t.probe.indices})
	if err == nil {
		c.result.Error, err = t.probe.check(reply.Values)
	}
	return err
}

func (t *trial) load(ctx context.Context, sup *supervisor) error {
	if sup.loaded == t {
		return nil
	}
	if sup.process == nil {
		if _, err := sup.start(ctx); err != nil {
			return err
		}
	}
	sup.loaded, sup.prepared = t, map[string]bool{}
	request := protocol.Request{Op: protocol.Load, Shape: protocol.FromShape(t.shape), Seed: tensorSeed}
	if t.probe == nil {
		request.Values = t.shape.Values()
	}
	reply, err := t.call(ctx, sup, request)
	if err != nil {
		sup.loaded = nil
	} else if backend, _ := profile.SplitName(reply.Default); validName.MatchString(backend) {
		t.defaultBackend = cmp.Or(t.defaultBackend, reply.Default)
	}
	return err
}

// time adds one timing to the candidate's.
func (t *trial) time(ctx context.Context, c *candidate) error {
	count, setup := int(min(math.Ceil(float64(t.batch)/c.fastestRun), maxBatchRuns)), 0.0
	if t.pool.plan.Settings.IncludeSetup {
		var err error
		if setup, err = t.prepare(ctx, c); err != nil {
			return err
		}
		count = 1
	}
	reply, err := t.execute(ctx, c, protocol.Request{Count: count})
	if err != nil {
		return err
	}
	// A clock can be too coarse for one short run, but no run takes no time.
	c.add(setup + max(*reply.NS/float64(count), 1))
	if reply.CPUNS > 0 {
		use := threadUseOf(reply, t.pool.plan.Settings.Threads)
		c.threads.add(use)
		t.pool.statistics.noteTiming(c.result.Backend, *reply.NS, use)
	}
	return nil
}

func (t *trial) prepare(ctx context.Context, c *candidate) (ns float64, err error) {
	_, params := profile.SplitName(c.result.Backend)
	reply, err := t.call(ctx, c.supervisor, protocol.Request{Op: protocol.Prepare, Backend: c.result.Backend, Params: params})
	if err != nil {
		return 0, err
	}
	c.setups, c.result.ScratchBytes = append(c.setups, *reply.NS), max(reply.ScratchBytes, c.result.ScratchBytes)
	return *reply.NS, nil
}

func (t *trial) execute(ctx context.Context, c *candidate, run protocol.Request) (protocol.Reply, error) {
	run.Op, run.Backend = protocol.Run, c.result.Backend
	reply, err := t.call(ctx, c.supervisor, run)
	if err == nil {
		ns := max(*reply.NS/float64(run.Count), 1)
		c.fastestRun = min(cmp.Or(c.fastestRun, ns), ns)
	}
	return reply, err
}

// call repeats a request whose time includes a suspension, of this process or of the worker alone.
func (t *trial) call(ctx context.Context, sup *supervisor, request protocol.Request) (protocol.Reply, error) {
	const maxTries = 10 // a process may be stopped more often than a long run takes
	for try := 1; ; try++ {
		suspended := t.pool.clock.Suspended()
		reply, err := sup.process.call(ctx, request, t.pool.timeout(t.shape, request))
		if t.pool.plan.onDevice() { // a worker that waits for it is off the CPU, and a driver has threads of its own
			reply.CPUNS = 0
		}
		if err != nil || reply.NS == nil {
			return reply, err
		}
		if disturbed := t.pool.clock.Suspended() > suspended || try == 1 && stalled(reply); !disturbed || try == maxTries {
			t.pool.statistics.backendNS.Add(int64(*reply.NS))
			return reply, nil
		}
	}
}

// stalled reports whether a run spent most of its time, and longer than a
// scheduler's time slice, off the CPU.
func stalled(reply protocol.Reply) bool {
	const minStall = float64(100 * time.Millisecond)
	return reply.CPUNS > 0 && *reply.NS-reply.CPUNS > max(minStall, 2*reply.CPUNS)
}
