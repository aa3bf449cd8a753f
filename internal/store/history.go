package store

import (
	"cmp"
	"iter"
	"slices"
	"strings"

	"github.com/tidwall/btree"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/profile"
)

// history is the set of samples stored for one shape, still encoded. What it
// means depends only on its members and not on their order, which is what makes
// retries and merges safe.
type history []string

type decodedSample struct {
	profile.Sample
	payload string
	whole   bool // it has no field that this version lacks
}

// newestFirst decodes the samples. Their bytes settle the order of equal times.
func (h history) newestFirst() []decodedSample {
	samples := make([]decodedSample, len(h))
	for i, payload := range h {
		s, whole := decodeSample(payload)
		samples[i] = decodedSample{s, payload, whole}
	}
	slices.SortFunc(samples, func(a, b decodedSample) int { return cmp.Or(b.At.Compare(a.At), strings.Compare(a.payload, b.payload)) })
	return samples
}

// fold returns the newest measurement of each version of each backend, under the
// newest of each label. It also returns the samples that had a part in that, or
// that might for a later version.
func (h history) fold() (all profile.Sample, needed history) {
	for i, s := range h.newestFirst() {
		before := all
		for _, m := range s.Measurements {
			if !slices.ContainsFunc(before.Measurements, func(o profile.Measurement) bool {
				return o.Backend == m.Backend && o.Version == m.Version
			}) {
				all.Measurements = append(all.Measurements, m)
			}
		}
		if i == 0 {
			all.At = s.At
		}
		all.HeldOut = all.HeldOut || s.HeldOut
		all.Default = cmp.Or(all.Default, s.Default)
		all.Network, all.Count = cmp.Or(all.Network, s.Network), cmp.Or(all.Count, s.Count)
		if i == 0 || !s.whole || len(all.Measurements) > len(before.Measurements) || all.HeldOut != before.HeldOut ||
			all.Default != before.Default || all.Network != before.Network || all.Count != before.Count {
			needed = append(needed, s.payload)
		}
	}
	return all, needed
}

// pruned drops the samples that newer ones have wholly replaced.
func (h history) pruned() history {
	if len(h) > 1 {
		_, h = h.fold()
	}
	return h
}

// seenBy returns the sample as it stands for the given versions of the backends.
func (h history) seenBy(backends []profile.Backend) profile.Sample {
	s, _ := h.fold()
	all := s.Measurements
	s.Measurements = make([]profile.Measurement, 0, len(backends))
	for _, b := range backends {
		stale := slices.IndexFunc(all, func(m profile.Measurement) bool { return b.Has(m.Backend) }) // the newest
		for _, m := range all[max(stale, 0):] {
			if m.Version == b.Version && b.Has(m.Backend) {
				s.Measurements, stale = append(s.Measurements, m), -1
				s.HeldOut = s.HeldOut && m.Status != profile.LowerBound // it must be timed in full
			}
		}
		if stale >= 0 {
			s.Stale = append(s.Stale, all[stale])
		}
	}
	return s
}

// sampleView is a profile's samples as one set of backend versions sees them.
type sampleView struct {
	histories *btree.Map[string, history]
	backends  []profile.Backend
}

func (v *sampleView) Len() int { return v.histories.Len() }

func (v *sampleView) Get(shape conv.Shape) (profile.Sample, bool) {
	h, ok := v.histories.Get(encodeShape(shape))
	if !ok {
		return profile.Sample{}, false
	}
	s := h.seenBy(v.backends)
	s.Shape = shape
	return s, true
}

func (v *sampleView) Shapes() iter.Seq[conv.Shape] {
	return func(yield func(conv.Shape) bool) {
		for key := range v.histories.Scan {
			if shape, ok := decodeShape(key); ok && !yield(shape) {
				return
			}
		}
	}
}
