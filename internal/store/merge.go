package store

import (
	"cmp"
	"maps"
	"slices"

	"github.com/convtune/convtune/internal/snapshot"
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
// names of the profiles to train again, since models are not merged.
//
// Profiles join where name, machine and settings agree. The result has the
// backends of both, and times of other versions of a backend stay apart as stale
// ones. Neither the order of merges nor their repetition changes the outcome.
// If into is not empty, it names the one profile that everything has to fit.
func (tx *Tx) Merge(other Contents, into string) ([]string, error) {
	var names []string
	for _, source := range other.state.names() {
		e := other.state.entries[source]
		g := e.generations.current()
		name := cmp.Or(into, tx.state.mergeTarget(g))
		if err := tx.state.accepts(name, g); err != nil {
			return nil, err
		}
		if err := tx.mergeEntry(name, e); err != nil {
			return nil, err
		}
		if g.unknownSettings == "" {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

// mergeTarget returns the name of the profile that g joins, or else a free name.
func (s *state) mergeTarget(g generation) string {
	for _, name := range slices.Concat([]string{g.Name}, s.names()) {
		if e, ok := s.entries[name]; ok && snapshot.SharesName(name, g.Profile) && e.generations.accepts(g) == nil {
			return name
		}
	}
	return snapshot.FreeName(g.Profile, s.has)
}

func (tx *Tx) mergeEntry(name string, from *entry) error {
	for _, g := range from.generations {
		if e, ok := tx.state.entries[name]; !ok || !e.generations.has(g) {
			if err := tx.put(op{kind: opProfile, profile: name, payload: g.stored}); err != nil {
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
