package formats

import (
	"bufio"
	"io"
	"slices"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/stats"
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

// MergeRepeats drops the rows that have no time, and merges the rest with [stats.Merge].
func MergeRepeats(samples []profile.Sample) []profile.Sample {
	return stats.Merge(slices.DeleteFunc(slices.Clone(samples), func(s profile.Sample) bool { return len(s.Measurements) == 0 }))
}
