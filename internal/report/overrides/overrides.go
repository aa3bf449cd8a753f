// Package overrides learns a few exceptions to a library's default rule, short
// enough for its maintainers to review, and says what each makes slower.
package overrides

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/features"
	"github.com/convtune/convtune/internal/decide/stats"
	"github.com/convtune/convtune/internal/decide/workload"
	"github.com/convtune/convtune/internal/formats"
	"github.com/convtune/convtune/profile"
)

// Limits on the list, and on the shapes that the search reads.
const (
	MaxExceptions = 64
	minShapes     = 100
	maxShapes     = 20_000
)

// Options say how many exceptions to learn, and how careful to be.
type Options struct {
	Max int
	// Tolerance is a ratio such as 1.1. A slowdown past it counts many times over.
	Tolerance float64
}

// List is exceptions to a default rule. The first that applies counts.
type List struct {
	Profile           string      `json:"profile"`
	workload.Workload             // of the profile
	Tolerance         float64     `json:"tolerance"`
	Trained           int         `json:"trained"` // shapes
	Exceptions        []Exception `json:"exceptions"`
	// Supports has the shapes for which each backend may be named.
	Supports map[string]conv.Rule `json:"supports"`
	// Inferred are the backends whose support was inferred from the shapes on which they have times.
	Inferred []string      `json:"inferred,omitempty"`
	HeldOut  stats.Speedup `json:"held_out"` // over all held-out shapes, changed or not

	profile profile.Profile
}

// Exception uses another backend where the default rule picks Default, all the
// tests hold, and that backend supports the shape.
type Exception struct {
	Default string        `json:"default"`
	Use     string        `json:"use"`
	Tests   []Test        `json:"tests"`
	HeldOut stats.Speedup `json:"held_out"` // over the held-out shapes that it covers
}

// Learn finds exceptions on most of the samples, and tests them on the rest.
// Equal samples give equal lists.
func Learn(p profile.Profile, samples []profile.Sample, o Options) (*List, error) {
	samples = stats.Merge(samples)
	l := &List{Profile: p.Name, Workload: workload.Of(p.Settings), Tolerance: o.Tolerance, Exceptions: []Exception{}, Supports: map[string]conv.Rule{}, profile: p}
	for _, b := range p.Backends {
		if l.Supports[b.Name] = b.Rule; b.Inferred {
			l.Supports[b.Name] = formats.StrictRule(b, samples)
		}
	}
	training, heldOut, err := split(p, samples)
	if err != nil {
		return nil, err
	}
	l.Trained, l.Exceptions = len(training), newSearch(p.BackendNames(), l.Supports, training, o.Tolerance).run(o.Max)
	for _, b := range p.Backends {
		if !slices.ContainsFunc(l.Exceptions, func(e Exception) bool { return e.Use == b.Name }) {
			delete(l.Supports, b.Name)
		} else if b.Inferred {
			l.Inferred = append(l.Inferred, b.Name)
		}
	}
	l.HeldOut = l.Test(heldOut)
	return l, nil
}

// split holds out whole networks, and a share of the other shapes.
func split(p profile.Profile, samples []profile.Sample) (training, heldOut []profile.Sample, err error) {
	named := slices.IndexFunc(samples, func(s profile.Sample) bool { return s.Default != "" })
	if named < 0 {
		return nil, nil, errors.New("profile " + p.Name + " has no default rule: tune a library that has one, such as with --backends torch, or import a table with a column named default")
	}
	choice := samples[named].Default
	samples = slices.DeleteFunc(samples, func(s profile.Sample) bool { m, _ := s.Of(s.Default); return !stats.HasMedian(m) })
	if len(samples) == 0 {
		return nil, nil, fmt.Errorf("profile %s has no time for what its default rule picks, such as %.70q", p.Name, choice)
	}
	var networks []string
	for _, s := range samples {
		if s.Network != "" {
			networks = append(networks, s.Network)
		}
	}
	networks = stats.HeldOutNetworks(networks)
	slices.SortFunc(samples, func(a, b profile.Sample) int { return stats.Shuffled(a.Shape, b.Shape) })
	for _, s := range samples {
		if s.Network == "" && stats.HeldOut(s.Shape) || slices.Contains(networks, s.Network) {
			heldOut = append(heldOut, s)
		} else if len(training) < maxShapes {
			training = append(training, s)
		}
	}
	if len(training) < minShapes || len(heldOut) == 0 {
		return nil, nil, fmt.Errorf("profile %s has the default rule's time on %d shapes, of which %d are held out; exceptions need %d to learn from, and some to test on",
			p.Name, len(samples), len(heldOut), minShapes)
	}
	return training, heldOut, nil
}

// find returns the exception that applies, or -1.
func (l *List) find(s conv.Shape, current string) int {
	terms := features.Of(s)
	return slices.IndexFunc(l.Exceptions, func(e Exception) bool {
		return e.Default == current && l.Supports[e.Use].Allows(s) && !slices.ContainsFunc(e.Tests, func(t Test) bool { return !t.holds(&terms) })
	})
}

// Override returns the backend to use, given the default rule's.
func (l *List) Override(s conv.Shape, current string) string {
	if i := l.find(s, current); i >= 0 {
		return l.Exceptions[i].Use
	}
	return current
}

// Test sets the list against the default rule on some samples, and gives each exception its part of the evidence.
func (l *List) Test(samples []profile.Sample) stats.Speedup {
	var all []stats.Change
	covered := make([][]stats.Change, len(l.Exceptions))
	for _, s := range samples {
		current, _ := s.Of(s.Default)
		chosen, _ := s.Of(l.Override(s.Shape, s.Default))
		if !stats.HasMedian(current) || !stats.HasTime(chosen) {
			continue
		}
		c := stats.Change{
			Shape: s.Shape, Network: s.Network, Default: s.Default, DefaultUS: current.TimeUS,
			Chosen: chosen.Backend, TimeUS: chosen.TimeUS, AtLeast: chosen.Status == profile.LowerBound,
		}
		if all = append(all, c); c.Chosen != c.Default {
			i := l.find(s.Shape, s.Default)
			covered[i] = append(covered[i], c)
		}
	}
	for i := range l.Exceptions {
		l.Exceptions[i].HeldOut = stats.SpeedupOf(covered[i])
	}
	return stats.SpeedupOf(all)
}

// Test compares two products of terms, one of them times a whole number.
type Test struct {
	features.Feature
	threshold ratio
	above     bool // the feature must be over the threshold, and otherwise at most it
}

// ratio is a fraction, of which one part is 1.
type ratio struct{ num, den int64 }

func (t Test) holds(v *features.Values) bool {
	product := func(p int64, terms []features.Term) int64 {
		for _, term := range terms {
			p *= int64(v[term])
		}
		return p
	}
	return product(t.threshold.den, t.Num) > product(t.threshold.num, t.Den) == t.above
}

// String returns the test as an expression in Go, C and Python, such as "cin*taps <= 4*cout".
func (t Test) String() string {
	product := func(factor int64, terms []features.Term) string {
		var words []string
		if factor != 1 || len(terms) == 0 {
			words = append(words, fmt.Sprint(factor))
		}
		for _, term := range terms {
			words = append(words, term.String())
		}
		return strings.Join(words, "*")
	}
	if len(t.Den) == 0 && t.threshold.num < t.threshold.den { // of the whole numbers, only 0 is so small
		return product(1, t.Num) + map[bool]string{false: " == 0", true: " != 0"}[t.above]
	}
	return product(t.threshold.den, t.Num) + map[bool]string{false: " <= ", true: " > "}[t.above] + product(t.threshold.num, t.Den)
}

// MarshalText returns the same as [Test.String].
func (t Test) MarshalText() ([]byte, error) { return []byte(t.String()), nil }
