package overrides

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/features"
	"github.com/convtune/convtune/profile"
)

const (
	maxTests  = 3
	beamWidth = 12
)

// These were chosen by cross-validation. They decide how much a list gains, and not whether it is safe.
const (
	slowdownWeight = 20  // of the part of a slowdown that is past half the tolerance
	harmPenalty    = 6   // for a slowdown past the tolerance, however slight
	maxGain        = 1.1 // a speed-up of about 3, so that a few freak shapes can't pay for an exception
	testCost       = 1.5 // what each factor of a test must gain, so that chance adds none
)

const (
	cannotRun = -1e6 // the value of naming a backend that has failed on a shape
	// untimedCost is no loss to speak of, but has a test leave out a region that was never timed.
	untimedCost = 0.05
)

// search finds exceptions greedily, each by a beam search over its tests. It then
// searches for each again, given all the others.
type search struct {
	columns []column
	swaps   []*swap
}

// swap is a default backend and another, with what the change is worth on each shape that it could apply to.
type swap struct {
	from, to string
	shapes   []valued
}

type valued struct {
	row   int32
	value float32
}

// cut is a test on a column: its bin is at most this one, or else above it.
type cut struct {
	column int
	bin    uint8
	above  bool
}

// rule is an exception as the search sees it.
type rule struct {
	*swap
	cuts  []cut
	score float64
}

// propose returns exceptions, and the region of all the samples. It weighs harm more and more,
// until they harm at most half the share of these shapes that a list may harm of unseen ones.
func (ts terms) propose(supports map[string]conv.Rule, samples []profile.Sample, tolerance float64, limit int) (exceptions []Exception, within []Test) {
	terms := make([]features.Values, len(samples))
	for i, s := range samples {
		terms[i] = ts.Of(s.Key())
	}
	columns, within := ts.newColumns(terms), ts.region(terms)
	for penalty := float64(harmPenalty); ; penalty *= 3 {
		s := search{columns, newSwaps(supports, samples, tolerance, penalty)}
		exceptions = nil
		harmed := map[int32]bool{}
		for _, r := range s.run(limit) {
			e := Exception{Default: r.from, Use: r.to, Tests: []Test{}}
			for _, c := range r.cuts {
				e.Tests = append(e.Tests, Test{columns[c.column].Feature, thresholds[c.bin], c.above})
			}
			var evidence []features.Values
			for _, v := range s.passing(r.shapes, r.cuts...) {
				if o := outcomeOf(samples[v.row], r.to, tolerance); o.harmed {
					harmed[v.row] = true
				} else if o.known {
					evidence = append(evidence, terms[v.row])
				}
			}
			if len(evidence) > 0 {
				e.Within = unimplied(ts.region(evidence), slices.Concat(e.Tests, within))
				exceptions = append(exceptions, e)
			}
		}
		if float64(len(harmed)) <= maxHarmed/2*float64(len(samples)) {
			return exceptions, within
		}
	}
}

// newSwaps returns those that gain on enough shapes to be tested.
func newSwaps(supports map[string]conv.Rule, samples []profile.Sample, tolerance, penalty float64) (swaps []*swap) {
	rows := map[string][]int32{}
	for i, s := range samples {
		rows[s.Default] = append(rows[s.Default], int32(i))
	}
	for _, from := range slices.Sorted(maps.Keys(rows)) {
		for _, to := range slices.Sorted(maps.Keys(supports)) {
			w, gaining := &swap{from: from, to: to}, 0
			for _, row := range rows[from] {
				if to != from && profile.Allows(supports[to], samples[row].Key()) {
					value := worth(outcomeOf(samples[row], to, tolerance), tolerance, penalty)
					if w.shapes = append(w.shapes, valued{row, float32(value)}); value > 0 {
						gaining++
					}
				}
			}
			if gaining >= minTested {
				swaps = append(swaps, w)
			}
		}
	}
	return swaps
}

// worth returns the log of the speed-up, with a slowdown counted several times.
func worth(o outcome, tolerance, penalty float64) float64 {
	switch {
	case o.failed:
		return cannotRun
	case !o.known:
		return -untimedCost
	}
	value := min(o.gain, maxGain) - slowdownWeight*max(-o.gain-math.Log(tolerance)/2, 0)
	if o.harmed {
		value -= penalty
	}
	return value
}

func (s *search) run(limit int) (rules []rule) {
	for range limit {
		next := s.best(rules, nil, s.swaps)
		if next.swap == nil {
			break
		}
		rules = append(rules, next)
	}
	for i := 0; i < len(rules); i++ {
		r, before, after := rules[i], rules[:i], rules[i+1:]
		if better := s.best(before, after, []*swap{r.swap}); better.score > s.score(s.open(r.swap, before, after), r.cuts) {
			rules[i] = better
		}
		if rules[i].swap == nil { // the others do better without it
			rules, i = slices.Delete(rules, i, i+1), i-1
		}
	}
	return rules
}

// best returns the best rule to put between others, if any gains.
func (s *search) best(before, after []rule, swaps []*swap) (best rule) {
	found := make([]rule, len(swaps))
	var group errgroup.Group
	for i, w := range swaps {
		group.Go(func() error {
			found[i] = s.beamSearch(w, s.open(w, before, after))
			return nil
		})
	}
	_ = group.Wait() // no search fails
	for _, r := range found {
		if r.score > best.score {
			best = r
		}
	}
	return best
}

// open returns what a swap adds on each shape to the rules before and after it.
// Its losses count even where another rule goes first, since that one may be dropped.
func (s *search) open(w *swap, before, after []rule) (shapes []valued) {
	taken, otherwise := map[int32]bool{}, map[int32]float32{}
	for _, r := range before {
		for _, v := range s.passing(r.shapes, r.cuts...) {
			taken[v.row] = true
		}
	}
	for _, r := range slices.Backward(after) {
		for _, v := range s.passing(r.shapes, r.cuts...) {
			otherwise[v.row] = max(v.value, 0)
		}
	}
	for _, v := range w.shapes {
		if !taken[v.row] {
			shapes = append(shapes, valued{v.row, v.value - otherwise[v.row]})
		} else if v.value < -untimedCost {
			shapes = append(shapes, v)
		}
	}
	return shapes
}

func (s *search) passing(shapes []valued, cuts ...cut) []valued {
	return slices.DeleteFunc(slices.Clone(shapes), func(v valued) bool {
		return slices.ContainsFunc(cuts, func(c cut) bool { return s.columns[c.column].bins[v.row] > c.bin != c.above })
	})
}

func (s *search) score(shapes []valued, cuts []cut) (sum float64) {
	for _, v := range s.passing(shapes, cuts...) {
		sum += float64(v.value)
	}
	return sum - s.cost(cuts)
}

func (s *search) cost(cuts []cut) float64 {
	factors := 1
	for _, c := range cuts {
		factors += len(s.columns[c.column].Num) + len(s.columns[c.column].Den)
	}
	return testCost * float64(factors)
}

// beamSearch adds a test at a time. Until the last, it ranks rules as if later tests would
// remove most of their losses. It then replaces each test of the best few in turn.
func (s *search) beamSearch(w *swap, shapes []valued) rule {
	best := rule{w, nil, s.score(shapes, nil)}
	beam := []rule{best}
	for depth := 1; depth <= maxTests; depth++ {
		hopeful := slices.Clone(shapes)
		for i, v := range hopeful {
			hopeful[i].value = max(v.value, max(v.value, -10)*float32(math.Pow(0.3, float64(maxTests-depth))))
		}
		if depth == maxTests {
			hopeful = shapes
		}
		var next []rule
		for _, r := range beam {
			next = append(next, s.extensions(r, hopeful)...)
		}
		slices.SortStableFunc(next, byScore)
		next = slices.CompactFunc(next, func(a, b rule) bool { return math.Abs(a.score-b.score) < 1e-3 })
		beam = next[:min(len(next), beamWidth)]
		for _, r := range beam[:min(len(beam), 3)] {
			if r = s.improve(r, shapes); r.score > best.score {
				best = r
			}
		}
	}
	return best
}

func byScore(a, b rule) int { return cmp.Compare(b.score, a.score) }

// improve replaces or drops one test at a time, for as long as that gains.
func (s *search) improve(r rule, shapes []valued) rule {
	r.score = s.score(shapes, r.cuts)
	for i := 0; i < len(r.cuts); i++ {
		without := rule{swap: r.swap, cuts: slices.Concat(r.cuts[:i], r.cuts[i+1:])}
		without.score = s.score(shapes, without.cuts)
		if better := slices.MinFunc(append(s.extensions(without, shapes), without), byScore); better.score > r.score+1e-3 {
			r, i = better, -1
		}
	}
	return r
}

// extensions returns r with one more test: the best on each column.
func (s *search) extensions(r rule, shapes []valued) []rule {
	shapes = s.passing(shapes, r.cuts...)
	extended := make([]rule, len(s.columns))
	for i, c := range s.columns {
		var sums [256]float64
		total := 0.0
		for _, v := range shapes {
			sums[c.bins[v.row]] += float64(v.value)
		}
		for _, sum := range sums[:len(thresholds)+1] {
			total += sum
		}
		best, score, below := cut{}, math.Inf(-1), 0.0
		for bin, sum := range sums[:len(thresholds)] {
			if below += sum; below > score {
				best, score = cut{i, uint8(bin), false}, below
			}
			if total-below >= score && total-below > below { // of equal cuts, the one nearest to the shapes that it takes
				best, score = cut{i, uint8(bin), true}, total-below
			}
		}
		cuts := append(slices.Clip(r.cuts), best)
		extended[i] = rule{r.swap, cuts, score - s.cost(cuts)}
	}
	return extended
}
