package features

import (
	"fmt"
	"slices"
	"strings"
)

// maxFactors keeps every product finite, since no term exceeds 2^52.
const maxFactors = 12

// Feature is the product of Num over the product of Den. An empty product is 1.
type Feature struct {
	Num, Den []Term
}

// Parse reads a feature such as cin, cin*taps/cout or 1/(n*pixels).
func Parse(text string) (Feature, error) {
	above, below, divides := strings.Cut(text, "/")
	var f Feature
	var err error
	if above != "1" {
		f.Num, err = parseProduct(above)
	}
	if err == nil && divides {
		if inner, ok := strings.CutPrefix(below, "("); ok && strings.HasSuffix(inner, ")") {
			below = inner[:len(inner)-1]
		}
		f.Den, err = parseProduct(below)
	}
	if err == nil {
		err = f.check()
	}
	if err != nil {
		return Feature{}, fmt.Errorf("feature %.60q: %w", text, err)
	}
	return f, nil
}

func parseProduct(text string) ([]Term, error) {
	var product []Term
	for name := range strings.SplitSeq(text, "*") {
		t := Term(0)
		for t.String() != name {
			if t++; int(t) == NumTerms {
				return nil, fmt.Errorf("%.20q is not a term", name)
			}
		}
		product = append(product, t)
	}
	return product, nil
}

func (f Feature) check() error {
	if size := len(f.Num) + len(f.Den); size > maxFactors {
		return fmt.Errorf("it has %d factors, but may have at most %d", size, maxFactors)
	}
	if i := slices.IndexFunc(f.Den, func(t Term) bool { return !t.Positive() }); i >= 0 {
		return fmt.Errorf("it divides by %s, which can be zero", f.Den[i])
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
		return join(f.Num)
	case 1:
		return join(f.Num) + "/" + join(f.Den)
	}
	return join(f.Num) + "/(" + join(f.Den) + ")"
}

func join(factors []Term) string {
	if len(factors) == 0 {
		return "1"
	}
	names := make([]string, len(factors))
	for i, t := range factors {
		names[i] = t.String()
	}
	return strings.Join(names, "*")
}

// MarshalText returns the feature as [Parse] reads it.
func (f Feature) MarshalText() ([]byte, error) { return []byte(f.String()), nil }

// UnmarshalText reads a feature; see [Parse].
func (f *Feature) UnmarshalText(text []byte) (err error) {
	*f, err = Parse(string(text))
	return err
}
