package overrides

import (
	"strings"

	"github.com/convtune/convtune/features"
	"github.com/convtune/convtune/internal/text/expr"
	"github.com/convtune/convtune/profile"
)

// terms are what exceptions may speak of: those that a maintainer has at hand.
type terms struct {
	*features.Vocabulary
	alone, factors []features.Term    // the first are never part of a product
	bounded        []features.Feature // by a region
}

// The products that bound a convolution, which are the weights and the weights for each
// pixel, cut off the corners where extremes of the terms meet.
var convTerms = terms{
	features.Conv, mustParse("transposed*dilation*kh")[0].Num, mustParse("stride*n*groups*cin*cout*c*ow*pixels*taps")[0].Num,
	mustParse("transposed dilation stride n groups cin cout pixels taps cin*cout cin*cout/pixels"),
}

func mustParse(list string) (all []features.Feature) {
	for text := range strings.FieldsSeq(list) {
		f, err := features.Parse(text)
		if err != nil {
			panic(err)
		}
		all = append(all, f)
	}
	return all
}

// termsOf gives any other operator its fields.
func termsOf(op *profile.Operator) terms {
	const maxMultiplied = 12 // the search tries every product
	if op == nil {
		return convTerms
	}
	all := terms{Vocabulary: features.NewVocabulary(op)}
	for t := range features.Term(all.Len()) {
		if v, _ := all.Scope().Lookup(all.Name(t)); v.Formula != (expr.Expr{}) {
			continue
		}
		if all.bounded = append(all.bounded, all.Feature([]features.Term{t}, nil)); all.Positive(t) && len(all.factors) < maxMultiplied {
			all.factors = append(all.factors, t)
		} else {
			all.alone = append(all.alone, t)
		}
	}
	return all
}
