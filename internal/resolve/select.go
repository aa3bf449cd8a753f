package resolve

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/machine"
	"github.com/convtune/convtune/internal/snapshot"
	"github.com/convtune/convtune/profile"
)

// Query says whose answers are wanted. Fields left at zero leave the choice open.
type Query struct {
	Machine profile.Machine // the one that will run the convolutions
	Profile string
	Threads int
	Layout  *conv.Layout
	DType   string
}

// Select returns the resolver for a query. Without a name it takes the machine's
// most recently tuned profile, else the only one, else the nearest, else the
// embedded model. A profile that has the settings asked for goes before any that
// does not, and a setting that cannot be met is a warning, or for dtype an error.
func Select(s *snapshot.Snapshot, q Query) (*Resolver, error) {
	if q.Threads < 0 {
		return nil, fmt.Errorf("%w: threads is %d, but must be at least 1", snapshot.ErrMismatch, q.Threads)
	}
	p, err := choose(s, q)
	if err != nil {
		return nil, err
	}
	if p == nil {
		return embeddedResolver(q), nil
	}
	r := &Resolver{Profile: p, Named: q.Profile != "", Warnings: q.mismatches("profile "+p.Name, p.Settings)}
	if !r.Named && !machine.Same(p.Machine, q.Machine) {
		r.Foreign = true
		r.Warnings = append(r.Warnings, foreignWarning(p))
	}
	if p.ModelErr != nil {
		r.Warnings = append(r.Warnings, unreadableModel(p)+"; run `convtune train`")
	}
	r.Models = models(s, p)
	if r.Named && p.Model != nil {
		r.Models = r.Models[:1]
	}
	return r, nil
}

func unreadableModel(p *snapshot.Profile) string {
	return fmt.Sprintf("the model of profile %s cannot be read (%v)", p.Name, p.ModelErr)
}

func foreignWarning(p *snapshot.Profile) string {
	if p.Machine.CPU == machine.UnknownCPU {
		return fmt.Sprintf("answering from profile %s, whose times were imported and may not hold for this machine; name the profile if they do", p.Name)
	}
	return fmt.Sprintf("answering from profile %s, which was learned on %s and not on this machine", p.Name, machine.Name(p.Machine))
}

// choose returns nil if the embedded model is to answer.
func choose(s *snapshot.Snapshot, q Query) (*snapshot.Profile, error) {
	if q.Profile != "" {
		p, err := s.Find(q.Profile)
		if err == nil && q.DType != "" && q.DType != p.Settings.DType {
			return nil, fmt.Errorf("%w: profile %s is for dtype %s, not %.20q", snapshot.ErrMismatch, p.Name, p.Settings.DType, q.DType)
		}
		return p, err
	}
	if len(s.Profiles) == 1 && q.DType == "" {
		return s.Profiles[0], nil
	}
	dtype := cmp.Or(q.DType, profile.Float32)
	candidates := filter(s, func(p *snapshot.Profile) bool { return p.Settings.DType == dtype })
	switch {
	case len(candidates) > 0:
		return slices.MinFunc(candidates, q.compare), nil
	case dtype != profile.Float32:
		return nil, fmt.Errorf("%w: none is for dtype %.20q; %s", snapshot.ErrNoProfile, dtype, s.Inventory())
	}
	return nil, nil
}

// compare puts the profile that suits the query better first.
func (q Query) compare(a, b *snapshot.Profile) int {
	return cmp.Or(slices.Compare(q.penalties(a), q.penalties(b)), b.Updated.Compare(a.Updated))
}

// penalties lists what counts against a profile, the most important first.
func (q Query) penalties(p *snapshot.Profile) []float64 {
	var empty, layout, threads float64
	if p.Model == nil && p.Measured.Len() == 0 && len(p.Pins) == 0 {
		empty = 1
	}
	if q.Layout != nil && *q.Layout != p.Settings.Layout {
		layout = 1
	}
	if q.Threads != 0 && q.Threads != p.Settings.Threads {
		threads = math.Abs(math.Log2(float64(q.Threads) / float64(p.Settings.Threads)))
	}
	return []float64{empty, layout, min(math.Ceil(threads), 1), machine.Distance(q.Machine, p.Machine), threads}
}

// mismatches warns of each way in which the settings are not those asked for.
func (q Query) mismatches(who string, s profile.Settings) []string {
	var warnings []string
	if q.Threads != 0 && q.Threads != s.Threads {
		warnings = append(warnings, fmt.Sprintf("%s was tuned for threads=%d, not %d", who, s.Threads, q.Threads))
	}
	if q.Layout != nil && *q.Layout != s.Layout {
		warnings = append(warnings, fmt.Sprintf("%s was tuned for layout=%s, not %s", who, s.Layout, *q.Layout))
	}
	if q.Profile == "" && q.DType == "" && s.DType != profile.Float32 {
		warnings = append(warnings, fmt.Sprintf("%s was tuned for dtype=%s, not %s", who, s.DType, profile.Float32))
	}
	return warnings
}

// models lists the models that may answer for p: its own, then the fallbacks.
func models(s *snapshot.Snapshot, p *snapshot.Profile) []Model {
	var models []Model
	if p.Model != nil {
		models = append(models, Model{Model: p.Model, From: p.Name})
	}
	peers := filter(s, func(other *snapshot.Profile) bool {
		return other != p && other.Model != nil && other.Settings.DType == p.Settings.DType &&
			sameBackends(other.Profile, p.Profile)
	})
	if p.Model == nil && len(peers) > 0 {
		like := Query{Machine: p.Machine, Threads: p.Settings.Threads, Layout: &p.Settings.Layout}
		peer := slices.MinFunc(peers, like.compare)
		models = append(models, Model{Model: peer.Model, From: peer.Name})
	}
	if p.Settings.DType == profile.Float32 {
		models = append(models, Model{Model: EmbeddedModel(p.Settings.Layout), From: Embedded})
	}
	return models
}

func embeddedResolver(q Query) *Resolver {
	settings := profile.Settings{Threads: 1, DType: profile.Float32}
	if q.Layout != nil {
		settings.Layout = *q.Layout
	}
	return &Resolver{
		Profile: &snapshot.Profile{Profile: profile.Profile{Name: Embedded, Settings: settings}, Measured: snapshot.SampleMap{}},
		Models:  []Model{{Model: EmbeddedModel(settings.Layout), From: Embedded}},
		Foreign: true,
		Warnings: append(q.mismatches("the embedded model", settings),
			"answering from the embedded model, as this machine has no float32 profile; run `convtune tune`"),
	}
}

func filter(s *snapshot.Snapshot, keep func(*snapshot.Profile) bool) []*snapshot.Profile {
	return slices.DeleteFunc(slices.Clone(s.Profiles), func(p *snapshot.Profile) bool { return !keep(p) })
}
