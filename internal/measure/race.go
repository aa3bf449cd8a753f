package measure

import (
	"cmp"
	"context"
	"slices"
	"time"

	"gonum.org/v1/gonum/stat"

	"github.com/convtune/convtune/profile"
)

// Effort says how carefully a shape is measured. The zero value suits fuzzed
// shapes, where many rough answers teach more than a few exact ones.
type Effort struct {
	// Full gives every backend a median, from the same rounds. Otherwise a
	// hopeless one is cut short, and has only a lower bound.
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
	tieMargin = 1.01 // a difference too small to be worth more timings
	hopeless  = 2    // a backend whose best timing is this far behind the leader is cut short
)

// race lets the candidates take turns, so that drift in the machine's speed
// touches them all alike, until the outcome is known.
func (t *trial) race(ctx context.Context) error {
	for round := 0; t.undecided(round); round++ {
		for i := range t.candidates {
			// Rotate, so that none always finds the caches as the same rival left them.
			if err := t.turn(ctx, t.candidates[(i+round)%len(t.candidates)], round); err != nil {
				return err
			}
		}
	}
	return nil
}

// undecided retires the candidates whose place is known, and reports whether
// the given round is needed.
func (t *trial) undecided(round int) bool {
	running := filter(t.candidates, (*candidate).running)
	if round == 1 {
		t.timingFrom = time.Now()
		t.dropCrawlers(running)
	}
	if round <= 1 || len(running) == 0 {
		return len(running) > 0
	}
	if round > 3*t.effort.MinRuns || time.Since(t.timingFrom) > t.effort.Limit {
		return false
	}
	leader := slices.MinFunc(running, func(a, b *candidate) int { return cmp.Compare(a.median(), b.median()) })
	open := len(leader.times) < t.effort.MinRuns
	for _, c := range running {
		switch n := len(c.times); {
		case c == leader:
		case t.mayCut(c) && t.effort.MinRuns/3 <= n && n < t.effort.MinRuns && c.times[0] > hopeless*leader.median():
			c.result.Status = profile.LowerBound
		case n < t.effort.MinRuns || !c.settledAgainst(leader):
			open = true
		case !t.effort.Full:
			c.result.Status = profile.OK
		}
	}
	return open
}

// mayCut spares the library's own choice, to show what that loses.
func (t *trial) mayCut(c *candidate) bool { return !t.effort.Full && c.result.Backend != t.choice }

// dropCrawlers cuts short those whose warm-up alone shows them hopeless. Cold
// pages and code generation explain at most half of a run that takes so long.
func (t *trial) dropCrawlers(running []*candidate) {
	const longRun = float64(time.Second)
	if t.rig.config.Settings.IncludeSetup {
		return // a quicker rival may lose it all in set-up
	}
	for _, c := range running {
		bound := c.fastestRun / 2
		outrun := slices.ContainsFunc(running, func(rival *candidate) bool { return bound > hopeless*rival.fastestRun })
		if outrun && c.fastestRun > longRun && t.mayCut(c) {
			c.add(bound)
			c.result.Status = profile.LowerBound
		}
	}
}

// candidate is one backend's part in a trial.
type candidate struct {
	host     *host
	isolated bool                // host is the candidate's own, for this trial
	result   profile.Measurement // without a status while it is running

	times      []float64 // nanoseconds, sorted
	setups     []float64
	fastestRun float64 // warm-up included and set-up not
	threads    threadUse
}

func (c *candidate) running() bool { return c.result.Status == "" }

// isolate starts the candidate afresh, in a process of its own.
func (c *candidate) isolate() {
	own := &host{worker: c.host.worker, cpus: c.host.cpus, config: c.host.config}
	*c = candidate{host: own, isolated: true, result: c.result}
}

func (c *candidate) add(ns float64) {
	i, _ := slices.BinarySearch(c.times, ns)
	c.times = slices.Insert(c.times, i, ns)
}

func (c *candidate) median() float64 { return median(c.times) }

func (c *candidate) quantile(p float64) float64 {
	return stat.Quantile(p, stat.Empirical, c.times, nil)
}

// settledAgainst reports whether c is clearly behind the leader, or tied with it.
func (c *candidate) settledAgainst(leader *candidate) bool {
	behind := c.quantile(0.25) > leader.quantile(0.75)
	tied := max(c.quantile(0.75), leader.quantile(0.75)) <= tieMargin*min(c.quantile(0.25), leader.quantile(0.25))
	return behind || tied
}

func (c *candidate) measurement() profile.Measurement {
	m := c.result
	switch m.Status = cmp.Or(m.Status, profile.OK); m.Status {
	case profile.OK:
		m.TimeUS, m.SpreadUS = c.median()/1e3, (c.quantile(0.75)-c.quantile(0.25))/1e3
	case profile.LowerBound:
		m.TimeUS = c.times[0] / 1e3
	default:
		return m
	}
	m.Runs, m.SetupUS = len(c.times), median(slices.Sorted(slices.Values(c.setups)))/1e3
	if c.threads.excessive() {
		m.Note = "used more threads than it was given"
	}
	return m
}

func median(sorted []float64) float64 {
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}
