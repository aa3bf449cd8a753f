package store

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/snapshot"
	"github.com/convtune/convtune/model"
)

// op is one change to one profile. A record is a list of them.
type op struct {
	kind           opKind
	profile        string
	shape, payload string
}

type opKind int

const (
	opProfile   opKind = iota + 1 // the payload is a profile.Profile in JSON
	opSample                      // the payload is a sample
	opPin                         // the payload is a pin
	opModel                       // the payload is a model file
	opRemove                      // the profile goes, with all that it owns
	opCompacted                   // what came before was written by a compaction
)

func (e encoder) op(o op) encoder {
	return e.int(int(o.kind)).text(o.profile).text(o.shape).text(o.payload)
}

func eachOp(record string, apply func(op) error) error {
	for d := (decoder{rest: record}); d.rest != ""; {
		o := op{opKind(d.int()), d.text(), d.text(), d.text()}
		if d.broken {
			return errors.New("a record is cut short")
		}
		if err := apply(o); err != nil {
			return err
		}
	}
	return nil
}

// state is the result of applying the log up to some position. Once a store has
// adopted a state it is never changed again: changes are made to a fork.
type state struct {
	token   *token
	end     position
	entries map[string]*entry
	size    int // of the log, in bytes
	waste   int // what may be replacements, of the bytes added since the last compaction
	view    *snapshot.Snapshot
}

// token identifies a state without keeping it alive.
type token byte

// entry is a profile and what it owns.
type entry struct {
	owner       *token // of the one state that may change this entry
	generations generations
	samples     table
	pins        map[string]pin // by encoded shape
	modelFile   string
	model       func() (*model.Model, error) // parses modelFile, once
	view        *snapshot.Profile
}

// pin has no backend once it is removed. It stays, so that a merge cannot revive it.
type pin struct {
	backend string
	at      time.Time
}

func (p pin) encode() string { return string(encoder{}.text(p.backend).time(p.at)) }

func (p pin) replaces(old pin) bool {
	return cmp.Or(p.at.Compare(old.at), strings.Compare(p.backend, old.backend)) > 0
}

func newState() *state { return &state{token: new(token), entries: map[string]*entry{}} }

func (s *state) fork() *state {
	return &state{token: new(token), end: s.end, entries: maps.Clone(s.entries), size: s.size, waste: s.waste}
}

// bloated reports whether compaction might halve the log.
func (s *state) bloated() bool { return s.waste > max(s.size/2, recordBytes) }

func (s *state) catchUp(c chunk) error {
	if c.start != s.end {
		*s = *newState()
	}
	for _, record := range c.records {
		if err := eachOp(record, s.apply); err != nil {
			return damaged("%v", err)
		}
	}
	s.end = c.end
	return nil
}

func (s *state) apply(o op) error {
	switch o.kind {
	case opCompacted:
		s.waste = 0
		return nil
	case opRemove:
		delete(s.entries, o.profile)
		return nil
	}
	e, known := s.entries[o.profile]
	switch {
	case !known && o.kind != opProfile:
		return errors.New("a record belongs to no profile")
	case !known:
		e = &entry{owner: s.token, pins: map[string]pin{}}
		s.entries[o.profile] = e
	case e.owner != s.token:
		e = e.copyFor(s.token)
		s.entries[o.profile] = e
	}
	shapes, size := e.samples.shapes, len(o.profile)+len(o.shape)+len(o.payload)
	err := e.apply(o)
	s.size += size
	if e.samples.shapes == shapes { // only the first sample of a shape is sure to replace nothing
		s.waste += size
	}
	return err
}

func (e *entry) copyFor(owner *token) *entry {
	c := *e
	c.owner, c.view, c.samples.open = owner, nil, false
	c.pins = maps.Clone(e.pins)
	return &c
}

func (e *entry) apply(o op) error {
	switch o.kind {
	case opProfile:
		g, err := parseGeneration(o.profile, o.payload)
		if err != nil {
			return err
		}
		e.generations = e.generations.with(g)
	case opSample:
		e.samples.add(o.shape, o.payload)
	case opPin:
		d := decoder{rest: o.payload}
		e.pins[o.shape] = pin{d.text(), d.time()}
	case opModel:
		e.modelFile = o.payload
		e.model = sync.OnceValues(func() (*model.Model, error) { return model.Parse([]byte(o.payload)) })
	default:
		return fmt.Errorf("a record is of unknown kind %d", o.kind)
	}
	return nil
}

func (s *state) names() []string { return slices.Sorted(maps.Keys(s.entries)) }

func (s *state) has(name string) bool { return s.entries[name] != nil }

// accepts returns nil if g may be stored under the given name, and otherwise why not.
func (s *state) accepts(name string, g generation) error {
	if e, ok := s.entries[name]; ok {
		return e.generations.accepts(g)
	}
	return snapshot.CheckName(name)
}

func (s *state) snapshot() *snapshot.Snapshot {
	if s.view == nil {
		s.view = &snapshot.Snapshot{}
		for _, name := range s.names() {
			e := s.entries[name]
			s.view.Add(e.snapshot(), e.generations[0].unknownSettings)
		}
	}
	return s.view
}

func (e *entry) snapshot() *snapshot.Profile {
	if e.view != nil {
		return e.view
	}
	p := e.asOf(e.generations)
	if e.model != nil {
		p.SetModel(e.model())
	}
	for key, pin := range e.pins {
		if shape, ok := decodeShape(key); ok && pin.backend != "" {
			p.Pins[shape] = pin.backend
		}
	}
	if past := e.generations.beforeUpgrade(); past != nil {
		p.Previous = e.asOf(past)
		p.Previous.Name += snapshot.PreviousSuffix
	}
	e.view = p
	return p
}

// asOf returns the profile and its samples as the given generations see them.
func (e *entry) asOf(gs generations) *snapshot.Profile {
	g := gs.current()
	return &snapshot.Profile{Profile: g.Profile, Dropped: g.Dropped, Pins: map[conv.Shape]string{}, Measured: &sampleView{e.samples, g.Backends}}
}
