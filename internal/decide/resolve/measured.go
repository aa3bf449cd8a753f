package resolve

import (
	"cmp"
	"slices"

	"github.com/convtune/convtune/profile"
)

// measured ranks by the sample's times, unless there are none, an upgrade has put
// the winner in doubt, or the model expects a backend that was never timed to beat it.
func (q *request) measured(d *Decision) bool {
	sample := narrow(q.sample, func(name string) bool { return q.takes(name) && q.keeps(name) })
	best, ok := sample.Best()
	for _, m := range sample.Stale {
		d.warnf("the time of %s is stale, being of version %q; run `convtune tune` to renew it", m.Backend, m.Version)
		ok = ok && (m.Status != profile.OK || m.TimeUS > best.TimeUS)
	}
	if !ok || q.expectsBetter(best) {
		return false
	}
	d.Source, d.Ranking, d.Confident = Measured, rank(sample), len(sample.Stale) == 0
	for _, b := range q.Profile.Backends {
		m, _ := sample.Of(b.Name)
		mayWin := m.Status == profile.LowerBound && m.TimeUS < best.TimeUS // whatever stopped it early is gone
		switch {
		case mayWin && len(q.Profile.Dropped) > 0, !b.Inferred && q.untimed(b) && q.takes(b.Name) && q.keeps(b.Name):
			d.Confident = false
			d.warnf("%s has not been timed on this shape; run `convtune tune`", b.Name)
		case mayWin && (q.Backends != nil || q.MaxWorkspace != nil):
			d.Confident = false
			d.warnf("%s was stopped early behind a backend that you lack, and may be faster; tune a profile of your own backends", b.Name)
		}
	}
	if q.Profile.Model != nil {
		d.Model = q.Profile.Model.Version()
	}
	return true
}

// expectsBetter reports whether the model's choice was never timed on the shape, and is
// estimated to be faster than the best that was. It has neither won nor lost.
func (q *request) expectsBetter(best profile.Measurement) bool {
	m := q.Profile.Model
	if m == nil || !slices.ContainsFunc(m.Info().Backends, q.untimed) {
		return false
	}
	ranking := q.usable(m.PredictShape(q.shape).Ranking)
	if len(ranking) == 0 {
		return false
	}
	first, _ := profile.Profile{Backends: m.Info().Backends}.Backend(ranking[0].Name)
	// Where the model knows the best, its ranking says more than its estimates, which err alike.
	knowsBest := slices.ContainsFunc(ranking, func(c Choice) bool { return c.Name == best.Backend })
	return q.untimed(first) && (knowsBest || ranking[0].TimeUS < best.TimeUS)
}

// untimed reports whether b supports the shape but has no result for it, current or stale.
func (q *request) untimed(b profile.Backend) bool {
	isB := func(m profile.Measurement) bool { return b.Has(m.Backend) }
	return !slices.ContainsFunc(q.sample.Measurements, isB) && !slices.ContainsFunc(q.sample.Stale, isB) && b.Supports(q.shape)
}

// rank lists the medians, fastest first, and then the lower bounds.
func rank(sample profile.Sample) []Choice {
	ranking := make([]Choice, 0, len(sample.Measurements))
	for _, status := range []profile.Status{profile.OK, profile.LowerBound} {
		start := len(ranking)
		for _, m := range sample.Measurements {
			if m.Status == status {
				ranking = append(ranking, Choice{Name: m.Backend, TimeUS: m.TimeUS, LowerBound: status == profile.LowerBound})
			}
		}
		slices.SortFunc(ranking[start:], func(a, b Choice) int {
			return cmp.Or(cmp.Compare(a.TimeUS, b.TimeUS), cmp.Compare(a.Name, b.Name))
		})
	}
	return ranking
}
