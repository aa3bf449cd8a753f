package train

import (
	"slices"

	"github.com/convtune/convtune/internal/decide/stats"
	"github.com/convtune/convtune/profile"
)

const (
	minRowsToTest = 20
	minMarked     = 10 // shapes marked as held out, for them to replace a random sample
)

// split divides rows by their use. Each part keeps the order of the whole.
type split struct {
	train      []*row // trains the learners
	validation []*row // decides between them
	test       []*row // gives the figures, and affects nothing else
}

// splitRows sets aside about a sixth of the rows for testing, and a tenth of the
// rest for validation. There is no test part if rows are too few.
func splitRows(rows []*row) (s split) {
	if len(rows) < minRowsToTest {
		return split{train: rows}
	}
	var rest []*row
	s.test, rest = partition(rows, isForTesting(rows))
	if len(s.test) == 0 || len(rest) < len(rows)/4 {
		s.test, rest = everyNth(rows, 7)
	}
	s.validation, s.train = everyNth(rest, 10)
	if !slices.ContainsFunc(s.train, (*row).hasBest) {
		return split{train: rows}
	}
	return s
}

// isForTesting picks whole networks, since a network's layers resemble each
// other. Of other shapes it prefers those that the tuner marked, which no model
// helped to choose and which were timed in full.
func isForTesting(rows []*row) func(*row) bool {
	var networks []string
	marked, fuzzed := 0, 0
	for _, r := range rows {
		networks = append(networks, r.networks...)
		if len(r.networks) == 0 {
			fuzzed++
			marked += int(bit(r.heldOut))
		}
	}
	networks = stats.HeldOutNetworks(networks)
	useMarks := marked >= max(minMarked, fuzzed/50)
	return func(r *row) bool {
		switch {
		case len(r.networks) > 0:
			return slices.ContainsFunc(r.networks, func(name string) bool { return slices.Contains(networks, name) })
		case useMarks:
			return r.heldOut
		}
		return stats.HeldOut(r.shape)
	}
}

// isHeldOut reports whether [isForTesting] is likely to pick a fuzzed shape.
func isHeldOut(s profile.Sample) bool { return s.Network == "" && stats.HeldOut(s.Key()) }

func everyNth(rows []*row, n int) (picked, rest []*row) {
	i := 0
	return partition(rows, func(*row) bool { i++; return i%n == 0 })
}
