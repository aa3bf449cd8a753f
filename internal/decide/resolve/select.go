package resolve

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/cpu/machine"
	"github.com/convtune/convtune/internal/decide/operator"
	"github.com/convtune/convtune/internal/decide/snapshot"
	"github.com/convtune/convtune/internal/decide/workload"
	"github.com/convtune/convtune/profile"
)

// Select returns the resolver for a query. Without a name it takes the machine's
// most recently tuned profile, else the only one, else the nearest, else the
// embedded model. A profile that has the settings asked for goes before any that
// does not, and a setting that cannot be met is a warning. A profile of another
// workload, or with none of the caller's backends, never answers.
func Select(s *snapshot.Snapshot, q Query) (*Resolver, error) {
	r, err := newResolver(s, q)
	for _, p := range s.Profiles {
		if err == nil && q.Operator == "" && p.Operator != nil && !slices.Contains(r.OtherOperators, p.Operator.Name) {
			r.OtherOperators = append(r.OtherOperators, p.Operator.Name)
		}
	}
	return r, err
}

// Served is [Select] for the profile that a server is mainly for. In a store
// without convolutions, that is one of another operator.
func Served(s *snapshot.Snapshot, q Query) (*Resolver, error) {
	r, err := Select(s, q)
	if err == nil && r.Profile.Name == Embedded && r.OtherOperators != nil {
		q.Operator = r.OtherOperators[0]
		if other, err := Select(s, q); err == nil {
			return other, nil
		}
	}
	return r, err
}

func newResolver(s *snapshot.Snapshot, q Query) (*Resolver, error) {
	if err := q.check(); err != nil {
		return nil, err
	}
	q.Machine = q.machine(s)
	if q.Profile == "" && q.Default != "" && q.takesDefault(s) {
		q.Profile = q.Default
	}
	p, err := choose(s, q)
	if err != nil {
		return nil, err
	}
	if p == nil {
		return embeddedResolver(s, q)
	}
	r := &Resolver{Profile: p, Backends: q.Backends, Named: q.Profile != "", Warnings: q.mismatches("profile "+p.Name, p.Profile)}
	if !q.isFor(p) && (!r.Named || q.CPU != "") {
		r.Foreign = !r.Named
		r.Warnings = append(r.Warnings, q.foreignWarning(p))
	}
	r.OtherDevices = !r.Named && !q.namesDevice(p) && slices.ContainsFunc(s.Profiles, func(other *snapshot.Profile) bool {
		return other.Machine.Device != p.Machine.Device && q.computes(other)
	})
	if r.OtherDevices {
		r.Warnings = append(r.Warnings, fmt.Sprintf("answering for %s, though other devices are tuned too; give yours by its name", p.Machine.Device))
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

func (q Query) foreignWarning(p *snapshot.Profile) string {
	if p.Machine.CPU == machine.UnknownCPU {
		return fmt.Sprintf("answering from profile %s, whose times were imported and may not hold for %s; name the profile if they do", p.Name, q.place())
	}
	return fmt.Sprintf("answering from profile %s, which was learned on %s and not on %s", p.Name, machine.Name(p.Machine), q.place())
}

func (q Query) place() string { return cmp.Or(q.CPU, "this machine") }

// choose returns nil if the embedded model is to answer.
func choose(s *snapshot.Snapshot, q Query) (*snapshot.Profile, error) {
	if q.Profile != "" {
		return find(s, q)
	}
	candidates := filter(s, func(p *snapshot.Profile) bool {
		return q.canUse(p) && (q.computes(p) || len(s.Profiles) == 1 && q.tolerates(p))
	})
	switch {
	case len(candidates) > 0:
		if p := slices.MinFunc(candidates, q.compare); !q.embeddedKnowsMore(p) {
			return p, nil
		}
	case !q.IsDefault() && EmbeddedFor(q.Workload, conv.NHWC) == nil:
		return nil, fmt.Errorf("%w: none is for %s%s; %s", snapshot.ErrNoProfile, q.Describe(), q.withBackends(), s.Inventory())
	}
	return nil, nil
}

func find(s *snapshot.Snapshot, q Query) (*snapshot.Profile, error) {
	p, err := s.Find(q.Profile)
	switch {
	case err != nil:
		return nil, err
	case !q.allows(p):
		has := workload.Of(p.Settings)
		return nil, fmt.Errorf("%w: profile %s is for %s, not for %s", snapshot.ErrMismatch, p.Name, has.Describe(), q.Or(has).Describe())
	case !q.canUse(p):
		return nil, fmt.Errorf("%w: profile %s has %v, and none of %.200s", ErrNoBackend, p.Name, Backends(p.BackendNames()), q.Backends)
	}
	return p, nil
}

// embeddedKnowsMore reports whether p is another machine's, and compares no two of
// the caller's backends where the embedded model does. Such is an imported table in
// which some other library's column happens to be called native.
func (q Query) embeddedKnowsMore(p *snapshot.Profile) bool {
	return q.Backends != nil && !q.isFor(p) && workload.Of(p.Settings).IsDefault() &&
		q.shared(p.Backends) == 1 && q.shared(EmbeddedModel(p.Settings.Layout).Info().Backends) > 1
}

func (q Query) withBackends() string {
	if q.Backends == nil {
		return ""
	}
	return fmt.Sprintf(" with any of the backends %.200s", q.Backends)
}

// compare puts the profile that suits the query better first.
func (q Query) compare(a, b *snapshot.Profile) int {
	return cmp.Or(slices.Compare(q.penalties(a), q.penalties(b)), byAge(b, a))
}

// penalties lists what counts against a profile, the most important first.
func (q Query) penalties(p *snapshot.Profile) []float64 {
	var empty, layout, threads, foreign, shared, others float64
	if p.IsEmpty() {
		empty = 1
	}
	if q.Layout != nil && *q.Layout != p.Settings.Layout {
		layout = 1
	}
	if q.Threads != 0 && q.Threads != p.Settings.Threads {
		threads = math.Abs(math.Log2(float64(q.Threads) / float64(p.Settings.Threads)))
	}
	if q.Backends != nil {
		shared = float64(q.shared(p.Backends))
		others = float64(len(p.Backends)) - shared // these cut the caller's short when they win
	}
	group, place := q.Seniority.Of(p.Name)
	if !q.isFor(p) {
		foreign, group, place = 1, 0, 0
	}
	// A profile with one of the caller's backends compares nothing, however near it is.
	return []float64{empty, layout, min(math.Ceil(threads), 1), foreign, -min(shared, 2), float64(group), q.distance(p), -shared, threads, others, float64(place)}
}

// mismatches warns of each way in which p is not what was asked for.
func (q Query) mismatches(who string, p profile.Profile) []string {
	var warnings []string
	s := p.Settings
	if unknown := q.Backends.unknownTo(p.Backends); len(unknown) > 0 {
		warnings = append(warnings, fmt.Sprintf("%s has no times for %.200s", who, unknown))
	}
	if q.Threads != 0 && q.Threads != s.Threads {
		warnings = append(warnings, fmt.Sprintf("%s was tuned for threads=%d, not %d", who, s.Threads, q.Threads))
	}
	if q.Layout != nil && *q.Layout != s.Layout {
		warnings = append(warnings, fmt.Sprintf("%s was tuned for layout=%s, not %s", who, s.Layout, *q.Layout))
	}
	if q.Profile == "" && !q.AnyWorkload && q.DType == "" && s.DType != profile.Float32 {
		warnings = append(warnings, fmt.Sprintf("%s was tuned for dtype=%s, not %s", who, s.DType, profile.Float32))
	}
	return warnings
}

// models lists the models that may answer for p: its own, then the fallbacks.
func models(s *snapshot.Snapshot, p *snapshot.Profile) []Model {
	isPeer := func(other *snapshot.Profile) bool {
		return other.Model != nil && workload.Of(other.Settings) == workload.Of(p.Settings) &&
			operator.Same(other.Operator, p.Operator) && sameBackends(other.Profile, p.Profile)
	}
	models := make([]Model, 0, 2)
	if p.Model != nil {
		models = append(models, Model{Model: p.Model, From: p.Name})
	} else if peers := filter(s, isPeer); len(peers) > 0 {
		like := Query{Machine: p.Machine, Threads: p.Settings.Threads, Layout: &p.Settings.Layout}
		peer := slices.MinFunc(peers, like.compare)
		models = append(models, Model{Model: peer.Model, From: peer.Name})
	}
	if m := EmbeddedFor(workload.Of(p.Settings), p.Settings.Layout); m != nil {
		models = append(models, Model{Model: m, From: Embedded})
	}
	return models
}

func embeddedResolver(s *snapshot.Snapshot, q Query) (*Resolver, error) {
	m := EmbeddedFor(q.Workload, *cmp.Or(q.Layout, new(conv.NCHW)))
	settings := profile.Settings{Threads: 1, Layout: m.Info().Settings.Layout, DType: m.Info().Settings.DType}
	if q.shared(m.Info().Backends) == 0 {
		return nil, fmt.Errorf("%w: there is no %s profile%s; %s", ErrNoBackend, settings.DType, q.withBackends(), s.Inventory())
	}
	return &Resolver{
		Profile:  &snapshot.Profile{Profile: profile.Profile{Name: Embedded, Settings: settings}, Measured: snapshot.SampleMap{}},
		Backends: q.Backends,
		Models:   []Model{{Model: m, From: Embedded}},
		Foreign:  true,
		Warnings: append(q.mismatches("the embedded model", profile.Profile{Settings: settings, Backends: m.Info().Backends}),
			fmt.Sprintf("answering from the embedded model, as %s has no %s profile%s for the forward pass on its CPU; run `convtune tune`", q.place(), settings.DType, q.withBackends())),
	}, nil
}

func filter(s *snapshot.Snapshot, keep func(*snapshot.Profile) bool) []*snapshot.Profile {
	return slices.DeleteFunc(slices.Clone(s.Profiles), func(p *snapshot.Profile) bool { return !keep(p) })
}
