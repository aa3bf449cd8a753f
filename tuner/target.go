package tuner

import (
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
	shard   *shard           // if the run is one
}

// openTarget finds or creates the pool's profile, whose name may be left empty,
// and gives it the pool's backends.
func openTarget(st *store.Store, name string, pool workerPool) (*target, error) {
	p, before, err := st.Open(profile.Profile{Name: name, Machine: pool.Machine(), Settings: pool.Settings(), Backends: pool.Backends()})
	if err != nil {
		return nil, err
	}
	return &target{store: st, name: p.Name, known: p.AllSamples(), changed: before != nil && !sameBackends(before, p.Backends)}, nil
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

// setNoiseFloor keeps the stored figure if this run has none.
func (t *target) setNoiseFloor(floor float64) error {
	if floor == 0 {
		return nil
	}
	return t.store.Update(func(tx *store.Tx) error {
		snap := tx.Snapshot()
		stored, err := snap.Find(t.name)
		if err != nil {
			return err
		}
		p := stored.Profile
		p.NoiseFloor = floor
		_, err = tx.Ensure(p)
		return err
	})
}
