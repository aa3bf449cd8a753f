package store

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/btree"

	"github.com/convtune/convtune/internal/decide/snapshot"
	"github.com/convtune/convtune/model"
	"github.com/convtune/convtune/profile"
)

// state is the result of applying the log up to some position. Once a store has
// adopted a state, changes are made only to a clone of it.
type state struct {
	end     position
	ends    []position // that it has passed through
	entries map[string]*entry
	size    int // of the log, in bytes
	waste   int // what may be replacements, of the bytes added since the last compaction
	view    *snapshot.Snapshot
}

// entry is a profile and what it owns. The B-trees are keyed by encoded shape, and
// are copied on write, so a clone costs nothing however many shapes there are.
type entry struct {
	revisions    revisions
	histories    *btree.Map[string, history]
	pins         *btree.Map[string, pin]
	modelPayload string
	model        func() (*model.Model, error) // parses modelPayload, once
	unknownOps   []op                         // of kinds that a later version added
	shards       shards
	changes      changes
	view         *snapshot.Profile
}

// pin has no backend once it is removed. It stays, so that a merge cannot revive it.
type pin struct {
	backend string
	at      time.Time
	payload string
}

func (p pin) replaces(old pin) bool {
	return cmp.Or(p.at.Compare(old.at), strings.Compare(p.payload, old.payload)) > 0
}

func newState() *state { return &state{entries: map[string]*entry{}} }

func (s *state) clone() *state {
	c := *s
	c.entries = make(map[string]*entry, len(s.entries))
	for name, shared := range s.entries {
		e := *shared
		e.histories, e.pins = e.histories.Copy(), e.pins.Copy()
		c.entries[name] = &e
	}
	return &c
}

// needsCompaction reports whether compaction might halve the log.
func (s *state) needsCompaction() bool { return s.waste > max(s.size/2, recordBytes) }

// catchUp applies a chunk, to an empty state if the log was replaced.
func (s *state) catchUp(c chunk) error {
	if c.start != s.end {
		*s = *newState()
	}
	for _, r := range c.records {
		if err := r.eachOp(c.format, s.apply); err != nil { // the checksums held, so this is no damage
			return fmt.Errorf("%w: %w; upgrade convtune", ErrNewer, err)
		}
		s.advance(r.end)
	}
	return nil
}

func (s *state) apply(o op) error {
	s.view = nil
	switch {
	case o.kind == opCompacted:
		s.waste = 0
		return nil
	case o.kind == opRemove:
		delete(s.entries, o.profile)
		return nil
	case o.kind == opProfile && !s.has(o.profile):
		s.entries[o.profile] = &entry{histories: new(btree.Map[string, history]), pins: new(btree.Map[string, pin])}
	}
	e, ok := s.entries[o.profile]
	if !ok {
		return fmt.Errorf("a record of kind %d belongs to no profile", o.kind)
	}
	shapes, size := e.histories.Len(), len(o.profile)+len(o.shape)+len(o.payload)
	err := e.apply(o, s.end.seq+1)
	s.size += size
	if e.histories.Len() == shapes { // only the first sample of a shape is sure to replace nothing
		s.waste += size
	}
	return err
}

func (e *entry) apply(o op, record uint64) error {
	if e.view = nil; o.kind == opSample || o.kind == opPin {
		e.changes.shapes = append(e.changes.shapes, shapeChange{record, o.shape})
	}
	switch o.kind {
	case opProfile:
		rev, err := parseRevision(o.profile, o.payload)
		before := e.revisions
		if e.revisions = before.with(rev); before == nil || before.current().key() != e.revisions.current().key() {
			e.changes.backends = record
		}
		return err
	case opSample:
		// Most shapes have one sample, and this finds their place only once.
		if old, ok := e.histories.Set(o.shape, history{o.payload}); ok {
			e.histories.Set(o.shape, append(slices.Clip(old), o.payload))
		}
	case opPin:
		p, err := decodePin(o.payload)
		e.pins.Set(o.shape, p)
		return err
	case opModel:
		payload := o.payload
		e.modelPayload, e.changes.model = payload, record
		e.model = sync.OnceValues(func() (*model.Model, error) { return model.Parse(decodeDocument(payload)) })
	case opShard:
		var err error
		e.shards, err = e.shards.with(o.payload)
		return err
	default:
		e.unknownOps = append(slices.Clip(e.unknownOps), o)
	}
	return nil
}

func (s *state) names() []string { return slices.Sorted(maps.Keys(s.entries)) }

func (s *state) has(name string) bool { return s.entries[name] != nil }

// accepts returns nil if rev may be stored under the given name, and otherwise why not.
func (s *state) accepts(name string, rev revision) error {
	if e, ok := s.entries[name]; ok {
		return e.revisions.accepts(rev)
	}
	return snapshot.CheckName(name)
}

func (s *state) snapshot() *snapshot.Snapshot {
	if s.view == nil {
		s.view = &snapshot.Snapshot{Version: s.end.version(), Since: s.since()}
		for _, name := range s.names() {
			e := s.entries[name]
			s.view.Add(e.snapshot(), e.revisions[0].unknownSettings)
		}
	}
	return s.view
}

func (e *entry) snapshot() *snapshot.Profile {
	if e.view != nil {
		return e.view
	}
	p := e.asOf(e.revisions)
	if e.model != nil {
		p.SetModel(e.model())
		_, _ = modelMessage(new(string), &p.Evaluation).decode(e.modelPayload) // the model has reported any fault
	}
	for key, pin := range e.pins.Scan {
		if shape, ok := decodeShape(p.Op(), key); ok && pin.backend != "" {
			p.Pins[shape] = pin.backend
		}
	}
	for _, s := range e.shards {
		p.Shards = append(p.Shards, s.Shard)
	}
	if past := e.revisions.beforeUpgrade(); past != nil {
		p.Previous = e.asOf(past)
		p.Previous.Name += snapshot.PreviousSuffix
	}
	e.view = p
	return p
}

// asOf returns the profile and its samples as the given revisions see them.
func (e *entry) asOf(revs revisions) *snapshot.Profile {
	rev := revs.current()
	p := &snapshot.Profile{Profile: rev.Profile, Dropped: rev.Dropped, Pins: map[profile.Shape]string{}}
	p.Measured = &sampleView{p.Op(), e.histories.Copy(), indexBackends(rev.Backends), revs.impliedRefusals()}
	return p
}
