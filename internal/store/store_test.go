package store

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/decide/operator"
	"github.com/convtune/convtune/internal/decide/snapshot"
	"github.com/convtune/convtune/internal/testutil"
	"github.com/convtune/convtune/model"
	"github.com/convtune/convtune/profile"
)

var epoch = time.Date(2025, 1, 2, 3, 4, 5, 6, time.UTC)

func newStore(t testing.TB) *Store { return New(filepath.Join(t.TempDir(), "test.db")) }

func update(t testing.TB, s *Store, change func(*Tx) error) {
	t.Helper()
	if err := s.Update(change); err != nil {
		t.Fatal(err)
	}
}

// testProfile has backend a at version 1, and backend b at the given version.
func testProfile(version string) profile.Profile {
	return profile.Profile{
		Name:     "p",
		Machine:  profile.Machine{CPU: "AMD EPYC Processor", Arch: "amd64"},
		Settings: profile.Settings{Threads: 1, DType: profile.Float32},
		Backends: []profile.Backend{{Name: "a", Version: "1"}, {Name: "b", Version: version, Rule: testutil.Must(conv.ParseRule("kh==3"))}},
	}
}

func testShape(i int) conv.Shape {
	return testutil.Must(conv.Shape{C: 1 + i%1000, H: 8 + i/1000, W: 8, M: 4, KH: 3, KW: 3}.Normalize())
}

func testSample(i int, a, b float64) profile.Sample {
	return profile.Sample{Shape: testShape(i), Measurements: []profile.Measurement{
		{Backend: "a", Status: profile.OK, TimeUS: a}, {Backend: "b", Status: profile.OK, TimeUS: b},
	}}
}

func testSamples(from, to int) (samples []profile.Sample) {
	for i := from; i < to; i++ {
		samples = append(samples, testSample(i, float64(i+1), 0.1))
	}
	return samples
}

func testModel() *model.Model {
	p := testProfile("1")
	return testutil.Must(model.New(model.Spec{
		Info:  model.Info{Machine: p.Machine, Settings: p.Settings, Backends: p.Backends, MaxLeaves: 8},
		Nodes: []model.Node{{Ranking: []string{"b", "a"}}},
	}))
}

func adding(p profile.Profile, samples ...profile.Sample) func(*Tx) error {
	return func(tx *Tx) error {
		p, err := tx.Ensure(p)
		if err != nil {
			return err
		}
		return tx.Add(p.Name, samples...)
	}
}

func find(s *Store, name string) *snapshot.Profile {
	return testutil.Must(testutil.Must(s.Snapshot()).Find(name))
}

// dump spells out all that a snapshot shows.
func dump(snap *snapshot.Snapshot) string {
	var text strings.Builder
	for _, p := range snap.Profiles {
		if p.Model != nil {
			fmt.Fprintln(&text, "model", p.Model.Version())
		}
		for ; p != nil; p = p.Previous {
			fmt.Fprintln(&text, p.Profile, p.Dropped, p.Measured.Len(), p.PinList(), p.Samples())
		}
	}
	return text.String()
}

func reread(s *Store) string { return dump(testutil.Must(New(s.path).Snapshot())) }

func fullSample() profile.Sample {
	return profile.Sample{
		Shape:   testutil.Must(conv.Parse("n=2,c=6,h=9,w=11,m=4,kh=3,kw=2,sh=2,sw=3,ph=1,pw=2,g=2,dh=2,pb=5,opw=1,transposed=1")),
		Default: "a", Network: "réseau", Count: 3, HeldOut: true, At: epoch,
		Measurements: []profile.Measurement{
			{Backend: "a", Version: "1", Status: profile.OK, TimeUS: 1.1, SpreadUS: 0.2, SetupUS: 30, Runs: 9, ScratchBytes: 1 << 33, Error: 1e-7},
			{Backend: "b", Version: "1", Status: profile.Crashed, Note: "signal 11"},
		},
	}
}

func TestSamplesComeBackWhole(t *testing.T) {
	s := newStore(t)
	update(t, s, adding(testProfile("1"), fullSample()))
	if got := find(New(s.path), "p").Samples(); !reflect.DeepEqual(got, []profile.Sample{fullSample()}) {
		t.Errorf("read %+v, want %+v", got, fullSample())
	}
}

func TestOnlyAChangeCreatesTheFile(t *testing.T) {
	s := newStore(t)
	if len(testutil.Must(s.Snapshot()).Profiles) != 0 || len(testutil.Must(s.LoadServed())) != 0 {
		t.Error("a missing store is not empty")
	}
	update(t, s, func(*Tx) error { return nil })
	if err := s.Update(adding(testProfile("1"), testSample(0, -1, 1))); err == nil {
		t.Error("a negative time was accepted")
	}
	if _, err := ReadAll(s.path); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("ReadAll: %v", err)
	}
	if files := testutil.Must(os.ReadDir(filepath.Dir(s.path))); len(files) > 0 {
		t.Errorf("found %v", files)
	}
}

func TestAFailedBatchChangesNothing(t *testing.T) {
	s := newStore(t)
	update(t, s, adding(testProfile("1"), testSamples(0, 3)...))
	before, file := reread(s), testutil.Must(os.ReadFile(s.path))
	otherSettings, badName := testProfile("1"), testProfile("1")
	otherSettings.Settings.Threads, badName.Name = 2, "p@previous"
	for want, fail := range map[string]func(*Tx) error{
		"NaN":                adding(testProfile("1"), testSample(0, math.NaN(), 1)),
		"invalid shape":      adding(testProfile("1"), profile.Sample{}),
		"threads=2":          adding(otherSettings),
		"letters, digits":    adding(badName),
		"needs backends":     adding(profile.Profile{}),
		"no such profile":    func(tx *Tx) error { return tx.Remove("q") },
		`no backend "c"`:     func(tx *Tx) error { return tx.Pin("p", testShape(0), "c") },
		"b does not support": func(tx *Tx) error { return tx.Pin("p", testutil.Must(conv.Parse("c=1,h=1,w=1,m=1,k=1")), "b") },
		"internal error":     func(*Tx) error { panic("a bug") },
		"has no pin":         func(tx *Tx) error { return tx.Unpin("p", testShape(9)) },
	} {
		err := s.Update(func(tx *Tx) error {
			return errors.Join(tx.Add("p", testSamples(2, 9)...), tx.Pin("p", testShape(1), "a"), fail(tx))
		})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("error is %v, want %q", err, want)
		}
		if dump(testutil.Must(s.Snapshot())) != before || !slices.Equal(file, testutil.Must(os.ReadFile(s.path))) {
			t.Fatalf("%s: the store changed", want)
		}
	}
}

func TestSnapshotsFollowOthersAndStayAsTheyWere(t *testing.T) {
	writer := newStore(t)
	reader := New(writer.path)
	var snapshots []*snapshot.Snapshot
	var dumps []string
	for i := range 40 {
		update(t, writer, adding(testProfile("1"), testSample(i, 1, 2), testSample(i/2, float64(i+1), 3)))
		snap := testutil.Must(reader.Snapshot())
		if snap != testutil.Must(reader.Snapshot()) {
			t.Fatal("an unchanged store gave a new snapshot")
		}
		if p := snap.Profiles[0]; p.Measured.Len() != i+1 || len(p.Samples()) != i+1 || dump(snap) != reread(writer) {
			t.Fatalf("after batch %d the reader has %s", i, dump(snap))
		}
		snapshots, dumps = append(snapshots, snap), append(dumps, dump(snap))
	}
	for i, snap := range snapshots {
		if dump(snap) != dumps[i] {
			t.Errorf("snapshot %d changed", i)
		}
	}
}

func TestAReaderNoticesAReplacedFile(t *testing.T) {
	s, other := newStore(t), newStore(t)
	update(t, s, adding(testProfile("1"), testSample(0, 1, 2)))
	update(t, other, adding(testProfile("1"), testSample(1, 1, 2)))
	want := reread(other)
	if err := os.Rename(other.path, s.path); err != nil {
		t.Fatal(err)
	}
	if got := dump(testutil.Must(s.Snapshot())); got != want {
		t.Errorf("read %s, want %s", got, want)
	}
}

func TestAStoreThatVanishesIsNotStartedAnew(t *testing.T) {
	s := soundStore(t)
	want, away := reread(s), s.path+".moved"
	if err := os.Rename(s.path, away); err != nil {
		t.Fatal(err)
	}
	for range 2 {
		_, readErr := s.Snapshot()
		for _, err := range []error{readErr, s.Update(adding(testProfile("1"))), s.SaveServed(nil, nil, 1)} {
			if !errors.Is(err, ErrGone) {
				t.Errorf("error is %v, want %v", err, ErrGone)
			}
		}
		if err := New(s.path).SaveServed(nil, nil, 1); err != nil { // as a second server would
			t.Fatal(err)
		}
	}
	if err := os.Rename(away, s.path); err != nil || dump(testutil.Must(s.Snapshot())) != want {
		t.Errorf("the store is not read once it is back (%v)", err)
	}
}

func TestAnUpgradeOutdatesOneBackend(t *testing.T) {
	s := newStore(t)
	update(t, s, adding(testProfile("1"), testSample(0, 5, 7), testSample(1, 5, 7)))
	if _, err := testutil.Must(s.Snapshot()).Find("p@previous"); !errors.Is(err, snapshot.ErrNoProfile) {
		t.Errorf("before any upgrade: %v", err)
	}
	update(t, s, adding(testProfile("2"), testSample(1, 5, 11)))
	update(t, s, adding(testProfile("2")))
	if err := s.compact(); err != nil {
		t.Fatal(err)
	}
	times := func(p *snapshot.Profile) (us []float64) {
		for _, sample := range p.Samples() {
			for _, m := range sample.Measurements {
				us = append(us, m.TimeUS)
			}
		}
		return us
	}
	s = New(s.path)
	if got := times(find(s, "p")); !slices.Equal(got, []float64{5, 5, 11}) {
		t.Errorf("current times are %v", got)
	}
	if got := times(find(s, "p@previous")); !slices.Equal(got, []float64{5, 7, 5, 7}) {
		t.Errorf("previous times are %v", got)
	}
	if stale := find(s, "p").StaleSamples(); len(stale) != 1 || stale[0].Shape != testShape(0) || stale[0].Stale[0].Backend != "b" {
		t.Errorf("stale samples are %v", stale)
	}
}

func TestRacingWritersShareOneProfile(t *testing.T) {
	const writers, batches = 4, 10
	s := newStore(t)
	unnamed := testProfile("1")
	unnamed.Name = ""
	var group sync.WaitGroup
	for w := range writers {
		group.Go(func() {
			own := New(s.path)
			for b := range batches {
				if err := own.Update(adding(unnamed, testSample(w*batches+b, 1, 2))); err != nil {
					t.Error(err)
				}
				if err := own.compact(); err != nil && !errors.Is(err, errLogReplaced) {
					t.Error(err)
				}
			}
		})
	}
	group.Wait()
	if profiles := testutil.Must(s.Snapshot()).Profiles; len(profiles) != 1 || len(profiles[0].Samples()) != writers*batches {
		t.Errorf("the store holds %s", reread(s))
	}
}

func TestTheFileLevelsOff(t *testing.T) {
	const rounds, batchBytes = 60, 300 << 10
	s := newStore(t)
	reader := New(s.path)
	update(t, s, func(tx *Tx) error {
		return errors.Join(adding(testProfile("1"))(tx), tx.SetModel("p", testModel(), nil), tx.Pin("p", testShape(0), "b"))
	})
	note := strings.Repeat("x", batchBytes)
	for i := range rounds {
		sample := testSample(0, float64(i+1), 1)
		sample.Measurements[0].Note = note
		update(t, s, adding(testProfile("1"), sample))
		if err := s.SaveServed([]Served{{Encoded: operator.Encode(testShape(i)), Source: note}}, nil, 1); err != nil {
			t.Fatal(err)
		}
		p := find(reader, "p")
		if us := p.Samples()[0].Measurements[0].TimeUS; us != float64(i+1) || p.Model == nil || len(p.Pins) != 1 {
			t.Fatalf("round %d: time %v, model %v, pins %v", i, us, p.Model != nil, p.Pins)
		}
	}
	if size := testutil.Must(os.Stat(s.path)).Size(); size > rounds*batchBytes/2 {
		t.Errorf("the file has grown to %d bytes", size)
	}
}

func TestALogOfManyChunksIsReadWhole(t *testing.T) {
	s := newStore(t)
	samples := testSamples(0, 20)
	for _, sample := range samples {
		sample.Measurements[0].Note = strings.Repeat("x", chunkBytes/8)
	}
	update(t, s, adding(testProfile("1"), samples...))
	if n := find(New(s.path), "p").Measured.Len(); n != len(samples) {
		t.Errorf("read %d of %d samples", n, len(samples))
	}
}

func TestARemovedProfileTakesAllWithIt(t *testing.T) {
	s := newStore(t)
	update(t, s, func(tx *Tx) error {
		return errors.Join(adding(testProfile("1"), testSample(0, 1, 2))(tx), tx.SetModel("p", testModel(), nil), tx.Pin("p", testShape(0), "b"))
	})
	update(t, s, func(tx *Tx) error { return tx.Remove("p") })
	update(t, s, adding(testProfile("2")))
	if p := find(New(s.path), "p"); p.Measured.Len() > 0 || p.Model != nil || len(p.Pins) > 0 || p.Previous != nil {
		t.Errorf("the new profile inherits: %s", reread(s))
	}
}
