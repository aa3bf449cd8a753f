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
	// clearly slower one is cut short, and has only a lower bound.
	Full bool
	// Warmup is the number of untimed runs. There is always one, which is checked.
	Warmup int
	// MinRuns is the number of timings before a winner is named, 3 by default.
	// A close race gets up to three times as many.
	MinRuns int
	// Limit ends the timing of a shape early, after a whole round. The default is 2 s.
	Limit time.Duration
}

func (e Effort) withDefaults() Effort {
	e.MinRuns, e.Limit = cmp.Or(e.MinRuns, 3), cmp.Or(e.Limit, 2*time.Second)
	return e
}

const (
	tieMargin   = 1.01 // a difference too small to be worth more timings
	cutoffRatio = 2    // a backend whose best timing is this far behind the leader is cut short
)

// race is the measuring of one shape on one instance. This file decides who runs
// and for how long; turn.go holds the requests to the workers.
type race struct {
	pool     *Pool
	instance *instance
	shape    conv.Shape
	effort   Effort
	batch    time.Duration
	excess   string         // why the shape is too large, if it is
	known    profile.Sample // what earlier runs found

	candidates     []*candidate
	probe          *probe
	defaultBackend string    // the first default that a worker named
	timingFrom     time.Time // when the warm-up ended
}

func (p *Pool) newRace(in *instance, s conv.Shape, only []string, e Effort) *race {
	r := &race{pool: p, instance: in, shape: s, effort: e.withDefaults(), batch: usualBatch}
	if r.excess = p.TooLarge(s); r.excess == "" {
		r.probe = newProbe(s, p.config.Settings)
	}
	for _, b := range p.backends {
		if b.Rule.Allows(s) && (len(only) == 0 || slices.Contains(only, b.Name)) {
			r.enter(b.Backend, b.worker)
		}
	}
	return r
}

func (r *race) enter(b profile.Backend, w *worker) *candidate {
	c := &candidate{supervisor: r.pool.supervisor(r.instance, w), result: profile.Measurement{Backend: b.Name, Version: b.Version}}
	if r.excess != "" {
		c.result.Status, c.result.Note = profile.TooLarge, r.excess
	}
	r.candidates = append(r.candidates, c)
	return c
}

// finish hands the instance back.
func (r *race) finish() {
	for _, c := range r.candidates {
		if c.died && c.result.Status != profile.Crashed && len(c.times) > 0 {
			r.pool.statistics.noteCorruption(c.result.Backend)
		}
		// Runtimes keep what they allocate, which would count against later shapes.
		if c.isolated || c.supervisor.loaded == r && tensorBytes(r.shape) > r.pool.config.workerMemory()/8 {
			c.supervisor.stop()
		}
	}
	r.pool.idle <- r.instance
}

// run lets the candidates take turns, so that drift in the machine's speed
// touches them all alike, until the outcome is known.
func (r *race) run(ctx context.Context) error {
	for round := 0; r.undecided(round); round++ {
		for i := range r.candidates {
			// Rotate, so that none always finds the caches as the same rival left them.
			if err := r.turn(ctx, r.candidates[(i+round)%len(r.candidates)], round); err != nil {
				return err
			}
		}
	}
	return nil
}

// runTogether runs races in step, for as long as any of them is undecided.
func runTogether(ctx context.Context, races []*race) error {
	for round := 0; ; round++ {
		open := false
		for _, r := range races {
			open = r.undecided(round) || open // each must see every round
		}
		if !open {
			return nil
		}
		for i := range races[0].candidates {
			var group errgroup.Group
			for _, r := range races {
				group.Go(func() error { return r.turn(ctx, r.candidates[i], round) })
			}
			if err := group.Wait(); err != nil {
				return err
			}
		}
	}
}

// undecided retires the candidates whose place is known, and reports whether
// the given round is needed.
func (r *race) undecided(round int) bool {
	running := filter(r.candidates, (*candidate).running)
	if round == 1 {
		r.timingFrom = r.pool.clock.Now()
		r.cutSlowBackends(running)
	}
	if round <= 1 || len(running) == 0 {
		return len(running) > 0
	}
	if round > 3*r.effort.MinRuns || r.pool.clock.Since(r.timingFrom) > r.effort.Limit {
		return false
	}
	leader := slices.MinFunc(running, func(a, b *candidate) int { return cmp.Compare(a.median(), b.median()) })
	open := len(leader.times) < r.effort.MinRuns
	for _, c := range running {
		switch n := len(c.times); {
		case c == leader:
		case r.mayCut(c) && r.effort.MinRuns/3 <= n && n < r.effort.MinRuns && c.times[0] > cutoffRatio*leader.median():
			c.result.Status = profile.LowerBound
		case n < r.effort.MinRuns || !c.settledAgainst(leader):
			open = true
		case !r.effort.Full:
			c.result.Status = profile.OK
		}
	}
	return open
}

// mayCut spares the default rule's choice, to show what that loses.
func (r *race) mayCut(c *candidate) bool {
	return !r.effort.Full && c.result.Backend != r.defaultBackend
}

// cutSlowBackends cuts short those whose warm-up alone shows them too slow. Cold
// pages and code generation explain at most half of a run that takes so long.
func (r *race) cutSlowBackends(running []*candidate) {
	const longRun = float64(time.Second)
	if r.pool.config.Settings.IncludeSetup {
		return // a quicker rival may lose it all in set-up
	}
	for _, c := range running {
		bound := c.fastestRun / 2
		beaten := slices.ContainsFunc(running, func(rival *candidate) bool { return bound > cutoffRatio*rival.fastestRun })
		if beaten && c.fastestRun > longRun && r.mayCut(c) {
			c.add(bound)
			c.result.Status = profile.LowerBound
		}
	}
}

func (r *race) sample() profile.Sample {
	sample := profile.Sample{Shape: r.shape, At: time.Now().UTC()}
	for _, c := range r.candidates {
		sample.Measurements = append(sample.Measurements, c.measurement())
	}
	// It need not have been in this race, which may time only some of the backends.
	if slices.ContainsFunc(r.pool.backends, func(b backend) bool { return b.Name == r.defaultBackend && b.Rule.Allows(r.shape) }) {
		sample.Default = r.defaultBackend
	}
	return sample
}
