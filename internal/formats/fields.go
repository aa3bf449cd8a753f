package formats

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/convtune/convtune/internal/decide/operator"
	"github.com/convtune/convtune/internal/text/expr"
	"github.com/convtune/convtune/profile"
)

// The shapes of an operator other than convolution have a column for each field, under
// that field's own name. An operator whose fields are not known yet has only a name.

// colOperator has the operator's declaration in one cell, as JSON.
const colOperator = "declared_operator"

// isFieldHeader reports whether a line of titles can be that of such a table.
func isFieldHeader(titles []string, op *profile.Operator) bool {
	return slices.Contains(titles, colOperator) || op != nil && slices.ContainsFunc(titles, func(title string) bool {
		_, isTime := parseTimeTitle(title, false)
		isField := slices.ContainsFunc(op.Fields, func(f profile.Field) bool { return strings.EqualFold(f.Name, title) })
		isName := op.Fields == nil && expr.IsName(title)
		return (isTime || isField || isName) && !strings.Contains(titles[0], "=") && (len(titles) > 1 || expr.IsName(title))
	})
}

// findFields settles the table's operator, and takes the columns of its fields.
func (h *header) findFields() error {
	if i := slices.Index(h.titles, colOperator); i >= 0 {
		if err := h.readOperator(h.firstValue(i)); err != nil {
			return fmt.Errorf("column %s: %w", colOperator, err)
		}
		h.index[colOperator] = i
	}
	if h.operator == nil {
		return nil
	}
	if h.operator.Fields == nil {
		if err := h.guessFields(); err != nil {
			return err
		}
	}
	h.op = operator.For(h.operator)
	names := h.operator.FieldNames()
	mayRepeat := h.shapesOnly || h.has(colOperator) // in convtune's own tables, a field such as count precedes the usual column
	for _, name := range names {
		i := slices.Index(h.titles, name)
		if i < 0 {
			i = slices.IndexFunc(h.titles, func(title string) bool { return strings.EqualFold(title, name) && !slices.Contains(names, title) })
		}
		switch {
		case i >= 0 && !mayRepeat && slices.Contains(h.titles[i+1:], name):
			return fmt.Errorf("two columns are called %s", name)
		case i >= 0 && !h.isSize(i):
			h.sizes = append(h.sizes, sizeColumn{i, []string{name}})
		case slices.Contains(h.titles, colShape):
			h.sizes = nil
			return nil
		default:
			return fmt.Errorf("the header %.200q has no column %s; the fields of %s are %s", strings.Join(h.titles, ","), name, h.operator.Name, operator.FormatRanges(h.operator.Fields))
		}
	}
	return nil
}

// readOperator takes the table's own declaration, unless the command has given other fields, or ranges.
func (h *header) readOperator(cell string) error {
	var own profile.Operator
	if cell == "" && h.operator != nil { // as in the later rows of a table
		return nil
	}
	if err := json.Unmarshal([]byte(cell), &own); err != nil {
		return fmt.Errorf("%w; give --operator and --fields, and remove it", err)
	}
	if err := operator.Check(profile.Settings{Operator: own.Name}, &own); err != nil {
		return err
	}
	switch {
	case h.operator != nil && h.operator.Name != own.Name, h.operator == nil && h.shapesOnly:
		return fmt.Errorf("the table is for the operator %s, not for %s", own.Name, operator.Name(h.operator))
	case h.operator == nil || h.operator.Fields == nil || operator.FormatRanges(h.operator.Fields) == strings.Join(own.FieldNames(), ","):
		h.operator = &own
	}
	return nil
}

// guessFields takes the columns of whole numbers. That is safe only for shapes
// that a worker's declaration will check.
func (h *header) guessFields() error {
	if !h.shapesOnly {
		return fmt.Errorf("nothing says which columns are the fields of %s; list them, as in --fields M,N,K", h.operator.Name)
	}
	h.operator = &profile.Operator{Name: h.operator.Name}
	for i, title := range h.titles {
		_, isTime := parseTimeTitle(title, false)
		if !isTime && title != "" && title != colCount && h.firstValue(i) != "" && h.holdsSizes(i) {
			h.operator.Fields = append(h.operator.Fields, profile.Field{Name: title, Min: -profile.FieldLimit, Max: profile.FieldLimit})
		}
	}
	return h.operator.Check()
}

func (h *header) isSize(column int) bool {
	return slices.ContainsFunc(h.sizes, func(c sizeColumn) bool { return c.index == column })
}

func (s *sheet) fields(cells []string) (profile.Shape, error) {
	if s.sizes == nil {
		return s.op.Parse(s.cell(cells, colShape))
	}
	names, values := make([]string, len(s.sizes)), make([]int, len(s.sizes))
	for i, column := range s.sizes {
		cell := cells[column.index]
		v, err := s.number(cell, true)
		if err != nil {
			return nil, fmt.Errorf("%s is %.20q, but %w", s.titles[column.index], cell, err)
		}
		names[i], values[i] = column.names[0], v
	}
	return s.op.Normalize(profile.NewFields(names, values))
}

// parseFields reads a literal, which is checked as far as the operator is known.
func parseFields(op *profile.Operator) func(text string) (profile.Layer, error) {
	parse := func(text string) (profile.Shape, error) { return profile.ParseFields(text) }
	if op.Fields != nil {
		parse = operator.For(op).Parse
	}
	return func(text string) (profile.Layer, error) {
		s, err := parse(text)
		return profile.Layer{Count: 1}.For(s), err
	}
}

// readFieldList reads a literal from each line.
func readFieldList(t *textReader, op *profile.Operator) (Source, error) {
	parse, rows := parseFields(op), layerList{usage: new(usage)}
	for number, line := range t.lines() {
		if line = strings.TrimSpace(line); line == "" || isComment(line) {
			continue
		}
		layer, err := parse(line)
		if err = cmp.Or(err, rows.add(layer)); err != nil {
			return nil, atLine(number, err)
		}
	}
	if t.err() == nil && rows.layers == nil {
		return nil, fmt.Errorf("found no shape of %s", op.Name)
	}
	return rowSource(rows.all()), t.err()
}
