// Package snapshot holds what a store knew at one moment: its profiles, each with
// its measurements, pins and model. A snapshot never changes, so goroutines may
// share it. A server sends one to its clients with [Write].
package snapshot

import (
	"errors"
	"fmt"
	"iter"
	"maps"
	"net/url"
	"slices"
	"strings"
	"sync"

	"github.com/convtune/convtune/internal/decide/operator"
	"github.com/convtune/convtune/model"
	"github.com/convtune/convtune/profile"
)

// These errors are the caller's to fix.
var (
	ErrNoProfile = errors.New("no such profile")
	ErrMismatch  = errors.New("mismatched settings")
)

// PreviousSuffix turns a profile's name into that of its state before its last upgrade.
const PreviousSuffix = "@previous"

// Snapshot is everything that a store knew at one moment.
type Snapshot struct {
	Profiles []*Profile // sorted by name
	// Version is equal for snapshots of one point in one store's history.
	Version string
	// Since returns what has changed after an earlier version, or nil if that is
	// unknown. Only a store sets it.
	Since func(version string) Delta

	unusable map[string]string // the unknown settings of the other profiles, by name
}

// Add appends a profile to a snapshot that is being built. One that has
// [UnknownSettings] only holds its name, so that nothing is answered from it.
func (s *Snapshot) Add(p *Profile, unknownSettings string) {
	if unknownSettings == "" {
		s.Profiles = append(s.Profiles, p)
		return
	}
	if s.unusable == nil {
		s.unusable = map[string]string{}
	}
	s.unusable[p.Name] = unknownSettings
}

// Has reports whether a profile has the given name.
func (s *Snapshot) Has(name string) bool {
	_, err := s.Find(name)
	return !errors.Is(err, ErrNoProfile)
}

// Find returns the profile with the given name, which may end in [PreviousSuffix].
func (s *Snapshot) Find(name string) (*Profile, error) {
	base, previous := strings.CutSuffix(name, PreviousSuffix)
	i := slices.IndexFunc(s.Profiles, func(p *Profile) bool { return p.Name == base })
	switch {
	case s.unusable[base] != "":
		return nil, UnknownSettingsError(base, s.unusable[base])
	case i < 0:
		return nil, fmt.Errorf("%w: %.80q; %s", ErrNoProfile, base, s.Inventory())
	case !previous:
		return s.Profiles[i], nil
	case s.Profiles[i].Previous == nil:
		return nil, fmt.Errorf("%w: %q, since no backend of %s has been upgraded", ErrNoProfile, name, base)
	}
	return s.Profiles[i].Previous, nil
}

// Inventory names the profiles, for an error message.
func (s *Snapshot) Inventory() string {
	var names []string
	for _, p := range s.Profiles {
		names = append(names, p.Name)
	}
	for _, name := range slices.Sorted(maps.Keys(s.unusable)) {
		names = append(names, name+" (which needs a newer convtune)")
	}
	if len(names) == 0 {
		return "nothing has been tuned or imported yet"
	}
	return "there are " + strings.Join(names, ", ")
}

// Profile is a profile with all that it owns.
type Profile struct {
	profile.Profile
	Dropped    []string     // backends that it once had; no decision may name them
	Model      *model.Model // nil until one is trained, or if it is unreadable
	ModelErr   error        // why the model is unreadable
	Evaluation string       // of the model on held-out shapes, as the JSON of a train.Evaluation, if it was stored
	Pins       map[profile.Shape]string
	Measured   Samples
	Shards     []Shard  // that were measured into it or merged, in order
	Previous   *Profile // as it was before its last upgrade, if there was one

	indexOnce sync.Once
	index     *kdTree
	opOnce    sync.Once
	op        operator.Operator
}

// Op returns the profile's operator.
func (p *Profile) Op() operator.Operator {
	p.opOnce.Do(func() { p.op = operator.For(p.Operator) })
	return p.op
}

// SetModel gives a profile that is being built the result of [model.Parse].
func (p *Profile) SetModel(m *model.Model, err error) {
	if p.ModelErr = err; m != nil {
		p.Model, p.MaxLeaves, p.MaxBackends = m, m.Info().MaxLeaves, m.Info().MaxBackends
	}
}

// IsEmpty reports whether the profile has nothing to answer from.
func (p *Profile) IsEmpty() bool { return p.Model == nil && p.Measured.Len() == 0 && len(p.Pins) == 0 }

// Samples holds a profile's samples, one to a shape.
type Samples interface {
	Len() int // counts shapes that only a later version can read, too
	Get(profile.Shape) (profile.Sample, bool)
	Shapes() iter.Seq[profile.Shape] // in no particular order
}

// SampleMap is the plainest [Samples].
type SampleMap map[profile.Shape]profile.Sample

// Len returns the number of shapes.
func (m SampleMap) Len() int { return len(m) }

// Shapes yields the shapes.
func (m SampleMap) Shapes() iter.Seq[profile.Shape] { return maps.Keys(m) }

// Get returns the sample of a shape, if there is one.
func (m SampleMap) Get(s profile.Shape) (profile.Sample, bool) {
	sample, ok := m[s]
	return sample, ok
}

// Samples returns the samples that have a current measurement. They are ordered
// by shape, so the order in which they were stored leaves no trace.
func (p *Profile) Samples() []profile.Sample {
	return p.samples(func(s profile.Sample) bool { return len(s.Measurements) > 0 })
}

// AllSamples is [Profile.Samples] with those whose measurements are all stale or dropped.
func (p *Profile) AllSamples() []profile.Sample {
	return p.samples(func(profile.Sample) bool { return true })
}

// StaleSamples returns the samples that an upgrade has left in need of renewal.
func (p *Profile) StaleSamples() []profile.Sample {
	if p.Previous == nil {
		return nil
	}
	return p.samples(func(s profile.Sample) bool { return len(s.Stale) > 0 })
}

func (p *Profile) samples(keep func(profile.Sample) bool) []profile.Sample {
	samples := make([]profile.Sample, 0, p.Measured.Len())
	for _, shape := range slices.SortedFunc(p.Measured.Shapes(), CompareShapes) {
		if sample, ok := p.Measured.Get(shape); ok && keep(sample) {
			samples = append(samples, sample)
		}
	}
	return samples
}

// Pin overrides the decision for one shape.
type Pin struct {
	Shape   profile.Shape `json:"shape"`
	Backend string        `json:"backend"`
}

// PinList returns the pins, ordered by shape.
func (p *Profile) PinList() []Pin {
	pins := make([]Pin, 0, len(p.Pins))
	for _, shape := range slices.SortedFunc(maps.Keys(p.Pins), CompareShapes) {
		pins = append(pins, Pin{Shape: shape, Backend: p.Pins[shape]})
	}
	return pins
}

// CompareShapes orders shapes by their columns.
func CompareShapes(a, b profile.Shape) int { return slices.Compare(a.Values(), b.Values()) }

// CanPin says why the shape cannot be pinned to b, or returns nil if it can. A hang
// or a want of memory may have been the machine's doing, so a user may overrule it,
// as they may a table's empty cell.
func CanPin(b profile.Backend, shape profile.Shape, sample profile.Sample) error {
	for c := range b.Configurations() {
		if c.Name == b.Name {
			break
		}
		return fmt.Errorf("%s has parameters, so name one of its configurations, such as %s", b.Name, c.Name)
	}
	if !Runs(b, shape, profile.Sample{}) {
		return fmt.Errorf("%s does not support %v: it needs %v", b.Name, shape, b.Rule)
	}
	m, _ := sample.Of(b.Name)
	doubtful := m.Status == profile.Hung || m.Status == profile.OutOfMemory || b.Inferred && m.Status == profile.Unsupported
	if m.Status.Failed() && !doubtful {
		return fmt.Errorf("%s failed on %v when it was measured (%s)", b.Name, shape, m.Status)
	}
	return nil
}

// Refusals marks a stored or served profile whose samples list their refusals. Without
// the mark, it is from a release in which a sample implied them by leaving backends out.
type Refusals struct {
	Listed bool `json:"lists_refusals,omitempty"`
}

// Implied returns the backends whose absence from one of p's samples is a refusal.
func (r Refusals) Implied(p profile.Profile) (names []string) {
	for _, b := range p.Backends {
		if b.Inferred && !r.Listed {
			names = append(names, b.Name)
		}
	}
	return names
}

// Runs reports whether b can run the shape, by its declared rule and by how it
// fared in the shape's sample.
func Runs(b profile.Backend, shape profile.Shape, sample profile.Sample) bool {
	m, measured := sample.Of(b.Name)
	return (!measured || !m.Status.Failed()) && (b.Inferred || b.Supports(shape))
}

// ExampleQuery returns the parameters of a request to /dispatch that is valid for the profile's operator.
func (p *Profile) ExampleQuery() string {
	if p.Operator != nil {
		for shape := range p.Measured.Shapes() {
			return "operator=" + p.Operator.Name + "&shape=" + strings.NewReplacer("%2C", ",", "%3D", "=").Replace(url.QueryEscape(shape.String()))
		}
	}
	return "shape=1,64,56,56,128,3,3,1,1,1,1,1"
}
