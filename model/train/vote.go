package train

const maxContests = 2

// vote is an example's stake in a contest between two options.
type vote struct {
	*example
	side  uint8 // twice the contest, plus the option that it prefers
	stake float32
}

// newVote returns the vote of an example that loses a with one option and b with the other.
func newVote(e *example, contest int, a, b float32) vote {
	return vote{e, uint8(2*contest) + bit(b < a), max(a-b, b-a)}
}

// tally sums stakes by side.
type tally [2 * maxContests]float32

// criterion says how much is gained by separating the votes in left from the rest.
type criterion func(left, all *tally) float32

// purity rewards any step towards unanimous contests, even one that changes no
// winner yet. It is the Gini gain with stakes as weights.
func purity(left, all *tally) (gain float32) {
	const tiny = 1e-20
	for i := 0; i < len(all); i += 2 {
		a, b, x, y := all[i], all[i+1], left[i], left[i+1]
		gain += a*b/(a+b+tiny) - x*y/(x+y+tiny) - (a-x)*(b-y)/(max(a-x+b-y, 0)+tiny)
	}
	return gain
}

// agreement is the stake won by giving each side of the cut one option.
func agreement(left, all *tally) float32 {
	lead := 2*(left[0]-left[1]) - (all[0] - all[1])
	return max(lead, -lead) - max(all[0]-all[1], all[1]-all[0])
}
