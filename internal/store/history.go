package store

import (
	"cmp"
	"iter"
	"maps"
	"slices"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/profile"
)

// history is the set of samples stored for one shape, still encoded. What it
// means depends only on its members and not on their order, which is what makes
// retries and merges safe.
type history []string

// newestFirst decodes the samples. Their bytes settle the order of equal times.
func (h history) newestFirst() []profile.Sample {
	if len(h) > 1 {
		h = slices.Compact(slices.Sorted(slices.Values(h)))
	}
	samples := make([]profile.Sample, 0, len(h))
	for _, data := range h {
		if s, ok := decodeSample(data); ok {
			samples = append(samples, s)
		}
	}
	slices.SortStableFunc(samples, func(a, b profile.Sample) int { return b.At.Compare(a.At) })
	return samples
}

// fold returns the newest measurement of each version of each backend, under the
// newest of each label, and the samples that had a part in that.
func (h history) fold() (all profile.Sample, needed []profile.Sample) {
	for _, s := range h.newestFirst() {
		before := len(all.Measurements)
		for _, m := range s.Measurements {
			if !slices.ContainsFunc(all.Measurements, func(o profile.Measurement) bool {
				return o.Backend == m.Backend && o.Version == m.Version
			}) {
				all.Measurements = append(all.Measurements, m)
			}
		}
		if len(all.Measurements) > before || s.HeldOut && !all.HeldOut ||
			s.Default != "" && all.Default == "" || s.Count > 0 && all.Count == 0 || s.Network != "" && all.Network == "" {
			needed = append(needed, s)
		}
		all.HeldOut = all.HeldOut || s.HeldOut
		all.Default = cmp.Or(all.Default, s.Default)
		all.Network, all.Count = cmp.Or(all.Network, s.Network), cmp.Or(all.Count, s.Count)
	}
	if len(needed) > 0 {
		all.At = needed[0].At
	}
	return all, needed
}

// pruned drops the samples that newer ones have wholly replaced.
func (h history) pruned() history {
	if len(h) == 1 {
		return h
	}
	_, needed := h.fold()
	kept := make(history, len(needed))
	for i, s := range needed {
		kept[i] = encodeSample(s)
	}
	return kept
}

// seenBy returns the sample as it stands for the given versions of the backends.
func (h history) seenBy(backends []profile.Backend) profile.Sample {
	s, _ := h.fold()
	all := s.Measurements
	s.Measurements = make([]profile.Measurement, 0, len(backends))
	for _, b := range backends {
		current := slices.IndexFunc(all, func(m profile.Measurement) bool { return m.Backend == b.Name && m.Version == b.Version })
		newest := slices.IndexFunc(all, func(m profile.Measurement) bool { return m.Backend == b.Name })
		if current >= 0 {
			s.Measurements = append(s.Measurements, all[current])
			s.HeldOut = s.HeldOut && all[current].Status != profile.LowerBound // it must be timed in full
		} else if newest >= 0 {
			s.Stale = append(s.Stale, all[newest])
		}
	}
	return s
}

// table maps encoded shapes to their histories. It is a stack of layers in which
// later ones hide earlier ones, so that a changed copy can share all the rest.
type table struct {
	layers []map[string]history
	open   bool // the last layer is not shared, and may be written to
	shapes int
}

func (t *table) get(shape string) history {
	for _, layer := range slices.Backward(t.layers) {
		if h, ok := layer[shape]; ok {
			return h
		}
	}
	return nil
}

func (t *table) add(shape, sample string) {
	if !t.open {
		t.layers, t.open = append(t.settled(), map[string]history{}), true
	}
	h := append(slices.Clip(t.get(shape)), sample)
	if len(h) == 1 {
		t.shapes++
	}
	t.layers[len(t.layers)-1][shape] = h
}

// settled returns the layers, joined until each is under half the size of the
// one before. That keeps them few, and copies each entry only a few times.
func (t *table) settled() []map[string]history {
	layers := slices.Clone(t.layers)
	for n := len(layers); n > 1 && 2*len(layers[n-1]) >= len(layers[n-2]); n-- {
		joined := maps.Clone(layers[n-2])
		maps.Copy(joined, layers[n-1])
		layers = append(layers[:n-2], joined)
	}
	return layers
}

func (t *table) keys(yield func(shape string) bool) {
	for i, layer := range t.layers {
		earlier := table{layers: t.layers[:i]}
		for shape := range layer {
			if earlier.get(shape) == nil && !yield(shape) {
				return
			}
		}
	}
}

// sampleView is a table as one set of backend versions sees it.
type sampleView struct {
	table    table
	backends []profile.Backend
}

func (v *sampleView) Len() int { return v.table.shapes }

func (v *sampleView) Get(shape conv.Shape) (profile.Sample, bool) {
	h := v.table.get(encodeShape(shape))
	if h == nil {
		return profile.Sample{}, false
	}
	s := h.seenBy(v.backends)
	s.Shape = shape
	return s, true
}

func (v *sampleView) Shapes() iter.Seq[conv.Shape] {
	return func(yield func(conv.Shape) bool) {
		for key := range v.table.keys {
			if shape, ok := decodeShape(key); ok && !yield(shape) {
				return
			}
		}
	}
}
