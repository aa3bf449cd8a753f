package train

const maxPairs = 2

// preference is an example's weighted class in a choice between a pair of options.
// It turns a difference in loss into a problem of weighted classification.
type preference struct {
	*example
	side   uint8   // twice the pair's index, plus the option that it prefers
	weight float32 // what the other option would cost it
}

// newPreference is for an example that loses a with one option and b with the other.
func newPreference(e *example, pair int, a, b float32) preference {
	return preference{e, uint8(2*pair) + bit(b < a), max(a-b, b-a)}
}

// classWeights sums the weights of preferences by side.
type classWeights [2 * maxPairs]float32

// criterion says how much is gained by separating the weights in left from the rest.
type criterion func(left, all *classWeights) float32

// giniGain is the fall in weighted Gini impurity. It rewards a split that
// changes no winner yet, but lets a later one do so.
func giniGain(left, all *classWeights) (gain float32) {
	const tiny = 1e-20
	for i := 0; i < len(all); i += 2 {
		a, b, x, y := all[i], all[i+1], left[i], left[i+1]
		gain += a*b/(a+b+tiny) - x*y/(x+y+tiny) - (a-x)*(b-y)/(max(a-x+b-y, 0)+tiny)
	}
	return gain
}

// accuracyGain is the weight that is classified better if each side of the split gets its own option.
func accuracyGain(left, all *classWeights) float32 {
	lead := 2*(left[0]-left[1]) - (all[0] - all[1])
	return max(lead, -lead) - max(all[0]-all[1], all[1]-all[0])
}
