package train

import (
	"cmp"
	"math"
	"slices"

	"github.com/convtune/convtune/features"
)

const (
	failureRegret = 10.0 // what a crash or a wrong result counts as
	refusalFactor = 2.0  // a refusal counts as so many times the next choice
	maxRegret     = 50.0
	tailPenalty   = 0.25 // of regret itself, beside its log: rare large losses hurt more
	timeShare     = 0.25 // of the loss that is total-time regret
	maxTimeWeight = 100  // so that a few huge layers don't decide the whole tree
	absent        = float32(-1)
	refuses       = float32(-2)
)

// example is a shape as the tree learner sees it.
type example struct {
	terms   *features.Values
	logs    *[features.NumTerms]float32 // of terms, so that a cross feature is a sum
	loss    []float32                   // of choosing each backend, weighted; or absent, or refuses
	weight  float32
	penalty float32 // that a refusal adds to the loss of the next choice
}

// newExamples gives rows the stated total weight.
func newExamples(rows []*row, total float64) []*example {
	fastest, mean := make([]float64, len(rows)), 0.0
	for i, r := range rows {
		fastest[i] = math.Inf(1)
		for _, c := range r.cells {
			if c.state == timed {
				fastest[i] = min(fastest[i], c.us)
			}
		}
		mean += fastest[i] / float64(len(rows))
	}
	examples, logs := make([]*example, len(rows)), make([][features.NumTerms]float32, len(rows))
	for i, r := range rows {
		even, byTime := (1-timeShare)*total/float64(len(rows)), timeShare*total/float64(len(rows))*min(fastest[i]/mean, maxTimeWeight)
		e := &example{terms: &r.terms, logs: &logs[i], loss: make([]float32, len(r.cells)), weight: float32(even + byTime)}
		e.penalty = loss(refusalFactor, even, byTime)
		for t, value := range r.terms {
			e.logs[t] = float32(math.Log(max(value, 0.5)))
		}
		for b, c := range r.cells {
			switch c.state {
			case untimed, tooLarge, unlisted:
				e.loss[b] = absent
			case refused:
				e.loss[b] = refuses
			case failed:
				e.loss[b] = loss(failureRegret, even, byTime)
			default:
				e.loss[b] = loss(c.us/fastest[i], even, byTime)
			}
		}
		examples[i] = e
	}
	return examples
}

// gather copies examples into consecutive memory. Training waits on memory more
// than anything else, and this shortens that wait if they are used in this order.
func gather(examples []*example) []*example {
	copies, terms := make([]example, len(examples)), make([]features.Values, len(examples))
	losses := make([]float32, 0, len(examples)*len(examples[0].loss))
	gathered := make([]*example, len(examples))
	for i, e := range examples {
		terms[i], losses = *e.terms, append(losses, e.loss...)
		copies[i] = example{&terms[i], e.logs, losses[len(losses)-len(e.loss):], e.weight, e.penalty}
		gathered[i] = &copies[i]
	}
	return gathered
}

// loss has a part for the geomean and one for total time, each with its weight. Both are about regret-1 near a tie.
func loss(regret, even, byTime float64) float32 {
	regret = min(max(regret, 1), maxRegret)
	return float32(even*((1-tailPenalty)*math.Log(regret)+tailPenalty*(regret-1)) + byTime*(regret-1))
}

func (e *example) runs(b int) bool { return e.loss[b] >= 0 }

// lossOf returns the loss of the first backend in ranking that runs the shape, with the penalty if an earlier one refuses.
func (e *example) lossOf(ranking []int) (penalty float32) {
	for _, b := range ranking {
		if e.runs(b) {
			return penalty + e.loss[b]
		} else if e.loss[b] == refuses {
			penalty = e.penalty
		}
	}
	return penalty
}

// lossWith returns what the loss of a ranking, now current, would be with b at its front.
func (e *example) lossWith(b int, ranking []int, current float32) float32 {
	switch {
	case e.runs(b):
		return e.loss[b]
	case e.loss[b] == absent:
		return current
	}
	if next := slices.IndexFunc(ranking, e.runs); next >= 0 {
		return e.penalty + e.loss[ranking[next]]
	}
	return e.penalty
}

func totalLoss(examples []*example, ranking []int) (sum float64) {
	for _, e := range examples {
		sum += float64(e.lossOf(ranking))
	}
	return sum
}

// rank improves a ranking until moving no backend to the front would lower the
// loss, and then orders the fallbacks likewise. Backends are compared only on
// shapes that both tried; those that tried none here keep their order.
func rank(examples []*example, ranking []int, places int) []int {
	ranking = slices.Clone(ranking)
	savings := make([]float64, len(ranking))
	for place := range min(places, len(ranking)-1) {
		rest := ranking[place:]
		for range rest {
			clear(savings)
			for _, e := range examples {
				current := e.lossOf(rest)
				for i, b := range rest {
					if e.loss[b] != absent {
						savings[i] += float64(current - e.lossWith(b, rest, current))
					}
				}
			}
			best := slices.Index(savings, slices.Max(savings))
			if best == 0 {
				break
			}
			promote(rest, best)
		}
	}
	return ranking
}

func promote(ranking []int, i int) {
	b := ranking[i]
	copy(ranking[1:], ranking[:i])
	ranking[0] = b
}

// bestAlternatives returns up to n backends that would save the most, if each were
// chosen exactly where it beats ranking.
func bestAlternatives(examples []*example, ranking []int, n int) []int {
	savings := make([]float32, len(ranking))
	for _, e := range examples {
		current := e.lossOf(ranking)
		for b, l := range e.loss {
			if e.runs(b) && l < current {
				savings[b] += current - l
			}
		}
	}
	useful, _ := partition(ranking, func(b int) bool { return savings[b] > 0 })
	slices.SortStableFunc(useful, func(a, b int) int { return cmp.Compare(savings[b], savings[a]) })
	return first(useful, n)
}
