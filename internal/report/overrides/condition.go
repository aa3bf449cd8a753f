package overrides

import (
	"fmt"
	"slices"
	"strings"

	"github.com/convtune/convtune/features"
)

// Test compares two products of terms, one of them times a whole number.
type Test struct {
	features.Feature
	threshold ratio
	above     bool // the feature must be over the threshold, and otherwise at most it
}

// ratio is a fraction, of which one part is 1.
type ratio struct{ num, den int64 }

func (r ratio) less(other ratio) bool { return r.num*other.den < other.num*r.den }

func (t Test) holds(v *features.Values) bool {
	product := func(p int64, terms []features.Term) int64 {
		for _, term := range terms {
			p *= int64(v[term])
		}
		return p
	}
	if len(t.Den) == 0 && t.threshold.num < t.threshold.den { // as it is printed, which cannot overflow
		return product(1, t.Num) > 0 == t.above
	}
	return product(t.threshold.den, t.Num) > product(t.threshold.num, t.Den) == t.above
}

func allHold(tests []Test, v *features.Values) bool {
	return !slices.ContainsFunc(tests, func(t Test) bool { return !t.holds(v) })
}

// String returns the test as an expression in Go, C and Python, such as "cin*taps <= 4*cout".
func (t Test) String() string {
	product := func(factor int64, terms []features.Term) string {
		var words []string
		if factor != 1 || len(terms) == 0 {
			words = append(words, fmt.Sprint(factor))
		}
		for _, term := range terms {
			words = append(words, t.Vocabulary().Name(term))
		}
		return strings.Join(words, "*")
	}
	if len(t.Den) == 0 && t.threshold.num < t.threshold.den {
		if v, _ := t.Vocabulary().Scope().Lookup(t.Feature.String()); v.Min < 0 {
			return v.Name + map[bool]string{false: " <= 0", true: " > 0"}[t.above]
		}
		// Of the other whole numbers, only 0 is so small.
		return product(1, t.Num) + map[bool]string{false: " == 0", true: " != 0"}[t.above]
	}
	return product(t.threshold.den, t.Num) + map[bool]string{false: " <= ", true: " > "}[t.above] + product(t.threshold.num, t.Den)
}

// MarshalText returns the same as [Test.String].
func (t Test) MarshalText() ([]byte, error) { return []byte(t.String()), nil }
