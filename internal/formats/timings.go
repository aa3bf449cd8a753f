package formats

import (
	"bufio"
	"cmp"
	"io"
	"slices"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/profile"
)

// ReadTimings reads a timing table, or the forward records of one dtype and
// layout in a MIOpen find-db file, whose backends are MIOpen's solvers.
func ReadTimings(name string, r io.Reader, dtype string, layout conv.Layout, warn func(string)) (table Table, err error) {
	o := origin{name, warn}
	t, err := openText(bufio.NewReader(r))
	switch {
	case err != nil:
	case isFindDB(t):
		table, err = readFindDB(o, t, dtype, layout)
	default:
		table, err = readTable(o, t)
	}
	return table, o.wrap(err)
}

// MergeRepeats returns one sample for each shape that has a time, in order of
// first appearance. A backend with several times for it gets their median.
func MergeRepeats(samples []profile.Sample) (merged []profile.Sample) {
	index := map[conv.Shape]int{}
	for _, s := range samples {
		i, seen := index[s.Shape]
		switch {
		case len(s.Measurements) == 0:
		case seen:
			merged[i].Measurements = append(merged[i].Measurements, s.Measurements...)
		default:
			index[s.Shape], s.Measurements = len(merged), slices.Clone(s.Measurements)
			merged = append(merged, s)
		}
	}
	for i := range merged {
		merged[i].Measurements = medians(merged[i].Measurements)
	}
	return merged
}

func medians(all []profile.Measurement) (kept []profile.Measurement) {
	slices.SortFunc(all, func(a, b profile.Measurement) int {
		return cmp.Or(cmp.Compare(a.Backend, b.Backend), cmp.Compare(a.TimeUS, b.TimeUS))
	})
	for len(all) > 0 {
		n := 1
		for n < len(all) && all[n].Backend == all[0].Backend {
			n++
		}
		m := all[n/2]
		m.TimeUS = (all[(n-1)/2].TimeUS + m.TimeUS) / 2
		kept, all = append(kept, m), all[n:]
	}
	return kept
}
