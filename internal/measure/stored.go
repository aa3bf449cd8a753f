package measure

import (
	"context"
	"errors"

	"github.com/convtune/convtune/internal/resolve"
	"github.com/convtune/convtune/internal/store"
	"github.com/convtune/convtune/profile"
)

// Target is the stored profile that a rig's samples belong to.
type Target struct {
	Name  string
	Known []profile.Sample // what it held when it was found, stale samples included

	rig   *Pool
	store *store.Store
}

// Target finds or creates the rig's profile, whose name may be left empty. The
// times of a backend that has a new version go stale at this moment.
func (r *Pool) Target(st *store.Store, name string) (*Target, error) {
	t := &Target{Name: name, rig: r, store: st}
	if err := t.ensure(0); err != nil {
		return nil, err
	}
	snap, err := st.Snapshot()
	if err != nil {
		return nil, err
	}
	p, err := snap.Find(t.Name)
	if err != nil {
		return nil, err
	}
	whollyStale := filter(p.StaleSamples(), func(s profile.Sample) bool { return len(s.Measurements) == 0 })
	t.Known = append(p.Samples(), whollyStale...)
	return t, nil
}

// Tune carries out a plan on the profile, filling in its Known and Save.
func (t *Target) Tune(ctx context.Context, plan Plan) (Outcome, error) {
	plan.Known = t.Known
	plan.Save = func(samples []profile.Sample) error {
		return t.store.Update(func(tx *store.Tx) error { return tx.Add(t.Name, samples...) })
	}
	outcome, err := Tune(ctx, t.rig, plan)
	if outcome.NoiseFloor > 0 {
		err = errors.Join(err, t.ensure(outcome.NoiseFloor))
	}
	return outcome, err
}

func (t *Target) ensure(noiseFloor float64) error {
	p := profile.Profile{Name: t.Name, Machine: t.rig.Machine(), Settings: t.rig.Settings(), Backends: t.rig.Backends(), NoiseFloor: noiseFloor}
	return t.store.Update(func(tx *store.Tx) error {
		snap, err := tx.Snapshot()
		if err != nil {
			return err
		}
		p.Name = resolve.NameFor(snap, p)
		stored, err := tx.Ensure(p)
		t.Name = stored.Name
		return err
	})
}
