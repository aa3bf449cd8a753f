package store

import (
	"cmp"
	"slices"

	"github.com/convtune/convtune/internal/decide/snapshot"
)

// Contents is all that a store held when it was read.
type Contents struct{ state *state }

// ReadAll reads the store at path for [Tx.Merge]. Here a missing file is an error.
func ReadAll(path string) (Contents, error) {
	s := New(path)
	if err := s.refresh(); err != nil {
		return Contents{}, s.withPath(err)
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
		rev := e.revisions.current()
		name := cmp.Or(into, tx.state.mergeTarget(rev))
		if err := tx.state.accepts(name, rev); err != nil {
			return nil, err
		}
		if err := tx.mergeEntry(name, e); err != nil {
			return nil, err
		}
		if rev.unknownSettings == "" {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

// mergeTarget returns the name of the profile that rev joins, or else a free name.
func (s *state) mergeTarget(rev revision) string {
	for _, name := range slices.Concat([]string{rev.Name}, s.names()) {
		if e, ok := s.entries[name]; ok && snapshot.SharesName(name, rev.Profile) && e.revisions.accepts(rev) == nil {
			return name
		}
	}
	return snapshot.FreeName(rev.Profile, s.has)
}

// mergeEntry adds to the named profile what it lacks of from's, but for the model.
func (tx *Tx) mergeEntry(name string, from *entry) (err error) {
	put := func(o op) { err = cmp.Or(err, tx.put(o)) }
	for _, rev := range from.revisions {
		if e, ok := tx.state.entries[name]; !ok || !e.revisions.has(rev) {
			put(op{kind: opProfile, profile: name, payload: rev.payload})
		}
	}
	e := tx.state.entries[name]
	for shape, h := range from.histories.Scan {
		for _, sample := range h.pruned() {
			err = cmp.Or(err, tx.putSample(name, shape, sample))
		}
	}
	for shape, pin := range from.pins.Scan {
		if old, ok := e.pins.Get(shape); !ok || pin.replaces(old) {
			put(op{opPin, name, shape, pin.payload})
		}
	}
	for _, s := range from.shards {
		err = cmp.Or(err, tx.putShard(name, s))
	}
	for _, o := range from.unknownOps {
		if o.profile = name; !slices.Contains(e.unknownOps, o) {
			put(o)
		}
	}
	return err
}

// rewriteLog turns the batch into the shortest log that gives the same state.
func (tx *Tx) rewriteLog() error {
	from := tx.state
	tx.state, tx.records, tx.rewrite, tx.removed = newState(), nil, true, false
	for _, name := range from.names() {
		e := from.entries[name]
		err := tx.mergeEntry(name, e)
		if err == nil && e.model != nil {
			err = tx.put(op{kind: opModel, profile: name, payload: e.modelPayload})
		}
		if err != nil {
			return err
		}
	}
	return tx.put(op{kind: opCompacted})
}
