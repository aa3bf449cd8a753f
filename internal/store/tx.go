package store

import (
	"cmp"
	"fmt"
	"math"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/convtune/convtune/internal/decide/operator"
	"github.com/convtune/convtune/internal/decide/resolve"
	"github.com/convtune/convtune/internal/decide/snapshot"
	"github.com/convtune/convtune/model"
	"github.com/convtune/convtune/profile"
)

// Tx gathers the changes of one batch. Each sees the ones before it.
type Tx struct {
	state   *state
	records [][]byte
	now     time.Time
	removed bool                 // a profile was, so there is room to win back
	rewrite bool                 // the records replace the log
	direct  func(*bolt.Tx) error // changes the buckets beside the log
}

func newTx(base *state) *Tx { return &Tx{state: base.clone(), now: time.Now().UTC()} }

func (tx *Tx) empty() bool { return len(tx.records) == 0 && tx.direct == nil }

// run reports a panic in change as such, lest it be taken for a damaged page.
func (tx *Tx) run(change func(*Tx) error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("internal error: %v\n%s", cause, debug.Stack())
		}
	}()
	return change(tx)
}

// Snapshot returns the store's contents with the batch's changes so far. No other
// process can change them before the batch ends.
func (tx *Tx) Snapshot() *snapshot.Snapshot { return tx.state.snapshot() }

// Ensure creates or continues the profile of p's name, marks it as just tuned, and
// returns it. One that has no name gets that of [resolve.NameFor]. A stored
// profile must have p's machine and settings, or the error wraps [snapshot.ErrMismatch].
//
// The profile's backends become p's. One that p lacks is dropped: its times and
// pins are kept, and count again when it returns. One whose version differs is
// upgraded, and its times go stale. An optional field that p lacks, such as Bounds, stays
// as it was, and Doubts are added to the stored ones.
func (tx *Tx) Ensure(p profile.Profile) (*snapshot.Profile, error) {
	p.Name = resolve.NameFor(tx.Snapshot(), p)
	g := revision{Profile: snapshot.Normalize(p)}
	names := g.BackendNames()
	g.Listed = true
	if len(names) == 0 || names[0] == "" || len(slices.Compact(slices.Clone(names))) < len(names) {
		return nil, fmt.Errorf("a profile needs backends with distinct names, but has %q", names)
	}
	if err := cmp.Or(operator.Check(g.Settings, g.Operator), tx.state.accepts(p.Name, g)); err != nil {
		return nil, err
	}
	var old revision
	if e, ok := tx.state.entries[p.Name]; ok {
		old = e.revisions.current()
		g.Machine = moreSpecific(g.Machine, old.Machine)
	}
	g.Updated, g.Doubts = later(tx.now, old.Updated), withDoubts(old.Doubts, g.Doubts)
	g.Dropped = slices.DeleteFunc(append(old.BackendNames(), old.Dropped...), func(name string) bool {
		_, kept := slices.BinarySearch(names, name)
		return kept
	})
	slices.Sort(g.Dropped)
	payload, err := g.encodeOver(old)
	if err == nil {
		err = tx.put(op{kind: opProfile, profile: p.Name, payload: payload})
	}
	if err != nil {
		return nil, err
	}
	return tx.Snapshot().Find(p.Name)
}

// withDoubts keeps the latest few, each once.
func withDoubts(old, added []string) []string {
	const maxDoubts = 4
	all := append(slices.DeleteFunc(slices.Clone(old), func(d string) bool { return slices.Contains(added, d) }), added...)
	return all[max(len(all)-maxDoubts, 0):]
}

// Add stores samples in the named profile. Of two measurements of one shape by
// one version of a backend, the later counts, so adding a sample twice is
// harmless. A missing time means now, and a missing version the profile's.
func (tx *Tx) Add(name string, samples ...profile.Sample) error { return tx.add(name, samples, false) }

// Import is [Tx.Add] for the rows of a table. Their refusals replace no other
// result, since a table may leave a cell empty for many reasons.
func (tx *Tx) Import(name string, samples ...profile.Sample) error {
	return tx.add(name, samples, true)
}

func (tx *Tx) add(name string, samples []profile.Sample, imported bool) error {
	e, err := tx.entry(name)
	if err != nil {
		return err
	}
	p := e.revisions.current()
	op := operator.For(p.Operator)
	for _, s := range samples {
		shape, err := op.Normalize(s.Key())
		if err != nil {
			return err
		}
		if s, err = tx.complete(s.For(shape), p); err != nil {
			return err
		}
		payload := encodeSample(s) + message{importedField: &imported}.encode()
		if err := tx.putSample(name, encodeShape(s.Key()), payload); err != nil {
			return err
		}
	}
	return nil
}

func (tx *Tx) complete(s profile.Sample, p revision) (profile.Sample, error) {
	if s.At.IsZero() {
		s.At = tx.now
	}
	s.Measurements = slices.Clone(s.Measurements)
	for i, m := range s.Measurements {
		b, ok := p.Backend(m.Backend)
		// Another process may have dropped the backend while this one was timing it.
		if backend, _ := profile.SplitName(m.Backend); !ok && (m.Version == "" || !slices.Contains(p.Dropped, backend) && !slices.Contains(p.BackendNames(), backend)) {
			return s, unknownBackend(p.Profile, m.Backend)
		}
		if m.Status == profile.OK && (!(m.TimeUS > 0) || math.IsInf(m.TimeUS, 1)) {
			return s, fmt.Errorf("the time of %s on %v is %v, but must be a positive number", m.Backend, s.Key(), m.TimeUS)
		}
		s.Measurements[i].Version = cmp.Or(m.Version, b.Version)
	}
	return s, nil
}

// SetModel replaces the named profile's model. Its evaluation is JSON, or nil.
func (tx *Tx) SetModel(name string, m *model.Model, evaluation []byte) error {
	e, err := tx.entry(name)
	if err != nil {
		return err
	}
	file, err := m.MarshalJSON()
	payload := modelMessage(new(string(file)), new(string(evaluation))).encode()
	if err != nil || payload == e.modelPayload {
		return err
	}
	return tx.put(op{kind: opModel, profile: name, payload: payload})
}

// Pin makes backend the named profile's answer for shape. It refuses what
// [snapshot.CanPin] does.
func (tx *Tx) Pin(name string, shape profile.Shape, backend string) error {
	e, err := tx.entry(name)
	if err != nil {
		return err
	}
	p := e.asOf(e.revisions)
	b, ok := p.Backend(backend)
	if !ok {
		return unknownBackend(p.Profile, backend)
	}
	if shape, err = operator.Accept(p.Op(), shape); err != nil {
		return err
	}
	sample, _ := p.Measured.Get(shape)
	if err := snapshot.CanPin(b, shape, sample); err != nil {
		return err
	}
	return tx.putPin(name, shape, b.Name)
}

// Unpin removes the named profile's pin for shape.
func (tx *Tx) Unpin(name string, shape profile.Shape) error {
	e, err := tx.entry(name)
	if err != nil {
		return err
	}
	if pin, _ := e.pins.Get(encodeShape(shape)); pin.backend == "" {
		return fmt.Errorf("profile %s has no pin for %v", name, shape)
	}
	return tx.putPin(name, shape, "")
}

// Remove deletes the named profile with its measurements, pins and model.
func (tx *Tx) Remove(name string) error {
	if _, err := tx.entry(name); !tx.state.has(name) { // one with unknown settings can be removed too
		return err
	}
	tx.removed = true
	return tx.put(op{kind: opRemove, profile: name})
}

func (tx *Tx) entry(name string) (*entry, error) {
	if e, ok := tx.state.entries[name]; ok {
		if unknown := e.revisions[0].unknownSettings; unknown != "" {
			return nil, snapshot.UnknownSettingsError(name, unknown)
		}
		return e, nil
	}
	if strings.HasSuffix(name, snapshot.PreviousSuffix) {
		return nil, fmt.Errorf("%.80q is a profile's past, and cannot be changed", name)
	}
	return nil, fmt.Errorf("%w: %.80q", snapshot.ErrNoProfile, name)
}

func (tx *Tx) putSample(name, shape, sample string) error {
	if h, _ := tx.state.entries[name].histories.Get(shape); slices.Contains(h, sample) {
		return nil
	}
	return tx.put(op{opSample, name, shape, sample})
}

func (tx *Tx) putPin(name string, shape profile.Shape, backend string) error {
	key := encodeShape(shape)
	old, _ := tx.state.entries[name].pins.Get(key)
	return tx.put(op{opPin, name, key, encodePin(backend, later(tx.now, old.at))})
}

func (tx *Tx) put(o op) error {
	if err := tx.state.apply(o); err != nil {
		return err
	}
	if n := len(tx.records); n == 0 || len(tx.records[n-1]) >= recordBytes {
		tx.records = append(tx.records, nil)
	}
	last := &tx.records[len(tx.records)-1]
	*last = appendOp(*last, o)
	return nil
}

func (tx *Tx) writeTo(file *bolt.Tx) error {
	if tx.rewrite {
		if err := clearLog(file); err != nil {
			return err
		}
	}
	end, err := appendLog(file, tx.state.end, tx.records)
	if tx.state.advance(end); err != nil || tx.direct == nil {
		return err
	}
	return tx.direct(file)
}

// later returns now, moved past a time that a clock ahead of ours has set.
func later(now, past time.Time) time.Time {
	if now.After(past) {
		return now
	}
	return past.Add(time.Nanosecond)
}

func unknownBackend(p profile.Profile, name string) error {
	return fmt.Errorf("profile %s has no backend %.40q; it has %s", p.Name, name, describeBackends(p))
}

func describeBackends(p profile.Profile) string {
	names := p.BackendNames()
	for i, b := range p.Backends {
		if len(b.Params) > 0 {
			names[i] += " (" + b.Params.String() + ")"
		}
	}
	return fmt.Sprintf("%.2000s", strings.Join(names, ", "))
}
