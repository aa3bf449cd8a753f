package cli

import (
	"cmp"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/convtune/convtune/internal/text"
)

// table is a result laid out for people.
type table struct {
	title string // a line above it, if any
	// header is printed in upper case, so users' text belongs in the title or
	// the rows. A list of labels and values has none.
	header []string
	rows   [][]string
}

// drop removes those of some columns that the table has.
func (t *table) drop(titles ...string) {
	for _, title := range titles {
		if i := slices.Index(t.header, title); i >= 0 {
			t.header = slices.Concat(t.header[:i], t.header[i+1:])
			for j, row := range t.rows {
				t.rows[j] = slices.Delete(row, i, i+1)
			}
		}
	}
}

// tableOf returns a table with a row for each item, or an empty one if there is none.
func tableOf[T any](items []T, header []string, row func(T) []string) (t table) {
	for _, item := range items {
		t.header, t.rows = header, append(t.rows, row(item))
	}
	return t
}

// writeTables writes the tables that are not empty, in aligned columns and with
// an empty line between them.
func writeTables(w io.Writer, tables ...table) error {
	var lines strings.Builder
	addLine := func(cells []string, format func(string) string) {
		for i, cell := range cells {
			if i > 0 {
				lines.WriteByte('\t')
			}
			lines.WriteString(format(cell))
		}
		lines.WriteByte('\n')
	}
	for _, t := range tables {
		if t.header == nil && t.rows == nil {
			continue
		}
		if lines.Len() > 0 {
			addLine(nil, nil)
		}
		if t.title != "" {
			addLine([]string{t.title}, text.Line)
		}
		if t.header != nil {
			addLine(t.header, strings.ToUpper)
		}
		for _, row := range t.rows {
			addLine(row, text.Line)
		}
	}
	out := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	_, err := io.WriteString(out, lines.String())
	return cmp.Or(err, out.Flush())
}

func yesNo(yes bool) string {
	if yes {
		return "yes"
	}
	return "no"
}
