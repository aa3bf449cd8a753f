package train

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/convtune/convtune/features"
	"github.com/convtune/convtune/model"
)

const (
	searchBins   = 64   // in the histogram that scores a candidate
	searchSample = 1500 // about as many are drawn for one search
	restarts     = 2    // of hill climbing, from different features
)

// column holds the log of a feature for each preference.
type column struct {
	logs      []float32
	low, high float32
}

// newSearcher returns a searcher for a tree of the given size. A small tree is
// meant to be read, so its features are shorter; and it can afford more care.
func newSearcher(p *prior, leaves int) *searcher {
	if leaves <= 24 {
		return &searcher{prior: p, terms: make([]column, p.op.Terms().Len()), maxFactors: 4, beamWidth: 24, rng: newRand(0)}
	}
	return &searcher{prior: p, terms: make([]column, p.op.Terms().Len()), maxFactors: 6, beamWidth: 3, rng: newRand(0)}
}

// searcher finds the test that best separates preferences. There are millions of
// cross features, so it uses hill climbing: from the best known ones, it adds, drops or
// swaps one factor at a time. It is not safe for concurrent use.
type searcher struct {
	prior      *prior
	maxFactors int
	beamWidth  int // candidates to score exactly, after histograms have ranked them
	rng        *rand.Rand

	criterion   criterion
	preferences []preference
	all         classWeights
	terms       []column
	base        column
	beam        []candidate // best first
}

type candidate struct {
	exponents
	gain float32
}

// search returns the best test that it finds, starting also from hints.
func (s *searcher) search(preferences []preference, c criterion, hints []features.Feature) (model.Test, bool) {
	if s.load(preferences, c); len(s.preferences) < 2 {
		return model.Test{}, false
	}
	var starts []candidate
	s.setBase(exponents{})
	for t := range s.terms {
		var p exponents
		p[t] = 1
		starts = append(starts, candidate{p, s.gain(t, 1) * p.discount(s.prior.rounded)})
	}
	for _, f := range hints {
		if p := exponentsOf(f); p.factors() > 1 && p.factors() <= s.maxFactors {
			s.setBase(p)
			starts = append(starts, candidate{p, s.gain(0, 0) * p.discount(s.prior.rounded)})
		}
	}
	slices.SortStableFunc(starts, bestFirst)
	s.beam = s.beam[:0]
	for _, start := range first(slices.Compact(starts), restarts) {
		s.addToBeam(start)
		s.hillClimb(start)
	}
	if plainer := s.beam[0].simplified(s.prior.nearIdentities); plainer != s.beam[0].exponents {
		s.beam = append(s.beam, candidate{exponents: plainer})
	}
	var best model.Test
	maxGain := float32(0)
	for _, c := range s.beam {
		c.exponents = c.root()
		if test, gain := s.threshold(c.feature(s.prior.op.Terms())); gain*c.discount(s.prior.rounded) > maxGain {
			best, maxGain = test, gain*c.discount(s.prior.rounded)
		}
	}
	return best, maxGain > 0
}

// addToBeam keeps c if it is among the best so far.
func (s *searcher) addToBeam(c candidate) {
	if len(s.beam) == s.beamWidth && c.gain <= s.beam[s.beamWidth-1].gain {
		return
	}
	c.exponents = c.simplified(s.prior.identities)
	if !slices.ContainsFunc(s.beam, func(l candidate) bool { return l.exponents == c.exponents }) {
		at, _ := slices.BinarySearchFunc(s.beam, c, bestFirst)
		s.beam = first(slices.Insert(s.beam, at, c), s.beamWidth)
	}
}

func bestFirst(a, b candidate) int { return cmp.Compare(b.gain, a.gain) }

// load samples preferences in proportion to their weights, so that few stand for many.
func (s *searcher) load(preferences []preference, c criterion) {
	s.criterion, s.preferences, s.all = c, s.preferences[:0], classWeights{}
	step := 0.0
	if len(preferences) > searchSample {
		for _, v := range preferences {
			step += float64(v.weight) / float64(searchSample)
		}
	}
	due := step * s.rng.Float64()
	for _, v := range preferences {
		if weight := float64(v.weight); weight < step {
			if due -= weight; due > 0 {
				continue
			}
			due, v.weight = due+step, float32(step)
		}
		if v.weight > 0 {
			s.preferences = append(s.preferences, v)
			s.all[v.side] += v.weight
		}
	}
	for t := range s.terms {
		c := &s.terms[t]
		c.logs = c.logs[:0]
		for _, v := range s.preferences {
			c.logs = append(c.logs, v.logs[t])
		}
		c.measure()
	}
}

func (c *column) measure() {
	c.low, c.high = math.MaxFloat32, -math.MaxFloat32
	for _, x := range c.logs {
		if x < c.low {
			c.low = x
		}
		if x > c.high {
			c.high = x
		}
	}
}

func (s *searcher) setBase(p exponents) {
	s.base.logs = append(s.base.logs[:0], make([]float32, len(s.preferences))...)
	for t, power := range p {
		if power != 0 {
			for i, x := range s.terms[t].logs {
				s.base.logs[i] += float32(power) * x
			}
		}
	}
	s.base.measure()
}

func (s *searcher) hillClimb(best candidate) {
	for t, power := range best.exponents {
		if power != 0 && !s.prior.op.Terms().Positive(features.Term(t)) {
			return
		}
	}
	for {
		from := best.exponents
		s.extend(from, &best, 1, -1)
		if best.exponents != from {
			continue
		}
		for t, power := range from { // swaps are tried last, since there are more of them
			if sign := min(max(power, -1), 1); sign != 0 && from.factors() > 1 {
				without := from
				without[t] -= sign
				s.extend(without, &best, sign)
			}
		}
		if best.exponents == from {
			return
		}
	}
}

// extend tries base times each term to each of the powers, and updates best.
func (s *searcher) extend(base exponents, best *candidate, signs ...int8) {
	s.setBase(base)
	for t, terms := 0, s.prior.op.Terms(); terms.Positive(features.Term(t)); t++ {
		for _, sign := range signs {
			p := base
			p[t] += sign
			factors := p.factors()
			if factors == 0 || factors > s.maxFactors || s.terms[t].low == s.terms[t].high && base[t] == 0 {
				continue
			}
			c := candidate{p, s.gain(t, float32(sign)) * p.discount(s.prior.rounded)}
			if s.addToBeam(c); c.gain > best.gain {
				*best = candidate{p.simplified(s.prior.identities), c.gain}
			}
		}
	}
}

// gain scores the base times a power of term t, by its best cut in a histogram.
func (s *searcher) gain(t int, power float32) (best float32) {
	term := &s.terms[t]
	low := s.base.low + min(power*term.low, power*term.high)
	high := s.base.high + max(power*term.low, power*term.high)
	if high-low < 1e-4 {
		return 0
	}
	var histogram [searchBins]classWeights
	perLog := (searchBins - 0.5) / (high - low)
	base, logs := s.base.logs[:len(s.preferences)], term.logs[:len(s.preferences)]
	for i := range s.preferences {
		v := &s.preferences[i]
		bin := int32((base[i] + power*logs[i] - low) * perLog)
		histogram[bin&(searchBins-1)][v.side%uint8(len(classWeights{}))] += v.weight
	}
	var left classWeights
	for i := range histogram {
		h := &histogram[i]
		if h[0]+h[1]+h[2]+h[3] == 0 {
			continue
		}
		left = classWeights{left[0] + h[0], left[1] + h[1], left[2] + h[2], left[3] + h[3]}
		if gain := s.criterion(&left, &s.all); gain > best {
			best = gain
		}
	}
	return best
}

// threshold finds the best cut of f exactly, and its gain.
func (s *searcher) threshold(f features.Feature) (model.Test, float32) {
	type valued struct {
		value      float64
		preference *preference
	}
	sorted := make([]valued, len(s.preferences))
	for i := range s.preferences {
		sorted[i] = valued{f.Value(s.preferences[i].terms), &s.preferences[i]}
	}
	slices.SortFunc(sorted, func(a, b valued) int { return cmp.Compare(a.value, b.value) })
	var left classWeights
	at, best := -1, float32(0)
	for i, v := range sorted[:len(sorted)-1] {
		left[v.preference.side] += v.preference.weight
		if v.value < sorted[i+1].value {
			if gain := s.criterion(&left, &s.all); gain > best {
				at, best = i, gain
			}
		}
	}
	if at < 0 {
		return model.Test{}, 0
	}
	return model.Test{Feature: f, Threshold: between(sorted[at].value, sorted[at+1].value)}, best
}
