package measure

import (
	"cmp"
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/profile"
)

// Effort says how carefully a shape is measured. The zero value suits fuzzed
// shapes, where many rough answers teach more than a few exact ones.
type Effort struct {
	// Full gives every backend a median, from the same rounds. Otherwise a
	// clearly slower one is stopped early, and has only a lower bound.
	Full bool
	// EachBackend finds and times every backend's fastest configuration, however far behind it is.
	EachBackend bool
	// Warmup is the number of untimed runs. There is always one, which is checked.
	Warmup int
	// MinRuns is the number of timings before a winner is named, 3 by default.
	// A close trial gets up to three times as many.
	MinRuns int
	// Limit ends the timing of a shape early, after a whole round. The default is 2 s.
	Limit time.Duration

	// Only names the backends and configurations to time. Empty means all.
	Only []string

	search bool // the configurations, whether or not that is due
}

func (e Effort) withDefaults() Effort {
	e.MinRuns, e.Limit = cmp.Or(e.MinRuns, 3), cmp.Or(e.Limit, 2*time.Second)
	return e
}

const (
	tieMargin   = 1.01 // a difference too small to be worth more timings
	cutoffRatio = 2    // a backend whose best timing is this far behind the leader is stopped early
)

// trial is the measuring of one shape on one instance. This file decides who runs
// and for how long; step.go holds the requests to the workers.
type trial struct {
	pool     *Pool
	instance *instance
	shape    profile.Shape
	effort   Effort
	batch    time.Duration
	excess   string         // why the shape is too large, if it is
	known    profile.Sample // what earlier runs found

	candidates     []*candidate
	probe          *probe    // nil if the workers check their own results
	defaultBackend string    // the first default that a worker named
	timingFrom     time.Time // when the warm-up ended
}

func (p *Pool) newTrial(in *instance, s profile.Shape, e Effort) *trial {
	t := &trial{pool: p, instance: in, shape: s, effort: e.withDefaults(), batch: usualBatch}
	t.excess = p.TooLarge(s)
	if c, isConv := s.(conv.Shape); isConv && t.excess == "" {
		t.probe = newProbe(c, p.plan.Settings)
	}
	return t
}

// enterAll enters the backends and configurations that are to be timed. A
// backend with parameters brings those on the shortlist, and any that a search finds.
func (t *trial) enterAll(ctx context.Context) error {
	only := t.effort.Only
	members, searchDue := t.pool.shortlist.next(t.pool)
	var searched []backend
	for _, b := range t.pool.backends {
		before, whole := len(t.candidates), len(only) == 0 || slices.Contains(only, b.Name)
		names := only
		if whole {
			names = slices.Concat(only, profile.Profile{Backends: members}.BackendNames(), []string{b.Name})
		}
		for _, name := range names {
			if c, ok := b.Configuration(name); ok && profile.Allows(c.Rule, t.shape) && !t.has(c.Name) {
				t.enter(c, b.worker)
			}
		}
		if !whole || !b.hasParams() || !b.Supports(t.shape) {
			continue
		}
		if len(t.candidates) == before {
			t.enter(t.pool.representative(b, t.shape), b.worker)
		}
		if t.excess == "" && (searchDue || t.effort.search) {
			searched = append(searched, b)
		}
	}
	if searched == nil {
		return nil
	}
	return t.search(ctx, searched)
}

func (t *trial) has(name string) bool {
	return slices.ContainsFunc(t.candidates, func(c *candidate) bool { return c.backend.Name == name })
}

func (t *trial) enter(b profile.Backend, w *worker) *candidate {
	c := &candidate{backend: b, supervisor: t.pool.supervisor(t.instance, w)}
	c.result = profile.Measurement{Backend: b.Name, Version: b.Version, ScratchBytes: int(max(profile.Value(b.Workspace, t.shape), 0))}
	if t.excess != "" {
		c.result.Status, c.result.Note = profile.TooLarge, t.excess
	} else if int64(c.result.ScratchBytes) > t.pool.plan.workerMemory()/2 && !t.pool.plan.onDevice() {
		c.result.Status, c.result.Note = profile.Unsupported, "its workspace is over half of a worker's memory"
	}
	t.candidates = append(t.candidates, c)
	return c
}

// finish hands the instance back.
func (t *trial) finish() {
	for _, c := range t.candidates {
		if c.died && c.result.Status != profile.Crashed && len(c.times) > 0 {
			t.pool.statistics.noteCorruption(c.result.Backend)
		}
		// Runtimes keep what they allocate, which would count against later shapes.
		if c.isolated || c.supervisor.loaded == t && t.pool.op.Bytes(t.shape) > t.pool.plan.workerMemory()/8 {
			c.supervisor.stop()
		}
	}
	t.pool.idle <- t.instance
}

// run lets the candidates take turns, so that drift in the machine's speed
// touches them all alike, until the outcome is known.
func (t *trial) run(ctx context.Context) error {
	for round := 0; t.undecided(round); round++ {
		for i := range t.candidates {
			// Rotate, so that none always finds the caches as the same candidate left them.
			if err := t.step(ctx, t.candidates[(i+round)%len(t.candidates)], round); err != nil {
				return err
			}
		}
		if round == 0 {
			if err := t.enterDefault(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

// enterDefault adds the configuration that the default rule picks, which is known once the shape is loaded.
func (t *trial) enterDefault(ctx context.Context) error {
	for _, b := range filter(t.pool.backends, backend.hasParams) {
		if c, ok := b.Configuration(t.defaultBackend); ok && profile.Allows(c.Rule, t.shape) {
			if t.defaultBackend = c.Name; !t.has(c.Name) && len(t.known.Measurements) == 0 {
				return t.step(ctx, t.enter(c, b.worker), 0)
			}
		}
	}
	return nil
}

// runTogether runs trials in step, for as long as any of them is undecided.
func runTogether(ctx context.Context, trials []*trial) error {
	for round := 0; ; round++ {
		open := false
		for _, t := range trials {
			open = t.undecided(round) || open // each must see every round
		}
		if !open {
			return nil
		}
		for i := range trials[0].candidates {
			var group errgroup.Group
			for _, t := range trials {
				group.Go(func() error { return t.step(ctx, t.candidates[i], round) })
			}
			if err := group.Wait(); err != nil {
				return err
			}
		}
	}
}

// undecided retires the candidates whose place is known, and reports whether
// the given round is needed.
func (t *trial) undecided(round int) bool {
	running := filter(t.candidates, (*candidate).running)
	if round == 1 {
		t.timingFrom = t.pool.clock.Now()
		t.stopSlowBackends(running)
	}
	if round <= 1 || len(running) == 0 {
		return len(running) > 0
	}
	if round > 3*t.effort.MinRuns || t.pool.clock.Since(t.timingFrom) > t.effort.Limit {
		return false
	}
	leader := slices.MinFunc(running, byMedian)
	open := len(leader.times) < t.effort.MinRuns
	for _, c := range running {
		switch n := len(c.times); {
		case c == leader:
		case t.mayStopEarly(c) && t.effort.MinRuns/3 <= n && n < t.effort.MinRuns && c.times[0] > cutoffRatio*leader.median():
			c.result.Status = profile.LowerBound
		case n < t.effort.MinRuns || !c.settledAgainst(leader):
			open = true
		case !t.effort.Full:
			c.result.Status = profile.OK
		}
	}
	return open
}

// mayStopEarly spares the default rule's choice, to show what that loses.
func (t *trial) mayStopEarly(c *candidate) bool {
	return !t.effort.Full && c.result.Backend != t.defaultBackend
}

// stopSlowBackends stops those early whose warm-up alone shows them too slow. Cold
// pages and code generation explain at most half of a run that takes so long.
func (t *trial) stopSlowBackends(running []*candidate) {
	const longRun = float64(time.Second)
	if t.pool.plan.Settings.IncludeSetup {
		return // a quicker candidate may lose it all in set-up
	}
	for _, c := range running {
		bound := c.fastestRun / 2
		beaten := slices.ContainsFunc(running, func(candidate *candidate) bool { return bound > cutoffRatio*candidate.fastestRun })
		if beaten && c.fastestRun > longRun && t.mayStopEarly(c) {
			c.add(bound)
			c.result.Status = profile.LowerBound
		}
	}
}

func (t *trial) sample() profile.Sample {
	sample := profile.Sample{At: time.Now().UTC()}.For(t.shape)
	for _, c := range t.candidates {
		sample.Measurements = append(sample.Measurements, c.measurement())
	}
	// It need not have been in this trial, which may time only some of the backends.
	if slices.ContainsFunc(t.pool.backends, func(b backend) bool { return b.Has(t.defaultBackend) && b.Supports(t.shape) }) {
		sample.Default = t.defaultBackend
	}
	return sample
}
