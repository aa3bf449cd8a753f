package tuner

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/convtune/convtune/internal/store"
	"github.com/convtune/convtune/profile"
)

// target is the stored profile that a pool's samples go to.
type target struct {
	store   *store.Store
	name    string
	known   []profile.Sample // what it held when it was opened, ordered by shape
	changed bool             // opening it changed its backends or their versions
	bounds  string           // the run's, or else the profile's
	shard   *shard           // if the run is one
}

// openTarget finds or creates the pool's profile, whose name may be left empty,
// and gives it the pool's backends.
func openTarget(st *store.Store, c Config, pool workerPool) (*target, error) {
	p, before, err := st.Open(profile.Profile{
		Name: c.Profile, Machine: pool.Machine(), Settings: pool.Settings(), Backends: pool.Backends(),
		Operator: pool.Operator(), Bounds: c.FieldBounds, MaxBackends: c.MaxBackends,
	})
	if err != nil {
		return nil, err
	}
	t := &target{store: st, name: p.Name, known: p.AllSamples(), bounds: p.Bounds, changed: before != nil && !sameBackends(before, p.Backends)}
	if _, err = p.Op().Fuzzer(0, p.Bounds); err != nil {
		return nil, fmt.Errorf("profile %s: %w; give other bounds", p.Name, err)
	}
	if p.Bounds != c.FieldBounds {
		c.Note(fmt.Sprintf("keeping to the bounds of profile %s: %s", p.Name, p.Bounds))
	}
	pool.Learn(cmp.Or(c.MaxBackends, p.MaxBackends), t.known)
	return t, nil
}

func sameBackends(a, b []profile.Backend) bool {
	return slices.EqualFunc(a, b, func(x, y profile.Backend) bool { return x.Name == y.Name && x.Version == y.Version })
}

func (t *target) add(samples []profile.Sample) error {
	return t.store.Update(func(tx *store.Tx) error {
		if err := tx.Add(t.name, samples...); err != nil || t.shard == nil {
			return err
		}
		t.shard.record(samples...)
		return tx.SetShard(t.name, t.shard.Shard)
	})
}

// finish stores what the run has found out about its times.
func (t *target) finish(noiseFloor float64, doubts []string) error {
	if noiseFloor == 0 && doubts == nil {
		return nil
	}
	return t.store.Update(func(tx *store.Tx) error {
		snap := tx.Snapshot()
		stored, err := snap.Find(t.name)
		if err != nil {
			return err
		}
		p := stored.Profile
		p.NoiseFloor, p.Doubts = noiseFloor, doubts
		_, err = tx.Ensure(p)
		return err
	})
}
