package conv

import (
	"cmp"
	"errors"
	"strconv"
	"strings"
	"unicode"
)

const maxLiteral = 1024 // bytes

// Parse reads a shape in any of three forms:
//
//	1,64,56,56,128,3,3,1,1,1,1,1    N,C,H,W,M,kH,kW,sH,sW,pH,pW[,groups[,dH,dW]]
//	c=64,h=56,w=56,m=128,k=3,p=1    keyed by [Columns]; k, s, p and d set both axes, g is groups
//	mb1ic64ih56oc128kh3ph1          a benchdnn descriptor; see [ParseDescriptor]
//
// The first two may stand in brackets and hold spaces.
func Parse(text string) (Shape, error) {
	if len(text) > maxLiteral {
		return Shape{}, invalid("the text has %d bytes, but may have at most %d", len(text), maxLiteral)
	}
	text = unbracket(strings.TrimSpace(text))
	switch {
	case text == "":
		return Shape{}, invalid("the text is empty")
	case text[0] > '9' && !strings.HasPrefix(text[1:], "=") && descriptorStart.MatchString(text):
		s, _, err := ParseDescriptor(text, false)
		return s, err
	case strings.Contains(text, "="):
		return parseKeyed(text)
	}
	return parseList(text)
}

// String returns the canonical text: the 12-number list where that says it all,
// else the keyed form in column order, without defaults.
func (s Shape) String() string {
	s.setDefaults()
	r := s.values()
	isDefault := func(i int) bool { return !columns[i].required && r[i] == r.fallback(i) }
	keyed := false
	for i := colGroups + 1; i < len(r); i++ {
		keyed = keyed || !isDefault(i)
	}
	text := make([]byte, 0, 128)
	for i, v := range r {
		if keyed && isDefault(i) || !keyed && i > colGroups {
			continue
		}
		if keyed {
			text = append(append(text, columns[i].name...), '=')
		}
		text = append(strconv.AppendInt(text, int64(v), 10), ',')
	}
	return string(text[:len(text)-1])
}

// MarshalText returns the canonical text.
func (s Shape) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText reads any form that [Parse] does.
func (s *Shape) UnmarshalText(text []byte) (err error) {
	*s, err = Parse(string(text))
	return err
}

// unbracket also drops the comma that follows a row pasted from a longer list.
func unbracket(text string) string {
	t := strings.TrimSuffix(text, ",")
	if n := len(t); n >= 2 && (t[0] == '[' && t[n-1] == ']' || t[0] == '(' && t[n-1] == ')') {
		return strings.TrimSpace(t[1 : n-1])
	}
	return text
}

// items splits at commas, or at spaces if there is no comma.
func items(text string) []string {
	if !strings.Contains(text, ",") {
		return strings.Fields(text)
	}
	return strings.Split(strings.TrimSuffix(text, ","), ",")
}

func parseList(text string) (Shape, error) {
	const form = "N,C,H,W,M,kH,kW,sH,sW,pH,pW[,groups[,dH,dW]]"
	if unicode.IsLetter(rune(text[0])) {
		return Shape{}, invalid("%.40q is not a list (%s), a keyed shape or a benchdnn descriptor", text, form)
	}
	list := items(text)
	if n := len(list); n != 11 && n != 12 && n != 14 {
		return Shape{}, invalid("the list has %d numbers, but needs 11, 12 or 14: %s", n, form)
	}
	var r row
	for i := range r {
		if i >= len(list) {
			r[i] = r.fallback(i)
			continue
		}
		var err error
		if r[i], err = parseNumber(columns[i].name, list[i]); err != nil {
			return Shape{}, err
		}
	}
	return r.shape()
}

var shorthands = map[string][]string{
	"k": {"kh", "kw"}, "s": {"sh", "sw"}, "p": {"ph", "pw"}, "d": {"dh", "dw"}, "g": {"groups"},
}

func parseKeyed(text string) (Shape, error) {
	var r partialRow
	for _, item := range items(strings.ToLower(text)) {
		key, value, ok := strings.Cut(item, "=")
		if !ok {
			return Shape{}, invalid("%.20q is not key=value", item)
		}
		key, value = strings.TrimSpace(key), strings.TrimSpace(value)
		names := []string{key}
		if columnIndex(key) < 0 {
			if names = shorthands[key]; names == nil {
				return Shape{}, invalid("unknown field %.20q; the fields are %s", key, strings.Join(Columns(), ","))
			}
		}
		if key == "transposed" {
			value = cmp.Or(map[string]string{"false": "0", "true": "1"}[value], value)
		}
		v, err := parseNumber(key, value)
		if err != nil {
			return Shape{}, err
		}
		for _, name := range names {
			i := columnIndex(name)
			if r.given[i] {
				return Shape{}, invalid("%s is given twice", name)
			}
			r.set(i, v)
		}
	}
	if err := r.complete(); err != nil {
		return Shape{}, err
	}
	return r.shape()
}

func parseNumber(name, text string) (int, error) {
	text = strings.TrimSpace(text)
	v, err := strconv.Atoi(text)
	if err == nil && v <= maxField {
		return v, nil
	}
	if errors.Is(err, strconv.ErrRange) || v > maxField {
		return 0, invalid("%s is %.30s, but its size must be at most %d", name, text, maxField)
	}
	return 0, invalid("%s is %.20q, but must be a whole number", name, text)
}
