package measure

import (
	"cmp"
	"runtime"
	"slices"
	"time"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/profile"
)

// purpose is why a shape is measured. A run serves them in this order, with
// rechecks strewn among the rest.
type purpose int

const (
	newLayer  purpose = iota // named by the user, and without current times
	renewal                  // has stale times
	oldLayer                 // named again
	discovery                // fuzzed
	recheck                  // measured a second time, only to learn the noise
)

type task struct {
	Job
	purpose purpose
	full    bool // no backend may be cut short
}

// agenda decides what a run measures next, and keeps the results.
type agenda struct {
	start, deadline time.Time
	known           int
	queue           []task
	planned         int
	explorer        *explorer // nil if the fuzzed shapes are a fixed set

	samples   []profile.Sample
	renewed   int
	unreached int
	noise     noise
}

func newAgenda(rig *Pool, plan Plan) *agenda {
	a := &agenda{start: time.Now(), deadline: plan.Deadline, known: len(plan.Known)}
	backends := rig.Backends()
	current, queued := map[conv.Shape]bool{}, map[conv.Shape]bool{}
	for _, s := range plan.Known {
		current[s.Shape] = len(Missing(s, backends)) == 0
	}
	add := func(job Job, p purpose) {
		if !queued[job.Shape] {
			queued[job.Shape] = true
			// A bound must not replace a median that compare will look back on.
			fresh, known := current[job.Shape]
			a.queue = append(a.queue, task{job, p, known && !fresh})
		}
	}

	layers := rig.cheapestFirst(plan.LayerJobs())
	for _, job := range layers {
		if !current[job.Shape] {
			add(job, newLayer)
			a.unreached++
		}
	}
	stale := filter(plan.Known, func(s profile.Sample) bool { return !current[s.Shape] })
	slices.SortStableFunc(stale, func(x, y profile.Sample) int { return cmp.Compare(y.Count, x.Count) })
	for _, s := range stale {
		add(Job{Shape: s.Shape, Network: s.Network, Count: s.Count, HeldOut: s.HeldOut, Layer: s.Count > 0}, renewal)
	}
	for _, job := range layers {
		add(job, oldLayer)
	}
	for _, job := range plan.Fuzzed {
		if !current[job.Shape] { // so an interrupted set resumes
			add(job, discovery)
		}
	}
	a.planned = len(a.queue)
	if plan.Fuzzed == nil {
		a.explorer = newExplorer(rig, plan)
	}
	return a
}

// cheapestFirst sorts jobs so that one huge layer cannot starve the others.
func (r *Pool) cheapestFirst(jobs []Job) []Job {
	cost := func(job Job) float64 {
		if r.excess(job.Shape) != "" {
			return 0 // it is only recorded as skipped
		}
		return work(job.Shape)
	}
	slices.SortStableFunc(jobs, func(x, y Job) int { return cmp.Compare(cost(x), cost(y)) })
	return jobs
}

func (a *agenda) next() (task, bool) {
	layersWait := len(a.queue) > 0 && a.queue[0].purpose == newLayer
	if !layersWait {
		if a.timeIsUp() {
			return task{}, false
		}
		if job, ok := a.noise.next(len(a.samples)); ok {
			return task{job, recheck, true}, true
		}
	}
	if len(a.queue) > 0 {
		t := a.queue[0]
		a.queue = a.queue[1:]
		return t, true
	}
	if a.explorer == nil {
		return task{}, false
	}
	job, err := a.explorer.next(a.samples)
	return task{job, discovery, false}, err == nil // the bounds may hold no more shapes
}

// end returns when measuring must end to leave time for training, or zero if
// there is no deadline. It comes earlier as the profile grows.
func (a *agenda) end() time.Time {
	if a.deadline.IsZero() {
		return time.Time{}
	}
	return a.deadline.Add(-trainingReserve(a.deadline.Sub(a.start), a.known+len(a.samples), runtime.GOMAXPROCS(0)))
}

func (a *agenda) timeIsUp() bool { return !a.deadline.IsZero() && time.Until(a.end()) <= 0 }

func (a *agenda) record(t task, s profile.Sample) {
	switch t.purpose {
	case recheck:
		a.noise.judge(s)
		return
	case newLayer:
		a.unreached--
	case renewal:
		a.renewed++
	}
	a.samples = append(a.samples, s)
	a.noise.offer(s)
}

// share returns how much of the run is over.
func (a *agenda) share() float64 {
	share := 0.0
	if !a.deadline.IsZero() {
		share = float64(time.Since(a.start)) / float64(max(a.end().Sub(a.start), 1))
	}
	if a.explorer == nil {
		share = max(share, float64(len(a.samples))/float64(max(a.planned, 1)))
	}
	return min(share, 1)
}

func (a *agenda) outcome() Outcome {
	return Outcome{
		Samples: a.samples, Renewed: a.renewed, Unreached: a.unreached, Elapsed: time.Since(a.start),
		NoiseFloor: a.noise.floor(), Rechecked: len(a.noise.regrets),
	}
}
