// Package stats holds the rules that every part of convtune must apply alike:
// the median, how repeated measurements merge, and what is held out of training.
package stats

import (
	"cmp"
	"hash/crc32"
	"maps"
	"slices"

	"github.com/convtune/convtune/profile"
)

// Median returns the middle value, or the mean of the two in the middle. The
// values may be in any order and are left as they are. There must be at least one.
func Median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// Times outside this range, in microseconds, are mistakes.
const MinTimeUS, MaxTimeUS = 1e-6, 1e15

// HasTime reports whether m has a usable median or lower bound. Zero, negative,
// infinite and NaN times are not usable.
func HasTime(m profile.Measurement) bool {
	return (m.Status == profile.OK || m.Status == profile.LowerBound) && MinTimeUS <= m.TimeUS && m.TimeUS <= MaxTimeUS
}

// HasMedian is [HasTime] without the lower bounds.
func HasMedian(m profile.Measurement) bool { return m.Status == profile.OK && HasTime(m) }

// Merge returns one sample for each shape, in order of first appearance. It has
// the labels of the shape's first sample, and [MergeMeasurements] of them all.
func Merge(samples []profile.Sample) (merged []profile.Sample) {
	index := map[profile.Shape]int{}
	for _, s := range samples {
		if i, seen := index[s.Key()]; seen {
			merged[i].Measurements = append(merged[i].Measurements, s.Measurements...)
			continue
		}
		index[s.Key()], s.Measurements = len(merged), slices.Clone(s.Measurements)
		merged = append(merged, s)
	}
	for i := range merged {
		merged[i].Measurements = MergeMeasurements(merged[i].Measurements)
	}
	return merged
}

// MergeMeasurements returns one measurement for each backend, sorted by name.
// A backend that failed at least half of its attempts has failed. Any other gets
// the median of its times, or of its lower bounds if it has no times.
func MergeMeasurements(all []profile.Measurement) (merged []profile.Measurement) {
	byBackend := map[string][]profile.Measurement{}
	for _, m := range all {
		byBackend[m.Backend] = append(byBackend[m.Backend], m)
	}
	for _, name := range slices.Sorted(maps.Keys(byBackend)) {
		merged = append(merged, mergeRepeats(byBackend[name]))
	}
	return merged
}

// WithRefusals adds a refusal for each of the backends that has no measurement. If
// it adds any, the result is a new list, sorted by name.
func WithRefusals(measurements []profile.Measurement, backends []string) []profile.Measurement {
	if len(backends) == 0 {
		return measurements
	}
	has := make(map[string]bool, len(measurements))
	for _, m := range measurements {
		has[m.Backend] = true
	}
	all := slices.Clip(measurements)
	for _, name := range backends {
		if !has[name] {
			all = append(all, profile.Measurement{Backend: name, Status: profile.Unsupported})
		}
	}
	if len(all) > len(measurements) {
		slices.SortFunc(all, func(a, b profile.Measurement) int { return cmp.Compare(a.Backend, b.Backend) })
	}
	return all
}

func mergeRepeats(repeats []profile.Measurement) profile.Measurement {
	// Sorting keeps the result independent of the order of the input.
	slices.SortStableFunc(repeats, func(a, b profile.Measurement) int {
		return cmp.Or(cmp.Compare(a.Status, b.Status), cmp.Compare(a.TimeUS, b.TimeUS))
	})
	var failures, medians, bounds []profile.Measurement
	for _, m := range repeats {
		switch {
		case m.Status.Failed():
			failures = append(failures, m)
		case HasMedian(m):
			medians = append(medians, m)
		case HasTime(m):
			bounds = append(bounds, m)
		}
	}
	switch {
	case len(failures) >= max(len(medians)+len(bounds), 1):
		return failures[0]
	case len(medians) > 0:
		return middle(medians)
	case len(bounds) > 0:
		return middle(bounds)
	}
	return repeats[0]
}

// middle returns the middle one of sorted measurements, with their median time.
func middle(sorted []profile.Measurement) profile.Measurement {
	times := make([]float64, len(sorted))
	for i, m := range sorted {
		times[i] = m.TimeUS
	}
	m := sorted[len(sorted)/2]
	m.TimeUS = Median(times)
	return m
}

// heldOutOneIn and hash decide the marks in users' stores, so they must not change.
const heldOutOneIn = 6

// Shuffled orders shapes in a way that is fixed, but as good as random.
func Shuffled(a, b profile.Shape) int { return cmp.Compare(hash(a.String()), hash(b.String())) }

func hash(text string) uint32 { return crc32.ChecksumIEEE([]byte(text)) }

// HeldOut reports whether a canonical shape is among the sixth that test models.
// The shape alone decides, so that separate runs agree when they are merged.
func HeldOut(s profile.Shape) bool { return hash(s.String())%heldOutOneIn == 0 }

// HeldOutNetworks returns the sixth of the named networks that test models.
// Networks are few, so it takes a share of them instead of judging each alone.
// The names may be in any order, and may repeat.
func HeldOutNetworks(names []string) []string {
	names = slices.Compact(slices.SortedFunc(slices.Values(names), func(a, b string) int {
		return cmp.Or(cmp.Compare(hash(a), hash(b)), cmp.Compare(a, b))
	}))
	return names[:(len(names)+heldOutOneIn/2)/heldOutOneIn]
}
