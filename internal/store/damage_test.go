package store

import (
	"bytes"
	"encoding/binary"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"testing"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/testutil"
)

var flips = flag.Int("flips", 80, "flip `N` bits of a store in turn; 0 flips every bit of its structure")

// layeredStore has branch pages in both buckets, values that span pages, and free pages.
func layeredStore(t *testing.T) *Store {
	s := soundStore(t)
	update(t, s, adding(testProfile("1"), testSamples(100, 200)...))
	update(t, s, adding(testProfile("1"), testSample(200, 1, 2)))
	saveServed(t, s, someServed(0, 60), nil, 60)
	return s
}

// pagesOf returns where the pages of the given type start, or all that are in use.
func pagesOf(t *testing.T, s *Store, pageType string) (offsets []int) {
	db := testutil.Must(bolt.Open(s.path, 0, &bolt.Options{ReadOnly: true, PreLoadFreelist: true}))
	defer db.Close()
	err := db.View(func(tx *bolt.Tx) error {
		for id := 2; id < int(tx.Size())/os.Getpagesize(); id++ {
			if page := testutil.Must(tx.Page(id)); page.Type != "free" {
				if pageType == "" || page.Type == pageType {
					offsets = append(offsets, id*os.Getpagesize())
				}
				id += page.OverflowCount
			}
		}
		return nil
	})
	if err != nil || len(offsets) == 0 {
		t.Fatalf("found no %s pages (%v)", pageType, err)
	}
	return offsets
}

func pinningShape(i int) func(*Tx) error {
	return func(tx *Tx) error { return tx.Pin("p", testShape(i), "a") }
}

// writeAndReread changes both buckets of the file. Each write must either be
// refused and leave what could be read, or be there afterwards with all the rest.
func writeAndReread(path string) (refused bool, _ error) {
	s := New(path)
	before, readErr := s.Snapshot()
	_, _ = s.LoadServed() // may fail, but not crash
	for i, write := range []func() error{
		func() error { return s.SaveServed(someServed(70, 90), nil, 30) },
		func() error { return s.Update(pinningShape(1)) },
		func() error { return s.Update(adding(testProfile("1"), testSamples(300, 400)...)) },
		s.compact,
	} {
		err := write()
		if refused = err != nil; refused && !errors.Is(err, ErrDamaged) && !errors.Is(err, ErrForeign) && !errors.Is(err, ErrNewer) {
			return refused, fmt.Errorf("write %d fails with %w", i, err)
		} else if !refused && readErr != nil {
			return refused, fmt.Errorf("write %d is acknowledged after %w", i, readErr)
		} else if refused {
			break
		}
		before = s.state.snapshot()
	}
	if readErr != nil {
		return refused, nil
	}
	again := New(path)
	if after, err := again.Snapshot(); err != nil || dump(after) != dump(before) {
		return refused, errors.Join(errors.New("what was acknowledged cannot be read"), err)
	}
	if served, err := again.LoadServed(); !refused && (err != nil || len(served) < 20) {
		return refused, errors.Join(errors.New("the served decisions cannot be read"), err)
	}
	return refused, nil
}

func TestAFlippedBitIsRefusedOrHarmless(t *testing.T) {
	s := layeredStore(t)
	sound, want := testutil.Must(os.ReadFile(s.path)), reread(s)
	// A page starts with the structure that bbolt trusts, so most flips go there.
	var bits []int
	for _, page := range pagesOf(t, s, "") {
		for bit := range 8 * 160 {
			bits = append(bits, 8*page+bit)
		}
	}
	r := rand.New(rand.NewPCG(1, 2))
	for range len(bits) / 8 {
		bits = append(bits, 16*os.Getpagesize()+r.IntN(8*len(sound)-16*os.Getpagesize()))
	}
	r.Shuffle(len(bits), func(i, j int) { bits[i], bits[j] = bits[j], bits[i] })
	if *flips > 0 {
		bits = bits[:min(*flips, len(bits))]
	}
	refusals := map[bool]int{}
	for _, bit := range bits {
		data := slices.Clone(sound)
		data[bit/8] ^= 1 << (bit % 8)
		writeFile(t, s.path, data)
		if snap, err := New(s.path).Snapshot(); err == nil && dump(snap) != want {
			t.Errorf("bit %d of byte %d changes the contents unnoticed", bit%8, bit/8)
		}
		refused, err := writeAndReread(s.path)
		if refusals[refused]++; err != nil {
			t.Errorf("bit %d of byte %d: %v", bit%8, bit/8, err)
		}
	}
	if len(refusals) != 2 {
		t.Errorf("refusals: %v; want some flips that matter and some that do not", refusals)
	}
}

// The size of the fixture's meta bucket is too small, so a commit would cut off the format.
func TestAPinLeavesAStoreWithAFlippedBitReadable(t *testing.T) {
	s := copyOf(t, "testdata/flipped-bit.db")
	before := reread(s)
	shape := testutil.Must(conv.Parse("1,77,9,9,8,3,3,1,1,1,1,1"))
	if err := s.Update(func(tx *Tx) error { return tx.Pin("p", shape, "direct") }); !errors.Is(err, ErrDamaged) {
		t.Errorf("error is %v, want %v", err, ErrDamaged)
	}
	if reread(s) != before {
		t.Error("the contents have changed")
	}
}

func TestOneBadMetaPageCostsNothing(t *testing.T) {
	s := soundStore(t)
	update(t, s, pinningShape(0))
	sound, want := testutil.Must(os.ReadFile(s.path)), reread(s)
	for page := range 2 {
		for _, at := range []int{0, 8, 12, 16, 20, 24, 32, 48, 64, 79} { // a byte of each kind of field
			data := slices.Clone(sound)
			data[page*os.Getpagesize()+at] ^= 0xff
			writeFile(t, s.path, data)
			if got := reread(s); got != want || !HasMagic(data) {
				t.Errorf("byte %d of page %d leaves %s", at, page, got)
			}
			if refused, err := writeAndReread(s.path); refused || err != nil {
				t.Errorf("byte %d of page %d: refused is %t (%v)", at, page, refused, err)
			}
		}
	}
}

func TestNoDamagedPageSilentlyUndoesTheLastWrite(t *testing.T) {
	created, migrated, pinned, compacted, saved := newStore(t), copyOf(t, "testdata/v1.db"), soundStore(t), soundStore(t), soundStore(t)
	update(t, created, adding(testProfile("1"), testSamples(0, 30)...))
	update(t, migrated, pinningShape(77))
	update(t, pinned, pinningShape(0))
	update(t, compacted, pinningShape(0))
	if err := compacted.compact(); err != nil {
		t.Fatal(err)
	}
	saveServed(t, saved, someServed(0, 20), nil, 20)
	r, size := rand.New(rand.NewPCG(5, 6)), os.Getpagesize()
	for i, s := range []*Store{created, migrated, pinned, compacted, saved} {
		sound, want, wantServed := testutil.Must(os.ReadFile(s.path)), reread(s), testutil.Must(s.LoadServed())
		for page := range len(sound) / size {
			for fault, spoil := range []func(page []byte){
				func(page []byte) { clear(page) },
				func(page []byte) { page[headerBytes+r.IntN(64)] ^= 1 << r.IntN(8) }, // all that a meta page holds
				func(page []byte) { page[r.IntN(size)] ^= 1 << r.IntN(8) },
			} {
				data := slices.Clone(sound)
				spoil(data[page*size:][:size])
				writeFile(t, s.path, data)
				reader := New(s.path)
				snap, err := reader.Snapshot()
				served, servedErr := reader.LoadServed()
				// A decision that fails its checksum is left out, and is decided again.
				whole := err == nil && dump(snap) == want && (servedErr != nil || len(served) >= len(wantServed)-1)
				if page < 2 && (!whole || len(served) < len(wantServed)) || err == nil && !whole {
					t.Errorf("store %d, page %d, fault %d: the last write is lost (%v)", i, page, fault, err)
				}
			}
		}
	}
}

func TestALogFromBeforeACompactionIsNotTakenForTheLatest(t *testing.T) {
	s := newStore(t)
	logHeader := func() (header []byte) {
		_ = s.read(logBucket, func(tx *bolt.Tx) error {
			header = binary.NativeEndian.AppendUint64([]byte("log"), uint64(tx.Bucket(logBucket).Root()))
			return nil
		})
		return header
	}
	update(t, s, adding(testProfile("1"), testSamples(0, 100)...))
	old := logHeader()
	update(t, s, func(tx *Tx) error { return errors.Join(pinningShape(0)(tx), tx.rewriteLog()) }) // one record again
	writeFile(t, s.path, bytes.ReplaceAll(testutil.Must(os.ReadFile(s.path)), logHeader(), old))
	if _, err := New(s.path).Snapshot(); !errors.Is(err, ErrDamaged) {
		t.Errorf("error is %v, want %v", err, ErrDamaged)
	}
}

func TestABranchThatLeadsAstrayHangsNothing(t *testing.T) {
	s := layeredStore(t)
	sound := testutil.Must(os.ReadFile(s.path))
	for _, page := range pagesOf(t, s, "branch") {
		lastChild := page + 8 + 16*int(binary.NativeEndian.Uint16(sound[page+10:]))
		for _, to := range []int{page / os.Getpagesize(), 0} { // itself, and a meta page
			data := slices.Clone(sound)
			binary.NativeEndian.PutUint64(data[lastChild:], uint64(to))
			writeFile(t, s.path, data)
			s := New(s.path)
			_, readErr := s.Snapshot()
			_, servedErr := s.LoadServed()
			for _, err := range []error{errors.Join(readErr, servedErr), s.Update(pinningShape(0))} {
				if !errors.Is(err, ErrDamaged) {
					t.Errorf("leading to page %d: error is %v, want %v", to, err, ErrDamaged)
				}
			}
		}
	}
}

// A branch key that is too low, yet in order, passes bbolt's own check. A commit would
// add a second entry for the child instead of replacing the first.
func TestDamageThatACommitWouldSpreadIsRefused(t *testing.T) {
	s := soundStore(t)
	served := someServed(0, 60)
	saveServed(t, s, served, nil, 60)
	data, want := testutil.Must(os.ReadFile(s.path)), reread(s)
	for _, page := range pagesOf(t, s, "branch") {
		if at := bytes.Index(data[page:page+os.Getpagesize()], servedKey(served[0].ID)); at >= 0 {
			copy(data[page+at:], servedKey(served[0].ID-1))
		}
	}
	writeFile(t, s.path, data)
	s = New(s.path)
	for _, err := range []error{s.SaveServed(nil, []uint64{served[1].ID}, 60), s.Update(pinningShape(0))} {
		if !errors.Is(err, ErrDamaged) {
			t.Errorf("error is %v, want %v", err, ErrDamaged)
		}
	}
	if checkServed(t, s, served...); reread(s) != want {
		t.Errorf("the store holds %s", reread(s))
	}
	if !bytes.Equal(testutil.Must(os.ReadFile(s.path)), data) {
		t.Error("the file was written to")
	}
	rescued := newStore(t)
	if update(t, rescued, merging("", s)); reread(rescued) != want {
		t.Errorf("importing it gives %s", reread(rescued))
	}
}

func TestAWriterNoticesDamageToWhatItHasAlreadyRead(t *testing.T) {
	s := soundStore(t)
	data := testutil.Must(os.ReadFile(s.path))
	first := []byte(encodeShape(testShape(0)))
	writeFile(t, s.path, bytes.ReplaceAll(data, first, make([]byte, len(first))))
	if err := os.Chtimes(s.path, epoch, epoch.Add(time.Hour)); err != nil { // the file system's clock may be coarse
		t.Fatal(err)
	}
	if err := s.Update(pinningShape(0)); !errors.Is(err, ErrDamaged) {
		t.Errorf("error is %v, want %v", err, ErrDamaged)
	}
}
