package store

import (
	"errors"

	"github.com/convtune/convtune/internal/decide/snapshot"
	"github.com/convtune/convtune/profile"
)

// Lookup returns the description of a profile that a run may continue. It is nil
// if the name is empty, or no profile has it yet.
func (s *Store) Lookup(name string) (*profile.Profile, error) {
	if name == "" {
		return nil, nil
	}
	p, err := s.Load(name)
	if errors.Is(err, snapshot.ErrNoProfile) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return &p.Profile, nil
}

// Load returns the named profile as it is now.
func (s *Store) Load(name string) (*snapshot.Profile, error) {
	snap, err := s.Snapshot()
	if err != nil {
		return nil, err
	}
	return snap.Find(name)
}

// Open is [Tx.Ensure] as a batch of its own, which is how a run gets its profile.
// It also returns the backends that the profile had until then.
func (s *Store) Open(p profile.Profile) (opened *snapshot.Profile, before []profile.Backend, err error) {
	err = s.Update(func(tx *Tx) (err error) {
		snap := tx.Snapshot()
		if opened, err = tx.Ensure(p); err != nil {
			return err
		}
		if old, err := snap.Find(opened.Name); err == nil {
			before = old.Backends
		}
		return nil
	})
	return opened, before, err
}
