package features

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/convtune/convtune/internal/text/expr"
)

// maxFactors keeps every product finite, since no term exceeds 2^52.
const maxFactors = 12

// Feature is the product of Num over the product of Den. An empty product is 1.
type Feature struct {
	Num, Den []Term

	terms *Vocabulary // nil for [Conv]
}

// Vocabulary returns the one that the feature's terms belong to.
func (f Feature) Vocabulary() *Vocabulary { return cmp.Or(f.terms, Conv) }

// Parse reads a feature of a convolution, such as cin, cin*taps/cout or 1/(n*pixels).
func Parse(text string) (Feature, error) { return Conv.Parse(text) }

// Parse reads a feature.
func (v *Vocabulary) Parse(text string) (Feature, error) {
	above, below, divides := strings.Cut(text, "/")
	f := v.Feature(nil, nil)
	var err error
	if above != "1" {
		f.Num, err = v.parseProduct(above)
	}
	if err == nil && divides {
		if inner, ok := strings.CutPrefix(below, "("); ok && strings.HasSuffix(inner, ")") {
			below = inner[:len(inner)-1]
		}
		f.Den, err = v.parseProduct(below)
	}
	if err == nil {
		err = f.check()
	}
	if err != nil {
		return Feature{}, fmt.Errorf("feature %.60q: %w", text, err)
	}
	return f, nil
}

func (v *Vocabulary) parseProduct(text string) ([]Term, error) {
	var product []Term
	for name := range strings.SplitSeq(text, "*") {
		t := slices.IndexFunc(v.terms, func(t expr.Variable) bool { return t.Name == name })
		if t < 0 {
			return nil, fmt.Errorf("%.20q is not a term", name)
		}
		product = append(product, Term(t))
	}
	return product, nil
}

func (f Feature) check() error {
	if size := len(f.Num) + len(f.Den); size > maxFactors {
		return fmt.Errorf("it has %d factors, but may have at most %d", size, maxFactors)
	}
	if i := slices.IndexFunc(f.Den, func(t Term) bool { return !f.Vocabulary().Positive(t) }); i >= 0 {
		return fmt.Errorf("it divides by %s, which can be zero", f.Vocabulary().Name(f.Den[i]))
	}
	return nil
}

// Value evaluates the feature on a shape's terms.
func (f Feature) Value(v *Values) float64 {
	value := product(f.Num, v)
	if len(f.Den) > 0 {
		value /= product(f.Den, v)
	}
	return value
}

func product(factors []Term, v *Values) float64 {
	p := 1.0
	for _, t := range factors {
		p *= v[t]
	}
	return p
}

// String returns the feature as [Parse] reads it. With each term a float64
// variable, the text is also an expression for [Feature.Value] in Go, C and Python.
func (f Feature) String() string {
	switch len(f.Den) {
	case 0:
		return f.join(f.Num)
	case 1:
		return f.join(f.Num) + "/" + f.join(f.Den)
	}
	return f.join(f.Num) + "/(" + f.join(f.Den) + ")"
}

func (f Feature) join(factors []Term) string {
	if len(factors) == 0 {
		return "1"
	}
	names := make([]string, len(factors))
	for i, t := range factors {
		names[i] = f.Vocabulary().Name(t)
	}
	return strings.Join(names, "*")
}

// MarshalText returns the feature as [Parse] reads it.
func (f Feature) MarshalText() ([]byte, error) { return []byte(f.String()), nil }

// UnmarshalText reads a feature. One that is not a convolution's is good only for
// printing, until the vocabulary of its operator has parsed that text.
func (f *Feature) UnmarshalText(text []byte) (err error) {
	if *f, err = Parse(string(text)); err == nil {
		return nil
	}
	var names Vocabulary
	for name := range strings.FieldsFuncSeq(string(text), func(r rune) bool { return strings.ContainsRune("*/()", r) }) {
		if expr.IsName(name) && names.positive < maxFactors {
			names.terms, names.positive = append(names.terms, expr.Variable{Name: name}), names.positive+1
		}
	}
	*f, err = names.Parse(string(text))
	return err
}
