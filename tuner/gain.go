package tuner

import (
	"cmp"
	"slices"

	"github.com/convtune/convtune/internal/decide/resolve"
	"github.com/convtune/convtune/internal/decide/snapshot"
	"github.com/convtune/convtune/internal/decide/stats"
	"github.com/convtune/convtune/internal/decide/workload"
	"github.com/convtune/convtune/profile"
)

// Gain is the summed time of a network's convolutions, by a baseline and by the
// measured winners, which is what dispatch answers for them.
type Gain struct {
	Network string `json:"network"` // empty for the layers that belong to none
	// Baseline is "the default rule" if there is one, else "the embedded model"
	// if that knows the backends, else "always" and the best single backend.
	Baseline string  `json:"baseline"`
	BeforeMS float64 `json:"before_ms"`
	AfterMS  float64 `json:"after_ms"`
	// AtLeast says that some of the baseline's times were stopped early.
	AtLeast bool `json:"at_least,omitempty"`
	// Of the network's convolutions, Missing have no time, and are left out.
	Convolutions int `json:"convolutions"`
	Missing      int `json:"missing,omitempty"`
}

// baseline ranks the backends as a user would have had them without tuning.
type baseline struct {
	name string
	rank func(profile.Sample) []string
}

func baselineOf(p *snapshot.Profile, layers []profile.Sample, wins []BackendWins) baseline {
	if slices.ContainsFunc(layers, func(s profile.Sample) bool { return s.Default != "" }) {
		return baseline{"the default rule", func(s profile.Sample) []string { return []string{s.Default} }}
	}
	embedded := resolve.EmbeddedFor(workload.Of(p.Settings), p.Settings.Layout)
	if embedded != nil && !slices.ContainsFunc(embedded.Info().Backends, func(b profile.Backend) bool { _, ok := p.Backend(b.Name); return !ok }) {
		return baseline{"the embedded model", func(s profile.Sample) []string { return []string{embedded.SelectShape(s.Key())} }}
	}
	var order []string // those that run the most come first, and then those that win the most
	for _, w := range slices.SortedStableFunc(slices.Values(wins), func(a, b BackendWins) int { return cmp.Compare(b.Timed, a.Timed) }) {
		order = append(order, w.Backend)
	}
	return baseline{"always " + order[0], func(profile.Sample) []string { return order }}
}

func gains(p *snapshot.Profile, layers []profile.Layer, wins []BackendWins) (all []Gain) {
	samples := make([]profile.Sample, len(layers))
	for i, l := range layers {
		samples[i], _ = p.Measured.Get(l.Key())
	}
	base := baselineOf(p, samples, wins)
	for i, l := range layers {
		at := slices.IndexFunc(all, func(g Gain) bool { return g.Network == l.Network })
		if at < 0 {
			at, all = len(all), append(all, Gain{Network: l.Network, Baseline: base.name})
		}
		all[at].add(samples[i], base, max(l.Count, 1))
	}
	return all
}

func (g *Gain) add(s profile.Sample, base baseline, count int) {
	g.Convolutions += count
	if best, ok := s.Best(); ok {
		for _, name := range base.rank(s) {
			if m, _ := s.Of(name); stats.HasTime(m) {
				g.BeforeMS, g.AfterMS = g.BeforeMS+float64(count)*max(m.TimeUS, best.TimeUS)/1e3, g.AfterMS+float64(count)*best.TimeUS/1e3
				g.AtLeast = g.AtLeast || m.Status == profile.LowerBound
				return
			}
		}
	}
	g.Missing += count
}
