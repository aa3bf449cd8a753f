package fleet

import (
	"fmt"
	"slices"
	"time"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/measure"
	"github.com/convtune/convtune/internal/resolve"
	"github.com/convtune/convtune/internal/store"
	"github.com/convtune/convtune/profile"
)

// progress knows which kind of machine has measured which shape, and writes the store.
type progress struct {
	Coordinator
	runID      string
	index      map[conv.Shape]int // into Jobs
	kinds      []*kindProgress
	duplicates int
}

// kindProgress is the share of one kind of machine.
type kindProgress struct {
	kind
	queue    string
	profile  profile.Profile
	done     []bool // for each job
	missing  int
	added    []profile.Sample
	saved    int  // how many of those are committed
	required bool // an agent has said hello, so the run waits for this kind
	refills  int  // of its queue since the last new sample
}

func newProgress(c Coordinator, runID string) *progress {
	l := &progress{Coordinator: c, runID: runID, index: make(map[conv.Shape]int, len(c.Jobs))}
	for i, job := range c.Jobs {
		l.index[job.Shape] = i
	}
	return l
}

// find returns the account whose profile k's times would go to, if there is one.
// It is k's own only if the backends' versions agree too.
func (l *progress) find(k kind) (_ *kindProgress, own bool) {
	sameName := func(a, b profile.Backend) bool { return a.Name == b.Name }
	fingerprint := k.Machine.Fingerprint()
	for _, a := range l.kinds {
		if a.Machine.Fingerprint() == fingerprint && slices.EqualFunc(a.Backends, k.Backends, sameName) {
			return a, a.queue == k.queue(l.runID)
		}
	}
	return nil, false
}

// open starts k's account from what the store holds, in place of any for other
// versions of its backends.
func (l *progress) open(k kind) (*kindProgress, error) {
	a := &kindProgress{kind: k, queue: k.queue(l.runID), done: make([]bool, len(l.Jobs))}
	err := l.Store.Update(func(tx *store.Tx) (err error) {
		p := profile.Profile{Name: l.Profile, Machine: k.Machine, Settings: l.Order.Settings, Backends: k.Backends}
		snap, err := tx.Snapshot()
		if err != nil {
			return err
		}
		p.Name = resolve.NameFor(snap, p)
		if a.profile, err = tx.Ensure(p); err != nil { // the name is another kind's
			p.Name = ""
			p.Name = resolve.NameFor(snap, p)
			a.profile, err = tx.Ensure(p)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	snap, err := l.Store.Snapshot()
	if err != nil {
		return nil, err
	}
	stored, err := snap.Find(a.profile.Name)
	if err != nil {
		return nil, err
	}
	for i, job := range l.Jobs {
		sample, _ := stored.Measured.Get(job.Shape)
		sample.Shape = job.Shape
		if a.done[i] = k.checkSample(sample) == nil; !a.done[i] {
			a.missing++
		}
	}
	old, _ := l.find(k)
	l.kinds = append(slices.DeleteFunc(l.kinds, func(other *kindProgress) bool { return other == old }), a)
	return a, nil
}

// checkAsked refuses a result for a shape that is not in the run.
func (l *progress) checkAsked(res result) error {
	for _, s := range res.Samples {
		if _, asked := l.index[s.Shape]; !asked {
			return fmt.Errorf("%s measured %s, which is not in this run", res.Agent, s.Shape)
		}
	}
	return nil
}

// add returns the samples that are new, and holds them for the next commit.
func (l *progress) add(res result) (added []profile.Sample, err error) {
	a, own := l.find(res.Kind)
	if a == nil {
		if a, err = l.open(res.Kind); err != nil {
			return nil, err
		}
	} else if !own {
		return nil, nil // late, from versions that have been replaced
	}
	for _, s := range res.Samples {
		i := l.index[s.Shape]
		if a.done[i] {
			l.duplicates++
			continue
		}
		// The labels are ours to give, and so is the time: agents' clocks may be wrong.
		s.Network, s.Count, s.HeldOut, s.At = l.Jobs[i].Network, l.Jobs[i].Count, l.Jobs[i].HeldOut, time.Time{}
		a.done[i], a.missing, a.refills = true, a.missing-1, 0
		added = append(added, s)
	}
	a.added = append(a.added, added...)
	return added, nil
}

// commit writes what add has held, in one transaction.
func (l *progress) commit() error {
	if !slices.ContainsFunc(l.kinds, func(a *kindProgress) bool { return a.saved < len(a.added) }) {
		return nil
	}
	err := l.Store.Update(func(tx *store.Tx) error {
		for _, a := range l.kinds {
			if err := tx.Add(a.profile.Name, a.added[a.saved:]...); err != nil {
				return err
			}
		}
		return nil
	})
	for _, a := range l.kinds {
		a.saved = len(a.added)
	}
	return err
}

// missing returns the jobs that a has yet to do.
func (l *progress) missing(a *kindProgress) (jobs []measure.Job) {
	for i, job := range l.Jobs {
		if !a.done[i] {
			jobs = append(jobs, job)
		}
	}
	return jobs
}
