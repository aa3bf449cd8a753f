// Package text reads and writes text for people: encodings, times and sizes.
// It keeps users' text from acting as anything else, in a terminal or in a
// spreadsheet.
package text

import (
	"encoding/csv"
	"io"
	"strconv"
	"strings"
	"unicode"
)

// Line replaces what could move a terminal's cursor, line breaks included.
func Line(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) {
			return unicode.ReplacementChar
		}
		return r
	}, text)
}

// Cell puts an apostrophe before text that a spreadsheet would run as a formula.
func Cell(text string) string {
	trimmed := strings.TrimSpace(text)
	if trimmed == "" || !strings.ContainsAny(trimmed[:1], "=+-@") {
		return text
	}
	if _, err := strconv.ParseFloat(trimmed, 64); err == nil {
		return text
	}
	return "'" + text
}

// WriteCSV writes the rows, with each cell passed through [Cell], and each of its
// lines through [Line].
func WriteCSV(w io.Writer, rows [][]string) error {
	out := csv.NewWriter(w)
	var cells []string
	for _, row := range rows {
		cells = cells[:0]
		for _, text := range row {
			lines := strings.Split(text, "\n")
			for i, line := range lines {
				lines[i] = Line(line)
			}
			cells = append(cells, Cell(strings.Join(lines, "\n")))
		}
		if err := out.Write(cells); err != nil {
			return err
		}
	}
	out.Flush()
	return out.Error()
}
