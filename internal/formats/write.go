package formats

import (
	"encoding/json"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/decide/workload"
	"github.com/convtune/convtune/internal/text"
	"github.com/convtune/convtune/profile"
)

// WriteTable writes a timing table from which [ReadTimings] gets the same settings,
// rules and results. It has a column for each backend, or for each configuration that
// has a measurement. The other columns are left out where they would say nothing.
func WriteTable(w io.Writer, p profile.Profile, samples []profile.Sample) error {
	var header []string
	var parts []func(profile.Sample) []string // of a row
	addSeveral := func(titles []string, cells func(profile.Sample) []string) {
		header, parts = append(header, titles...), append(parts, cells)
	}
	add := func(title string, cell func(profile.Sample) string) {
		addSeveral([]string{title}, func(s profile.Sample) []string { return []string{cell(s)} })
	}
	addOnce := func(title, text string) {
		add(title, func(profile.Sample) (cell string) {
			cell, text = text, ""
			return cell
		})
	}
	cells := func(s profile.Sample) []string { return shapeCells(s.Key()) }
	if p.Operator != nil { // first, since a field may have the title of a later column
		addSeveral(p.Operator.FieldNames(), cells)
	}
	if slices.ContainsFunc(samples, func(s profile.Sample) bool { return s.Network != "" || s.Count > 0 }) {
		add(colNetwork, func(s profile.Sample) string { return s.Network })
		add(colCount, func(s profile.Sample) string { return strconv.Itoa(s.Count) })
	}
	if p.Operator == nil {
		addSeveral(conv.Columns(), cells)
	}
	backends := columnsOf(p, samples)
	titles := make([]string, len(backends))
	for i, b := range backends {
		titles[i] = b.Name + "_us"
	}
	addSeveral(titles, func(s profile.Sample) []string { return timeCells(backends, s) })
	if slices.ContainsFunc(samples, func(s profile.Sample) bool { return s.Default != "" }) {
		add(colDefault, func(s profile.Sample) string { return s.Default })
	}
	stated := SettingsOf(p.Settings)
	special := !workload.Workload{Pass: stated.Pass, DType: stated.DType, Device: stated.Device}.IsDefault()
	for _, setting := range []struct {
		title, value string
		written      bool
	}{
		{"pass", stated.Pass, special}, {"dtype", stated.DType, special}, {"device", stated.Device, special},
		{"threads", stated.Threads, p.Settings.Threads > 1},
		{"layout", stated.Layout, p.Settings.Layout != conv.NCHW},
		{"include_setup", stated.IncludeSetup, p.Settings.IncludeSetup},
	} {
		if setting.written {
			add(setting.title, func(profile.Sample) string { return setting.value })
		}
	}
	if slices.ContainsFunc(samples, func(s profile.Sample) bool { return s.HeldOut }) {
		add(colHeldOut, func(s profile.Sample) string { return strconv.FormatBool(s.HeldOut) })
	}
	if declared := declarations(p); declared != nil {
		addOnce(colDeclared, jsonCell(declared))
	}
	if p.Operator != nil {
		addOnce(colOperator, jsonCell(p.Operator))
	}
	// A row at a time, since a search's table has far more cells than measurements.
	err := text.WriteCSV(w, [][]string{header})
	for i := 0; i < len(samples) && err == nil; i++ {
		row := make([]string, 0, len(header))
		for _, cells := range parts {
			row = append(row, cells(samples[i])...)
		}
		err = text.WriteCSV(w, [][]string{row})
	}
	return err
}

// columnsOf returns the plain backends, and the configurations that have a measurement.
func columnsOf(p profile.Profile, samples []profile.Sample) (columns []profile.Backend) {
	measured := map[string]bool{}
	for _, s := range samples {
		for _, m := range s.Measurements {
			measured[m.Backend] = true
		}
	}
	for _, b := range p.Backends {
		for c := range b.Configurations() {
			if len(b.Params) == 0 || measured[c.Name] {
				columns = append(columns, c)
			}
		}
	}
	return columns
}

// timeCells leaves a refusal's cell empty, unless that could be read as untimed.
func timeCells(backends []profile.Backend, s profile.Sample) []string {
	results := make(map[string]profile.Measurement, len(s.Measurements))
	for _, m := range s.Measurements {
		results[m.Backend] = m
	}
	_, hasTime := s.Best()
	cells := make([]string, len(backends))
	for i, b := range backends {
		switch m, measured := results[b.Name]; {
		case !measured && (b.Inferred || profile.Allows(b.Rule, s.Key())):
			cells[i] = string(untimed)
		case m.Status == profile.OK:
			cells[i] = strconv.FormatFloat(m.TimeUS, 'f', -1, 64)
		case m.Status == profile.LowerBound:
			cells[i] = ">" + strconv.FormatFloat(m.TimeUS, 'f', -1, 64)
		case m.Status != profile.Unsupported || !hasTime || b.Inferred && isConfiguration(b.Name):
			cells[i] = string(m.Status)
		}
	}
	return cells
}

// declarations returns the backends of [colDeclared]: those whose rules were not inferred.
func declarations(p profile.Profile) (declared []profile.Backend) {
	for _, b := range p.Backends {
		if !b.Inferred {
			declared = append(declared, declaration(b))
		}
	}
	return declared
}

func jsonCell(declaration any) string {
	var cell strings.Builder
	out := json.NewEncoder(&cell)
	out.SetEscapeHTML(false)
	_ = out.Encode(declaration) // strings and integers always encode
	return strings.TrimSpace(cell.String())
}

// declaration leaves out the version, since an import replaces times and makes none stale.
func declaration(b profile.Backend) profile.Backend {
	b.Version, b.Inferred = "", false
	return b
}

// WriteLayers writes layers as a table that [ReadShapes] reads back.
func WriteLayers(w io.Writer, op *profile.Operator, layers []profile.Layer) error {
	row := func(network, count string, shape []string, names string) []string {
		if op != nil { // as in a timing table
			return append(shape, network, count, names)
		}
		return slices.Concat([]string{network, count}, shape, []string{names})
	}
	rows := [][]string{row(colNetwork, colCount, op.FieldNames(), "names")}
	for _, l := range layers {
		rows = append(rows, row(l.Network, strconv.Itoa(l.Count), shapeCells(l.Key()), strings.Join(l.Names, nameSeparator)))
	}
	return text.WriteCSV(w, rows)
}

// shapeCells returns a shape's cells in the order of its fields.
func shapeCells(s profile.Shape) []string {
	var cells []string
	for _, v := range s.Values() {
		cells = append(cells, strconv.Itoa(v))
	}
	return cells
}
