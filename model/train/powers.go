package train

import "github.com/convtune/convtune/features"

// powers is a cross feature as the exponent of each term.
type powers [features.NumTerms]int8

func powersOf(f features.Feature) (p powers) {
	for _, t := range f.Num {
		p[t]++
	}
	for _, t := range f.Den {
		p[t]--
	}
	return p
}

// feature returns p or its reciprocal, whichever has more above the line.
func (p *powers) feature() (f features.Feature) {
	for t, power := range p {
		for range power {
			f.Num = append(f.Num, features.Term(t))
		}
		for range -power {
			f.Den = append(f.Den, features.Term(t))
		}
	}
	if len(f.Den) > len(f.Num) {
		f.Num, f.Den = f.Den, f.Num
	}
	return f
}

func (p *powers) factors() (n int) {
	for _, power := range p {
		n += int(max(power, -power))
	}
	return n
}

// These features equal 1 on every shape, and are near 1 on most.
var (
	identities = powersOfAll("oh*ow/pixels", "h*w/area", "kh*kw/taps", "sh*sw/stride", "dh*dw/dilation",
		"groups*cin/c", "groups*cout/m", "cin*m/(cout*c)")
	nearIdentities = powersOfAll("oh*sh/h", "ow*sw/w", "pixels*stride/area")
)

func powersOfAll(texts ...string) (all []powers) {
	for _, f := range mustParse(texts...) {
		all = append(all, powersOf(f))
	}
	return all
}

// simplified returns p with fewer factors, if one of the identities allows it.
func (p *powers) simplified(identities []powers) powers {
	best := *p
	for _, identity := range identities {
		for _, sign := range [...]int8{1, -1} {
			other := best
			for t, power := range identity {
				other[t] += sign * power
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
func (p *powers) discount() float32 {
	percent := 100 - p.factors()
	for _, t := range rounded {
		percent -= 2 * int(bit(p[t] != 0))
	}
	return float32(percent) / 100
}
