package resolve

import (
	"slices"

	"github.com/convtune/convtune/internal/decide/snapshot"
	"github.com/convtune/convtune/model"
	"github.com/convtune/convtune/profile"
)

// predicted ranks by the first model that knows a backend for the shape.
func (q *request) predicted(d *Decision) {
	for _, m := range q.Models {
		prediction := m.Model.PredictShape(q.shape)
		if d.Ranking = q.usable(prediction.Ranking); len(d.Ranking) == 0 {
			if m.Model == q.Profile.Model && q.unranked(d) {
				return
			}
			continue
		}
		d.Source, d.Model = Predicted, m.Model.Version()
		first, own := q.Profile.Backend(d.Ranking[0].Name)
		d.Confident = prediction.Confident && d.Ranking[0].Name == prediction.Ranking[0].Backend && (own || q.Profile.Name == Embedded)
		learned, _ := profile.Profile{Backends: m.Model.Info().Backends}.Backend(d.Ranking[0].Name)
		if q.Backends != nil && !profile.Allows(slices.Concat(first.Rule, learned.Learned), q.shape) {
			d.warnf("none of your backends was seen to take such a shape")
		}
		if m.From != q.Profile.Name {
			d.Source, d.Profile = Fallback, m.From
			d.warnf("%s; answering from %s", q.fallbackReason(), m.title())
		} else if m.Model == q.Profile.Model {
			q.warnIfOutdated(d, m.Model)
		}
		return
	}
}

// usable drops the backends that cannot run the shape. Those that only a borrowed
// model knows are a last resort, and none at all for a named profile or within a workspace.
func (q *request) usable(ranking []model.Choice) []Choice {
	var own, others []Choice
	for _, c := range ranking {
		switch b, known := q.Profile.Backend(c.Backend); {
		case !q.takes(c.Backend):
		case known && snapshot.Runs(b, q.shape, q.sample):
			own = append(own, Choice{Name: c.Backend, TimeUS: c.TimeUS})
		case !known && !q.dropped(c.Backend):
			others = append(others, Choice{Name: c.Backend, TimeUS: c.TimeUS})
		}
	}
	if len(own) == 0 && !q.Named && (q.MaxWorkspace == nil || q.Profile.Name == Embedded) {
		return others
	}
	return own
}

// dropped reports whether the profile once had a backend or a configuration that it now lacks.
func (r *Resolver) dropped(name string) bool {
	backend, _ := profile.SplitName(name)
	_, has := r.Profile.Backend(name)
	_, hasOthers := r.Profile.Backend(backend)
	return !has && (hasOthers || slices.Contains(r.Profile.Dropped, backend))
}

// unranked answers with a configuration of each backend that can run the shape, where
// none of those that the profile's model names can. It does not go beyond a limit on
// backends, unless the caller says which it has.
func (q *request) unranked(d *Decision) bool {
	const maxTried = 1000 // configurations of a backend
	info := q.Profile.Model.Info()
	for _, b := range q.Backends.among(q.Profile.Backends) {
		if info.Knows(b.Name) && info.MaxBackends > 0 && q.Backends == nil || !b.Inferred && !b.Supports(q.shape) {
			continue
		}
		if narrowed, named, _ := b.Narrow(q.Backends); named {
			b = narrowed
		}
		tried := 0
		for c := range b.Configurations() {
			if q.hasRoomFor(c) && q.takes(c.Name) && snapshot.Runs(c, q.shape, q.sample) {
				d.Source, d.Ranking = Fallback, append(d.Ranking, Choice{Name: c.Name})
				if !info.Knows(b.Name) {
					d.warnAdded(b)
				}
				break
			} else if tried++; tried == maxTried {
				break
			}
		}
	}
	if len(d.Ranking) > 0 && info.Knows(d.Ranking[0].Name) {
		d.warnf("the model names nothing that suits; %s can run the shape, but may be slow", d.Ranking[0].Name)
	}
	return len(d.Ranking) > 0
}

// warnIfOutdated says how the profile's backends have changed since m was trained.
func (q *request) warnIfOutdated(d *Decision, m *model.Model) {
	info := m.Info()
	if i := slices.IndexFunc(info.Backends, q.upgraded); i >= 0 {
		d.warnf("the model was trained before %s was upgraded; run `convtune tune`", info.Backends[i].Name)
	}
	for _, b := range q.Profile.Backends {
		if !info.Knows(b.Name) && q.Backends.Has(b.Name) {
			d.Confident = d.Confident && !snapshot.Runs(b, q.shape, q.sample)
			d.warnAdded(b)
		}
	}
	for _, b := range info.Backends {
		if _, ok := q.Profile.Backend(b.Name); !ok {
			d.warnf("the model was trained before %s was dropped; run `convtune train`", b.Name)
		}
	}
}

func (r *Resolver) upgraded(learned profile.Backend) bool {
	b, ok := r.Profile.Backend(learned.Name)
	return ok && b.Version != learned.Version
}
