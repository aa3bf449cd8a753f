package compare

import (
	"cmp"
	"slices"

	"github.com/convtune/convtune/internal/decide/stats"
	"github.com/convtune/convtune/profile"
)

// pair is one shape in both runs.
type pair struct {
	Place
	before, after profile.Sample
	results       map[string][]results // by backend
	unmatched     int                  // times of configurations that the other run did not try
}

// results are those of one backend or configuration in the two runs.
type results struct {
	was, now profile.Measurement
	leads    bool // it was its backend's fastest
}

// newPair matches results by name. If the new run can't have a backend's fastest
// configuration, as when the parameters have changed, its own fastest stands in.
func newPair(before, after profile.Sample, backends []profile.Backend) pair {
	p := pair{Place: Place{before.Key(), cmp.Or(after.Network, before.Network)}, before: before, after: after, results: map[string][]results{}}
	olds, news := byBackend(before), byBackend(after)
	for _, b := range backends {
		first, standIn, matched := leader(olds[b.Name]), leader(news[b.Name]), map[string]bool{}
		for _, was := range olds[b.Name] {
			now, ok := after.Of(was.Backend)
			leads := was.Backend == first.Backend
			if !ok && leads && standIn.Status != "" {
				now, ok = standIn, was.Backend == b.Name || standIn.Backend == b.Name || !b.Inferred && !offers(b, was.Backend, p.Shape)
			}
			if ok {
				p.results[b.Name] = append(p.results[b.Name], results{was, now, leads})
				matched[was.Backend], matched[now.Backend] = true, true
			}
		}
		for _, m := range slices.Concat(olds[b.Name], news[b.Name]) {
			if m.Backend != b.Name && stats.HasTime(m) && !matched[m.Backend] {
				p.unmatched++
			}
		}
	}
	return p
}

func byBackend(s profile.Sample) map[string][]profile.Measurement {
	groups := map[string][]profile.Measurement{}
	for _, m := range s.Measurements {
		name := backendOf(m.Backend)
		groups[name] = append(groups[name], m)
	}
	return groups
}

// leader returns the fastest of a backend's results, or the first if none has a median.
func leader(all []profile.Measurement) profile.Measurement {
	best, ok := profile.Sample{Measurements: all}.Best()
	if !ok && len(all) > 0 {
		return all[0]
	}
	return best
}

func offers(b profile.Backend, configuration string, s profile.Shape) bool {
	c, ok := b.Configuration(configuration)
	return ok && profile.Allows(c.Rule, s)
}

// medians returns the results of a backend that have one in both runs.
func (p pair) medians(backend string) []results {
	return slices.DeleteFunc(slices.Clone(p.results[backend]), func(r results) bool { return !stats.HasMedian(r.was) || !stats.HasMedian(r.now) })
}

// successor returns the new result that an old one is compared with. It has no status if there is none.
func (p pair) successor(name string) profile.Measurement {
	for _, r := range p.results[backendOf(name)] {
		if r.was.Backend == name {
			return r.now
		}
	}
	return profile.Measurement{}
}
