// Package overrides learns a few exceptions to a library's default rule, short
// enough for its maintainers to review.
//
// A search proposes exceptions from some of the shapes, and the others decide which
// are admitted. From any number of shapes, the chance of a list that slows over 1% of
// like shapes is at most 1%. The price is that few shapes give a short or empty list.
package overrides

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/decide/portfolio"
	"github.com/convtune/convtune/internal/decide/stats"
	"github.com/convtune/convtune/internal/decide/workload"
	"github.com/convtune/convtune/internal/formats"
	"github.com/convtune/convtune/profile"
)

// MaxExceptions limits a list.
const MaxExceptions = 64

// Limits on the shapes that the search reads.
const minTraining, maxTraining = 100, 20_000

// Options say how many exceptions to learn, and how careful to be.
type Options struct {
	Max int
	// Tolerance is a ratio such as 1.1. A shape that is slowed by more is harmed.
	Tolerance float64
}

// List is exceptions to a default rule. The first that applies counts.
type List struct {
	Profile           string      `json:"profile"`
	workload.Workload             // of the profile
	Tolerance         float64     `json:"tolerance"`
	Trained           int         `json:"trained"` // shapes
	Exceptions        []Exception `json:"exceptions"`
	// Within is the range of the shapes that the search saw. No exception applies outside it.
	Within []Test `json:"within"`
	// Supports has the shapes for which each backend may be named.
	Supports map[string]conv.Rule `json:"supports"`
	// Inferred are the backends whose support was inferred from the shapes on which they have times.
	Inferred []string      `json:"inferred,omitempty"`
	HeldOut  stats.Speedup `json:"held_out"` // over all held-out shapes, changed or not
	// Bounds allow for the held-out shapes having admitted the exceptions, which flatters HeldOut.
	Bounds Bounds `json:"bounds"`
	// Shortfall says what was left out for lack of evidence, and how to get more.
	Shortfall string   `json:"shortfall,omitempty"`
	Doubts    []string `json:"doubts,omitempty"` // of the profile

	profile profile.Profile
	terms   terms
}

// Exception uses another backend where the default rule picks Default, all of
// Tests and Within hold, and that backend supports the shape.
type Exception struct {
	Default string `json:"default"`
	Use     string `json:"use"`
	Tests   []Test `json:"tests"`
	// Within keeps it to the range of the shapes that it was learned from.
	Within  []Test        `json:"within"`
	HeldOut stats.Speedup `json:"held_out"` // over the held-out shapes that it covers
}

// Learn finds exceptions on some of the samples, and keeps those that the rest bear out.
// Equal samples give equal lists.
func Learn(p profile.Profile, samples []profile.Sample, o Options) (*List, error) {
	samples, err := withTimedDefault(p, stats.Merge(samples))
	if err != nil {
		return nil, err
	}
	l := &List{
		Profile: p.Name, Workload: workload.Of(p.Settings), Tolerance: o.Tolerance,
		Exceptions: []Exception{}, Within: []Test{}, Supports: map[string]conv.Rule{}, Doubts: p.Doubts, profile: p, terms: termsOf(p.Operator),
	}
	var proposed []Exception
	training, heldOut := split(samples)
	enough := len(training) >= minTraining && len(heldOut) >= minHeldOut
	if enough {
		proposed = l.propose(training, o.Max)
	}
	l.admit(proposed, heldOut)
	l.forgetUnused()
	l.conclude(heldOut, len(proposed))

	const advice = "; for more evidence, time more shapes with convtune tune, or import a larger table"
	switch dropped := len(proposed) - len(l.Exceptions); {
	case !enough:
		l.Shortfall = fmt.Sprintf("too little evidence for any exception: the default rule has a time on %d shapes, but it takes %d to learn from and %d to test on, with no network in both, and thousands do better%s",
			len(samples), minTraining, minHeldOut, advice)
	case len(proposed) == 0:
		l.Shortfall = fmt.Sprintf("no exception gains enough for its risk on %d shapes%s", len(training), advice)
	case dropped > 0:
		l.Shortfall = fmt.Sprintf("too little evidence for %d of the %d exceptions found: %d unseen shapes do not show both that they gain and that they are safe%s",
			dropped, len(proposed), len(heldOut), advice)
	}
	return l, nil
}

func withTimedDefault(p profile.Profile, samples []profile.Sample) ([]profile.Sample, error) {
	named := slices.IndexFunc(samples, func(s profile.Sample) bool { return s.Default != "" })
	if named < 0 {
		return nil, errors.New("profile " + p.Name + " has no default rule: tune a library that has one, such as with --backends torch, or import a table with a column named default")
	}
	choice := samples[named].Default
	samples = slices.DeleteFunc(samples, func(s profile.Sample) bool { m, _ := s.Of(s.Default); return !stats.HasMedian(m) })
	if len(samples) == 0 {
		return nil, fmt.Errorf("profile %s has no time for what its default rule picks, such as %.70q, among the backends that count", p.Name, choice)
	}
	return samples, nil
}

// split holds out a third of the shapes, or more of a few, since a test needs more
// than a search does. A network's layers are alike, so they stay together.
func split(samples []profile.Sample) (training, heldOut []profile.Sample) {
	slices.SortFunc(samples, func(a, b profile.Sample) int { return stats.Shuffled(a.Key(), b.Key()) })
	var groups [][]profile.Sample
	networks := map[string]int{}
	for _, s := range samples {
		i, seen := networks[s.Network]
		if !seen || s.Network == "" {
			i, networks[s.Network], groups = len(groups), len(groups), append(groups, nil)
		}
		groups[i] = append(groups[i], s)
	}
	n := len(samples)
	wanted := max(n/3, min(n/2, 4*minHeldOut), minHeldOut, n-maxTraining)
	for _, group := range groups {
		if len(heldOut)*n <= wanted*(len(heldOut)+len(training)) {
			heldOut = append(heldOut, group...)
		} else {
			training = append(training, group...)
		}
	}
	return training, heldOut
}

// propose searches for exceptions that name the backends or configurations that work best together.
func (l *List) propose(training []profile.Sample, limit int) []Exception {
	for _, b := range portfolio.Choose(l.profile, training, portfolio.DefaultSize) {
		if l.Supports[b.Name] = b.Rule; b.Inferred {
			l.Supports[b.Name], l.Inferred = formats.StrictRule(l.profile.Operator, b, training), append(l.Inferred, b.Name)
		}
	}
	proposed, within := l.terms.propose(l.Supports, training, l.Tolerance, limit)
	l.Trained, l.Within = len(training), within
	return proposed
}

// forgetUnused drops the conditions that no exception needs.
func (l *List) forgetUnused() {
	if len(l.Exceptions) == 0 {
		l.Within = []Test{}
	}
	unused := func(name string) bool {
		return !slices.ContainsFunc(l.Exceptions, func(e Exception) bool { return e.Use == name })
	}
	maps.DeleteFunc(l.Supports, func(name string, _ conv.Rule) bool { return unused(name) })
	l.Inferred = slices.DeleteFunc(l.Inferred, unused)
	slices.Sort(l.Inferred)
}

// Warnings returns the doubts and the shortfall.
func (l *List) Warnings() []string {
	if l.Shortfall == "" {
		return l.Doubts
	}
	return append(slices.Clip(l.Doubts), l.Shortfall)
}

func (l *List) applies(e Exception, s profile.Shape, current string) bool {
	if e.Default != current {
		return false
	}
	terms := l.terms.Of(s)
	return allHold(e.Tests, &terms) && allHold(l.Within, &terms) && allHold(e.Within, &terms) && profile.Allows(l.Supports[e.Use], s)
}

// find returns the exception that applies, or -1.
func (l *List) find(s profile.Shape, current string) int {
	return slices.IndexFunc(l.Exceptions, func(e Exception) bool { return l.applies(e, s, current) })
}

// Override returns the backend to use, given the default rule's.
func (l *List) Override(s profile.Shape, current string) string {
	if i := l.find(s, current); i >= 0 {
		return l.Exceptions[i].Use
	}
	return current
}
