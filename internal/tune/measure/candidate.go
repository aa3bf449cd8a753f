package measure

import (
	"cmp"
	"slices"

	"gonum.org/v1/gonum/stat"

	"github.com/convtune/convtune/internal/decide/stats"
	"github.com/convtune/convtune/profile"
)

// candidate is one backend's part in a trial.
type candidate struct {
	backend    profile.Backend
	supervisor *supervisor
	isolated   bool                // it was started afresh, and its process ends with the trial
	died       bool                // which is why it was isolated
	result     profile.Measurement // without a status while it is running

	times      []float64 // nanoseconds, sorted
	latest     float64   // of those
	setups     []float64
	fastestRun float64 // warm-up included and set-up not
	threads    threadUse
}

func (c *candidate) running() bool { return c.result.Status == "" }

// isolate starts the candidate afresh after a fault, in a process of its own. If
// there is no memory for one more, it only goes first in a new shared one.
func (c *candidate) isolate(f *fault) {
	sup := c.supervisor
	if !sup.plan.shortOfMemory() {
		sup = &supervisor{worker: sup.worker, cpus: sup.cpus, plan: sup.plan, clock: sup.clock}
	}
	*c = candidate{backend: c.backend, supervisor: sup, isolated: true, died: f.died(), result: c.result}
}

func (c *candidate) add(ns float64) {
	i, _ := slices.BinarySearch(c.times, ns)
	c.times, c.latest = slices.Insert(c.times, i, ns), ns
}

func (c *candidate) median() float64 { return stats.Median(c.times) }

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
	m.Runs, m.SetupUS = len(c.times), stats.Median(c.setups)/1e3
	if c.threads.excessive() {
		m.Note = "used more threads than it was given"
	}
	return m
}
