package store

import (
	"errors"
	"math/rand/v2"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/convtune/convtune/internal/decide/snapshot"
	"github.com/convtune/convtune/internal/testutil"
	"github.com/convtune/convtune/profile"
)

func merging(into string, sources ...*Store) func(*Tx) error {
	var contents []Contents
	for _, source := range sources {
		contents = append(contents, testutil.Must(ReadAll(source.path)))
	}
	return func(tx *Tx) error {
		for _, c := range contents {
			if _, err := tx.Merge(c, into); err != nil {
				return err
			}
		}
		return nil
	}
}

// randomStore overlaps its like in shapes, times of measuring, versions and pins.
func randomStore(t *testing.T, r *rand.Rand) *Store {
	s := newStore(t)
	update(t, s, func(tx *Tx) (err error) {
		for range 12 {
			p := testProfile([]string{"1", "2", "3"}[r.IntN(3)])
			p.Name, p.Settings.Threads = "", 1+r.IntN(2)
			p = testutil.Must(tx.Ensure(p)).Profile
			sample := testSample(r.IntN(4), float64(1+r.IntN(9)), float64(1+r.IntN(9)))
			sample.Measurements = sample.Measurements[r.IntN(2):]
			sample.At, sample.HeldOut = epoch.Add(time.Duration(r.IntN(3))), r.IntN(4) == 0
			sample.Default = []string{"", "a", "b"}[r.IntN(3)]
			err = errors.Join(err, tx.Add(p.Name, sample), tx.Pin(p.Name, sample.Shape, []string{"a", "b"}[r.IntN(2)]))
			if r.IntN(3) == 0 {
				err = errors.Join(err, tx.Unpin(p.Name, sample.Shape))
			}
		}
		return err
	})
	return s
}

func TestMergingIgnoresOrderAndRepetition(t *testing.T) {
	for seed := range uint64(10) {
		r := rand.New(rand.NewPCG(seed, 0))
		a, b, c := randomStore(t, r), randomStore(t, r), randomStore(t, r)
		forward, backward := newStore(t), newStore(t)
		update(t, forward, merging("", a, b, c))
		update(t, backward, merging("", c, b))
		if err := backward.compact(); err != nil {
			t.Fatal(err)
		}
		update(t, backward, merging("", a, c))
		update(t, b, merging("", c, b, a))
		if want := reread(forward); reread(backward) != want || reread(b) != want {
			t.Fatalf("seed %d: the merges differ:\n%s\n%s\n%s", seed, want, reread(backward), reread(b))
		}
		file := testutil.Must(os.ReadFile(forward.path))
		update(t, forward, merging("", a, c))
		if !slices.Equal(file, testutil.Must(os.ReadFile(forward.path))) {
			t.Errorf("seed %d: merging again wrote to the file", seed)
		}
	}
}

func TestMergingKeepsUnlikeTimesApart(t *testing.T) {
	otherMachine, otherSettings := testProfile("1"), testProfile("1")
	otherMachine.Machine.L2, otherSettings.Settings.IncludeSetup = 1<<20, true
	var sources []*Store
	for i, p := range []profile.Profile{testProfile("1"), testProfile("2"), otherMachine, otherSettings} {
		sources = append(sources, newStore(t))
		update(t, sources[i], adding(p, testSample(i, 1, 2)))
	}
	s := newStore(t)
	if err := s.Update(merging("one", sources...)); !errors.Is(err, snapshot.ErrMismatch) {
		t.Errorf("merging them all into one profile: %v", err)
	}
	update(t, s, merging("", slices.Concat(sources, sources)...))
	var shapes []int
	for _, p := range testutil.Must(s.Snapshot()).Profiles {
		shapes = append(shapes, p.Measured.Len())
	}
	if !slices.Equal(shapes, []int{2, 1, 1}) {
		t.Errorf("the profiles have %v shapes: %s", shapes, reread(s))
	}
	if old, _ := find(s, "p").Measured.Get(testShape(0)); len(old.Measurements) != 1 || len(old.Stale) != 1 {
		t.Errorf("the time of the older version still counts: %v", old)
	}
}
