package store

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/convtune/convtune/internal/testutil"
	bolt "go.etcd.io/bbolt"
)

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
		{name: "both meta pages wiped", data: slices.Concat(make([]byte, 2*os.Getpagesize()), sound[2*os.Getpagesize():]), want: ErrForeign},
		{name: "newer", data: sound, want: ErrNewer, edit: func(tx *bolt.Tx) error {
			return tx.Bucket(metaBucket).Put(formatKey, []byte("3"))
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

func TestAHeldLockIsGivenUpOn(t *testing.T) {
	s := soundStore(t)
	s.lockTimeout = 20 * time.Millisecond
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

func TestHurryEndsEveryWaitForTheLock(t *testing.T) {
	s := soundStore(t)
	s.lockTimeout = time.Hour
	editBolt(t, s.path, func(*bolt.Tx) error {
		time.AfterFunc(20*time.Millisecond, s.stopWaiting)
		_, readErr := s.Snapshot()
		for _, err := range []error{readErr, s.Update(adding(testProfile("2"))), s.SaveServed(nil, nil, 1)} {
			if !errors.Is(err, ErrBusy) {
				t.Errorf("error is %v, want %v", err, ErrBusy)
			}
		}
		return nil
	})
	update(t, s, adding(testProfile("2"))) // a free lock needs no wait
}

func TestAKilledCreatorsTempFileIsRemoved(t *testing.T) {
	s := newStore(t)
	abandoned, usersOwn := namedTempFile(s.path).path, s.path+".old.tmp"
	for _, when := range []string{"creating", "adding to"} {
		if err := errors.Join(os.WriteFile(abandoned, nil, 0o600), os.WriteFile(usersOwn, nil, 0o600)); err != nil {
			t.Fatal(err)
		}
		update(t, New(s.path), adding(testProfile("1")))
		if left := testutil.Must(filepath.Glob(s.path + "*.tmp")); !slices.Equal(left, []string{usersOwn}) {
			t.Errorf("%s the store left %q", when, left)
		}
	}
}

func TestANamedTempFileThatLosesTheRaceSaysSo(t *testing.T) {
	s := newStore(t)
	winner, loser := namedTempFile(s.path), namedTempFile(s.path)
	if err := errors.Join(os.WriteFile(winner.path, []byte("won"), 0o600), os.WriteFile(loser.path, nil, 0o600), s.install(winner)); err != nil {
		t.Fatal(err)
	}
	s.removeTempFiles()
	if err := s.install(loser); !errors.Is(err, os.ErrExist) || string(testutil.Must(os.ReadFile(s.path))) != "won" {
		t.Errorf("error is %v", err)
	}
}
