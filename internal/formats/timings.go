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

	"github.com/convtune/convtune/profile"
)

// Times outside this range, a picosecond to eleven days, are not measurements.
const minTimeUS, maxTimeUS = 1e-6, 1e12

var errTooManyBackends = fmt.Errorf("a file may name at most %d backends", maxBackends)

// Table is a file's timings under one set of settings.
type Table struct {
	Settings Settings          // as far as the file or the command says
	Operator *profile.Operator // nil for convolution
	Backends []string          // in order of appearance
	Device   string            // the GPU that a find-db file is named for
	Sparse   bool              // see [profile.Backend]
	// Unnamed is the title of the only column of times, if nothing names its backend.
	Unnamed string
	// Declared are the backends whose rules the table states. One with parameters stands for several of Backends.
	Declared []profile.Backend

	labelTitles   []string
	rows          []*row
	numbers       map[string]int    // of Backends
	spellings     map[string]string // of Backends, by their lower case
	rowPerBackend bool
	exhaustive    bool   // each row lists all that can run its shape
	searched      bool   // so its gaps were never timed
	usage         *usage // of the whole file
}

// row is a sample as it was read.
type row struct {
	profile.Layer
	defaultBackend string
	labels         string // see [timesReader.labels]
	heldOut        bool
	results        []result
	untimed        []bool // by backend, if a row of several has such a cell
}

// TimingOptions say which of a file's timings are wanted.
type TimingOptions struct {
	// Settings skip the records that say otherwise. The pass is forward by
	// default, or the one that all of a table's first rows are for.
	Settings Settings
	// Operator is that of the shapes. If it is nil, or lacks its fields, a table may declare its own.
	Operator *profile.Operator
	// Backends are the only ones to take, each with its configurations. A column so named is one, whatever its title suggests.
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
	case isFindDB(t) && opts.Operator != nil:
		err = errors.New("a find-db file has convolutions; leave out --operator")
	case isFindDB(t) && opts.Backends != nil:
		err = errors.New("a find-db file names its own backends; leave out --backends")
	case isFindDB(t):
		tables = make([]*Table, 1)
		tables[0], err = readFindDB(o, t, opts.Settings)
	default:
		tables, err = readTables(o, t, opts)
	}
	for i := 0; err == nil && i < len(tables); i++ {
		err = tables[i].settleGaps(o)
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

func newTable(s Settings, u *usage) *Table {
	return &Table{Settings: s, numbers: map[string]int{}, spellings: map[string]string{}, usage: u}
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
	t.spellings[strings.ToLower(backend)] = backend
	return t.numbers[backend], checkBackendName(backend)
}

func (t *Table) add(r *row, measurements []profile.Measurement) error {
	r.results = make([]result, len(measurements))
	for i, m := range measurements {
		backend, err := t.number(m.Backend)
		if err != nil {
			return err
		}
		r.results[i] = result{int32(backend), uint8(slices.Index(statuses, m.Status)), m.TimeUS, m.ScratchBytes}
	}
	t.rows = append(t.rows, r)
	return t.usage.add(r)
}

// HasTimes reports whether any row has one.
func (t *Table) HasTimes() bool {
	return slices.ContainsFunc(t.rows, func(r *row) bool { return slices.ContainsFunc(r.results, result.hasTime) })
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
