package store

import (
	"errors"
	"os"
	"reflect"
	"slices"
	"testing"

	bolt "go.etcd.io/bbolt"

	"github.com/convtune/convtune/internal/decide/operator"
	"github.com/convtune/convtune/internal/testutil"
)

// The fixture was written by format version 1. It is never to be written again.
func TestFormatVersion1StaysReadable(t *testing.T) {
	s := newStore(t)
	writeFile(t, s.path, testutil.Must(os.ReadFile("testdata/v1.db")))
	p := find(s, "p")
	if got, _ := p.Previous.Measured.Get(fullSample().Shape); !reflect.DeepEqual(got, fullSample()) {
		t.Errorf("the previous sample is %+v", got)
	}
	if got, _ := p.Measured.Get(testShape(1)); got.Measurements[1].TimeUS != 11 || len(p.StaleSamples()) != 2 {
		t.Errorf("the renewed sample is %+v, and the stale ones are %v", got, p.StaleSamples())
	}
	if len(testutil.Must(s.Snapshot()).Profiles) != 1 || !reflect.DeepEqual(p.Backends, testProfile("2").Backends) ||
		len(p.Pins) != 1 || p.Pins[testShape(0)] != "b" || p.Model.Select(testShape(9)) != "b" {
		t.Errorf("the store holds %s", reread(s))
	}
	if got := testutil.Must(s.LoadServed()); !reflect.DeepEqual(got, []Served{{Scope: Scope{Profile: "p"}, Encoded: operator.Encode(testShape(5)), Digest: 'b', Hits: 7}}) {
		t.Errorf("served decisions are %v", got)
	}
	update(t, s, adding(p.Profile, testSample(99, 1, 2)))
	if n := find(New(s.path), "p").Measured.Len(); n != p.Measured.Len()+1 {
		t.Errorf("after adding a shape there are %d", n)
	}
}

// format1Fixtures each have a profile with a backend that takes testShape(77).
var format1Fixtures = []struct{ path, profile, backend string }{
	{"testdata/v1.db", "p", "a"},
	{"../testutil/compat/testdata/e3754f2/store.db", "builtin", "native"},
}

func copyOf(t *testing.T, path string) *Store {
	s := newStore(t)
	writeFile(t, s.path, testutil.Must(os.ReadFile(path)))
	return s
}

func storedFormat(t *testing.T, s *Store) (format int) {
	t.Helper()
	if err := New(s.path).read(logBucket, func(tx *bolt.Tx) error { format = formatOf(tx); return nil }); err != nil {
		t.Fatal(err)
	}
	return format
}

func TestFormat1IsMigratedByTheFirstWriteAlone(t *testing.T) {
	for _, fixture := range format1Fixtures {
		s := copyOf(t, fixture.path)
		follower := New(s.path)
		want, served := dump(testutil.Must(follower.Snapshot())), testutil.Must(s.LoadServed())
		update(t, s, func(*Tx) error { return nil })
		if s.Update(func(tx *Tx) error { return tx.Remove("absent") }) == nil {
			t.Error("an absent profile was removed")
		}
		if !slices.Equal(testutil.Must(os.ReadFile(s.path)), testutil.Must(os.ReadFile(fixture.path))) {
			t.Errorf("%s was changed without a write", fixture.path)
		}

		before := s.readable.txID
		update(t, s, func(tx *Tx) error {
			return errors.Join(tx.Pin(fixture.profile, testShape(77), fixture.backend), tx.Unpin(fixture.profile, testShape(77)))
		})
		// A release that reads format 1 says "newer" on seeing this number.
		if format, commits := storedFormat(t, s), s.writable.txID-before; format != 2 || commits != 1 {
			t.Errorf("%s has format %d after %d commits", fixture.path, format, commits)
		}
		for _, reader := range []*Store{s, follower, New(s.path)} {
			if got := dump(testutil.Must(reader.Snapshot())); got != want {
				t.Errorf("%s was\n%s\nand is\n%s", fixture.path, want, got)
			}
		}
		if got := testutil.Must(s.LoadServed()); len(got) == 0 || !reflect.DeepEqual(got, served) {
			t.Errorf("the served decisions were %v, and are %v", served, got)
		}
	}
}

func TestSavingServedDecisionsMigratesToo(t *testing.T) {
	s := copyOf(t, "testdata/v1.db")
	want := reread(s)
	saveServed(t, s, someServed(0, 1), nil, 1)
	if format := storedFormat(t, s); format != 2 || reread(s) != want {
		t.Errorf("format %d holds %s", format, reread(s))
	}
}
