package tuner

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/convtune/convtune/internal/decide/resolve"
	"github.com/convtune/convtune/internal/decide/snapshot"
	"github.com/convtune/convtune/internal/decide/stats"
	"github.com/convtune/convtune/internal/tune/measure"
	"github.com/convtune/convtune/model"
	"github.com/convtune/convtune/model/train"
	"github.com/convtune/convtune/profile"
)

const (
	minUntrained     = 8  // measurements that are worth a training
	validationShapes = 64 // that two models are compared on
	validationMACs   = 1e9
)

// retrain fits a model to all that is measured, and promotes it if it is no
// worse than the one that answers now.
//
// Both were fitted to the stored measurements, so those cannot compare them. The
// validation set is measured afterwards, and then joins the store.
func (r *refiner) retrain(ctx context.Context, served *resolve.Resolver) error {
	p, recent := served.Profile, r.untrained
	r.untrained = nil
	candidate, err := fitUntilDone(ctx, p)
	if errors.Is(err, train.ErrNoData) {
		return nil
	} else if err != nil {
		return err
	}
	validation, err := r.measureValidationSet(ctx, p, recent)
	if err != nil {
		return err
	}
	if err := r.add(validation...); err != nil {
		return err
	}
	return r.promote(served.Models[0].Model, candidate, validation)
}

// fitUntilDone returns as soon as ctx ends, so that a long training cannot hold up a stop.
func fitUntilDone(ctx context.Context, p *snapshot.Profile) (fitted, error) {
	var f fitted
	done := make(chan error, 1)
	go func() {
		var err error
		f, err = fit(p, TrainOptions{})
		done <- err
	}()
	select {
	case <-ctx.Done():
		return fitted{}, ctx.Err()
	case err := <-done:
		return f, err
	}
}

// measureValidationSet times in full some shapes that the profile lacks: half of
// them near the recent traffic, and half from anywhere.
func (r *refiner) measureValidationSet(ctx context.Context, p *snapshot.Profile, recent []profile.Shape) ([]profile.Sample, error) {
	f, err := p.Op().Fuzzer(rand.Uint64(), fmt.Sprintf("work=..%.0f", min(r.MaxMACs, validationMACs)))
	if err != nil {
		return nil, err
	}
	var samples []profile.Sample
	for try := 0; len(samples) < validationShapes && try < 4*validationShapes; try++ {
		near := try%2 == 1
		shape, err := f.Next()
		if near {
			shape, err = f.Near(recent[rand.IntN(len(recent))])
		}
		if err != nil {
			continue
		} else if _, known := p.Measured.Get(shape); known {
			continue
		}
		// Only a shape drawn without regard to the traffic may test later models.
		job := measure.Job{Shape: shape, Backends: p.BackendNames(), HeldOut: !near && stats.HeldOut(shape)}
		sample, err := r.pool.Complete(ctx, job, profile.Sample{})
		if err != nil {
			return nil, err
		}
		samples = append(samples, sample)
	}
	return samples, nil
}

func (r *refiner) promote(current *model.Model, candidate fitted, validation []profile.Sample) error {
	now, err := r.resolver()
	if err != nil || now.Models[0].Model.Version() != current.Version() { // another process has trained meanwhile
		return err
	}
	before, after := train.Score(current, validation), train.Score(candidate.model, validation)
	regrets := fmt.Sprintf("regret %.3f against %.3f on %d unseen shapes", after.Geomean, before.Geomean, after.Shapes)
	if after.Shapes == 0 || after.Geomean > before.Geomean && ranksAll(current, now.Profile.BackendNames()) {
		r.config.Note(fmt.Sprintf("kept model %s: a new one had %s", current.Version(), regrets))
		return nil
	}
	if err := candidate.save(r.store, r.config.Profile); err != nil {
		return err
	}
	r.config.Note(fmt.Sprintf("promoted model %s: %s", candidate.model.Version(), regrets))
	return nil
}

// ranksAll is false for a model that does not know some of the backends, such as
// an embedded one. Its regret leaves those out, and so is no figure to beat.
func ranksAll(m *model.Model, names []string) bool {
	return !slices.ContainsFunc(names, func(name string) bool { return !m.Info().Knows(name) })
}
