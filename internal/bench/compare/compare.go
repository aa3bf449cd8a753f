// Package compare finds what changed between two sets of timings, and leaves
// out what noise can explain.
package compare

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/convtune/convtune/internal/bench"
	"github.com/convtune/convtune/internal/decide/operator"
	"github.com/convtune/convtune/internal/decide/stats"
	"github.com/convtune/convtune/profile"
)

// Result is the difference between two runs. Each list has its largest change first.
type Result struct {
	Shapes    int     `json:"shapes"` // that both runs have
	Ties      int     `json:"ties"`   // pairs of times that differ by no more than noise
	Threshold float64 `json:"threshold"`
	// Regressions counts the failures, and the slowdowns and backends past the threshold.
	Regressions int `json:"regressions"`

	Backends  []Overall `json:"backends"`
	Failures  []Failure `json:"failures"` // had a time, and has none now
	Fixes     []Failure `json:"fixes"`    // the reverse
	Slowdowns []Change  `json:"slowdowns"`
	Speedups  []Change  `json:"speedups"`
	Winners   []Winner  `json:"winners"`
	Warnings  []string  `json:"warnings"`
	// Unconfirmed are the slowdowns past the threshold that noise could explain.
	Unconfirmed []Change `json:"unconfirmed"`
}

// Place says which layer a finding is about.
type Place struct {
	Shape   profile.Shape `json:"shape"`
	Network string        `json:"network,omitempty"`
}

// Change is a difference in one backend's time.
type Change struct {
	Place
	Backend string `json:"backend"`
	// NewBackend is the fastest configuration of a new run that does not offer the old one.
	NewBackend string  `json:"new_backend,omitempty"`
	OldUS      float64 `json:"old_us"`
	NewUS      float64 `json:"new_us"`
	Ratio      float64 `json:"ratio"` // new over old
	Noise      float64 `json:"noise"` // the largest ratio that would have been a tie
	// AtLeast says that the longer time is a lower bound, so the change may be larger.
	AtLeast    bool `json:"at_least,omitempty"`
	Regression bool `json:"regression,omitempty"`
}

// Failure is a backend that has a time for a shape in only one of the runs.
type Failure struct {
	Place
	Backend string  `json:"backend"`
	TimeUS  float64 `json:"time_us"` // in the run where it works
	Cause   string  `json:"cause"`   // in the other
}

// Winner is a shape whose fastest backend is no longer the one to pick.
type Winner struct {
	Place
	Old   string  `json:"old"`
	New   string  `json:"new"`
	OldUS float64 `json:"old_us"`
	NewUS float64 `json:"new_us"`
}

// Overall is one backend's change over all the shapes that it ran both times.
type Overall struct {
	Backend    string  `json:"backend"`
	OldVersion string  `json:"old_version,omitempty"`
	NewVersion string  `json:"new_version,omitempty"`
	Shapes     int     `json:"shapes"`
	Ratio      float64 `json:"ratio"` // geomean of new over old
	Noise      float64 `json:"noise"`
	Regression bool    `json:"regression,omitempty"`
}

// Runs compares two runs. A slowdown is a regression if its ratio exceeds both
// the noise and the threshold, which is a ratio such as 1.2.
func Runs(before, after Run, threshold float64) (*Result, error) {
	if !operator.Same(before.Operator, after.Operator) {
		return nil, fmt.Errorf("one run is of %s, and the other of %s", operator.Describe(before.Operator), operator.Describe(after.Operator))
	}
	before, after = before.grouped(), after.grouped()
	pairs, warnings := match(before, after)
	backends := sharedBackends(before, after)
	switch a, b := before.stated().Pass, after.stated().Pass; {
	case a != "" && b != "" && a != b:
		return nil, fmt.Errorf("the old run is of the %s pass and the new one of the %s pass, which are different work", a, b)
	case before.Inputs != after.Inputs:
		return nil, fmt.Errorf("the old run's inputs are %.200s and the new one's %.200s, which are different work", before.Inputs, after.Inputs)
	case len(pairs) == 0:
		return nil, errors.New("the two runs have no shape in common")
	case len(backends) == 0:
		return nil, errors.New("the two runs have no backend in common")
	}
	r, n := newResult(len(pairs), threshold, warnings), estimateNoise(pairs, backends)
	n.busy = before.wasBusy() || after.wasBusy()
	for _, backend := range backends {
		for _, p := range pairs {
			for _, results := range p.results[backend] {
				r.compareResults(p, results, n)
			}
		}
		r.summarise(pairs, before.backend(backend), after.backend(backend), n)
	}
	if after.isTable() && len(r.Failures) > 0 {
		r.Warnings = append(r.Warnings, "an empty cell counts as a failure, but a table exported from a tuned profile also has them "+
			"where a slow backend was stopped early; compare such profiles by name, or use bench")
	}
	for _, backend := range before.Backends {
		if !slices.Contains(backends, backend.Name) {
			r.addLostBackend(pairs, backend.Name)
		}
	}
	for _, p := range pairs {
		r.compareWinners(p, n)
	}
	r.sort()
	return r, nil
}

func newResult(shapes int, threshold float64, warnings []string) *Result {
	return &Result{
		Shapes: shapes, Threshold: threshold, Warnings: warnings,
		Backends: []Overall{}, Failures: []Failure{}, Fixes: []Failure{},
		Slowdowns: []Change{}, Speedups: []Change{}, Winners: []Winner{}, Unconfirmed: []Change{},
	}
}

func (r *Result) sort() {
	for _, slower := range [][]Change{r.Slowdowns, r.Unconfirmed} {
		slices.SortStableFunc(slower, func(a, b Change) int { return cmp.Compare(b.Ratio, a.Ratio) })
	}
	slices.SortStableFunc(r.Speedups, func(a, b Change) int { return cmp.Compare(a.Ratio, b.Ratio) })
	slices.SortStableFunc(r.Winners, func(a, b Winner) int { return cmp.Compare(b.NewUS/b.OldUS, a.NewUS/a.OldUS) })
}

// compareResults records what changed for one backend or configuration on one shape.
func (r *Result) compareResults(p pair, both results, n noise) {
	switch was, now := both.was, both.now; {
	case stats.HasTime(was) && stats.HasTime(now):
		// Among a search's many single timings some are far off, so they count only overall.
		if both.leads || !bench.IsRough(was) {
			r.compareTimes(p, was, now, n)
		}
	case stats.HasTime(was) && now.Status.Failed():
		r.addFailure(p.Place, was, cause(now))
	case was.Status.Failed() && stats.HasMedian(now):
		r.Fixes = append(r.Fixes, Failure{p.Place, now.Backend, now.TimeUS, cause(was)})
	}
}

// addLostBackend records a backend that the new run lacks, as when an upgrade drops it.
func (r *Result) addLostBackend(pairs []pair, backend string) {
	for _, p := range pairs {
		if was := leader(byBackend(p.before)[backend]); stats.HasTime(was) {
			r.addFailure(p.Place, was, "not in the new run")
		}
	}
}

func (r *Result) addFailure(p Place, was profile.Measurement, cause string) {
	r.Failures = append(r.Failures, Failure{p, was.Backend, was.TimeUS, cause})
	r.Regressions++
}

func (r *Result) compareTimes(p pair, was, now profile.Measurement, n noise) {
	shorter, longer := was, now
	if now.TimeUS < was.TimeUS {
		shorter, longer = now, was
	}
	if shorter.Status == profile.LowerBound {
		return // its true time could be on either side
	}
	c := Change{
		Place: p.Place, Backend: was.Backend, OldUS: was.TimeUS, NewUS: now.TimeUS, Ratio: now.TimeUS / was.TimeUS,
		Noise: math.Exp(n.tolerance(was, now)), AtLeast: longer.Status == profile.LowerBound,
	}
	r.add(c.to(now.Backend), n.isTie(was, now))
}

// to names the configuration that has the new time, if that is another.
func (c Change) to(backend string) Change {
	if backend != c.Backend {
		c.NewBackend = backend
	}
	return c
}

// add records a pair of times, whose difference may be within the noise.
func (r *Result) add(c Change, withinNoise bool) {
	switch {
	case withinNoise && c.Ratio > r.Threshold && c.NewUS-c.OldUS > resolutionUS:
		r.Unconfirmed = append(r.Unconfirmed, c)
	case withinNoise:
		r.Ties++
	case c.Ratio < 1:
		r.Speedups = append(r.Speedups, c)
	default:
		c.Regression = r.countRegression(c.Ratio)
		r.Slowdowns = append(r.Slowdowns, c)
	}
}

// countRegression counts a real slowdown as a regression if it passes the threshold.
func (r *Result) countRegression(ratio float64) bool {
	if ratio <= r.Threshold {
		return false
	}
	r.Regressions++
	return true
}

// summarise catches a slowdown that is lost in each layer's noise but shared by all.
func (r *Result) summarise(pairs []pair, was, now profile.Backend, n noise) {
	var count, sum, variance float64
	for _, p := range pairs {
		timed := p.medians(was.Name)
		for _, both := range timed { // a shape's configurations share its weight
			sum += logRatio(both.was, both.now) / float64(len(timed))
			variance += math.Pow(n.tolerance(both.was, both.now)/float64(len(timed)), 2)
		}
		count += min(float64(len(timed)), 1)
	}
	if count == 0 {
		return
	}
	o := newOverall(was, now, count, sum, variance)
	if n.busy { // which slows all layers alike, so their number is no help
		o.Noise = max(o.Noise, math.Exp(busyNoise))
	}
	o.Regression = count > 1 && o.Ratio > o.Noise && r.countRegression(o.Ratio)
	r.Backends = append(r.Backends, o)
}

// newOverall takes the sum of the layers' differences, and of the squares of their noise.
func newOverall(was, now profile.Backend, count, sum, variance float64) Overall {
	return Overall{
		Backend: was.Name, OldVersion: was.Version, NewVersion: now.Version, Shapes: int(count),
		Ratio: math.Exp(sum / count), Noise: math.Exp(max(math.Sqrt(variance)/count, minNoise)),
	}
}

// compareWinners reports a new winner only if staying with the old one would now
// cost more than noise.
func (r *Result) compareWinners(p pair, n noise) {
	was, hadWinner := p.before.Best()
	now, hasWinner := p.after.Best()
	if !hadWinner || !hasWinner || was.Backend == now.Backend {
		return
	}
	if next := p.successor(was.Backend); next.Status.Failed() || stats.HasTime(next) && logRatio(now, next) > n.tolerance(now, next) {
		r.Winners = append(r.Winners, Winner{p.Place, was.Backend, now.Backend, was.TimeUS, now.TimeUS})
	}
}

func cause(m profile.Measurement) string {
	text := string(m.Status)
	if m.Note != "" {
		text += ": " + m.Note
	}
	return text
}
