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
func (e *exponents) feature() (f features.Feature) {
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

// These features equal 1 on every shape, and are near 1 on most.
var (
	identities = exponentsOfAll("oh*ow/pixels", "h*w/area", "kh*kw/taps", "sh*sw/stride", "dh*dw/dilation",
		"groups*cin/c", "groups*cout/m", "cin*m/(cout*c)")
	nearIdentities = exponentsOfAll("oh*sh/h", "ow*sw/w", "pixels*stride/area")
)

func exponentsOfAll(texts ...string) (all []exponents) {
	for _, f := range mustParse(texts...) {
		all = append(all, exponentsOf(f))
	}
	return all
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

// rounded has the terms that are easily mistaken for plainer ones.
var rounded = mustParse("cin8*cout8*cout16*ow8*tiles4*tiles6")[0].Num

// discount is the share of its gain that a feature keeps: it loses 1% for
// each factor and 2% more for a rounded one, so that the plainer of two wins.
func (e *exponents) discount() float32 {
	percent := 100 - e.factors()
	for _, t := range rounded {
		percent -= 2 * int(bit(e[t] != 0))
	}
	return float32(percent) / 100
}
