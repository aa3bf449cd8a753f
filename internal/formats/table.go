package formats

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/convtune/convtune/profile"
)

// Times outside this range, a picosecond to eleven days, are not measurements.
const minTimeUS, maxTimeUS = 1e-6, 1e12

var errTooManyBackends = fmt.Errorf("a file may name at most %d backends", maxBackends)

// Table is a set of timings from a file.
type Table struct {
	Backends []profile.Backend // sorted by name, with inferred rules
	Samples  []profile.Sample  // one a row, in order; some may repeat a shape or have no time
	Device   string            // the GPU that a find-db file is named for
}

func newTable(names []string, samples []profile.Sample) Table {
	return Table{Backends: InferBackends(names, samples), Samples: samples}
}

// ReadTable reads a timing table. A time that is zero, negative or not a
// number counts as no time.
func ReadTable(name string, r io.Reader, warn func(string)) (Table, error) {
	o := origin{name, warn}
	t, err := openText(bufio.NewReader(r))
	if err != nil {
		return Table{}, o.wrap(err)
	}
	table, err := readTable(o, t)
	return table, o.wrap(err)
}

func readTable(o origin, t *text) (Table, error) {
	h := findHeader(t.head)
	if h == nil {
		return Table{}, errors.New("line 1: not a timing table: found no header with the columns c, h, w, m, kh, kw and NAME_us")
	}
	s, err := openSheet(o, t, h)
	if err != nil {
		return Table{}, err
	}
	if s.times == nil {
		return Table{}, atLine(h.line, errors.New("the header has no column of times, such as native_us or native_ms"))
	}
	r := timesReader{sheet: s}
	if err := s.each(r.add); err != nil {
		return Table{}, err
	}
	if r.unusable > 0 {
		o.warnf("times taken as missing, being zero, negative, NaN or out of range: %d (first at line %d)", r.unusable, r.firstUnusable)
	}
	names := make([]string, len(s.times))
	for i, column := range s.times {
		names[i] = column.backend
	}
	return newTable(names, r.samples), nil
}

// timesReader turns a sheet's rows into samples.
type timesReader struct {
	*sheet
	samples                 []profile.Sample
	unusable, firstUnusable int
}

// missingValues are how people and programs say that a cell has no value.
var missingValues = []string{"", "-", "--", "–", "—", "na", "n/a", "#n/a", "n.a.", "null", "none", "nil", `\n`, "<na>", "unsupported"}

func isMissing(cell string) bool { return slices.Contains(missingValues, strings.ToLower(cell)) }

func (r *timesReader) add(layer profile.Layer, cells []string) error {
	sample := profile.Sample{
		Shape: layer.Shape, Network: layer.Network, Count: layer.Count,
		Default: r.backendNamed(r.cell(cells, colDefault)),
	}
	if sample.Network != "" && r.cell(cells, colCount) == "" {
		sample.Count = 1
	}
	for _, column := range r.times {
		cell := cells[column.index]
		if isMissing(cell) {
			continue
		}
		time, err := r.notation.float(cell)
		if err != nil {
			return fmt.Errorf("%s is %.20q, but %w", r.titles[column.index], cell, err)
		}
		if m, ok := newMeasurement(column.backend, time, column.scale); ok {
			sample.Measurements = append(sample.Measurements, m)
		} else if r.unusable++; r.unusable == 1 {
			r.firstUnusable = r.text.read
		}
	}
	r.samples = append(r.samples, sample)
	return nil
}

// backendNamed spells a name as its column does. A rule may also pick a backend
// that the table does not time.
func (r *timesReader) backendNamed(name string) string {
	i := slices.IndexFunc(r.times, func(c timeColumn) bool { return c.backend == name })
	if i < 0 {
		i = slices.IndexFunc(r.times, func(c timeColumn) bool { return strings.EqualFold(c.backend, name) })
	}
	switch {
	case i >= 0:
		return r.times[i].backend
	case isMissing(name), strings.EqualFold(name, "nan"):
		return ""
	}
	return strings.Clone(name)
}

// newMeasurement makes a measurement of time*scale microseconds, if that can be one.
func newMeasurement(backend string, time, scale float64) (profile.Measurement, bool) {
	if scale != 1 {
		// Rounding makes 6.1366 ms the very same number as 6136.6 µs.
		time, _ = strconv.ParseFloat(strconv.FormatFloat(time*scale, 'g', 15, 64), 64)
	}
	return profile.Measurement{Backend: backend, Status: profile.OK, TimeUS: time}, time >= minTimeUS && time <= maxTimeUS
}

func checkBackendName(name string) error {
	if name == "" || len(name) > maxNameBytes || strings.ContainsFunc(name, unicode.IsControl) {
		return fmt.Errorf("backend name %.40q must have 1 to %d bytes and no control characters", name, maxNameBytes)
	}
	return nil
}
