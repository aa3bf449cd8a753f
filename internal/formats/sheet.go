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
	tally
	origin   origin
	text     *textReader
	notation notation
	warned   bool // of invalid bytes

	mentioned [len(settingNames)]bool // in a warning

	values map[string]int // of the last row
}

func openSheet(o origin, t *textReader, h *header, wanted Settings) *sheet {
	var ignored []string
	for _, i := range slices.Sorted(slices.Values(h.ignored)) {
		ignored = append(ignored, h.titles[i])
	}
	if ignored != nil {
		o.warnf("ignoring the columns %.40q", ignored[:min(len(ignored), maxListed)])
	}
	for _, warning := range h.warnings {
		o.warnf("%s", warning)
	}
	s := &sheet{header: h, tally: tally{wanted: wanted}, origin: o, text: t, notation: notation{delimiter: h.delimiter}, values: map[string]int{}}
	for _, cells := range h.firstRows {
		s.observeNumbers(s.blankInvalid(cells))
	}
	for _, column := range h.times {
		s.warnOfInvalid(column.backend)
	}
	for i, line := range t.head {
		if i < h.line-1 || i >= h.line && isComment(line) {
			s.warnOfMention(fmt.Sprint("line ", i+1), line, mentionDType, mentionLayout, mentionPass, mentionThreads)
		}
	}
	t.read = h.line
	return s
}

// warnOfMention tells of a setting that free text names, and that is not in force.
// Such text is too loose to act on. Each setting gets one warning at most.
func (s *sheet) warnOfMention(where, text string, settings ...mention) {
	inForce := s.wanted.Or(defaultSettings)
	for _, m := range settings {
		name, taken := settingNames[m.setting], *inForce.fields()[m.setting]
		if s.has(name) || s.mentioned[m.setting] {
			continue
		}
		for _, match := range m.pattern.FindAllStringSubmatch(strings.Join(titleWords(text), " "), -1) {
			value, err := settingParsers[m.setting](strings.Join(match[1:], ""))
			if err == nil && value != taken && (value != backward || taken == forward) {
				s.mentioned[m.setting] = true
				s.origin.warnf("%s names %s %s, but the table is read as %s; to say otherwise, give a column %s or the flag --%[2]s", where, name, value, taken, name)
				break
			}
		}
	}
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
		number, _ := cutBound(cells[column.index])
		s.notation.observe(number)
	}
	for _, column := range s.sizes {
		if len(column.names) == 1 {
			s.notation.observe(cells[column.index])
		}
	}
}

// each calls visit with every row of the wanted pass. A layer's count is 0 where
// the table gives none.
func (s *sheet) each(visit func(layer profile.Layer, stated Settings, cells []string) error) error {
	reader := newCSVReader(&lineReader{text: s.text, delimiter: s.delimiter}, s.delimiter)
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
		if cells[0] != "" && !isDigit(cells[0][0]) && summaryLabel.MatchString(cells[0]) {
			s.origin.warnf("line %d: skipping the row %q", s.line+line, cells[0])
			continue
		}
		if rows++; rows > maxRows {
			return atLine(s.line+line, errTooManyRows)
		}
		var stated Settings
		layer, err := s.layer(cells)
		if err == nil {
			stated, err = s.stated(cells)
		}
		if err == nil && s.takes(stated.Pass) {
			err = visit(layer, stated, cells)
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

// stated returns the settings that a row gives.
func (s *sheet) stated(cells []string) (stated Settings, err error) {
	for _, column := range s.settings {
		cell := cells[column.index]
		if isMissing(cell) {
			continue
		}
		value, err := settingParsers[column.setting](cell)
		switch *stated.fields()[column.setting] = value; {
		case err == nil:
		case s.shapesOnly:
			s.otherSettings.add(fmt.Sprintf("%s %.20q", settingNames[column.setting], cell), 1)
		default:
			return stated, fmt.Errorf("%s is %.20q, but %w", s.titles[column.index], cell, err)
		}
	}
	return stated, nil
}

func (s *sheet) layer(cells []string) (layer profile.Layer, err error) {
	if len(cells) < len(s.titles) || strings.Join(cells[len(s.titles):], "") != "" {
		return layer, fmt.Errorf("the row has %d cells, but the header has %d", len(cells), len(s.titles))
	}
	read := s.convolution
	if s.operator != nil {
		read = s.fields
	}
	shape, err := read(cells)
	if err != nil {
		return layer, err
	}
	layer = layer.For(shape)
	layer.Network = strings.Clone(s.cell(cells, colNetwork)) // or it would keep the whole row in memory
	if name := s.cell(cells, colName); name != "" {
		layer.Names = strings.SplitN(strings.Clone(name), nameSeparator, maxCells)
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

func (s *sheet) convolution(cells []string) (profile.Shape, error) {
	if err := s.checkFlat(cells); err != nil {
		return nil, err
	}
	shape, err := s.shape(cells)
	if err == nil && s.has(colOutH) {
		err = s.checkOutput(shape, cells)
	}
	return shape, err
}

func (s *sheet) shape(cells []string) (conv.Shape, error) {
	if s.sizes == nil {
		return conv.Parse(s.cell(cells, colShape))
	}
	for _, column := range s.sizes {
		cell := cells[column.index]
		parts := s.splitAxes(cell, len(column.names))
		for i, name := range column.names {
			if cell == "" {
				delete(s.values, name)
				continue
			}
			v, err := s.number(parts[i], name == "transposed")
			if err != nil {
				return conv.Shape{}, fmt.Errorf("%s is %.20q, but %w", s.titles[column.index], cell, err)
			}
			s.values[name] = v
		}
	}
	return conv.FromColumns(s.values)
}

// checkOutput refuses a P and Q that are not the output's size, as MIOpen's are not.
func (s *sheet) checkOutput(shape conv.Shape, cells []string) error {
	p, errP := s.notation.integer(s.cell(cells, colOutH))
	q, errQ := s.notation.integer(s.cell(cells, colOutW))
	if errP != nil || errQ != nil || min(p, q) == min(shape.OutH(), shape.OutW()) && max(p, q) == max(shape.OutH(), shape.OutW()) {
		return nil
	}
	return fmt.Errorf("columns P and Q give the output as %dx%d, but the other columns make it %dx%d; give the padding as ph and pw",
		p, q, shape.OutH(), shape.OutW())
}

// splitAxes reads 3x5 or (3, 5) in a column that gives both axes.
func (s *sheet) splitAxes(cell string, axes int) [2]string {
	if axes == 1 || len(cell) <= 1 {
		return [2]string{cell, cell}
	}
	bare := strings.Trim(cell, "()[]")
	mark, _ := s.notation.decimalMark()
	isFraction := bare == cell && mark == "," && strings.Contains(cell, ",0") && strings.HasSuffix(cell, "0")
	parts := axesOf(cell)
	if len(parts) == 2 && !isFraction {
		return [2]string(parts)
	}
	return [2]string{bare, bare}
}

func axesOf(cell string) []string {
	return strings.FieldsFunc(cell, func(r rune) bool { return strings.ContainsRune("xX×, ()[]", r) })
}

// truthValues also suit BLAS, whose N is an operand as it is, and T a transposed one.
var truthValues = map[string]int{"false": 0, "no": 0, "n": 0, "f": 0, "true": 1, "yes": 1, "y": 1, "t": 1}

// number reads a field of a shape.
func (s *sheet) number(cell string, mayBeTruth bool) (int, error) {
	if mayBeTruth {
		if v, ok := truthValues[strings.ToLower(cell)]; ok {
			return v, nil
		}
	}
	return s.notation.integer(cell)
}

// lineReader gives a text's remaining lines to encoding/csv, and stops a quote
// that is never closed from swallowing a file of any size.
type lineReader struct {
	text      *textReader
	delimiter rune
	rest      string
	quoted    int // bytes since a line left a quote open
	cells     int // at most, in the row so far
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
		if r.cells += strings.Count(line, string(r.delimiter)); r.quoted == 0 && tooWide(line, r.delimiter) || r.cells > maxLineBytes/16 && r.quoted > 0 {
			return 0, atLine(r.text.read, fmt.Errorf("a row may have at most %d cells", maxCells))
		}
		r.rest = line + "\n"
		if (r.quoted > 0) == (strings.Count(line, `"`)%2 == 1) {
			r.quoted, r.cells = 0, 0
		} else if r.quoted += len(r.rest); r.quoted > maxLineBytes {
			return 0, atLine(r.text.read, errors.New("a quote above this line is never closed"))
		}
	}
	n := copy(p, r.rest)
	r.rest = r.rest[n:]
	return n, nil
}
