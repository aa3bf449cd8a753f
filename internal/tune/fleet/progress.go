package fleet

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/convtune/convtune/internal/cpu/machine"
	"github.com/convtune/convtune/internal/decide/resolve"
	"github.com/convtune/convtune/internal/decide/snapshot"
	"github.com/convtune/convtune/internal/store"
	"github.com/convtune/convtune/internal/tune/measure"
	"github.com/convtune/convtune/profile"
)

// errNotAsked is wrapped by the error for a result with a shape that is not in the run.
var errNotAsked = errors.New("not in this run")

// progress knows what each machine class has yet to measure, and writes the store.
type progress struct {
	Coordinator
	runID      string
	classes    []*classProgress // no two have one profile
	duplicates int
}

// classProgress is one machine class's part of a run.
type classProgress struct {
	machineClass
	queue   string
	profile profile.Profile

	shapes    []profile.Shape               // the run's, and the profile's that lacked something, in order
	pending   map[profile.Shape]*pendingJob // for every shape of the run or the profile; nil if it is done
	remaining int                           // shapes that are not done

	added   []profile.Sample // the first result for each shape
	renewed int              // how many of those the profile had some times for
	unsaved []profile.Sample

	required bool  // an agent has sent a heartbeat, so the run waits for this class
	refills  int   // of its queue since the last new sample
	blocked  error // why it has no queue while other classes have
}

// pendingJob is a shape that lacks some backends' times.
type pendingJob struct {
	measure.Job
	known    profile.Sample
	stored   bool // the shape was in the profile before the run
	answered bool // one result has come, and was not enough
}

// find returns k's progress, or nil if k is not at work on a profile.
func (p *progress) find(k machineClass) *classProgress {
	queue := k.queue(p.runID)
	return p.findFunc(func(cp *classProgress) bool { return cp.queue == queue })
}

func (p *progress) findFunc(match func(*classProgress) bool) *classProgress {
	if i := slices.IndexFunc(p.classes, match); i >= 0 {
		return p.classes[i]
	}
	return nil
}

// admit returns the class that is at work on k's profile. It makes that k, unless
// another class is busy there: a profile has one set of backends at a time.
func (p *progress) admit(k machineClass, busy func(*classProgress) bool) (*classProgress, error) {
	if cp := p.find(k); cp != nil {
		return cp, nil
	}
	snap, err := p.Store.Snapshot()
	if err != nil {
		return nil, err
	}
	holder := func(name string) *classProgress {
		return p.findFunc(func(cp *classProgress) bool { return cp.profile.Name == name && busy(cp) })
	}
	target := profile.Profile{Machine: k.Machine, Settings: p.RunSpec.Settings, Operator: k.Operator, Backends: k.Backends, Bounds: p.Bounds}
	// An agent that has yet to be upgraded must not start a second profile beside the upgraded one.
	if newer := p.findFunc(func(cp *classProgress) bool {
		return busy(cp) && machine.Same(cp.Machine, k.Machine) && resolve.Continues(cp.profile, target)
	}); newer != nil {
		return newer, nil
	}
	named, notFound := snap.Find(p.Profile)
	if holder(p.Profile) == nil && (notFound != nil || snapshot.Mismatch(named.Profile, target) == nil) {
		target.Name = p.Profile
	}
	target.Name = resolve.NameFor(snap, target)
	if other := holder(target.Name); other != nil {
		return other, nil
	}

	cp, err := p.open(k, target)
	if err != nil {
		return nil, err
	}
	p.classes = append(slices.DeleteFunc(p.classes, func(other *classProgress) bool { return other.profile.Name == target.Name }), cp)
	return cp, nil
}

// open gives the profile k's backends, and plans as a local run does: the user's
// layers, then what the stored shapes lack, then new shapes.
func (p *progress) open(k machineClass, target profile.Profile) (_ *classProgress, err error) {
	jobs := p.Jobs
	if p.Set != nil {
		if jobs, err = p.Set.jobs(k.Operator); err != nil {
			return nil, err
		}
	}
	stored, _, err := p.Store.Open(target)
	if err != nil {
		return nil, err
	}

	cp := &classProgress{machineClass: k, queue: k.queue(p.runID), profile: stored.Profile, pending: map[profile.Shape]*pendingJob{}}
	plan := func(job measure.Job) {
		if _, planned := cp.pending[job.Shape]; planned {
			return
		}
		cp.shapes, cp.pending[job.Shape] = append(cp.shapes, job.Shape), nil
		known, isStored := stored.Measured.Get(job.Shape)
		if known = known.For(job.Shape); measure.Missing(known, k.Backends) != nil {
			cp.pending[job.Shape] = &pendingJob{Job: job, known: known, stored: isStored}
			cp.remaining++
		}
	}
	for _, job := range jobs {
		if job.Layer {
			plan(job)
		}
	}
	samples := stored.AllSamples()
	for _, known := range samples {
		if measure.Missing(known, k.Backends) != nil {
			plan(measure.JobFor(known))
		}
	}
	for _, job := range jobs {
		plan(job)
	}
	for _, known := range samples { // an earlier coordinator may have asked for them
		if _, planned := cp.pending[known.Key()]; !planned {
			cp.pending[known.Key()] = nil
		}
	}
	return cp, nil
}

// add holds a result's new samples for the next commit, and returns those that
// are the first for their shapes.
func (p *progress) add(res result) ([]profile.Sample, error) {
	// A result may have waited on the server, and so come before its agent's heartbeat.
	cp, err := p.admit(res.Class, func(*classProgress) bool { return true })
	if err != nil {
		return nil, err
	}
	if cp != p.find(res.Class) {
		return nil, nil // late, from backends that have been replaced
	}
	for _, s := range res.Samples {
		if _, asked := cp.pending[s.Key()]; !asked {
			return nil, fmt.Errorf("%s measured %s, which is %w", res.Agent, s.Key(), errNotAsked)
		}
	}
	before := len(cp.added)
	for _, s := range res.Samples {
		if !cp.add(s, res.GivenUp) {
			p.duplicates++
		}
	}
	return cp.added[before:], nil
}

// add reports whether the sample has anything that its shape lacks.
func (cp *classProgress) add(s profile.Sample, givenUp bool) bool {
	job := cp.pending[s.Key()]
	if job == nil {
		return false
	}
	missing := measure.Missing(job.known, cp.Backends)
	wanted := slices.DeleteFunc(slices.Clone(s.Measurements), func(m profile.Measurement) bool {
		return !slices.ContainsFunc(missing, func(name string) bool { return profile.Selects(name, m.Backend) })
	})
	if len(wanted) == 0 {
		return false
	}
	if givenUp { // the other backends' times stand
		s.Measurements = wanted
	}
	// The labels are ours to give, and so is the time: agents' clocks may be wrong.
	s.Network, s.Count, s.HeldOut, s.At = job.Network, job.Count, job.HeldOut, time.Time{}
	cp.unsaved, cp.refills = append(cp.unsaved, s), 0
	if !job.answered {
		cp.added = append(cp.added, s)
		if job.stored {
			cp.renewed++
		}
	}

	// New times can leave a lower bound undecided. That is asked for once more.
	job.known = measure.Overlay(job.known, s)
	if job.answered || measure.Missing(job.known, cp.Backends) == nil {
		cp.pending[s.Key()] = nil
		cp.remaining--
	}
	job.answered = true
	return true
}

// commit writes what add has held, in one transaction.
func (p *progress) commit() error {
	if p.findFunc(func(cp *classProgress) bool { return cp.unsaved != nil }) == nil {
		return nil
	}
	err := p.Store.Update(func(tx *store.Tx) error {
		for _, cp := range p.classes {
			if err := tx.Add(cp.profile.Name, cp.unsaved...); err != nil {
				return err
			}
		}
		return nil
	})
	for _, cp := range p.classes {
		cp.unsaved = nil
	}
	return err
}

// pendingJobs returns the jobs that are not done, each for only the backends that it lacks.
func (cp *classProgress) pendingJobs() (jobs []measure.Job) {
	for _, shape := range cp.shapes {
		pending := cp.pending[shape]
		if pending == nil {
			continue
		}
		job := pending.Job
		if len(pending.known.Measurements) > 0 { // else all are timed, and slow ones are stopped early
			job.Backends = measure.Missing(pending.known, cp.Backends)
		}
		jobs = append(jobs, job)
	}
	return jobs
}
