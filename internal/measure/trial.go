package measure

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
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

// trial is the measuring of one shape on one lane. This file holds its dealings
// with the workers; race.go decides who runs and for how long.
type trial struct {
	rig    *Pool
	lane   *lane
	shape  conv.Shape
	effort Effort
	batch  time.Duration

	candidates []*candidate
	probe      *probe
	choice     string    // the first default that a worker named
	timingFrom time.Time // when the warm-up ended
}

func (r *Pool) newTrial(l *lane, s conv.Shape, only []string, e Effort) *trial {
	t := &trial{rig: r, lane: l, shape: s, effort: e.withDefaults(), batch: usualBatch}
	excess := r.TooLarge(s)
	for _, b := range r.backends {
		if !b.Rule.Allows(s) || len(only) > 0 && !slices.Contains(only, b.Name) {
			continue
		}
		c := &candidate{host: r.host(l, b.worker), result: profile.Measurement{Backend: b.Name, Version: b.Version}}
		if excess != "" {
			c.result.Status, c.result.Note = profile.TooLarge, excess
		}
		t.candidates = append(t.candidates, c)
	}
	if excess == "" {
		t.probe = newProbe(s, r.config.Settings.Layout)
	}
	return t
}

func tensorBytes(s conv.Shape) int64 { return 4 * int64(s.InputLen()+s.WeightLen()+s.OutputLen()) }

// TooLarge says why s is too large to time, or returns "".
func (r *Pool) TooLarge(s conv.Shape) string {
	// The other half is for packed weights, reorders and scratch.
	if size, limit := tensorBytes(s), r.config.MaxMemory; size > limit/2 {
		return fmt.Sprintf("its tensors take %d MiB, over half of a worker's %d MiB", size>>20, limit>>20)
	}
	if s.MACs() > maxMACs {
		return fmt.Sprintf("it takes %.2g multiply-adds, over the limit of %.2g", s.MACs(), maxMACs)
	}
	return ""
}

// finish hands the lane back.
func (t *trial) finish() {
	for _, c := range t.candidates {
		// Runtimes keep what they allocate, which would count against later shapes.
		if c.isolated || c.host.loaded == t && tensorBytes(t.shape) > t.rig.config.MaxMemory/8 {
			c.host.stop()
		}
	}
	t.rig.idle <- t.lane
}

// turn gives a candidate that is still running its part in a round. Round 0
// checks and warms it, and each later round times it once.
func (t *trial) turn(ctx context.Context, c *candidate, round int) error {
	if !c.running() {
		return nil
	}
	t.focus(c.host)
	err := t.ready(ctx, c)
	if err == nil && round > 0 {
		err = t.time(ctx, c)
	}
	var f *fault
	if !errors.As(err, &f) {
		if err != nil {
			c.host.stop()
		}
		return err
	}
	if f.status != profile.Unsupported {
		shared := len(c.host.prepared) > 1
		c.host.stop()
		// Another backend may have corrupted the process or used up its memory,
		// so a first offender gets one to itself. A hang is too dear to repeat.
		if shared && f.status != profile.Hung && !t.rig.health.hasFailed(c.result.Backend) {
			c.isolate()
			return t.turn(ctx, c, round)
		}
		t.rig.health.noteFailure(c.result.Backend)
	}
	c.result.Status, c.result.Note = f.status, f.cause
	return nil
}

// focus freezes the lane's other workers, because thread pools spin for a
// while after their work, on the cores that h is about to need.
func (t *trial) focus(h *host) {
	if t.rig.config.Settings.Threads > 1 {
		for _, other := range t.lane.hosts {
			other.setPaused(other != h)
		}
	}
}

// ready brings the candidate's process, which may have been restarted, to where
// the candidate is prepared, checked and warm.
func (t *trial) ready(ctx context.Context, c *candidate) error {
	if err := t.load(ctx, c.host); err != nil || c.host.prepared[c.result.Backend] {
		return err
	}
	c.host.prepared[c.result.Backend] = true
	if _, err := t.prepare(ctx, c); err != nil {
		return err
	}
	reply, err := t.run(ctx, c, 1, t.probe.indices)
	if err != nil {
		return err
	}
	if c.result.Error, err = t.probe.check(reply.Values); err != nil {
		return err
	}
	for start, i := time.Now(), 1; err == nil && i < t.effort.Warmup && time.Since(start) < t.effort.Limit; i++ {
		_, err = t.run(ctx, c, 1, nil)
	}
	return err
}

func (t *trial) load(ctx context.Context, h *host) error {
	if h.loaded == t {
		return nil
	}
	if h.process == nil {
		if _, err := h.start(ctx); err != nil {
			return err
		}
	}
	h.loaded, h.prepared = t, map[string]bool{}
	reply, err := t.call(ctx, h, protocol.Request{Op: protocol.Load, Shape: protocol.FromShape(t.shape), Seed: tensorSeed})
	if err != nil {
		h.loaded = nil
	} else if validName.MatchString(reply.Default) {
		t.choice = cmp.Or(t.choice, reply.Default)
	}
	return err
}

// time adds one timing to the candidate's.
func (t *trial) time(ctx context.Context, c *candidate) error {
	count, setup := int(min(math.Ceil(float64(t.batch)/c.fastestRun), maxBatchRuns)), 0.0
	if t.rig.config.Settings.IncludeSetup {
		var err error
		if setup, err = t.prepare(ctx, c); err != nil {
			return err
		}
		count = 1
	}
	reply, err := t.run(ctx, c, count, nil)
	if err != nil {
		return err
	}
	// A clock can be too coarse for one short run, but no run takes no time.
	c.add(setup + max(*reply.NS/float64(count), 1))
	if reply.CPUNS > 0 {
		use := threadUseOf(reply, t.rig.config.Settings.Threads)
		c.threads.add(use)
		t.rig.health.noteTiming(c.result.Backend, *reply.NS, use)
	}
	return nil
}

func (t *trial) prepare(ctx context.Context, c *candidate) (ns float64, err error) {
	reply, err := t.call(ctx, c.host, protocol.Request{Op: protocol.Prepare, Backend: c.result.Backend})
	if err != nil {
		return 0, err
	}
	c.setups, c.result.ScratchBytes = append(c.setups, *reply.NS), max(reply.ScratchBytes, 0)
	return *reply.NS, nil
}

func (t *trial) run(ctx context.Context, c *candidate, count int, sample []int) (protocol.Reply, error) {
	reply, err := t.call(ctx, c.host, protocol.Request{Op: protocol.Run, Backend: c.result.Backend, Count: count, Sample: sample})
	if err == nil {
		ns := max(*reply.NS/float64(count), 1)
		c.fastestRun = min(cmp.Or(c.fastestRun, ns), ns)
	}
	return reply, err
}

func (t *trial) call(ctx context.Context, h *host, request protocol.Request) (protocol.Reply, error) {
	// By default, wait for a backend hundreds of times slower than a good one.
	patience := 5*time.Second + time.Duration(10*t.shape.MACs()+20*float64(tensorBytes(t.shape)))
	reply, err := h.process.call(ctx, request, cmp.Or(t.rig.config.Timeout, patience))
	if err == nil && reply.NS != nil {
		t.rig.health.inBackends.Add(int64(*reply.NS))
	}
	return reply, err
}

func (t *trial) sample() profile.Sample {
	sample := profile.Sample{Shape: t.shape, At: time.Now().UTC()}
	for _, c := range t.candidates {
		sample.Measurements = append(sample.Measurements, c.measurement())
		if c.result.Backend == t.choice {
			sample.Default = t.choice
		}
	}
	return sample
}
