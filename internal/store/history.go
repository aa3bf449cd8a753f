package store

import (
	"cmp"
	"iter"
	"slices"
	"strings"

	"github.com/tidwall/btree"

	"github.com/convtune/convtune/internal/decide/operator"
	"github.com/convtune/convtune/internal/decide/stats"
	"github.com/convtune/convtune/profile"
)

// history is the set of samples stored for one shape, still encoded. What it
// means depends only on its members and not on their order, which is what makes
// retries and merges safe.
type history []string

type decodedSample struct {
	profile.Sample
	payload  string
	imported bool
	whole    bool // it has no field that this version lacks
}

// newestFirst decodes the samples. Their bytes settle the order of equal times.
func (h history) newestFirst() []decodedSample {
	samples := make([]decodedSample, len(h))
	for i, payload := range h {
		samples[i] = decodeSample(payload)
	}
	slices.SortFunc(samples, func(a, b decodedSample) int { return cmp.Or(b.At.Compare(a.At), strings.Compare(a.payload, b.payload)) })
	return samples
}

// fold returns the newest measurement of each version of each backend, under the
// newest of each label. An imported refusal counts only where there is nothing else.
// It also returns the samples that had a part in that, or that might for a later
// version, and whether any is unmarked.
func (h history) fold() (all profile.Sample, needed history, unmarked bool) {
	type key struct{ backend, version string }
	places := map[key]int{} // in all.Measurements
	var yields []bool       // likewise
	for i, s := range h.newestFirst() {
		// The first unmarked sample is needed for the refusals that it implies.
		before, counts := all, !s.imported && !unmarked
		unmarked = unmarked || !s.imported
		for _, m := range s.Measurements {
			weak := s.imported && m.Status == profile.Unsupported
			switch place, seen := places[key{m.Backend, m.Version}]; {
			case !seen:
				if i < len(h)-1 {
					places[key{m.Backend, m.Version}], yields = len(all.Measurements), append(yields, weak)
				}
				all.Measurements, counts = append(all.Measurements, m), true
			case yields[place] && !weak:
				all.Measurements[place], yields[place], counts = m, false, true
			}
		}
		if i == 0 {
			all.At = s.At
		}
		all.HeldOut = all.HeldOut || s.HeldOut
		all.Default = cmp.Or(all.Default, s.Default)
		all.Network, all.Count = cmp.Or(all.Network, s.Network), cmp.Or(all.Count, s.Count)
		if i == 0 || !s.whole || counts || all.HeldOut != before.HeldOut ||
			all.Default != before.Default || all.Network != before.Network || all.Count != before.Count {
			needed = append(needed, s.payload)
		}
	}
	return all, needed, unmarked
}

// pruned drops the samples that newer ones have wholly replaced.
func (h history) pruned() history {
	if len(h) > 1 {
		_, h, _ = h.fold()
	}
	return h
}

// backendIndex finds the backend that a measurement is of, among thousands.
type backendIndex struct {
	backends []profile.Backend
	places   map[string]int
}

func indexBackends(backends []profile.Backend) backendIndex {
	places := make(map[string]int, len(backends))
	for i, b := range backends {
		places[b.Name] = i
	}
	return backendIndex{backends, places}
}

func (x backendIndex) of(name string) (place int, ok bool) {
	if place, ok = x.places[name]; !ok {
		backend, _, _ := strings.Cut(name, ":")
		place, ok = x.places[backend]
	}
	return place, ok && x.backends[place].Has(name)
}

// seenBy returns the sample as it stands for the given versions of the backends.
func (h history) seenBy(x backendIndex, implied []string) profile.Sample {
	s, _, unmarked := h.fold()
	if unmarked && len(s.Measurements) > 0 {
		s.Measurements = stats.WithRefusals(s.Measurements, implied)
	}
	type owned struct{ backend, index int }
	all, order := s.Measurements, make([]owned, 0, len(s.Measurements))
	for i, m := range all {
		if place, ok := x.of(m.Backend); ok {
			order = append(order, owned{place, i})
		}
	}
	slices.SortStableFunc(order, func(a, b owned) int { return a.backend - b.backend })
	s.Measurements = make([]profile.Measurement, 0, len(order))
	for len(order) > 0 {
		newest, current := order[0], len(s.Measurements)
		for ; len(order) > 0 && order[0].backend == newest.backend; order = order[1:] {
			if m := all[order[0].index]; m.Version == x.backends[newest.backend].Version {
				s.Measurements = append(s.Measurements, m)
				s.HeldOut = s.HeldOut && m.Status != profile.LowerBound // it must be timed in full
			}
		}
		if len(s.Measurements) == current {
			s.Stale = append(s.Stale, all[newest.index])
		}
	}
	return s
}

// sampleView is a profile's samples as one set of backend versions sees them.
type sampleView struct {
	op        operator.Operator
	histories *btree.Map[string, history]
	backends  backendIndex
	implied   []string // see [revisions.impliedRefusals]
}

func (v *sampleView) Len() int { return v.histories.Len() }

func (v *sampleView) Get(shape profile.Shape) (profile.Sample, bool) {
	h, ok := v.histories.Get(encodeShape(shape))
	if !ok {
		return profile.Sample{}, false
	}
	return h.seenBy(v.backends, v.implied).For(shape), true
}

func (v *sampleView) Shapes() iter.Seq[profile.Shape] {
	return func(yield func(profile.Shape) bool) {
		for key := range v.histories.Scan {
			if shape, ok := decodeShape(v.op, key); ok && !yield(shape) {
				return
			}
		}
	}
}
