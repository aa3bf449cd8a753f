package tuner

import (
	"cmp"
	"runtime"
	"slices"
	"time"

	"github.com/convtune/convtune/internal/cpu/machine"
	"github.com/convtune/convtune/internal/decide/operator"
	"github.com/convtune/convtune/internal/tune/measure"
	"github.com/convtune/convtune/model/train"
	"github.com/convtune/convtune/profile"
)

// purpose is why a shape is measured. A run serves them in this order, with
// rechecks in between.
type purpose int

const (
	newLayer purpose = iota // named by the user, and not complete
	renewal                 // stored, but not complete
	oldLayer                // complete, but named again
	retry                   // stored with a failure that may have passed
	newShape                // fuzzed
	recheck                 // measured a second time, only to learn the noise
)

type task struct {
	measure.Job
	purpose purpose
	known   profile.Sample // the stored sample that the job completes, if any
}

// scheduler decides what a run measures next, and keeps the results.
type scheduler struct {
	clock     *machine.Clock
	start     time.Time
	limited   bool // by the budget
	budget    time.Duration
	startup   time.Duration // spent before start
	retryLeft time.Duration // of the allowance
	known     int           // shapes in the profile at the start
	queue     []task
	planned   int
	sampler   *activeSampler // nil unless the worklist fills its time

	samples   []profile.Sample
	renewed   int
	unreached int
	noise     noise
	exhausted error // the sampler's
}

func newScheduler(pool workerPool, p worklist, clock *machine.Clock, startup time.Duration) *scheduler {
	s := &scheduler{clock: clock, start: clock.Now(), startup: startup, known: len(p.known)}
	if s.limited = !p.deadline.IsZero(); s.limited {
		s.budget = max(clock.Until(p.deadline), 0)
	}
	s.retryLeft = retryAllowance(s.budget)
	backends := pool.Backends()
	known, queued := map[profile.Shape]profile.Sample{}, map[profile.Shape]bool{}
	for _, sample := range p.known {
		known[sample.Key()] = sample
	}
	add := func(t task) {
		if !queued[t.Shape] {
			queued[t.Shape], s.queue = true, append(s.queue, t)
		}
	}
	// enqueue narrows a job on a stored shape to what that lacks.
	enqueue := func(job measure.Job, why purpose) {
		sample, stored := known[job.Shape]
		if stored && why != oldLayer {
			if job.Backends = measure.Missing(sample, backends); len(job.Backends) == 0 {
				return
			}
		}
		add(task{Job: job, purpose: why, known: sample})
	}

	layers := cheapestFirst(pool, p.shapes.LayerJobs())
	for _, job := range layers {
		enqueue(job, newLayer)
	}
	s.unreached = len(s.queue)
	commonFirst := func(a, b profile.Sample) int { return cmp.Compare(b.Count, a.Count) }
	for _, sample := range slices.SortedStableFunc(slices.Values(p.known), commonFirst) {
		enqueue(measure.JobFor(sample), renewal)
	}
	if p.repeatLayers {
		for _, job := range layers {
			// Less memory than before must not cost a layer its times.
			if _, timed := known[job.Shape].Best(); !timed || pool.TooLarge(job.Shape) == "" {
				enqueue(job, oldLayer)
			}
		}
	}
	for _, t := range retryTasks(pool, p.known) {
		add(t)
	}
	for _, job := range p.jobs {
		enqueue(job, newShape)
	}
	s.planned = len(s.queue)
	return s
}

// cheapestFirst sorts jobs so that one huge layer cannot starve the others.
func cheapestFirst(pool workerPool, jobs []measure.Job) []measure.Job {
	op := operator.For(pool.Operator())
	cost := func(job measure.Job) float64 {
		if pool.TooLarge(job.Shape) != "" {
			return 0 // it is only recorded as skipped
		}
		return op.Cost(job.Shape)
	}
	slices.SortStableFunc(jobs, func(a, b measure.Job) int { return cmp.Compare(cost(a), cost(b)) })
	return jobs
}

func (s *scheduler) next() (task, bool) {
	layersWait := len(s.queue) > 0 && s.queue[0].purpose == newLayer
	if !layersWait {
		if s.timeIsUp() {
			return task{}, false
		}
		if job, ok := s.noise.next(len(s.samples)); ok {
			return task{Job: job, purpose: recheck}, true
		}
	}
	for len(s.queue) > 0 {
		t := s.queue[0]
		if s.queue = s.queue[1:]; t.purpose != retry || s.retryLeft > 0 {
			return t, true
		}
		s.planned--
	}
	if s.sampler == nil {
		return task{}, false
	}
	job, err := s.sampler.next(s.samples)
	s.exhausted = err // the bounds may hold no more shapes
	return task{Job: job, purpose: newShape}, err == nil
}

// training is how long that would take now. It grows with the profile.
func (s *scheduler) training() time.Duration {
	return train.EstimateDuration(s.known+len(s.samples)-s.renewed, runtime.GOMAXPROCS(0))
}

// left is the time for measuring that remains of a budget.
func (s *scheduler) left() time.Duration {
	return measuringTime(s.budget, s.startup, s.training()) - s.clock.Since(s.start)
}

func (s *scheduler) timeIsUp() bool { return s.limited && s.left() <= 0 }

// limit returns how long a task that starts now may take, if there is a budget.
func (s *scheduler) limit(t task) (limit time.Duration, limited bool) {
	if limit = s.left() + measuringGrace; t.purpose == retry {
		limit = min(limit, s.retryLeft)
	}
	return limit, s.limited
}

func (s *scheduler) record(t task, sample profile.Sample, took time.Duration) {
	switch t.purpose {
	case recheck:
		s.noise.compare(sample)
		return
	case newLayer:
		s.unreached--
	case retry:
		if slices.ContainsFunc(sample.Measurements, measure.Transient) {
			s.retryLeft -= took
		}
	}
	s.samples = append(s.samples, sample)
	if len(t.Backends) > 0 {
		s.renewed++
	} else {
		s.noise.offer(t.Job, sample)
	}
}

// share returns how much of the run is over.
func (s *scheduler) share() float64 {
	share := 0.0
	if s.limited {
		share = float64(s.clock.Since(s.start)) / float64(max(measuringTime(s.budget, s.startup, s.training()), 1))
	}
	if s.sampler == nil {
		share = max(share, float64(len(s.samples))/float64(max(s.planned, 1)))
	}
	return min(share, 1)
}
