package fuzzer

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/text"
)

const (
	defaultMACs = 2_000_000_000 // a little over the largest layers of common classifiers
	unbounded   = 1 << 53
	maxField    = 1 << 24 // no field of a valid shape is larger
)

var (
	fieldNames = [...]string{"n", "c", "h", "w", "m", "kh", "kw", "sh", "sw", "ph", "pw", "groups", "dh", "dw", "transposed"}
	shorthands = map[string][]string{
		"k": {"kh", "kw"}, "s": {"sh", "sw"}, "p": {"ph", "pw"}, "d": {"dh", "dw"}, "g": {"groups"},
	}
)

// fields returns the fields that can be bounded, in the order of fieldNames. The last is a copy.
func fields(s *conv.Shape) [len(fieldNames)]*int {
	transposed := 0
	if s.Transposed {
		transposed = 1
	}
	return [...]*int{&s.N, &s.C, &s.H, &s.W, &s.M, &s.KH, &s.KW, &s.SH, &s.SW, &s.PH, &s.PW, &s.Groups, &s.DH, &s.DW, &transposed}
}

// Bounds limit the shapes that a fuzzer draws. The zero value allows every kind
// of shape, with up to 2e9 multiply-adds.
type Bounds struct {
	text   string
	fields [len(fieldNames)]*span // nil where free
	macs   span                   // zero for the default
}

// ParseBounds reads a list of ranges such as
//
//	n=1,c=16..512,k=..5,transposed=0,macs=1e6..1e8
//
// Either end of a range may be left open. The names are those of a keyed shape,
// less pb, pr, oph and opw, and macs for the multiply-adds. It is an error if no
// shape can be found within the bounds.
func ParseBounds(text string) (Bounds, error) {
	b := Bounds{text: strings.ToLower(strings.Join(strings.Fields(text), ""))}
	if b.text == "" {
		return b, nil
	}
	for item := range strings.SplitSeq(b.text, ",") {
		if err := b.add(item); err != nil {
			return Bounds{}, fmt.Errorf("bound %.40q: %w", item, err)
		}
	}
	if _, err := New(0, b).Next(); err != nil {
		return Bounds{}, fmt.Errorf("found no valid shape within the bounds %s", b.describe())
	}
	return b, nil
}

// String returns the bounds as [ParseBounds] reads them.
func (b Bounds) String() string { return b.text }

// MarshalText returns the bounds as [ParseBounds] reads them.
func (b Bounds) MarshalText() ([]byte, error) { return []byte(b.text), nil }

// UnmarshalText is [ParseBounds]. It lets Bounds be a flag or a JSON field.
func (b *Bounds) UnmarshalText(text []byte) (err error) {
	*b, err = ParseBounds(string(text))
	return err
}

func (b *Bounds) add(item string) error {
	key, value, _ := strings.Cut(item, "=")
	if key == "work" { // as for any operator
		key = "macs"
	}
	names, isShort := shorthands[key]
	if !isShort {
		names = []string{key}
	}
	if key != "macs" && !slices.Contains(fieldNames[:], names[0]) {
		return fmt.Errorf("the name must be macs, k, s, p, d, g or one of %s", strings.Join(fieldNames[:], ","))
	}
	var err error
	r := limits(names[0])
	r.lo, r.hi, err = text.ParseRange(value, r.lo, r.hi)
	if err != nil {
		return err
	}
	if key == "macs" {
		if b.macs != (span{}) {
			return fmt.Errorf("%s is bounded twice", key)
		}
		b.macs = r
		return nil
	}
	for _, name := range names {
		field := &b.fields[slices.Index(fieldNames[:], name)]
		if *field != nil {
			return fmt.Errorf("%s is bounded twice", name)
		}
		*field = &r
	}
	return nil
}

// describe also states the limit that applies without being asked for.
func (b Bounds) describe() string {
	if b.macs != (span{}) {
		return b.text
	}
	return strings.TrimPrefix(fmt.Sprintf("%s,macs=..%g", b.text, float64(defaultMACs)), ",")
}

func (b Bounds) work() span { return cmp.Or(b.macs, span{1, defaultMACs}) }

func (b Bounds) contains(s conv.Shape) bool {
	return b.work().contains(int(min(s.MACs(), unbounded))) && b.containsFields(s)
}

func (b Bounds) containsFields(s conv.Shape) bool {
	for i, field := range fields(&s) {
		if r := b.fields[i]; r != nil && !r.contains(*field) {
			return false
		}
	}
	return true
}

// span is a range that includes both ends.
type span struct{ lo, hi int }

func (r span) contains(v int) bool { return r.lo <= v && v <= r.hi }

// limits returns the values that a field can have at all.
func limits(name string) span {
	switch name {
	case "macs":
		return span{1, unbounded}
	case "transposed":
		return span{0, 1}
	case "ph", "pw":
		return span{0, maxField}
	}
	return span{1, maxField}
}
