package formats

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/profile"
)

var (
	// listOpener is what Python may put before a bracket: an assignment or a call.
	listOpener     = regexp.MustCompile(`^([\pL_][\w.]*)?\s*((\+?=|:)\s*([\pL_][\w.]*)?)?$`)
	emptyFirstCell = regexp.MustCompile(`^[,;]+\s*"?[0-9]`)
	// wholeFloat is a whole number as NumPy or a spreadsheet may write it.
	wholeFloat = regexp.MustCompile(`\b[0-9]+(\.[0-9]+)?[eE]\+[0-9]{1,2}\b|\b[0-9]+\.00?\b`)
	// shapeLike starts what was meant as a shape: three numbers, or a key.
	shapeLike = regexp.MustCompile(`(?i)^([-+]?[0-9.]+[\s,x]+){2}[-+]?[0-9]|^([a-z]{1,3}|groups)\s*=[^=]*[ ,][a-z]+\s*=|^[0-9.]*(\s*,[^,]*){10}`)
)

// errNoShape marks text that is nothing like a shape.
type errNoShape struct{ error }

// isDescriptor reports whether text starts as a benchdnn descriptor does.
func isDescriptor(text string) bool {
	if len(text) >= 2 && text[0] == 'g' {
		return isDigit(text[1])
	}
	return len(text) >= 3 && isDigit(text[2]) && (text[:2] == "mb" || text[:2] == "ic" || text[:2] == "oc" ||
		strings.IndexByte("iokspd", text[0]) >= 0 && strings.IndexByte("dhw", text[1]) >= 0)
}

// tokenLen returns the length of a line's first token: a comment, a string, a
// bracket, or the text between them.
func tokenLen(line string) int {
	switch first := line[0]; first {
	case '#':
		return len(line)
	case '[', ']', '(', ')':
		return 1
	case '"', '\'':
		for i := 1; i < len(line); i++ {
			if line[i] == first {
				return i + 1
			} else if line[i] == '\\' && first == '"' {
				i++
			}
		}
	}
	if n := strings.IndexAny(line[1:], `#"'[]()`); n >= 0 {
		return 1 + n
	}
	return len(line)
}

// parseLiteral reads a shape in any literal form. A benchdnn descriptor keeps its
// name and repeat count, and is a deconvolution if transposed is set.
func parseLiteral(text string, transposed bool) (profile.Layer, error) {
	text = strings.TrimSpace(text)
	if !isDescriptor(text) {
		shape, err := conv.Parse(text)
		return profile.Layer{Shape: shape, Count: 1}, err
	}
	shape, name, err := conv.ParseDescriptor(text, transposed)
	name = strings.Clone(name) // or it would keep the whole line in memory
	layer := profile.Layer{Shape: shape, Count: 1}
	if star := strings.LastIndexByte(name, '*'); star >= 0 {
		if count, err := strconv.ParseUint(name[star+1:], 10, 30); err == nil {
			name, layer.Count = name[:star], max(int(count), 1)
		}
	}
	if name != "" {
		layer.Names = []string{name}
	}
	if network, _, ok := strings.Cut(name, ":"); ok {
		layer.Network = network
	}
	return layer, err
}

// list reads literals: one a line, in a Python list, or as a benchdnn file.
type list struct {
	tally
	rows  layerList
	bench benchdnnState

	pending     bytes.Buffer // the literal being read
	pendingLine int          // where it began
	open        []int        // the line of each open bracket
}

func (l *list) addLine(number int, indented string) error {
	line := strings.TrimSpace(indented)
	switch {
	case len(l.open) > 0:
	case l.bench.isShellLine(line):
		return atLine(number, l.addShellLine(indented))
	case l.bench.continued != 0 || startsTokens(line):
		return atLine(number, l.addBenchdnn(line))
	}
	if strings.ContainsAny(line[:min(len(line), 1)], ",;#") && (len(l.open) == 0 && emptyFirstCell.MatchString(line) || spreadsheetError.MatchString(line)) {
		return atLine(number, errors.New("the row's first cell has no number"))
	}
	for line != "" {
		n := tokenLen(line)
		if err := l.addToken(number, line[:n]); err != nil {
			return err
		}
		line = line[n:]
	}
	if len(l.open) == 0 {
		return l.flush()
	}
	return l.extend(number, " ")
}

func (l *list) addToken(number int, token string) error {
	switch quoted := len(token) > 1 && strings.ContainsAny(token[:1], `"'`) && token[0] == token[len(token)-1]; {
	case token[0] == '#':
		return nil
	case token == "[" || token == "(":
		if before := l.literal(); before == "" || listOpener.MatchString(before) {
			l.pending.Reset()
		}
		l.open = append(l.open, number)
		if len(l.open) > 100 {
			return atLine(number, errors.New("brackets may nest at most 100 deep"))
		}
		return l.flush()
	case token == "]" || token == ")":
		if len(l.open) == 0 {
			return cmp.Or(l.flush(), atLine(number, fmt.Errorf("%s closes no bracket", token)))
		}
		l.open = l.open[:len(l.open)-1]
		if isTypeHint := l.literal() == "int"; isTypeHint {
			l.pending.Reset()
		}
		return l.flush()
	case quoted && isDigits(strings.TrimSpace(token[1:len(token)-1])): // a spreadsheet's cell
		return l.extend(number, token[1:len(token)-1])
	case quoted:
		return cmp.Or(l.flush(), l.extend(number, strings.ReplaceAll(token[1:len(token)-1], `\"`, `"`)), l.flush())
	}
	return l.extend(number, strings.ReplaceAll(token, ";", ","))
}

func (l *list) extend(number int, text string) error {
	if l.pending.Len() == 0 {
		text, l.pendingLine = strings.TrimLeft(text, ", \t"), number
	}
	l.pending.WriteString(text)
	if l.pending.Len() > maxLineBytes {
		return atLine(l.pendingLine, errors.New("the shape that starts here never ends"))
	}
	return nil
}

func (l *list) literal() string { return string(bytes.TrimRight(l.pending.Bytes(), ", \t")) }

func (l *list) flush() error {
	literal := l.literal()
	l.pending.Reset()
	if literal == "" {
		return nil
	}
	if (strings.Contains(literal, ".") || strings.Contains(literal, "+")) && len(literal) <= maxCommandBytes && !isDescriptor(literal) {
		literal = wholeFloat.ReplaceAllStringFunc(literal, func(number string) string {
			v, _ := strconv.ParseFloat(number, 64) // the pattern is of a number
			return strconv.FormatFloat(v, 'f', -1, 64)
		})
	}
	return atLine(l.pendingLine, l.addLiteral(literal))
}

func (l *list) addLiteral(literal string) error {
	if l.bench.otherDriver {
		l.skip("of other drivers")
		return nil
	}
	layer, err := parseLiteral(literal, l.bench.transposed)
	switch {
	case strings.HasPrefix(literal, "{"):
		return errNoShape{errors.New("a JSON object or Python dict is not a shape; use a list, or a table such as --format csv writes")}
	case errors.Is(err, conv.ErrVolumetric):
		l.skip(skipVolumetric)
		return nil
	case err != nil && !isDescriptor(literal) && !shapeLike.MatchString(literal[:min(len(literal), 200)]):
		return errNoShape{err}
	case err != nil || !l.takes(l.bench.passes...):
		return err
	}
	l.noteSettings()
	batches := l.bench.batches
	if batches == nil {
		batches = []int{0}
	}
	for _, batch := range batches {
		batched, err := withBatch(layer, batch)
		if err != nil {
			return err
		}
		if err := l.rows.add(batched); err != nil {
			return err
		}
	}
	return nil
}

func newList(opts Options, used *usage) list {
	initial := benchdnnOptions{transposed: opts.Transposed}
	return list{tally: tally{wanted: opts.Settings}, rows: layerList{usage: used}, bench: benchdnnState{benchdnnOptions: initial, initial: initial}}
}

func (l *list) finish() error {
	if len(l.open) > 0 {
		return atLine(l.open[len(l.open)-1], errors.New("a bracket is never closed"))
	}
	l.bench.continued = 0
	return cmp.Or(l.addShellLine(""), l.addBenchdnn(""))
}
