package tuner

import (
	"cmp"
	"slices"
	"time"

	"github.com/convtune/convtune/internal/tune/measure"
	"github.com/convtune/convtune/profile"
)

// retryable returns the backends whose failure on a stored shape may have passed.
func retryable(pool workerPool, s profile.Sample) (names []string) {
	for _, m := range s.Measurements {
		if measure.Transient(m) && slices.ContainsFunc(pool.Backends(), func(b profile.Backend) bool {
			return b.Has(m.Backend) && b.Supports(s.Key())
		}) && pool.TooLarge(s.Key()) == "" {
			names = append(names, m.Backend)
		}
	}
	return names
}

// retryTasks tries those failures again, the oldest first. A try renews its
// sample's date, so runs that can afford only a few reach them all in turn.
func retryTasks(pool workerPool, known []profile.Sample) (tasks []task) {
	for _, s := range known {
		t := task{Job: measure.JobFor(s), purpose: retry, known: s}
		if t.Backends = retryable(pool, s); t.Backends != nil {
			tasks = append(tasks, t)
		}
	}
	slices.SortStableFunc(tasks, func(a, b task) int { return a.known.At.Compare(b.known.At) })
	return tasks
}

// retryAllowance is how long a run may spend on retries that fail again.
func retryAllowance(budget time.Duration) time.Duration {
	return max(cmp.Or(budget, DefaultBudget)/10, time.Second)
}

// unchanged is the result of a retry that outlasted the allowance: the old failures, undated.
func (t task) unchanged() profile.Sample {
	s := profile.Sample{Network: t.Network, Count: t.Count, HeldOut: t.HeldOut}.For(t.Shape)
	for _, name := range t.Backends {
		m, _ := t.known.Of(name)
		s.Measurements = append(s.Measurements, m)
	}
	return s
}

// backoff spaces out a refiner's tries of each shape that fails: by a minute, and
// then twice as long each time, up to a day.
type backoff map[profile.Shape]struct {
	wait time.Duration
	due  time.Time
}

func (b backoff) due(s profile.Shape) bool { return !time.Now().Before(b[s].due) }

func (b backoff) record(s profile.Sample) {
	if !slices.ContainsFunc(s.Measurements, measure.Transient) {
		delete(b, s.Key())
		return
	}
	next := b[s.Key()]
	next.wait = min(max(2*next.wait, time.Minute), 24*time.Hour)
	next.due = time.Now().Add(next.wait)
	b[s.Key()] = next
}
