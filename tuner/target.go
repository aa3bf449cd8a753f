package tuner

import (
	"errors"
	"slices"

	"github.com/convtune/convtune/internal/decide/resolve"
	"github.com/convtune/convtune/internal/decide/snapshot"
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

// findProfile returns nil if the name is empty or no profile has it yet.
func findProfile(st *store.Store, name string) (*profile.Profile, error) {
	if name == "" {
		return nil, nil
	}
	if err := snapshot.CheckName(name); err != nil {
		return nil, err
	}
	p, err := load(st, name)
	if errors.Is(err, snapshot.ErrNoProfile) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return &p.Profile, nil
}

func load(st *store.Store, name string) (*snapshot.Profile, error) {
	snap, err := st.Snapshot()
	if err != nil {
		return nil, err
	}
	return snap.Find(name)
}

// openTarget finds or creates the pool's profile, whose name may be left empty,
// and gives it the pool's backends.
func openTarget(st *store.Store, name string, pool workerPool) (*target, error) {
	t := &target{store: st}
	err := st.Update(func(tx *store.Tx) error {
		before := tx.Snapshot()
		p := profile.Profile{Name: name, Machine: pool.Machine(), Settings: pool.Settings(), Backends: pool.Backends()}
		p.Name = resolve.NameFor(before, p)
		p, err := tx.Ensure(p)
		if err != nil {
			return err
		}
		old, notFound := before.Find(p.Name)
		t.name, t.changed = p.Name, notFound == nil && !sameBackends(old.Backends, p.Backends)
		return nil
	})
	if err != nil {
		return nil, err
	}
	p, err := load(st, t.name)
	if err != nil {
		return nil, err
	}
	for _, shape := range slices.SortedFunc(p.Measured.Shapes(), snapshot.CompareShapes) {
		sample, _ := p.Measured.Get(shape)
		t.known = append(t.known, sample)
	}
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
