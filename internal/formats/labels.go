package formats

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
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

// labels returns a row's labels as one string, with a NUL after each.
func (r *timesReader) labels(cells []string) string {
	var labels []byte
	for _, i := range r.labelColumns {
		labels = append(append(labels, cells[i]...), 0)
	}
	return string(labels)
}

// checkLabels refuses rows that would merge, though their labels differ. A network
// or a layer's name explains a repeat, whatever else differs.
func (r *timesReader) checkLabels() error {
	for _, table := range r.tables {
		firsts := map[shapeKey]*row{}
		for _, this := range table.rows {
			if this.labels == "" || !slices.ContainsFunc(this.results, result.hasTime) {
				continue
			}
			backend := ""
			if r.rowPerBackend {
				backend = table.Backends[this.results[0].backend]
			}
			key := shapeKey{this.Shape.String(), strings.Join(append([]string{backend, this.Network}, this.Names...), "\x00")}
			if first := firsts[key]; first == nil {
				firsts[key] = this
			} else if !strings.EqualFold(first.labels, this.labels) && first.sharesBackend(this) {
				return r.labelsDiffer(first, this)
			}
		}
	}
	return nil
}

func (r *row) sharesBackend(other *row) bool {
	return slices.ContainsFunc(r.results, func(a result) bool {
		return slices.ContainsFunc(other.results, func(b result) bool { return a.backend == b.backend })
	})
}

// labelsDiffer returns the error for two such rows, or warns if the user has named their backend.
func (r *timesReader) labelsDiffer(first, second *row) error {
	a, b := strings.Split(first.labels, "\x00"), strings.Split(second.labels, "\x00")
	i := 0
	for i < len(r.labelColumns)-1 && strings.EqualFold(a[i], b[i]) {
		i++
	}
	column := r.labelColumns[i]
	cause := fmt.Sprintf("rows of %v differ in %.40q (%.20q and %.20q)", first.Shape, r.titles[column], a[i], b[i])
	switch backends, ok := r.index[colBackend]; {
	case ok && backends == column:
		return fmt.Errorf("%s gives %v a row for each backend, but several columns hold times; keep one of them", r.titles[column], first.Shape)
	case r.tables[0].Unnamed != "":
		return fmt.Errorf("%s, and nothing says whose time %.40q is; call the column of backends \"backend\", or name the only one with --backends",
			cause, r.tables[0].Unnamed)
	case r.namedByFlag:
		r.origin.warnf("%s, but all are taken for %.40q", cause, r.only[0])
		return nil
	}
	return fmt.Errorf("%s, so their times don't mix; split the table, put that in the backends' names, or remove the column if they are repeats", cause)
}
