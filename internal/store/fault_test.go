package store

import (
	"errors"
	"flag"
	"math/rand/v2"
	"os"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/convtune/convtune/internal/testutil"
	bolt "go.etcd.io/bbolt"
)

var damageStep = flag.Int("damage-step", 401, "damage one byte in `N`; 1 tries them all")

func writeFile(t *testing.T, path string, data []byte) {
	t.Helper()
	if err := os.WriteFile(path, data, 0o600); err != nil {
		t.Fatal(err)
	}
}

func editBolt(t *testing.T, path string, edit func(*bolt.Tx) error) {
	t.Helper()
	db := testutil.Must(bolt.Open(path, 0o600, nil))
	if err := errors.Join(db.Update(edit), db.Close()); err != nil {
		t.Fatal(err)
	}
}

func soundStore(t *testing.T) *Store {
	s := newStore(t)
	for i := range 8 {
		update(t, s, adding(testProfile("1"), testSamples(10*i, 10*i+10)...))
	}
	return s
}

func TestUnsoundFilesAreRefusedAndLeftAlone(t *testing.T) {
	sound := testutil.Must(os.ReadFile(soundStore(t).path))
	for _, tt := range []struct {
		name string
		data []byte
		edit func(*bolt.Tx) error
		want error
	}{
		{name: "empty", want: ErrForeign},
		{name: "short text", data: []byte("n,c,h,w\n"), want: ErrForeign},
		{name: "long text", data: slices.Repeat([]byte("n,c,h,w\n"), 9999), want: ErrForeign},
		{name: "another program's", want: ErrForeign, edit: func(*bolt.Tx) error { return nil }},
		{name: "cut to one page", data: sound[:os.Getpagesize()], want: ErrDamaged},
		{name: "cut to three pages", data: sound[:3*os.Getpagesize()], want: ErrDamaged},
		{name: "cut by one byte", data: sound[:len(sound)-1], want: ErrDamaged},
		{name: "first header wiped", data: slices.Concat(make([]byte, 99), sound[99:]), want: ErrDamaged},
		{name: "newer", data: sound, want: ErrNewer, edit: func(tx *bolt.Tx) error {
			return tx.Bucket(metaBucket).Put(formatKey, []byte("2"))
		}},
		{name: "middle record lost", data: sound, want: ErrDamaged, edit: func(tx *bolt.Tx) error {
			return tx.Bucket(logBucket).Delete(position{seq: 3}.key())
		}},
		{name: "last record lost", data: sound, want: ErrDamaged, edit: func(tx *bolt.Tx) error {
			return tx.Bucket(logBucket).Delete(position{seq: 8}.key())
		}},
	} {
		t.Run(tt.name, func(t *testing.T) {
			s := newStore(t)
			writeFile(t, s.path, tt.data)
			if tt.edit != nil {
				editBolt(t, s.path, tt.edit)
			}
			before := testutil.Must(os.ReadFile(s.path))
			_, readErr := s.Snapshot()
			for _, err := range []error{readErr, s.Update(adding(testProfile("1"))), s.SaveServed(nil, nil, 1)} {
				if !errors.Is(err, tt.want) {
					t.Errorf("error is %v, want %v", err, tt.want)
				}
			}
			if !slices.Equal(before, testutil.Must(os.ReadFile(s.path))) {
				t.Error("the file was changed")
			}
		})
	}
}

// Much of a file is free pages and padding, where a flipped bit does no harm.
func TestDamageIsReportedOrHarmless(t *testing.T) {
	s := soundStore(t)
	sound, want := testutil.Must(os.ReadFile(s.path)), reread(s)
	r := rand.New(rand.NewPCG(1, 2))
	reported := 0
	for at := range sound {
		// A page starts with the structure that bbolt trusts, so look closer there.
		step := *damageStep
		if at%os.Getpagesize() < 64 {
			step = min(step, 4)
		}
		if r.IntN(step) != 0 {
			continue
		}
		data := slices.Clone(sound)
		data[at] ^= 1 << r.IntN(8)
		writeFile(t, s.path, data)
		s := New(s.path)
		err := s.SaveServed([]Served{{Shape: testShape(0)}}, nil, 1)
		switch {
		case err == nil && reread(s) != want:
			t.Fatalf("damage at byte %d changed the contents unnoticed", at)
		case err == nil:
		case !errors.Is(err, ErrDamaged) && !errors.Is(err, ErrForeign) && !errors.Is(err, ErrNewer):
			t.Fatalf("damage at byte %d: %v", at, err)
		case !slices.Equal(data, testutil.Must(os.ReadFile(s.path))):
			t.Fatalf("damage at byte %d: the file was changed, despite %v", at, err)
		default:
			reported++
		}
	}
	if reported == 0 {
		t.Error("no damage was ever reported")
	}
}

func TestAHeldLockIsGivenUpOn(t *testing.T) {
	s := soundStore(t)
	s.patience = 20 * time.Millisecond
	editBolt(t, s.path, func(*bolt.Tx) error {
		if _, err := s.Snapshot(); !errors.Is(err, ErrBusy) {
			t.Errorf("error is %v, want %v", err, ErrBusy)
		}
		return nil
	})
	if _, err := New(s.path).Snapshot(); err != nil {
		t.Errorf("once the lock is free: %v", err)
	}
}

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
	if got := testutil.Must(s.LoadServed()); !reflect.DeepEqual(got, []Served{{Scope: Scope{Profile: "p"}, Shape: testShape(5), Digest: 'b', Hits: 7}}) {
		t.Errorf("served decisions are %v", got)
	}
	update(t, s, adding(p.Profile, testSample(99, 1, 2)))
	if n := find(New(s.path), "p").Measured.Len(); n != p.Measured.Len()+1 {
		t.Errorf("after adding a shape there are %d", n)
	}
}
