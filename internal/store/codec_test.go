package store

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	bolt "go.etcd.io/bbolt"

	"github.com/convtune/convtune/internal/decide/resolve"
	"github.com/convtune/convtune/internal/decide/snapshot"
	"github.com/convtune/convtune/internal/testutil"
	"github.com/convtune/convtune/profile"
)

// laterField is a field that this version does not have.
func laterField(text string) string { return message{40: &text}.encode() }

func putting(ops ...op) func(*Tx) error {
	return func(tx *Tx) (err error) {
		for _, o := range ops {
			err = errors.Join(err, tx.put(o))
		}
		return err
	}
}

// laterProfile is testProfile's op, with text added after a part of its JSON.
func laterProfile(after, text string) op {
	document := string(decodeDocument(testutil.Must(revision{Profile: testProfile("1")}.encodeOver(revision{}))))
	return op{kind: opProfile, profile: "p", payload: encodeDocument(strings.Replace(document, after, after+text, 1))}
}

func rawLog(t *testing.T, s *Store) (log string) {
	t.Helper()
	err := s.read(logBucket, func(tx *bolt.Tx) error {
		c, err := readLog(tx, position{}, chunkBytes)
		for _, r := range c.records {
			log += r.ops
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return log
}

func TestUnknownFieldsSurviveCompactionMergingAndTuning(t *testing.T) {
	shape, later := encodeShape(testShape(0)), laterField
	measurement := measurementMessage(&profile.Measurement{Backend: "a", Version: "1", Status: profile.OK, TimeUS: 3}).encode()
	s := newStore(t)
	update(t, s, putting(
		laterProfile("{", `"colour":"in a profile",`),
		op{opSample, "p", shape, message{10: &[]string{measurement + later("in a measurement")}}.encode()},
		op{opSample, "p", shape, encodeSample(profile.Sample{}) + later("in an older sample")},
		op{opSample, "p", encodeShape(testShape(1)) + later("in a shape"), encodeSample(fullSample())},
		op{opPin, "p", shape, encodePin("b", epoch) + later("in a pin")},
		op{kind: opModel, profile: "p", payload: encodeDocument(string(testutil.Must(testModel().MarshalJSON()))) + later("beside a model")},
		op{kind: 99, profile: "p", payload: later("in a new kind of op")},
	))
	update(t, s, adding(testProfile("1")))
	if err := s.compact(); err != nil {
		t.Fatal(err)
	}
	if !strings.Contains(rawLog(t, s), "beside a model") || find(New(s.path), "p").Model == nil {
		t.Error("compaction lost the model, or the field beside it")
	}
	merged := newStore(t)
	update(t, merged, merging("q", s, s))
	for name, s := range map[string]*Store{"p": s, "q": merged} {
		for _, place := range []string{"a profile", "a measurement", "an older sample", "a shape", "a pin", "a new kind of op"} {
			if n := strings.Count(rawLog(t, s), "in "+place); n != 1 {
				t.Errorf("%s has the field in %s %d times", name, place, n)
			}
		}
		p := find(New(s.path), name)
		if samples := p.Samples(); len(samples) != 1 || samples[0].Measurements[0].TimeUS != 3 || p.Pins[testShape(0)] != "b" {
			t.Errorf("%s reads as %s", name, reread(s))
		}
		var wire strings.Builder
		if err := snapshot.Write(&wire, snapshot.Copy{Snapshot: *testutil.Must(s.Snapshot())}, nil); err != nil {
			t.Fatal(err)
		}
		if _, err := snapshot.Read(strings.NewReader(wire.String()), snapshot.Copy{}); err != nil {
			t.Errorf("a client cannot read %s: %v", name, err)
		}
	}
}

func TestAnUnknownSettingSetsAProfileApart(t *testing.T) {
	later, s := newStore(t), newStore(t)
	update(t, later, putting(
		laterProfile(`"settings":{`, `"sparsity":"half",`),
		op{opSample, "p", encodeShape(testShape(7)), encodeSample(fullSample())},
	))
	snap := testutil.Must(later.Snapshot())
	_, findErr := snap.Find("p")
	for _, err := range []error{findErr, later.Update(adding(testProfile("1"))), later.Update(pinningShape(0))} {
		if !errors.Is(err, snapshot.ErrMismatch) || !strings.Contains(err.Error(), "sparsity=half") {
			t.Errorf("error is %v", err)
		}
	}
	if r := testutil.Must(resolve.Select(snap, resolve.Query{})); r.Profile.Name != resolve.Embedded {
		t.Errorf("profile %s answers", r.Profile.Name)
	}

	update(t, s, adding(testProfile("1"), testSample(0, 1, 2)))
	update(t, s, merging("", later, later))
	if err := s.compact(); err != nil {
		t.Fatal(err)
	}
	names := s.state.names()
	if len(names) != 2 || find(s, "p").Measured.Len() != 1 || !strings.Contains(rawLog(t, s), "sparsity") {
		t.Fatalf("merging gives %v: %s", names, reread(s))
	}
	update(t, s, func(tx *Tx) error { return tx.Remove(names[1]) })

	// At its zero value it is the default, which is all that this version knows.
	update(t, s, putting(laterProfile(`"settings":{`, `"tf32":false,`)))
	update(t, s, adding(testProfile("1")))
}

func TestAnUnreadableModelCostsOnlyItself(t *testing.T) {
	s, other := newStore(t), testProfile("1")
	other.Name = "q"
	update(t, s, func(tx *Tx) error {
		return errors.Join(adding(testProfile("1"), testSample(0, 1, 2))(tx), adding(other)(tx), tx.SetModel("q", testModel(), nil),
			tx.put(op{kind: opModel, profile: "p", payload: encodeDocument(`{"convtune_model":99}`)}))
	})
	s = New(s.path)
	if p := find(s, "p"); p.Model != nil || !strings.Contains(fmt.Sprint(p.ModelErr), "format 99") || p.Measured.Len() != 1 || find(s, "q").Model == nil {
		t.Errorf("the store holds %s, with error %v", reread(s), p.ModelErr)
	}
	update(t, s, func(tx *Tx) error { return tx.SetModel("p", testModel(), nil) })
	if p := find(New(s.path), "p"); p.Model == nil || p.ModelErr != nil || p.MaxLeaves != 8 {
		t.Errorf("a new model leaves error %v, and a limit of %d leaves", p.ModelErr, p.MaxLeaves)
	}
}

// FuzzRecord reads its input as a record of each format.
func FuzzRecord(f *testing.F) {
	tx := newTx(newState())
	if err := errors.Join(adding(testProfile("1"), fullSample())(tx), pinningShape(0)(tx), adding(testProfile("2"), fullSample())(tx)); err != nil {
		f.Fatal(err)
	}
	f.Add(string(tx.records[0]))
	f.Add(string(appendOp(nil, laterProfile(`"name":"`, "not-"))))
	f.Fuzz(func(t *testing.T, record string) {
		for format := 1; format <= currentFormat; format++ {
			tx, compacted := newTx(newState()), newState()
			if tx.state.catchUp(chunk{format: format, records: []logRecord{{ops: record}}}) != nil {
				continue
			}
			before := tx.state.snapshot()
			if err := errors.Join(tx.rewriteLog(), compacted.catchUp(chunk{records: []logRecord{{ops: string(slices.Concat(tx.records...))}}})); err != nil {
				t.Fatal(err)
			}
			if after := compacted.snapshot(); dump(after) != dump(before) || after.Inventory() != before.Inventory() {
				t.Errorf("compaction turns %s into %s", dump(before), dump(after))
			}
		}
	})
}
