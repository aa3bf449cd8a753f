package formats

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/convtune/convtune/internal/decide/stats"
	"github.com/convtune/convtune/profile"
)

// Times outside this range, a picosecond to eleven days, are not measurements.
const minTimeUS, maxTimeUS = 1e-6, 1e12

var errTooManyBackends = fmt.Errorf("a file may name at most %d backends", maxBackends)

// Table is a file's timings under one set of settings.
type Table struct {
	Settings Settings // as far as the file or the command says
	Backends []string // in order of appearance
	Device   string   // the GPU that a find-db file is named for
	// Unnamed is the title of the only column of times, if nothing names its backend.
	Unnamed string

	rows          []*row
	numbers       map[string]int // of Backends
	rowPerBackend bool
	usage         *usage // of the whole file
}

// row is a sample as it was read.
type row struct {
	profile.Layer
	defaultBackend string
	labels         string // see [timesReader.labels]
	times          []timing
}

// timing is the part of a measurement that a file gives, at a fifth of the size.
type timing struct {
	backend      int // in Table.Backends
	us           float64
	scratchBytes int
}

// TimingOptions say which of a file's timings are wanted.
type TimingOptions struct {
	// Settings skip the records that say otherwise. The pass is forward by
	// default, or the one that all of a table's first rows are for.
	Settings Settings
	// Backends are the only ones to take. A column so named is one, whatever its title suggests.
	Backends []string
	Warn     func(string)
}

// ReadTimings reads a MIOpen find-db file or a timing table. A table's rows may be
// for different settings, and each of those gets a Table.
func ReadTimings(name string, r io.Reader, opts TimingOptions) (tables []*Table, err error) {
	o := origin{name, opts.Warn}
	t, err := openText(bufio.NewReader(r), timingFormats)
	switch {
	case err != nil:
	case isFindDB(t) && opts.Backends != nil:
		err = errors.New("a find-db file names its own backends; leave out --backends")
	case isFindDB(t):
		tables = make([]*Table, 1)
		tables[0], err = readFindDB(o, t, opts.Settings)
	default:
		tables, err = readTables(o, t, opts)
	}
	return tables, o.wrap(err)
}

// ReadTable is [ReadTimings] for a command that can take only one set of settings.
func ReadTable(name string, r io.Reader, opts TimingOptions) (*Table, error) {
	tables, err := ReadTimings(name, r, opts)
	if err != nil {
		return nil, err
	}
	if len(tables) > 1 {
		a, b := tables[0].Settings.Or(defaultSettings), tables[1].Settings.Or(defaultSettings)
		return nil, fmt.Errorf("%s: it has rows of both %s and %s, whose times don't mix; split it", name, a.Conflict(b), b.Conflict(a))
	}
	return tables[0], nil
}

// number returns a backend's place in the table, which it gives to a new one.
func (t *Table) number(backend string) (int, error) {
	if i, ok := t.numbers[backend]; ok {
		return i, nil
	}
	if len(t.Backends) == maxBackends {
		return 0, errTooManyBackends
	}
	backend = strings.Clone(backend)
	t.numbers[backend], t.Backends = len(t.Backends), append(t.Backends, backend)
	return t.numbers[backend], checkBackendName(backend)
}

func (t *Table) add(r *row, measurements []profile.Measurement) error {
	r.times = make([]timing, len(measurements))
	for i, m := range measurements {
		backend, err := t.number(m.Backend)
		if err != nil {
			return err
		}
		r.times[i] = timing{backend, m.TimeUS, m.ScratchBytes}
	}
	t.rows = append(t.rows, r)
	return t.usage.add(r)
}

// InferBackends returns the table's backends with the rules that its rows suggest.
func (t *Table) InferBackends() []profile.Backend { return InferBackends(t.Backends, t.Samples()) }

// HasTimes reports whether any row has one.
func (t *Table) HasTimes() bool {
	return slices.ContainsFunc(t.rows, func(r *row) bool { return len(r.times) > 0 })
}

// all returns a sample for each row.
func (t *Table) all() []profile.Sample {
	samples := make([]profile.Sample, len(t.rows))
	for i, r := range t.rows {
		s := profile.Sample{Shape: r.Shape, Network: r.Network, Count: r.Count, Default: t.spell(r.defaultBackend)}
		s.Measurements = slices.Grow(s.Measurements, len(r.times))
		for _, time := range r.times {
			s.Measurements = append(s.Measurements, profile.Measurement{
				Backend: t.Backends[time.backend], Status: profile.OK, TimeUS: time.us, ScratchBytes: time.scratchBytes,
			})
		}
		samples[i] = s
	}
	return samples
}

// spell returns a name as the table's backend has it. A default rule may also
// pick a backend that the table does not time.
func (t *Table) spell(name string) string {
	if name == "" || slices.Contains(t.Backends, name) {
		return name
	}
	if i := slices.IndexFunc(t.Backends, func(backend string) bool { return strings.EqualFold(backend, name) }); i >= 0 {
		return t.Backends[i]
	}
	return name
}

// Samples returns one for each row, in order, so some may repeat a shape or have no
// time. Rows that each give one backend's time make one sample for their shape.
func (t *Table) Samples() []profile.Sample {
	if t.rowPerBackend {
		return stats.Merge(t.all())
	}
	return t.all()
}

// Merge returns a sample for each shape that the tables have a time for, with the
// labels of its first row and the median of each backend's times. It also counts the
// times that repeat an earlier one's shape and backend.
func Merge(tables ...*Table) (merged []profile.Sample, repeats int) {
	var rows []profile.Sample
	for _, t := range tables {
		rows = append(rows, slices.DeleteFunc(t.all(), func(s profile.Sample) bool { return s.Measurements == nil })...)
	}
	merged = stats.Merge(rows)
	return merged, countTimes(rows) - countTimes(merged)
}

func countTimes(samples []profile.Sample) (n int) {
	for _, s := range samples {
		n += len(s.Measurements)
	}
	return n
}

// newMeasurement makes a measurement of time*scale microseconds, if that can be one.
func newMeasurement(backend string, time, scale float64) (profile.Measurement, bool) {
	// Rounding makes 6.1366 ms the very same number as 6136.6 µs.
	switch us := time * scale; {
	case scale == 1:
	case math.Abs(us*1e3-math.Round(us*1e3)) <= 2e-16*us*1e3 && us < 1e9: // whole nanoseconds, as most are
		time = math.Round(us*1e3) / 1e3
	default:
		time, _ = strconv.ParseFloat(strconv.FormatFloat(us, 'e', 14, 64), 64)
	}
	return profile.Measurement{Backend: backend, Status: profile.OK, TimeUS: time}, time >= minTimeUS && time <= maxTimeUS
}

func checkBackendName(name string) error {
	if name == "" || len(name) > maxNameBytes || strings.ContainsFunc(name, unicode.IsControl) {
		return fmt.Errorf("backend name %.40q must have 1 to %d bytes and no control characters", name, maxNameBytes)
	}
	return nil
}
