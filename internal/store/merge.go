package store

import (
	"cmp"
	"maps"
	"slices"

	"github.com/convtune/convtune/profile"
)

// Contents is all that a store held when it was read.
type Contents struct{ state *state }

// ReadAll reads the store at path for [Tx.Merge]. Here a missing file is an error.
func ReadAll(path string) (Contents, error) {
	s := New(path)
	if err := s.refresh(); err != nil {
		return Contents{}, s.named(err)
	}
	return Contents{s.state}, nil
}

// Merge adds another store's profiles, measurements and pins, and returns the
// names of the profiles that they went to. Models are left to be trained again.
//
// Profiles join only where machine, settings and backends agree, and times of
// other versions of a backend stay apart as stale ones. Neither the order of
// merges nor their repetition changes the outcome. If into is not empty, it
// names the one profile that everything has to fit.
func (tx *Tx) Merge(other Contents, into string) ([]string, error) {
	var names []string
	for _, source := range other.state.names() {
		e := other.state.entries[source]
		p := e.profile()
		p.Name = cmp.Or(into, tx.state.placeFor(p))
		name, err := tx.state.nameFor(p)
		if err != nil {
			return nil, err
		}
		if err := tx.mergeEntry(name, e); err != nil {
			return nil, err
		}
		names = append(names, name)
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

func (tx *Tx) mergeEntry(name string, from *entry) error {
	for _, p := range from.generations {
		if p.Name = name; tx.isNews(p) {
			if err := tx.putProfile(p); err != nil {
				return err
			}
		}
	}
	for shape := range from.samples.keys {
		for _, sample := range from.samples.get(shape).pruned() {
			if err := tx.putSample(name, shape, sample); err != nil {
				return err
			}
		}
	}
	for _, shape := range slices.Sorted(maps.Keys(from.pins)) {
		if pin := from.pins[shape]; pin.replaces(tx.state.entries[name].pins[shape]) {
			if err := tx.put(op{opPin, name, shape, pin.encode()}); err != nil {
				return err
			}
		}
	}
	return nil
}

// isNews reports whether p is later than any stored profile with its versions.
func (tx *Tx) isNews(p profile.Profile) bool {
	e, ok := tx.state.entries[p.Name]
	return !ok || !slices.ContainsFunc(e.generations, func(g profile.Profile) bool {
		return versions(g) == versions(p) && cmp.Or(g.Updated.Compare(p.Updated), cmp.Compare(g.NoiseFloor, p.NoiseFloor)) >= 0
	})
}

// copyAll writes the shortest log that gives the same state.
func (tx *Tx) copyAll(from *state) error {
	for _, name := range from.names() {
		e := from.entries[name]
		err := tx.mergeEntry(name, e)
		if err == nil && e.model != nil {
			err = tx.put(op{kind: opModel, profile: name, payload: e.modelFile})
		}
		if err != nil {
			return err
		}
	}
	return tx.put(op{kind: opCompacted})
}
