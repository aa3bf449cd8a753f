// Package resolve decides which backend a shape gets: by a pin, else a current
// measurement, else the model, else a fallback. The command, the server and the
// library all decide here.
//
// It does no I/O. It works on a snapshot, which never changes, so goroutines may
// share everything in this package.
package resolve

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/decide/snapshot"
	"github.com/convtune/convtune/model"
	"github.com/convtune/convtune/profile"
)

// ErrNoBackend is wrapped by the error for a shape that no backend can run.
var ErrNoBackend = errors.New("no backend")

// Embedded stands for the embedded models where a profile's name would.
const Embedded = snapshot.Embedded

// Source says what a decision rests on.
type Source string

// The sources, in the order in which they are tried.
const (
	Pinned    Source = "pinned"
	Measured  Source = "measured"
	Predicted Source = "model"
	Fallback  Source = "fallback"
)

// Decision is the answer for one shape.
type Decision struct {
	Shape     conv.Shape   `json:"shape"`
	Backend   string       `json:"backend"`
	Source    Source       `json:"source"`
	Ranking   []Choice     `json:"ranking"` // Backend comes first
	Confident bool         `json:"confident"`
	Cached    bool         `json:"cached"` // left for the server to set
	Profile   string       `json:"profile"`
	Model     string       `json:"model"` // the version; empty if there is no model
	Warnings  []string     `json:"warnings"`
	Explain   *Explanation `json:"explain,omitempty"`
}

// Failure stands in a batch for a shape that has no decision.
type Failure struct {
	Shape string `json:"shape"` // as it was given, if it is not valid
	Error string `json:"error"`
}

// Choice is a backend with its measured or estimated time, which is 0 if unknown.
type Choice struct {
	Backend    string  `json:"backend"`
	TimeUS     float64 `json:"time_us,omitempty"`
	LowerBound bool    `json:"lower_bound,omitempty"` // timing was stopped early, so it takes at least this
}

// Resolver decides for one profile. [Select] makes one.
type Resolver struct {
	Profile  *snapshot.Profile // is named [Embedded] and owns nothing if no profile suits
	Backends Backends          // the caller's; no decision names another
	Models   []Model           // are tried in order; any but the profile's own is a fallback
	Named    bool              // the profile was asked for by name, so only its backends may answer
	Foreign  bool              // the profile was learned on another machine, and not asked for by name
	Warnings []string          // go with every decision

	OtherDevices bool // the query fits profiles of other models of device too
}

// Model is a model and the name of the profile that it belongs to.
type Model struct {
	Model *model.Model
	From  string
}

// Options vary a decision.
type Options struct {
	Explain   bool
	ModelOnly bool // disregard pins and measurements
}

// Decide answers for a valid shape. Its only error is [ErrNoBackend].
func (r *Resolver) Decide(shape conv.Shape, o Options) (Decision, error) {
	if slices.Contains(r.Backends, FamilyBuiltin) && isImported(r.Profile.Profile) {
		// A table's column may have a kernel's name without having its limits.
		narrowed := *r
		narrowed.Backends = r.Backends.For(shape)
		r = &narrowed
	}
	d := Decision{Shape: shape, Profile: r.Profile.Name, Warnings: append([]string{}, r.Warnings...)}
	var sample profile.Sample
	var pin string
	if !o.ModelOnly {
		sample, _ = r.Profile.Measured.Get(shape)
		pin = r.Profile.Pins[shape]
	}
	if !r.measured(&d, r.Backends.narrow(sample)) {
		r.predicted(&d, sample)
	}
	if r.Foreign {
		d.Source = Fallback
	}
	if pin != "" {
		r.pinned(&d, sample, pin)
	}
	if len(d.Ranking) == 0 {
		return Decision{}, r.noBackend(shape)
	}
	d.Backend = d.Ranking[0].Backend
	if o.Explain {
		d.Explain = r.explain(d)
	}
	return d, nil
}

// measured ranks by the sample's times, unless there are none or an upgrade has
// put the winner in doubt.
func (r *Resolver) measured(d *Decision, sample profile.Sample) bool {
	best, ok := sample.Best()
	for _, m := range sample.Stale {
		d.warnf("the time of %s is stale, being of version %q; run `convtune tune` to renew it", m.Backend, m.Version)
		ok = ok && (m.Status != profile.OK || m.TimeUS > best.TimeUS)
	}
	if !ok {
		return false
	}
	d.Source, d.Ranking, d.Confident = Measured, rank(sample), len(sample.Stale) == 0
	for _, b := range r.Profile.Backends {
		m, _ := sample.Of(b.Name)
		mayWin := m.Status == profile.LowerBound && m.TimeUS < best.TimeUS // whatever cut it short is gone
		switch {
		case mayWin && len(r.Profile.Dropped) > 0, untimed(b, d.Shape, sample) && r.Backends.Has(b.Name):
			d.Confident = false
			d.warnf("%s has not been timed on this shape; run `convtune tune`", b.Name)
		case mayWin && r.Backends != nil:
			d.Confident = false
			d.warnf("%s was stopped early behind a backend that you lack, and may be faster; tune a profile of your own backends", b.Name)
		}
	}
	if r.Profile.Model != nil {
		d.Model = r.Profile.Model.Version()
	}
	return true
}

// untimed reports whether b supports the shape but has no result for it, current
// or stale. In an imported table an empty cell is the only way to say "unsupported".
func untimed(b profile.Backend, shape conv.Shape, sample profile.Sample) bool {
	isB := func(m profile.Measurement) bool { return m.Backend == b.Name }
	return !b.Inferred && !slices.ContainsFunc(sample.Measurements, isB) && !slices.ContainsFunc(sample.Stale, isB) && b.Rule.Allows(shape)
}

// rank lists the medians, fastest first, and then the lower bounds.
func rank(sample profile.Sample) []Choice {
	ranking := make([]Choice, 0, len(sample.Measurements))
	for _, status := range []profile.Status{profile.OK, profile.LowerBound} {
		start := len(ranking)
		for _, m := range sample.Measurements {
			if m.Status == status {
				ranking = append(ranking, Choice{m.Backend, m.TimeUS, status == profile.LowerBound})
			}
		}
		slices.SortFunc(ranking[start:], func(a, b Choice) int {
			return cmp.Or(cmp.Compare(a.TimeUS, b.TimeUS), cmp.Compare(a.Backend, b.Backend))
		})
	}
	return ranking
}

// predicted ranks by the first model that knows a backend for the shape.
func (r *Resolver) predicted(d *Decision, sample profile.Sample) {
	for _, m := range r.Models {
		prediction := m.Model.Predict(d.Shape)
		if d.Ranking = r.usable(prediction.Ranking, d.Shape, sample); len(d.Ranking) == 0 {
			if m.Model == r.Profile.Model && r.unranked(d, sample) {
				return
			}
			continue
		}
		d.Source, d.Model = Predicted, m.Model.Version()
		first, own := r.Profile.Backend(d.Ranking[0].Backend)
		d.Confident = prediction.Confident && d.Ranking[0].Backend == prediction.Ranking[0].Backend && (own || r.Profile.Name == Embedded)
		if r.Backends != nil && !first.Rule.Allows(d.Shape) {
			d.warnf("none of your backends was seen to take such a shape")
		}
		if m.From != r.Profile.Name {
			d.Source, d.Profile = Fallback, m.From
			d.warnf("%s; answering from %s", r.fallbackReason(), m.title())
		} else if m.Model == r.Profile.Model {
			r.warnIfOutdated(d, m.Model, sample)
		}
		return
	}
}

// usable drops the backends that cannot run the shape. Those that only a borrowed
// model knows are a last resort, and none at all for a named profile.
func (r *Resolver) usable(ranking []model.Choice, shape conv.Shape, sample profile.Sample) []Choice {
	var own, others []Choice
	for _, c := range ranking {
		switch b, known := r.Profile.Backend(c.Backend); {
		case !r.Backends.Has(c.Backend):
		case known && snapshot.Runs(b, shape, sample) && !refusedInTable(b, sample):
			own = append(own, Choice{Backend: c.Backend, TimeUS: c.TimeUS})
		case !known && !r.dropped(c.Backend):
			others = append(others, Choice{Backend: c.Backend, TimeUS: c.TimeUS})
		}
	}
	if len(own) == 0 && !r.Named {
		return others
	}
	return own
}

// refusedInTable reports whether an imported row has an empty cell for b.
func refusedInTable(b profile.Backend, sample profile.Sample) bool {
	_, timed := sample.Of(b.Name)
	return b.Inferred && len(sample.Measurements) > 0 && !timed
}

func (r *Resolver) dropped(backend string) bool { return slices.Contains(r.Profile.Dropped, backend) }

// unranked answers with the backends that were added after the profile's model
// was trained, if any can run the shape.
func (r *Resolver) unranked(d *Decision, sample profile.Sample) bool {
	for _, b := range r.Backends.among(missing(r.Profile.Backends, r.Profile.Model.Info().Backends)) {
		if snapshot.Runs(b, d.Shape, sample) {
			d.Source, d.Ranking = Fallback, append(d.Ranking, Choice{Backend: b.Name})
			d.warnAdded(b)
		}
	}
	return len(d.Ranking) > 0
}

// warnIfOutdated says how the profile's backends have changed since m was trained.
func (r *Resolver) warnIfOutdated(d *Decision, m *model.Model, sample profile.Sample) {
	learned := m.Info().Backends
	if i := slices.IndexFunc(learned, r.upgraded); i >= 0 {
		d.warnf("the model was trained before %s was upgraded; run `convtune tune`", learned[i].Name)
	}
	for _, b := range r.Backends.among(missing(r.Profile.Backends, learned)) {
		d.Confident = d.Confident && !snapshot.Runs(b, d.Shape, sample)
		d.warnAdded(b)
	}
	for _, b := range missing(learned, r.Profile.Backends) {
		d.warnf("the model was trained before %s was dropped; run `convtune train`", b.Name)
	}
}

func (r *Resolver) upgraded(learned profile.Backend) bool {
	b, ok := r.Profile.Backend(learned.Name)
	return ok && b.Version != learned.Version
}

// pinned moves the pinned backend to the front, if it can still run the shape.
func (r *Resolver) pinned(d *Decision, sample profile.Sample, pin string) {
	b, ok := r.Profile.Backend(pin)
	if !ok {
		d.warnf("ignoring the pin: profile %s no longer has backend %s", r.Profile.Name, pin)
		return
	}
	if !r.Backends.Has(pin) {
		d.warnf("ignoring the pin: %s is not among your backends", pin)
		return
	}
	if err := snapshot.CanPin(b, d.Shape, sample); err != nil {
		d.warnf("ignoring the pin: %v", err)
		return
	}
	if d.Profile != r.Profile.Name { // discard the fallback's ranking and warnings
		*d = Decision{Shape: d.Shape, Profile: r.Profile.Name, Warnings: d.Warnings[:len(r.Warnings)]}
	}
	if m, _ := sample.Of(pin); m.Status.Failed() {
		d.warnf("keeping the pin, though %s failed on this shape when it was measured (%s)", pin, m.Status)
	}
	first := Choice{Backend: pin}
	if i := slices.IndexFunc(d.Ranking, func(c Choice) bool { return c.Backend == pin }); i >= 0 {
		first = d.Ranking[i]
		d.Ranking = slices.Delete(d.Ranking, i, i+1)
	}
	d.Source, d.Ranking, d.Confident = Pinned, slices.Insert(d.Ranking, 0, first), true
}

func (r *Resolver) fallbackReason() string {
	switch {
	case r.Profile.Model == nil && r.Profile.Name != Embedded:
		return "profile " + r.Profile.Name + " has no model"
	case r.Backends != nil:
		return fmt.Sprintf("of your backends, %.200s, none that profile %s has can run this shape", r.Backends, r.Profile.Name)
	}
	return "no backend of profile " + r.Profile.Name + " can run this shape"
}

func (r *Resolver) noBackend(shape conv.Shape) error {
	reason := r.fallbackReason()
	if r.Profile.Model == nil && r.Profile.Name != Embedded {
		reason = r.noModelReason()
	}
	return fmt.Errorf("%w for %v: %s", ErrNoBackend, shape, reason)
}

func (r *Resolver) noModelReason() string {
	reason := r.fallbackReason()
	if r.Profile.ModelErr != nil {
		reason = unreadableModel(r.Profile)
	}
	return reason + ", and none can stand in; run `convtune train`"
}

func (m Model) title() string {
	if m.From == Embedded {
		return "the embedded model"
	}
	return "the model of profile " + m.From
}

func (d *Decision) warnAdded(b profile.Backend) {
	d.warnf("the model was trained before %s was added; run `convtune tune`", b.Name)
}

func (d *Decision) warnf(format string, args ...any) {
	d.Warnings = append(d.Warnings, fmt.Sprintf(format, args...))
}
