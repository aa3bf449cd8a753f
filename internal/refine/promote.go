package refine

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/fuzzer"
	"github.com/convtune/convtune/internal/measure"
	"github.com/convtune/convtune/internal/resolve"
	"github.com/convtune/convtune/internal/snapshot"
	"github.com/convtune/convtune/internal/store"
	"github.com/convtune/convtune/model"
	"github.com/convtune/convtune/model/train"
	"github.com/convtune/convtune/profile"
)

const (
	minFresh   = 8  // measurements that are worth a training
	judgeCount = 64 // shapes that two models are compared on
	judgeMACs  = 1e9
)

// retrain fits a model to all that is measured, and promotes it if it is no
// worse than the one that answers now.
//
// Both were fitted to the stored measurements, so those cannot judge them. The
// judges are shapes that are measured afterwards, and then join the store.
func (r *refiner) retrain(ctx context.Context, from *resolve.Resolver) error {
	p, recent := from.Profile, r.unlearned
	r.unlearned = nil
	candidate, err := fit(ctx, p)
	if errors.Is(err, train.ErrNoData) {
		return nil
	} else if err != nil {
		return err
	}
	judges, err := r.measureJudges(ctx, p, recent)
	if err != nil {
		return err
	}
	if err := r.add(p, judges...); err != nil {
		return err
	}
	return r.promote(p.Name, from.Models[0].Model, candidate, judges)
}

// fit returns as soon as ctx ends, so that a long training cannot hold up a stop.
func fit(ctx context.Context, p *snapshot.Profile) (*model.Model, error) {
	var options train.Options
	if p.Model != nil {
		options.MaxLeaves = p.Model.Info().MaxLeaves
	}
	var m *model.Model
	done := make(chan error, 1)
	go func() {
		var err error
		m, err = train.Fit(p.Profile, p.Samples(), options)
		done <- err
	}()
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case err := <-done:
		return m, err
	}
}

// measureJudges times in full some shapes that the profile lacks: half of them
// near the recent traffic, and half from anywhere.
func (r *refiner) measureJudges(ctx context.Context, p *snapshot.Profile, recent []conv.Shape) ([]profile.Sample, error) {
	bounds, err := fuzzer.ParseBounds(fmt.Sprintf("macs=..%.0f", min(r.MaxMACs, judgeMACs)))
	if err != nil {
		return nil, err
	}
	f := fuzzer.New(rand.Uint64(), bounds)
	var judges []profile.Sample
	for try := 0; len(judges) < judgeCount && try < 4*judgeCount; try++ {
		near := try%2 == 1
		shape, err := f.Next()
		if near {
			shape, err = f.Near(recent[rand.IntN(len(recent))])
		}
		if _, known := p.Measured.Get(shape); known || err != nil {
			continue
		}
		sample, err := r.measure(ctx, measure.Job{Shape: shape, HeldOut: true})
		if err != nil {
			return nil, err
		}
		sample.HeldOut = sample.HeldOut && !near // later evaluations need an unbiased draw
		judges = append(judges, sample)
	}
	return judges, nil
}

func (r *refiner) promote(name string, incumbent, candidate *model.Model, judges []profile.Sample) error {
	now, err := r.resolver(name)
	if err != nil || now.Models[0].Model.Version() != incumbent.Version() { // another process has trained meanwhile
		return err
	}
	before, after := train.Score(incumbent, judges), train.Score(candidate, judges)
	verdict := fmt.Sprintf("regret %.3f against %.3f on %d held-out shapes", after.Geomean, before.Geomean, after.Shapes)
	if after.Shapes == 0 || after.Geomean > before.Geomean && ranksAll(incumbent, now.Profile.BackendNames()) {
		r.Note(fmt.Sprintf("kept model %s: a new one had %s", incumbent.Version(), verdict))
		return nil
	}
	if err := r.Store.Update(func(tx *store.Tx) error { return tx.SetModel(name, candidate) }); err != nil {
		return err
	}
	r.Note(fmt.Sprintf("promoted model %s: %s", candidate.Version(), verdict))
	return nil
}

// ranksAll is false for an embedded model that stands in for other backends. Its
// regret leaves those out, and so is no figure to beat.
func ranksAll(m *model.Model, names []string) bool {
	known := profile.Profile{Backends: m.Info().Backends}
	return !slices.ContainsFunc(names, func(name string) bool {
		_, ok := known.Backend(name)
		return !ok
	})
}
