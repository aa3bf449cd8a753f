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
	searchBins  = 64   // in the histogram that scores a candidate
	searchVotes = 1500 // about as many are drawn for one search
	climbs      = 2    // from different starts
)

// column holds the log of a feature for each vote.
type column struct {
	logs      []float32
	low, high float32
}

// newSearcher returns a searcher for a tree of the given size. A small tree is
// meant to be read, so its features are shorter; and it can afford more care.
func newSearcher(leaves int) *searcher {
	if leaves <= 24 {
		return &searcher{maxFactors: 4, finalists: 24, rng: newRand(0)}
	}
	return &searcher{maxFactors: 6, finalists: 3, rng: newRand(0)}
}

// searcher finds the test that best separates votes. There are millions of
// cross features, so it climbs: from the best known ones, it adds, drops or
// swaps one factor at a time. It is not safe for concurrent use.
type searcher struct {
	maxFactors int
	finalists  int // candidates to score exactly, after histograms have ranked them
	rng        *rand.Rand

	criterion criterion
	votes     []vote
	all       tally
	terms     [features.NumTerms]column
	base      column
	leaders   []candidate // best first
}

type candidate struct {
	powers
	gain float32
}

// search returns the best test that it finds, starting also from hints.
func (s *searcher) search(votes []vote, c criterion, hints []features.Feature) (model.Test, bool) {
	if s.load(votes, c); len(s.votes) < 2 {
		return model.Test{}, false
	}
	var starts []candidate
	s.setBase(powers{})
	for t := range s.terms {
		var p powers
		p[t] = 1
		starts = append(starts, candidate{p, s.gain(t, 1) * p.discount()})
	}
	for _, f := range hints {
		if p := powersOf(f); p.factors() > 1 && p.factors() <= s.maxFactors {
			s.setBase(p)
			starts = append(starts, candidate{p, s.gain(0, 0) * p.discount()})
		}
	}
	slices.SortStableFunc(starts, bestFirst)
	s.leaders = s.leaders[:0]
	for _, start := range first(slices.Compact(starts), climbs) {
		s.enter(start)
		s.climb(start)
	}
	if plainer := s.leaders[0].simplified(nearIdentities); plainer != s.leaders[0].powers {
		s.leaders = append(s.leaders, candidate{powers: plainer})
	}
	var best model.Test
	most := float32(0)
	for _, leader := range s.leaders {
		if test, gain := s.threshold(leader.feature()); gain*leader.discount() > most {
			best, most = test, gain*leader.discount()
		}
	}
	return best, most > 0
}

// enter keeps c if it is among the best so far.
func (s *searcher) enter(c candidate) {
	if len(s.leaders) == s.finalists && c.gain <= s.leaders[s.finalists-1].gain {
		return
	}
	c.powers = c.simplified(identities)
	if !slices.ContainsFunc(s.leaders, func(l candidate) bool { return l.powers == c.powers }) {
		at, _ := slices.BinarySearchFunc(s.leaders, c, bestFirst)
		s.leaders = first(slices.Insert(s.leaders, at, c), s.finalists)
	}
}

func bestFirst(a, b candidate) int { return cmp.Compare(b.gain, a.gain) }

// load draws votes in proportion to their stakes, so that few stand for many.
func (s *searcher) load(votes []vote, c criterion) {
	s.criterion, s.votes, s.all = c, s.votes[:0], tally{}
	step := 0.0
	if len(votes) > searchVotes {
		for _, v := range votes {
			step += float64(v.stake) / float64(searchVotes)
		}
	}
	due := step * s.rng.Float64()
	for _, v := range votes {
		if stake := float64(v.stake); stake < step {
			if due -= stake; due > 0 {
				continue
			}
			due, v.stake = due+step, float32(step)
		}
		if v.stake > 0 {
			s.votes = append(s.votes, v)
			s.all[v.side] += v.stake
		}
	}
	for t := range s.terms {
		c := &s.terms[t]
		c.logs = c.logs[:0]
		for _, v := range s.votes {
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

func (s *searcher) setBase(p powers) {
	s.base.logs = append(s.base.logs[:0], make([]float32, len(s.votes))...)
	for t, power := range p {
		if power != 0 {
			for i, x := range s.terms[t].logs {
				s.base.logs[i] += float32(power) * x
			}
		}
	}
	s.base.measure()
}

func (s *searcher) climb(best candidate) {
	for t, power := range best.powers {
		if power != 0 && !features.Term(t).Positive() {
			return
		}
	}
	for {
		from := best.powers
		s.extend(from, &best, 1, -1)
		if best.powers != from {
			continue
		}
		for t, power := range from { // swaps are tried last, since there are more of them
			if sign := min(max(power, -1), 1); sign != 0 && from.factors() > 1 {
				without := from
				without[t] -= sign
				s.extend(without, &best, sign)
			}
		}
		if best.powers == from {
			return
		}
	}
}

// extend tries base times each term to each of the powers, and updates best.
func (s *searcher) extend(base powers, best *candidate, signs ...int8) {
	s.setBase(base)
	for t := 0; features.Term(t).Positive(); t++ {
		for _, sign := range signs {
			p := base
			p[t] += sign
			factors := p.factors()
			if factors == 0 || factors > s.maxFactors || s.terms[t].low == s.terms[t].high && base[t] == 0 {
				continue
			}
			c := candidate{p, s.gain(t, float32(sign)) * p.discount()}
			if s.enter(c); c.gain > best.gain {
				*best = candidate{p.simplified(identities), c.gain}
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
	var histogram [searchBins]tally
	perLog := (searchBins - 0.5) / (high - low)
	base, logs := s.base.logs[:len(s.votes)], term.logs[:len(s.votes)]
	for i := range s.votes {
		v := &s.votes[i]
		bin := int32((base[i] + power*logs[i] - low) * perLog)
		histogram[bin&(searchBins-1)][v.side%uint8(len(tally{}))] += v.stake
	}
	var left tally
	for i := range histogram {
		h := &histogram[i]
		if h[0]+h[1]+h[2]+h[3] == 0 {
			continue
		}
		left = tally{left[0] + h[0], left[1] + h[1], left[2] + h[2], left[3] + h[3]}
		if gain := s.criterion(&left, &s.all); gain > best {
			best = gain
		}
	}
	return best
}

// threshold finds the best cut of f exactly, and its gain.
func (s *searcher) threshold(f features.Feature) (model.Test, float32) {
	type valued struct {
		value float64
		vote  *vote
	}
	sorted := make([]valued, len(s.votes))
	for i := range s.votes {
		sorted[i] = valued{f.Value(s.votes[i].terms), &s.votes[i]}
	}
	slices.SortFunc(sorted, func(a, b valued) int { return cmp.Compare(a.value, b.value) })
	var left tally
	at, best := -1, float32(0)
	for i, v := range sorted[:len(sorted)-1] {
		left[v.vote.side] += v.vote.stake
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
