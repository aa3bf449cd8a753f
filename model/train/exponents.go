package train

import "github.com/convtune/convtune/features"

// exponents is a cross feature as the exponent of each term.
type exponents [features.NumTerms]int8

func exponentsOf(f features.Feature) (e exponents) {
	for _, t := range f.Num {
		e[t]++
	}
	for _, t := range f.Den {
		e[t]--
	}
	return e
}

// feature returns e or its reciprocal, whichever has more above the line.
func (e *exponents) feature(terms *features.Vocabulary) features.Feature {
	f := terms.Feature(nil, nil)
	for t, exponent := range e {
		for range exponent {
			f.Num = append(f.Num, features.Term(t))
		}
		for range -exponent {
			f.Den = append(f.Den, features.Term(t))
		}
	}
	if len(f.Den) > len(f.Num) {
		f.Num, f.Den = f.Den, f.Num
	}
	return f
}

func (e *exponents) factors() (n int) {
	for _, exponent := range e {
		n += int(max(exponent, -exponent))
	}
	return n
}

// simplified returns e with fewer factors, if one of the identities allows it.
func (e *exponents) simplified(identities []exponents) exponents {
	best := *e
	for _, identity := range identities {
		for _, sign := range [...]int8{1, -1} {
			other := best
			for t, exponent := range identity {
				other[t] += sign * exponent
			}
			if n := other.factors(); n > 0 && n < best.factors() {
				best = other
			}
		}
	}
	return best
}

// root returns the feature that e is a power of, as a/b for a*a/(b*b). Both put shapes in the same order.
func (e *exponents) root() (root exponents) {
	var divisor int8
	for _, exponent := range e {
		for other := max(exponent, -exponent); other != 0; {
			divisor, other = other, divisor%other
		}
	}
	for t, exponent := range e {
		root[t] = exponent / max(divisor, 1)
	}
	return root
}

// discount is the share of its gain that a feature keeps: it loses 1% for
// each factor and 2% more for a rounded one, so that the plainer of two wins.
func (e *exponents) discount(rounded []features.Term) float32 {
	percent := 100 - e.factors()
	for _, t := range rounded {
		percent -= 2 * int(bit(e[t] != 0))
	}
	return float32(percent) / 100
}
