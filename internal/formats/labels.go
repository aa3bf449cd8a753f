package formats

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/convtune/convtune/profile"
)

// A label is a cell of an ignored column that may say what was timed, such as a
// framework. Rows that differ in one are no repeats, so their times must not merge.

var (
	// notLabel is the normalized title of what differs between true repeats: which
	// one it is, where the shape occurs, or a result that may be a small whole number.
	notLabel = regexp.MustCompile(`^(test|num|n)?(run|trial|rep|repeat|repetition|replicate|iter|iteration|sample|seed|round|attempt|epoch|step|` +
		`call|layer|node|module|row|note|comment|unnamed|i|)s?(id|idx|index|no|nr|num|number|name|count|\d+)?$|^(op|conv|test)name$|` +
		`(time|date)(stamp)?$|flop|byte|[kmg]i?b$|cycles|temperature|^tempc?$|hz|speedup|throughput|fps|^rank$|^pid$`)
	// figure is a result or a date: a number, but not a small whole one.
	figure = regexp.MustCompile(`^[-+]?(\d*[.,:/' -]\d|\d+ ?%|\d{5}|\d+[eE][-+]?\d)`)
)

// labelColumns returns the ignored columns that hold labels, judging by the first rows.
func (h *header) labelColumns() []int {
	return filter(slices.Sorted(slices.Values(h.ignored)), func(i int) bool {
		has := func(is func(cell string) bool) bool {
			return slices.ContainsFunc(h.firstRows, func(cells []string) bool { return !isMissing(cells[i]) && is(cells[i]) })
		}
		isWinner := func(cell string) bool {
			return !h.rowPerBackend && slices.ContainsFunc(h.times, func(c timeColumn) bool { return strings.EqualFold(c.backend, cell) })
		}
		title := normalizeTitle(h.titles[i])
		if _, isTime := parseTimeTitle(h.titles[i], false); isTime || notLabel.MatchString(title) && title != "runtime" || has(isWinner) {
			return false
		}
		return strings.Contains(title, "version") || !has(figure.MatchString)
	})
}

// addLabels keeps a timed row's labels, beside what makes it a repeat of another.
// A network or a layer's name explains a repeat, whatever else differs.
func (r *timesReader) addLabels(table *Table, layer profile.Layer, cells []string) error {
	if len(r.labelColumns) == 0 || len(r.times) == 0 {
		return nil
	}
	timed, backend := 0, "" // rows that time different backends don't merge
	if r.rowPerBackend {
		timed, backend = 1, r.times[0].Backend
	} else {
		for _, m := range r.times {
			timed |= 1 << (slices.Index(table.Backends, m.Backend) % 31)
		}
	}
	r.labels.putLayer(profile.Layer{Shape: layer.Shape, Count: slices.Index(r.tables, table), Network: layer.Network, Names: layer.Names})
	r.labels.putText(backend)
	r.labels.putInt(timed)
	for _, i := range r.labelColumns {
		r.labels.putText(cells[i])
	}
	return r.labels.endRow()
}

// checkLabels refuses rows that would merge, though their labels differ.
func (r *timesReader) checkLabels() error {
	var rows shapeIndex
	var firsts [][]byte // the packed rest of each one's first row
	for c := range r.labels.all() {
		l := c.layer()
		n, isNew := rows.number(l.Shape, strings.Join(append(l.Names, l.Network, c.text(), string(rune(l.Count))), "\x00"))
		if isNew {
			firsts = append(firsts, c.rest)
		}
		first := cursor{firsts[n], c.shared}
		overlap := first.int()&c.int() != 0
		for _, i := range r.labelColumns {
			a, b := first.text(), c.text()
			if !overlap || strings.EqualFold(a, b) {
				continue
			}
			cause := fmt.Sprintf("rows of %v differ in %.40q (%.20q and %.20q)", l.Shape, r.titles[i], a, b)
			switch backends, ok := r.index[colBackend]; {
			case ok && backends == i:
				return fmt.Errorf("%s gives %v a row for each backend, but several columns hold times; keep one of them", r.titles[i], l.Shape)
			case r.tables[0].Unnamed != "":
				return fmt.Errorf("%s, and nothing says whose time %.40q is; call the column of backends \"backend\", or name the only one with --backends",
					cause, r.tables[0].Unnamed)
			case r.namedByFlag:
				r.origin.warnf("%s, but all are taken for %.40q", cause, r.only[0]) // as the user said
				return nil
			}
			return fmt.Errorf("%s, so their times don't mix; split the table, put that in the backends' names, or remove the column if they are repeats", cause)
		}
	}
	return nil
}
