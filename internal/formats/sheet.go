package formats

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/profile"
)

// sheet reads the rows below a header.
type sheet struct {
	*header
	origin   origin
	text     *text
	notation notation
	warned   bool // of invalid bytes
}

func openSheet(o origin, t *text, h *header) (*sheet, error) {
	if err := h.mapColumns(); err != nil {
		return nil, atLine(h.line, err)
	}
	if h.ignored != nil {
		o.warnf("ignoring the columns %.40q", h.ignored[:min(len(h.ignored), 20)])
	}
	s := &sheet{header: h, origin: o, text: t, notation: notation{delimiter: h.delimiter}}
	for _, line := range t.head[h.line:] {
		if cells := splitCells(line, h.delimiter); len(cells) >= len(h.titles) {
			s.observeNumbers(s.blankInvalid(cells))
		}
	}
	for _, column := range h.times {
		s.warnOfInvalid(column.backend)
	}
	t.read = h.line
	return s, nil
}

func (s *sheet) warnOfInvalid(names ...string) {
	for _, name := range names {
		if !s.warned && strings.Contains(name, invalid) {
			s.warned = true
			s.origin.warnf("names such as %.40q lack the characters that are not UTF-8; save the file as UTF-8 to keep them", name)
		}
	}
}

// blankInvalid reads an invalid byte in a column of numbers as a space. What
// spreadsheets put there means the same: a no-break space or an apostrophe
// between thousands, the × in 3×5, or a dash for no value. One before a number
// may be a sign, so it stays, and the cell is refused.
func (s *sheet) blankInvalid(cells []string) []string {
	for i, cell := range cells {
		signed := cell != invalid && strings.HasPrefix(cell, invalid)
		if strings.Contains(cell, invalid) && !signed && s.holdsNumbers(i) {
			cells[i] = strings.TrimSpace(strings.ReplaceAll(cell, invalid, " "))
		}
	}
	return cells
}

func (s *sheet) observeNumbers(cells []string) {
	for _, column := range s.times {
		s.notation.observe(cells[column.index])
	}
	for _, column := range s.sizes {
		if len(column.names) == 1 {
			s.notation.observe(cells[column.index])
		}
	}
}

// each calls visit with every row's layer and cells. A layer's count is 0 where
// the table gives none.
func (s *sheet) each(visit func(layer profile.Layer, cells []string) error) error {
	reader := newCSVReader(&lineReader{text: s.text}, s.delimiter)
	reader.ReuseRecord = true
	for rows := 0; ; {
		cells, err := reader.Read()
		if err != nil {
			return s.finish(rows, err)
		}
		line, _ := reader.FieldPos(0)
		if cells = s.blankInvalid(trimCells(cells)); s.isIgnoredRow(cells) {
			continue
		}
		if summaryLabel.MatchString(cells[0]) {
			s.origin.warnf("line %d: skipping the row %q", s.line+line, cells[0])
			continue
		}
		if rows++; rows > maxRows {
			return errTooManyRows
		}
		layer, err := s.layer(cells)
		if err == nil {
			err = visit(layer, cells)
		}
		if err != nil {
			return atLine(s.line+line, err)
		}
	}
}

// finish explains why the rows ended, unless they simply did.
func (s *sheet) finish(rows int, err error) error {
	if syntax, ok := errors.AsType[*csv.ParseError](err); ok {
		return atLine(s.line+syntax.StartLine, syntax.Err)
	}
	switch {
	case !errors.Is(err, io.EOF):
		return err
	case rows == 0:
		return atLine(s.line, errors.New("the table has a header but no rows"))
	}
	return nil
}

// summaryLabel begins a row whose sums could pass for a shape.
var summaryLabel = regexp.MustCompile(`^(?i:(grand |sub)?totals?|sum|average|mean|geomean):?$`)

// isIgnoredRow recognises empty rows, comments, rules and a repeated header.
func (s *sheet) isIgnoredRow(cells []string) bool {
	full := len(cells) >= len(s.titles)
	return !slices.ContainsFunc(cells, func(cell string) bool { return strings.Trim(cell, "-:") != "" }) ||
		isComment(cells[0]) && (!full || s.startsWithSize()) ||
		full && slices.Equal(cells[:len(s.titles)], s.titles)
}

func (s *sheet) startsWithSize() bool {
	return slices.ContainsFunc(s.sizes, func(c sizeColumn) bool { return c.index == 0 })
}

func (s *sheet) layer(cells []string) (layer profile.Layer, err error) {
	if len(cells) < len(s.titles) || strings.Join(cells[len(s.titles):], "") != "" {
		return layer, fmt.Errorf("the row has %d cells, but the header has %d", len(cells), len(s.titles))
	}
	if layer.Shape, err = s.shape(cells); err != nil {
		return layer, err
	}
	layer.Network = strings.Clone(s.cell(cells, colNetwork))
	if name := s.cell(cells, colName); name != "" {
		layer.Names = strings.Split(strings.Clone(name), nameSeparator)
	}
	s.warnOfInvalid(layer.Network, s.cell(cells, colName), s.cell(cells, colDefault))
	if cell := s.cell(cells, colCount); cell != "" {
		layer.Count, err = s.notation.integer(cell)
		if err != nil || layer.Count < 0 || layer.Count > maxCount {
			return layer, fmt.Errorf("count is %.20q, but must be a whole number from 0 to 2^40", cell)
		}
	}
	return layer, nil
}

func (s *sheet) shape(cells []string) (conv.Shape, error) {
	if s.sizes == nil {
		return conv.Parse(s.cell(cells, colShape))
	}
	values := make(map[string]int, len(s.sizes))
	for _, column := range s.sizes {
		cell := cells[column.index]
		if cell == "" {
			continue
		}
		parts := s.splitAxes(cell, len(column.names))
		for i, name := range column.names {
			v, err := s.size(name, parts[i%len(parts)])
			if err != nil {
				return conv.Shape{}, fmt.Errorf("%s is %.20q, but %w", s.titles[column.index], cell, err)
			}
			values[name] = v
		}
	}
	return conv.FromColumns(values)
}

// splitAxes reads 3x5 or (3, 5) in a column that gives both axes.
func (s *sheet) splitAxes(cell string, axes int) []string {
	if axes == 1 {
		return []string{cell}
	}
	bare := strings.Trim(cell, "()[]")
	mark, _ := s.notation.decimalMark()
	isFraction := bare == cell && mark == "," && strings.Contains(cell, ",0") && strings.HasSuffix(cell, "0")
	parts := strings.FieldsFunc(bare, func(r rune) bool { return strings.ContainsRune("xX×, ", r) })
	if len(parts) == 2 && !isFraction {
		return parts
	}
	return []string{bare}
}

var truthValues = map[string]int{"false": 0, "no": 0, "n": 0, "f": 0, "true": 1, "yes": 1, "y": 1, "t": 1}

func (s *sheet) size(name, cell string) (int, error) {
	if name == "transposed" {
		if v, ok := truthValues[strings.ToLower(cell)]; ok {
			return v, nil
		}
	}
	return s.notation.integer(cell)
}

// lineReader gives a text's remaining lines to encoding/csv, and stops a quote
// that is never closed from swallowing a file of any size.
type lineReader struct {
	text   *text
	rest   string
	quoted int // bytes since a line left a quote open
}

func (r *lineReader) Read(p []byte) (int, error) {
	if r.rest == "" {
		line, ok := r.text.next()
		if !ok {
			if err := r.text.err(); err != nil {
				return 0, err
			}
			return 0, io.EOF
		}
		if r.quoted == 0 && strings.HasPrefix(line, "# ") {
			line = "" // a comment need not be valid CSV
		}
		r.rest = line + "\n"
		if (r.quoted > 0) == (strings.Count(line, `"`)%2 == 1) {
			r.quoted = 0
		} else if r.quoted += len(r.rest); r.quoted > maxLineBytes {
			return 0, atLine(r.text.read, errors.New("a quote above this line is never closed"))
		}
	}
	n := copy(p, r.rest)
	r.rest = r.rest[n:]
	return n, nil
}
