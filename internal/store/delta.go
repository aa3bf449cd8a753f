package store

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/convtune/convtune/internal/decide/operator"
	"github.com/convtune/convtune/internal/decide/snapshot"
	"github.com/convtune/convtune/profile"
)

// A position in the log is a version of the store. A state remembers in which
// record each thing last changed, so it can tell a client what is new since any
// version that the log passes through, whichever process served that one.
//
// The lists only grow. Clones may share their arrays, since a store has one clone
// at a time and a snapshot never looks past its own length.

// changes says when the parts of an entry last changed, by record number.
type changes struct {
	backends uint64 // which changes how every sample reads
	model    uint64
	shapes   []shapeChange // in the log's order
}

type shapeChange struct {
	record uint64
	shape  string
}

func (p position) version() string { return fmt.Sprintf("%x.%x", p.seq, p.sum) }

// advance moves the state's end past a record or a batch.
func (s *state) advance(end position) {
	if end != s.end {
		s.end, s.ends, s.view = end, append(s.ends, end), nil
	}
}

// since returns a snapshot's [snapshot.Snapshot.Since].
func (s *state) since() func(version string) snapshot.Delta {
	ends, byName, declared := s.ends, map[string]changes{}, map[string]*profile.Operator{}
	for name, e := range s.entries {
		byName[name], declared[name] = e.changes, e.revisions[0].Operator
	}
	return func(version string) snapshot.Delta {
		var known position
		_, _ = fmt.Sscanf(version, "%x.%x", &known.seq, &known.sum) // any other text is no position
		if !slices.Contains(ends, known) {
			return nil
		}
		delta := snapshot.Delta{}
		for name, c := range byName {
			if c.backends <= known.seq {
				delta[name] = c.after(operator.For(declared[name]), known.seq)
			}
		}
		return delta
	}
}

func (c changes) after(op operator.Operator, record uint64) snapshot.Change {
	change, seen := snapshot.Change{Model: c.model > record}, map[string]bool{}
	first, _ := slices.BinarySearchFunc(c.shapes, record+1, func(c shapeChange, record uint64) int { return cmp.Compare(c.record, record) })
	for _, next := range c.shapes[first:] {
		if shape, ok := decodeShape(op, next.shape); ok && !seen[next.shape] {
			change.Shapes, seen[next.shape] = append(change.Shapes, shape), true
		}
	}
	return change
}
