package formats

import (
	"fmt"
	"slices"
	"strings"

	"github.com/convtune/convtune/internal/decide/stats"
	"github.com/convtune/convtune/profile"
)

// A gap is an empty cell, or a backend that the rows of a shape leave out. It means
// that the backend refused the shape, unless the table is that of a search.

// result is what a file says of one backend on one shape, at a fifth of a measurement's size.
type result struct {
	backend      int32 // in Table.Backends
	status       uint8 // in statuses
	us           float64
	scratchBytes int
}

// Two statuses exist only in tables.
const (
	untimed profile.Status = "untimed"
	blank   profile.Status = "" // a backend's own row has no time
)

var statuses = []profile.Status{
	profile.OK, profile.LowerBound, blank, untimed, profile.Unsupported,
	profile.TooLarge, profile.Wrong, profile.Crashed, profile.Hung, profile.Garbled, profile.OutOfMemory,
}

var statusesByWord = func() map[string]profile.Status {
	byWord := map[string]profile.Status{"nottimed": untimed, "oom": profile.OutOfMemory, "timeout": profile.Hung, "failed": profile.Crashed}
	for _, status := range statuses[slices.Index(statuses, untimed):] {
		byWord[normalizeTitle(string(status))] = status
	}
	return byWord
}()

// statusOf returns the status that a cell spells out in place of a time, or else blank.
func statusOf(cell string) profile.Status {
	switch {
	case cell == "" || isDigit(cell[0]):
		return blank
	case cell == string(untimed): // most cells of a search
		return untimed
	}
	return statusesByWord[normalizeTitle(cell)]
}

// cutBound takes the sign off a lower bound, such as >180.
func cutBound(cell string) (number string, status profile.Status) {
	for _, sign := range [...]string{">=", ">", "≥"} {
		if number, ok := strings.CutPrefix(cell, sign); ok {
			return strings.TrimSpace(number), profile.LowerBound
		}
	}
	return cell, profile.OK
}

func (r result) is(any ...profile.Status) bool { return slices.Contains(any, statuses[r.status]) }
func (r result) hasTime() bool                 { return r.is(profile.OK, profile.LowerBound) }

// byShape groups the rows, and leaves out the shapes that have nothing but gaps.
func (t *Table) byShape() map[profile.Shape][]*row {
	groups := map[profile.Shape][]*row{}
	for _, r := range t.rows {
		groups[r.Key()] = append(groups[r.Key()], r)
	}
	for shape, rows := range groups {
		if !slices.ContainsFunc(rows, func(r *row) bool {
			return slices.ContainsFunc(r.results, func(c result) bool { return !c.is(blank, untimed) })
		}) {
			delete(groups, shape)
		}
	}
	return groups
}

// settleGaps decides what the gaps mean, once all rows are read. Refusals count
// towards the limit on times, since each becomes a measurement.
func (t *Table) settleGaps(o origin) error {
	groups := t.byShape()
	shapesOf, last := make([]int, len(t.Backends)), make([]*row, len(t.Backends))
	filled, marked, saysUntimed := 0, 0, false
	for _, rows := range groups {
		for _, r := range rows {
			for _, c := range r.results {
				if saysUntimed = saysUntimed || c.is(untimed); last[c.backend] != rows[0] {
					last[c.backend] = rows[0]
					shapesOf[c.backend]++
					filled++
				}
			}
			for _, is := range r.untimed {
				if is {
					marked, saysUntimed = marked+1, true
				}
			}
		}
	}
	cells := len(groups) * len(t.Backends)
	if !t.exhaustive && !saysUntimed && 2*filled <= cells && cells > 0 && t.suggestsSearch(slices.Max(shapesOf), len(groups)) {
		t.searched = true
		o.warnf("%d of the %d pairs of a shape and a backend have no time. They are taken as never timed, as after a search; "+
			"where a backend cannot run, give its time as unsupported", cells-filled, cells)
	} else if t.usage.times += max(cells-filled-marked, 0); t.usage.times > maxTimes {
		return fmt.Errorf("a file may hold at most %d times and refusals, but has %d shapes by %d backends; split it", maxTimes, len(groups), len(t.Backends))
	}
	return nil
}

// suggestsSearch judges a table that is mostly gaps. A library's kernels leave those
// too, but they are few, and one of them takes nearly every shape.
func (t *Table) suggestsSearch(widest, shapes int) bool {
	const maxKernels = 32
	return slices.ContainsFunc(t.Backends, isConfiguration) || t.rowPerBackend && (len(t.Backends) > maxKernels || 10*widest < 9*shapes)
}

func isConfiguration(name string) bool {
	_, params := profile.SplitName(name)
	return params != nil
}

// refusals returns the backends that refused a shape, given its rows. Any other
// result outweighs a refusal, as one row may fill in what another leaves empty.
func (t *Table) refusals(rows []*row) (names []string) {
	stated, answered := make([]bool, len(t.Backends)), make([]bool, len(t.Backends))
	for _, r := range rows {
		for _, c := range r.results {
			stated[c.backend] = true
			answered[c.backend] = answered[c.backend] || !c.is(blank, profile.Unsupported)
		}
		for i, is := range r.untimed {
			answered[i] = answered[i] || is
		}
	}
	for i, name := range t.Backends {
		if !answered[i] && (stated[i] || !t.searched) {
			names = append(names, name)
		}
	}
	return names
}

// sample returns a row without its refusals.
func (t *Table) sample(r *row) profile.Sample {
	s := profile.Sample{Shape: r.Shape, Fields: r.Fields, Network: r.Network, Count: r.Count, Default: t.spell(r.defaultBackend), HeldOut: r.heldOut}
	s.Measurements = slices.Grow(s.Measurements, len(r.results))
	for _, c := range r.results {
		if !c.is(blank, untimed, profile.Unsupported) {
			s.Measurements = append(s.Measurements, profile.Measurement{
				Backend: t.Backends[c.backend], Status: statuses[c.status], TimeUS: c.us, ScratchBytes: c.scratchBytes,
			})
		}
	}
	return s
}

// addRefusals gives the samples those of the table, for the backends that they lack.
func (t *Table) addRefusals(samples []profile.Sample) {
	groups := t.byShape()
	for i, s := range samples {
		if rows, ok := groups[s.Key()]; ok {
			samples[i].Measurements = stats.WithRefusals(s.Measurements, t.refusals(rows))
		}
	}
}

// Samples returns one for each row, in order, so some may repeat a shape or have no
// time. Rows that each give one backend's time make one sample for their shape.
func (t *Table) Samples() []profile.Sample {
	samples := make([]profile.Sample, len(t.rows))
	for i, r := range t.rows {
		samples[i] = t.sample(r)
	}
	if t.rowPerBackend {
		samples = stats.Merge(samples)
	}
	t.addRefusals(samples)
	return samples
}

// Merge returns a sample for each shape that the tables have a result for, with the
// labels of its first row and the median of each backend's times. It also counts the
// times that repeat an earlier one's shape and backend.
func Merge(tables ...*Table) (merged []profile.Sample, repeats int) {
	for _, t := range tables {
		for _, r := range t.rows {
			if slices.ContainsFunc(r.results, func(c result) bool { return !c.is(blank, untimed) }) {
				merged = append(merged, t.sample(r))
			}
		}
	}
	repeats = countTimes(merged)
	merged = stats.Merge(merged)
	repeats -= countTimes(merged)
	for _, t := range tables {
		t.addRefusals(merged)
	}
	return merged, repeats
}

func countTimes(samples []profile.Sample) (n int) {
	for _, s := range samples {
		n += len(s.Measurements)
	}
	return n
}

// spell returns a name as the table's backend has it. A default rule may also
// pick a backend that the table does not time.
func (t *Table) spell(name string) string {
	if _, exact := t.numbers[name]; exact || t.spellings[strings.ToLower(name)] == "" {
		return name
	}
	return t.spellings[strings.ToLower(name)]
}
