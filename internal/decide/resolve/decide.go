// Package resolve decides which backend a shape gets: by a pin, else a current
// measurement, else the model, else a fallback. The command, the server and the
// library all decide here.
//
// It does no I/O. It works on a snapshot, which never changes, so goroutines may
// share everything in this package.
package resolve

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/decide/operator"
	"github.com/convtune/convtune/internal/decide/snapshot"
	"github.com/convtune/convtune/model"
	"github.com/convtune/convtune/profile"
)

// ErrNoBackend is wrapped by the error for a shape that no backend can run.
var ErrNoBackend = errors.New("no backend")

// Embedded stands for the embedded models where a profile's name would.
const Embedded = snapshot.Embedded

// Resolver decides for one profile. [Select] makes one.
type Resolver struct {
	Profile  *snapshot.Profile // is named [Embedded] and owns nothing if no profile suits
	Backends Backends          // the caller's; no decision names another
	Models   []Model           // are tried in order; any but the profile's own is a fallback
	Named    bool              // the profile was asked for by name, so only its backends may answer
	Foreign  bool              // the profile was learned on another machine, and not asked for by name
	Warnings []string          // go with every decision

	OtherDevices   bool     // the query fits profiles of other models of device too
	OtherOperators []string // in the store, if the query names none
}

// Suggest adds to the error of a shape that it may be one of another operator.
func (r *Resolver) Suggest(err error) error {
	if !errors.Is(err, conv.ErrShape) || r.Profile.Operator != nil || r.OtherOperators == nil {
		return err
	}
	return fmt.Errorf("%w; if it is no convolution, name its operator: %s", err, strings.Join(r.OtherOperators, " or "))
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
	// MaxWorkspace, if set, leaves out whatever needs more bytes on the shape.
	MaxWorkspace *int64
}

// request is one decision in the making.
type request struct {
	*Resolver
	Options
	shape  profile.Shape
	sample profile.Sample // of every backend, whether or not the caller has it
}

// Decide answers for a valid convolution, or any other shape. Its errors
// wrap [ErrNoBackend], or [conv.ErrShape] if the profile's operator has no such shape.
func (r *Resolver) Decide(shape profile.Shape, o Options) (Decision, error) {
	shape, err := operator.Accept(r.Profile.Op(), shape)
	if err != nil {
		return Decision{}, err
	}
	r = r.forShape(shape)
	q := request{Resolver: r, Options: o, shape: shape}
	d := Decision{Shape: ShapeText{shape}, Profile: r.Profile.Name, Warnings: append([]string{}, r.Warnings...)}
	var pin string
	if !o.ModelOnly {
		q.sample, _ = r.Profile.Measured.Get(shape)
		pin = r.Profile.Pins[shape]
	}
	if !q.measured(&d) {
		q.predicted(&d)
	}
	if r.Foreign {
		d.Source = Fallback
	}
	if pin != "" {
		q.pinned(&d, pin)
	}
	if len(d.Ranking) == 0 {
		return Decision{}, q.noBackend()
	}
	d.finish()
	if b, _ := r.Profile.Backend(d.Name()); o.MaxWorkspace != nil && b.Workspace == (conv.Expression{}) && (b.Inferred || Family(d.Backend) != "") {
		d.warnf("%s states no workspace, so it may need more than you allow", d.Backend)
	}
	if o.Explain {
		d.Explain = q.explain(d)
	}
	return d, nil
}

// forShape leaves out the built-in kernels that cannot run a shape, since a table's
// column may have a kernel's name without having its limits.
func (r *Resolver) forShape(shape profile.Shape) *Resolver {
	if r.Profile.Operator != nil || !slices.Contains(r.Backends, FamilyBuiltin) || !isImported(r.Profile.Profile) {
		return r
	}
	narrowed := *r
	narrowed.Backends = r.Backends.For(shape.(conv.Shape))
	return &narrowed
}

// takes reports whether the caller has a backend, and room for its workspace as
// that is declared and as it was measured.
func (q *request) takes(name string) bool {
	if q.MaxWorkspace == nil {
		return q.Backends.Has(name)
	}
	b, _ := q.Profile.Backend(name)
	m, _ := q.sample.Of(name)
	return q.Backends.Has(name) && q.hasRoomFor(b) && int64(m.ScratchBytes) <= *q.MaxWorkspace
}

func (q *request) hasRoomFor(b profile.Backend) bool {
	return q.MaxWorkspace == nil || profile.Value(b.Workspace, q.shape) <= *q.MaxWorkspace
}

// keeps reports whether a backend is among the few that the user has limited the profile to, if so.
func (r *Resolver) keeps(name string) bool {
	return r.Profile.MaxBackends == 0 || r.Profile.Model == nil || slices.ContainsFunc(r.Profile.Model.Info().Backends, func(b profile.Backend) bool { return b.Name == name })
}

// pinned moves the pinned backend to the front, if it can still run the shape.
func (q *request) pinned(d *Decision, pin string) {
	b, ok := q.Profile.Backend(pin)
	var err error
	switch {
	case !ok:
		err = fmt.Errorf("profile %s no longer has backend %s", q.Profile.Name, pin)
	case !q.Backends.Has(pin):
		err = fmt.Errorf("%s is not among your backends", pin)
	case !q.takes(pin):
		err = fmt.Errorf("%s needs a workspace of over %d bytes", pin, *q.MaxWorkspace)
	default:
		err = snapshot.CanPin(b, q.shape, q.sample)
	}
	if err != nil {
		d.warnf("ignoring the pin: %v", err)
		return
	}
	if d.Profile != q.Profile.Name { // discard the fallback's ranking and warnings
		*d = Decision{Shape: d.Shape, Profile: q.Profile.Name, Warnings: d.Warnings[:len(q.Warnings)]}
	}
	if m, _ := q.sample.Of(pin); m.Status.Failed() {
		d.warnf("keeping the pin, though %s failed on this shape when it was measured (%s)", pin, m.Status)
	}
	first := Choice{Name: b.Name}
	if i := slices.IndexFunc(d.Ranking, func(c Choice) bool { return c.Name == b.Name }); i >= 0 {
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

func (q *request) noBackend() error {
	reason := q.fallbackReason()
	if q.Profile.Model == nil && q.Profile.Name != Embedded {
		reason = q.noModelReason()
	} else if q.MaxWorkspace != nil {
		reason += fmt.Sprintf(" within a workspace of %d bytes", *q.MaxWorkspace)
	}
	if q.Profile.MaxBackends > 0 && q.Profile.Model != nil {
		reason += fmt.Sprintf(", of the %d that --max-backends has kept", len(q.Profile.Model.Info().Backends))
	}
	return fmt.Errorf("%w for %v: %s", ErrNoBackend, q.shape, reason)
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
