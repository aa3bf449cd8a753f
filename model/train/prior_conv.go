package train

import (
	"math/rand/v2"
	"slices"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/features"
	"github.com/convtune/convtune/internal/decide/operator"
	"github.com/convtune/convtune/internal/decide/stats"
	"github.com/convtune/convtune/model"
	"github.com/convtune/convtune/profile"
)

var convWork = convFeatures(
	// Calls.
	"1", "n", "n*groups",
	// Multiply-adds: plain, with vectors filled up, and counted by input pixel.
	"n*pixels*taps*cin*m", "n*pixels*taps*c*cout8", "n*pixels*taps*c*cout16", "n*pixels*taps*groups*cin8*cout8",
	"n*oh*ow8*taps*cin*m", "n*area*taps*cin*m", "n*area*cin*m",
	// Weights, read or repacked.
	"taps*cin*m", "n*taps*cin*m", "taps*groups*cin8*cout8", "cin*m",
	// Input, output and unfolded input.
	"n*area*c", "n*area*groups*cin8", "n*pixels*m", "n*pixels*groups*cout8", "n*pixels*taps*c", "n*oh*taps*c",
	// Transformed tiles.
	"n*tiles4*cin*m", "n*tiles6*cin*m", "n*tiles6*c", "n*tiles6*m",
)

var convRatios = convFeatures(
	"cin/cout", "cin*taps", "cin*taps/cout", "n*pixels", "pixels/cout", "pixels/cin", "n*pixels/(cin*taps)",
	"taps/stride", "taps/area", "kw/w", "kh/h", "kh/kw", "h/w", "pixels/area", "cout*taps", "cin*cout",
	"cin/cin8", "cout/cout8", "cout/cout16", "ow/ow8", "pixels/tiles4", "pixels/tiles6", "pixels*taps*cin", "pixels*cout",
)

var convPrior = &prior{
	op: operator.Conv, work: convWork, ratios: convRatios, starts: slices.Concat(convRatios[:8], convWork[3:4]),
	segmentTests: slices.Concat(
		convTests("groups", 1), convTests("cin", 1, 3, 7, 16), convTests("cout", 1, 7, 16), convTests("n", 1),
		convTests("taps", 1, 8, 9, 25), convTests("kh", 1), convTests("kw", 1, 3, 7), convTests("stride", 1), convTests("dilation", 1),
		convTests("cin_mod8", 0), convTests("cout_mod8", 0), convTests("cout_mod16", 0), convTests("padding", 0),
		convTests("transposed", 0), convTests("asymmetry", 0), convTests("pixels", 1, 16, 200), convTests("ow", 3, 8),
	),
	fields: convFeatures("n", "c", "h", "w", "m", "kh", "kw", "sh", "sw", "ph", "pw", "groups", "dh", "dw", "transposed"),
	ranges: convFeatures("n", "c", "m", "groups", "area", "kh", "kw", "stride", "dilation", "transposed", "asymmetry", "n*pixels*taps*cin*m"),
	identities: convExponents("oh*ow/pixels", "h*w/area", "kh*kw/taps", "sh*sw/stride", "dh*dw/dilation",
		"groups*cin/c", "groups*cout/m", "cin*m/(cout*c)"),
	nearIdentities: convExponents("oh*sh/h", "ow*sw/w", "pixels*stride/area"),
	rounded:        convFeatures("cin8*cout8*cout16*ow8*tiles4*tiles6")[0].Num,
	vary:           varyConv,
}

// varyConv keeps the parent's kernel, takes some of its sizes from other rows, and then perturbs them all.
func varyConv(parent *row, rows []*row, rng *rand.Rand) profile.Shape {
	s, channels := parent.shape.(conv.Shape), rows[rng.IntN(len(rows))]
	// Few rows show few pairings of kernel and channels, so more are made up.
	if rng.Float64() < min(0.6, 2000/float64(len(rows))) && sameBackends(parent, channels) {
		donor := channels.shape.(conv.Shape)
		s.C, s.M, s.Groups = donor.C, donor.M, donor.Groups
	}
	donor := rows[rng.IntN(len(rows))].shape.(conv.Shape)
	borrow := func() bool { return rng.Float64() < borrowSize }
	if borrow() {
		s.N = donor.N
	}
	if borrow() && (s.H == 1) == (donor.H == 1) {
		s.H, s.W = donor.H, donor.W
	}
	if borrow() && s.Groups == 1 && donor.Groups == 1 {
		s.M = donor.M
	}
	near := stats.Rand{Rand: rng}.Perturb(s)
	// Synthetic shapes must be distributed like the measured ones, which have
	// few distinct batches, and often as many channels out as in.
	near.N = s.N
	if s.C == s.M {
		near.M = near.C
	}
	return near
}

func sameBackends(a, b *row) bool {
	return slices.EqualFunc(a.cells, b.cells, func(x, y cell) bool { return x.hasTime() == y.hasTime() })
}

func convFeatures(texts ...string) []features.Feature {
	parsed := make([]features.Feature, len(texts))
	for i, text := range texts {
		var err error
		if parsed[i], err = features.Parse(text); err != nil {
			panic(err)
		}
	}
	return parsed
}

func convTests(feature string, thresholds ...float64) []model.Test {
	return atMost(convFeatures(feature)[0], thresholds...)
}

func convExponents(texts ...string) (all []exponents) {
	for _, f := range convFeatures(texts...) {
		all = append(all, exponentsOf(f))
	}
	return all
}
