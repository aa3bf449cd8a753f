package formats

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/convtune/convtune/profile"
)

// maxSettings bounds the profiles that one file can make.
const maxSettings = 64

// readTables reads a timing table. A time that is zero, negative or not a number
// counts as no time.
func readTables(o origin, t *textReader, opts TimingOptions) ([]*Table, error) {
	h := findHeader(t.head, opts.Operator)
	if h == nil && opts.Operator != nil {
		return nil, fmt.Errorf("found no header with the fields of %s and a column of times, such as fast_us", opts.Operator.Name)
	} else if h == nil {
		return nil, unrecognised("found no header with the columns c, h, w, m, kh and kw; another operator needs --operator and --fields", timingFormats)
	}
	err := h.mapColumns(t.head)
	if err == nil {
		err = h.readDeclared()
	}
	if err == nil {
		opts.Settings.Pass = cmp.Or(opts.Settings.Pass, h.onlyPass())
		err = h.chooseTimes(opts)
	}
	if err != nil {
		return nil, atLine(h.line, err)
	}
	r := timesReader{sheet: openSheet(o, t, h, opts.Settings), only: opts.Backends}
	r.labelColumns = h.labelColumns()
	if err := r.each(r.add); err != nil {
		return nil, err
	}
	if err := cmp.Or(r.report(o, len(r.tables)), r.checkBackends(), r.checkLabels()); err != nil {
		return nil, err
	}
	for _, column := range h.times {
		r.warnOfMention(fmt.Sprintf("column %.40q", h.titles[column.index]), h.titles[column.index], mentionDType)
	}
	for _, table := range r.tables {
		for _, backend := range table.Backends {
			r.warnOfMention(fmt.Sprintf("backend %.40q", backend), backend, mentionDType)
		}
	}
	if r.unusable > 0 {
		o.warnf("times taken as missing, being zero, negative, NaN or out of range: %d (first at line %d)", r.unusable, r.firstUnusable)
	}
	if untimed := filter(r.defaults.keys, func(name string) bool { return !r.has(name) }); len(untimed) > 0 {
		o.warnf("the default rule picks %.40q, but the table has no such backend", untimed)
	}
	return r.tables, nil
}

// onlyPass returns the backward pass that all the first rows state, if there is one.
func (h *header) onlyPass() (only string) {
	for _, cells := range h.firstRows {
		pass, _ := parsePass(h.cell(cells, "pass"))
		if only = cmp.Or(only, pass); pass != only || pass != backwardData && pass != backwardWeights {
			return ""
		}
	}
	return only
}

// timesReader turns a sheet's rows into samples.
type timesReader struct {
	*sheet
	only   []string
	tables []*Table

	times                   []profile.Measurement // of the row
	defaults                counts
	unusable, firstUnusable int
	labelColumns            []int
	usage                   usage
}

// isMissing reports whether a cell is how people and programs say that it has no value.
func isMissing(cell string) bool {
	if cell != "" && isDigit(cell[0]) {
		return false
	}
	return slices.Contains([]string{"", "-", "--", "–", "—", "na", "n/a", "#n/a", "n.a.", "null", "none", "nil", `\n`, "<na>", "unsupported"}, strings.ToLower(cell))
}

func (r *timesReader) add(layer profile.Layer, stated Settings, cells []string) error {
	backend := r.cell(cells, colBackend)
	if conflict := stated.Conflict(r.wanted); conflict != "" {
		r.skip("of " + conflict)
		return nil
	} else if r.rowPerBackend && r.only != nil && !slices.ContainsFunc(r.only, func(pattern string) bool { return profile.Selects(pattern, backend) }) {
		r.skip("of other backends")
		return nil
	}
	table, err := r.tableFor(stated.Or(r.wanted))
	if err == nil && r.rowPerBackend {
		_, err = table.number(backend) // though this row may have no time
		r.warnOfInvalid(backend)
	}
	added := &row{Layer: layer, labels: r.labels(cells)}
	if err = cmp.Or(err, r.readTimes(added, cells, backend)); err != nil {
		return err
	}
	if cell := r.cell(cells, colHeldOut); !isMissing(cell) {
		truth, err := parseTruth(cell)
		if added.heldOut = truth == "true"; err != nil {
			return fmt.Errorf("%s is %.20q, but %w", colHeldOut, cell, err)
		}
	}
	if added.Network != "" && r.cell(cells, colCount) == "" {
		added.Count = 1
	}
	added.Names = nil // a sample has none
	if name := r.cell(cells, colDefault); !isMissing(name) && !strings.EqualFold(name, "nan") {
		added.defaultBackend = strings.Clone(name)
		r.defaults.add(name, 1)
	}
	if r.rowPerBackend && len(r.times) == 0 {
		r.times = append(r.times, profile.Measurement{Backend: backend, Status: blank})
	}
	return table.add(added, r.times)
}

// readTimes fills r.times, and marks the row's untimed cells.
func (r *timesReader) readTimes(added *row, cells []string, backend string) error {
	r.times = r.times[:0]
	for i := range r.sheet.times {
		column := &r.sheet.times[i]
		if !r.rowPerBackend {
			backend = column.backend
		}
		cell := cells[column.index]
		switch status := statusOf(cell); {
		case status == untimed && !r.rowPerBackend:
			if added.untimed == nil {
				added.untimed = make([]bool, len(r.sheet.times))
			}
			added.untimed[i] = true
		case status != blank:
			r.times = append(r.times, profile.Measurement{Backend: backend, Status: status})
		case !isMissing(cell):
			number, status := cutBound(cell)
			time, err := r.notation.float(number)
			if err != nil {
				return fmt.Errorf("%s is %.20q, but %w", r.titles[column.index], cell, err)
			}
			if m, ok := newMeasurement(backend, time, column.scale); ok {
				m.Status = status
				r.times = append(r.times, m)
			} else if r.unusable++; r.unusable == 1 {
				r.firstUnusable = r.text.read
			}
		}
	}
	return nil
}

// tableFor returns the table of rows with these settings. A row that leaves one
// open is for the default.
func (r *timesReader) tableFor(s Settings) (*Table, error) {
	for _, t := range r.tables {
		if t.Settings == s || t.Settings.Or(defaultSettings) == s.Or(defaultSettings) {
			return t, nil
		}
	}
	if len(r.tables) == maxSettings {
		return nil, fmt.Errorf("a table may have at most %d combinations of settings", maxSettings)
	}
	t := newTable(s, &r.usage)
	t.Operator, t.rowPerBackend = r.operator, r.rowPerBackend
	t.Declared, t.exhaustive = r.declared.Backends, r.declared.Backends != nil
	for _, i := range r.labelColumns {
		t.labelTitles = append(t.labelTitles, r.titles[i])
	}
	r.tables = append(r.tables, t)
	if r.rowPerBackend {
		return t, nil
	}
	for _, column := range r.sheet.times {
		if _, err := t.number(column.backend); err != nil {
			return nil, err
		}
		if column.bare == "" {
			t.Unnamed = r.titles[column.index]
		}
	}
	return t, nil
}

func (r *timesReader) has(pattern string) bool {
	return slices.ContainsFunc(r.tables, func(t *Table) bool {
		pattern := t.spell(pattern)
		return slices.ContainsFunc(t.Backends, func(name string) bool { return profile.Selects(pattern, name) })
	})
}

// checkBackends refuses a table that lacks a wanted backend, or whose rows spell
// one in two ways. Two columns that do so were more likely meant as two.
func (r *timesReader) checkBackends() error {
	for _, name := range r.only {
		if !r.has(name) {
			return fmt.Errorf("the table has no times of %.40q", name)
		}
	}
	spellings := map[string]string{}
	for _, t := range r.tables {
		for _, name := range t.Backends {
			other, seen := spellings[strings.ToLower(name)]
			switch spellings[strings.ToLower(name)] = name; {
			case !seen || other == name:
			case r.rowPerBackend:
				return fmt.Errorf("backends %.40q and %.40q differ only in case; spell them alike, or rename one", other, name)
			default:
				r.origin.warnf("backends %.40q and %.40q differ only in case, and are taken as two", other, name)
				return nil
			}
		}
	}
	return nil
}
