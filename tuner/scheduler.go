package tuner

import (
	"cmp"
	"runtime"
	"slices"
	"time"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/measure"
	"github.com/convtune/convtune/profile"
)

// purpose is why a shape is measured. A run serves them in this order, with
// rechecks in between.
type purpose int

const (
	newLayer purpose = iota // named by the user, and not complete
	renewal                 // stored, but not complete
	oldLayer                // complete, but named again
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
	start, deadline time.Time
	known           int // shapes in the profile at the start
	queue           []task
	planned         int
	sampler         *activeSampler // nil unless the plan fills its time

	samples   []profile.Sample
	renewed   int
	unreached int
	noise     noise
}

func newScheduler(pool workerPool, p plan) *scheduler {
	s := &scheduler{start: time.Now(), deadline: p.deadline, known: len(p.known)}
	backends := pool.Backends()
	known, queued := map[conv.Shape]profile.Sample{}, map[conv.Shape]bool{}
	for _, sample := range p.known {
		known[sample.Shape] = sample
	}
	// enqueue narrows a job on a stored shape to what that lacks.
	enqueue := func(job measure.Job, why purpose) {
		t := task{Job: job, purpose: why}
		if sample, stored := known[job.Shape]; stored && why != oldLayer {
			if t.known, t.Backends = sample, measure.Missing(sample, backends); len(t.Backends) == 0 {
				return
			}
		}
		if !queued[job.Shape] {
			queued[job.Shape], s.queue = true, append(s.queue, t)
		}
	}

	layers := cheapestFirst(pool, p.space.LayerJobs())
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
			enqueue(job, oldLayer)
		}
	}
	for _, job := range p.jobs {
		enqueue(job, newShape)
	}
	s.planned = len(s.queue)
	if p.fill {
		s.sampler = newActiveSampler(pool, p)
	}
	return s
}

// cheapestFirst sorts jobs so that one huge layer cannot starve the others.
func cheapestFirst(pool workerPool, jobs []measure.Job) []measure.Job {
	cost := func(job measure.Job) float64 {
		if pool.TooLarge(job.Shape) != "" {
			return 0 // it is only recorded as skipped
		}
		return measure.Work(job.Shape)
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
	if len(s.queue) > 0 {
		t := s.queue[0]
		s.queue = s.queue[1:]
		return t, true
	}
	if s.sampler == nil {
		return task{}, false
	}
	job, err := s.sampler.next(s.samples)
	return task{Job: job, purpose: newShape}, err == nil // the bounds may hold no more shapes
}

// end returns when measuring must end to leave time for training, or zero if
// there is no deadline. It comes earlier as the profile grows.
func (s *scheduler) end() time.Time {
	if s.deadline.IsZero() {
		return time.Time{}
	}
	shapes := s.known + len(s.samples) - s.renewed
	return s.deadline.Add(-trainingReserve(s.deadline.Sub(s.start), shapes, runtime.GOMAXPROCS(0)))
}

func (s *scheduler) timeIsUp() bool { return !s.deadline.IsZero() && time.Until(s.end()) <= 0 }

func (s *scheduler) record(t task, sample profile.Sample) {
	switch t.purpose {
	case recheck:
		s.noise.compare(sample)
		return
	case newLayer:
		s.unreached--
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
	if !s.deadline.IsZero() {
		share = float64(time.Since(s.start)) / float64(max(s.end().Sub(s.start), 1))
	}
	if s.sampler == nil {
		share = max(share, float64(len(s.samples))/float64(max(s.planned, 1)))
	}
	return min(share, 1)
}
