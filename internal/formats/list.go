package formats

import (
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
	descriptorStart = regexp.MustCompile(`^(g|mb|ic|oc|[iokspd][dhw])[0-9]`)
	repeatSuffix    = regexp.MustCompile(`\*([0-9]{1,9})$`)
	// listToken is a comment, a string, a bracket, or the text between them.
	listToken = regexp.MustCompile(`#.*|"(?:[^"\\]|\\.)*"|'[^']*'|[\[\]()]|["']?[^#"'\[\]()]*`)
	// listOpener is what Python may put before a bracket: an assignment or a call.
	listOpener     = regexp.MustCompile(`^([\pL_][\w.]*)?\s*((\+?=|:)\s*([\pL_][\w.]*)?)?$`)
	emptyFirstCell = regexp.MustCompile(`^[,;]+\s*"?[0-9]`)
	// wholeFloat is a whole number as NumPy or a spreadsheet may write it.
	wholeFloat = regexp.MustCompile(`\b[0-9]+(\.[0-9]+)?[eE]\+[0-9]{1,2}\b|\b[0-9]+\.00?\b`)
	digitsOnly = regexp.MustCompile(`^\s*[0-9]*\s*$`)
)

// parseLiteral reads a shape in any literal form. A benchdnn descriptor keeps its
// name and repeat count, and is a deconvolution if transposed is set.
func parseLiteral(text string, transposed bool) (profile.Layer, error) {
	text = strings.TrimSpace(text)
	if !descriptorStart.MatchString(text) {
		shape, err := conv.Parse(text)
		return profile.Layer{Shape: shape, Count: 1}, err
	}
	shape, name, err := conv.ParseDescriptor(text, transposed)
	layer := profile.Layer{Shape: shape, Count: 1}
	if match := repeatSuffix.FindStringSubmatch(name); match != nil {
		count, _ := strconv.Atoi(match[1]) // the pattern allows only a small number
		name, layer.Count = strings.TrimSuffix(name, match[0]), max(count, 1)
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
	layers  []profile.Layer
	skipped skipCounts
	bench   benchdnnState

	pending     strings.Builder // the literal being read
	pendingLine int             // where it began
	open        []int           // the line of each open bracket
}

func (l *list) addLine(number int, line string) error {
	line = strings.TrimSpace(line)
	if len(l.open) == 0 && l.bench.acceptsLine(line) {
		return atLine(number, l.addBenchdnn(line))
	}
	if len(l.open) == 0 && emptyFirstCell.MatchString(line) || spreadsheetError.MatchString(line) {
		return atLine(number, errors.New("the row's first cell has no number"))
	}
	for _, token := range listToken.FindAllString(line, -1) {
		if err := l.addToken(number, token); err != nil {
			return err
		}
	}
	if len(l.open) == 0 {
		return l.flush()
	}
	return l.extend(number, " ")
}

func (l *list) addToken(number int, token string) error {
	switch quoted := len(token) > 1 && strings.ContainsAny(token[:1], `"'`) && token[0] == token[len(token)-1]; {
	case token == "" || token[0] == '#':
		return nil
	case token == "[" || token == "(":
		if listOpener.MatchString(l.literal()) {
			l.pending.Reset()
		}
		l.open = append(l.open, number)
		if len(l.open) > 100 {
			return atLine(number, errors.New("brackets may nest at most 100 deep"))
		}
		return l.flush()
	case token == "]" || token == ")":
		if len(l.open) == 0 {
			return atLine(number, fmt.Errorf("%s closes no bracket", token))
		}
		l.open = l.open[:len(l.open)-1]
		if isTypeHint := l.literal() == "int"; isTypeHint {
			l.pending.Reset()
		}
		return l.flush()
	case quoted && digitsOnly.MatchString(token[1:len(token)-1]): // a spreadsheet's cell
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

func (l *list) literal() string { return strings.TrimRight(l.pending.String(), ", \t") }

func (l *list) flush() error {
	literal := l.literal()
	l.pending.Reset()
	if literal == "" {
		return nil
	}
	if strings.ContainsAny(literal, ".+") && !descriptorStart.MatchString(literal) {
		literal = wholeFloat.ReplaceAllStringFunc(literal, func(number string) string {
			v, _ := strconv.ParseFloat(number, 64) // the pattern is of a number
			return strconv.FormatFloat(v, 'f', -1, 64)
		})
	}
	return atLine(l.pendingLine, l.addLiteral(literal))
}

func (l *list) addLiteral(literal string) error {
	layer, err := parseLiteral(literal, l.bench.transposed)
	switch {
	case strings.HasPrefix(literal, "{"):
		return errors.New("a JSON object or Python dict is not a shape; use a list, or a table such as --format csv writes")
	case errors.Is(err, conv.ErrVolumetric):
		l.skipped.add(skipVolumetric)
		return nil
	case err != nil:
		return err
	case l.bench.backward:
		l.skipped.add(skipBackward)
		return nil
	case len(l.layers) == maxRows:
		return errTooManyRows
	}
	batched, err := rowSource(layer)(l.bench.batch)
	l.layers = append(l.layers, batched...)
	return err
}

func (l *list) finish() error {
	if len(l.open) > 0 {
		return atLine(l.open[len(l.open)-1], errors.New("a bracket is never closed"))
	}
	return l.addBenchdnn("")
}
