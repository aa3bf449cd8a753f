package store

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	bolt "go.etcd.io/bbolt"

	"github.com/convtune/convtune/internal/testutil"
)

// inlineStore has all its buckets inline. It returns the file's bytes, and where
// each bucket's entry of the root page starts in them.
func inlineStore(t *testing.T) (s *Store, data []byte, entries map[string]int) {
	s = newStore(t)
	update(t, s, adding(testProfile("1")))
	saveServed(t, s, someServed(0, 1), nil, 1)
	root := pagesOf(t, s, "leaf")[0]
	return s, testutil.Must(os.ReadFile(s.path)), map[string]int{"convtune": root + 16, "log": root + 32, "served": root + 48}
}

func TestABucketThatOverrunsItsSizeIsRefused(t *testing.T) {
	s, sound, entries := inlineStore(t)
	want := reread(s)
	field := func(at int) int { return int(binary.NativeEndian.Uint32(sound[at:])) }
	for bucket, entry := range entries {
		page := entry + field(entry+4) + len(bucket) + 16
		for fault, spoil := range map[string]func(data []byte){
			"a byte short":      func(data []byte) { binary.NativeEndian.PutUint32(data[entry+12:], uint32(field(entry+12)-1)) },
			"only its headers":  func(data []byte) { binary.NativeEndian.PutUint32(data[entry+12:], 32) },
			"too many entries":  func(data []byte) { binary.NativeEndian.PutUint16(data[page+10:], 200) },
			"too long an entry": func(data []byte) { binary.NativeEndian.PutUint32(data[page+28:], uint32(field(page+28)+1)) },
		} {
			data := slices.Clone(sound)
			spoil(data)
			writeFile(t, s.path, data)
			refusals := []error{New(s.path).Update(pinningShape(0))}
			switch bucket {
			case "log":
				_, err := New(s.path).Snapshot()
				refusals = append(refusals, err)
			case "served":
				_, err := New(s.path).LoadServed()
				refusals = append(refusals, err)
				if got := reread(s); got != want {
					t.Errorf("%s, %s: the log gives %s", bucket, fault, got)
				}
			}
			for _, err := range refusals {
				if !errors.Is(err, ErrDamaged) {
					t.Errorf("%s, %s: error is %v, want %v", bucket, fault, err, ErrDamaged)
				}
			}
			if !bytes.Equal(testutil.Must(os.ReadFile(s.path)), data) {
				t.Errorf("%s, %s: the file was written to", bucket, fault)
			}
		}
	}
}

func TestTooLargeASizeOfABucketLosesNothing(t *testing.T) {
	s, sound, entries := inlineStore(t)
	want := reread(s)
	for bucket, entry := range entries {
		for _, extra := range []uint32{4, 32, 4096} {
			data := slices.Clone(sound)
			size := data[entry+12:]
			binary.NativeEndian.PutUint32(size, binary.NativeEndian.Uint32(size)+extra)
			writeFile(t, s.path, data)
			if got := reread(s); got != want {
				t.Errorf("%s, %d bytes more: the log gives %s", bucket, extra, got)
			}
			if _, err := writeAndReread(s.path); err != nil {
				t.Errorf("%s, %d bytes more: %v", bucket, extra, err)
			}
		}
	}
}

// The strict check asks more of a file than bbolt's own, so it must be shown to pass whatever bbolt writes.
func TestEveryTreeThatBboltBuildsPasses(t *testing.T) {
	s, r := soundStore(t), rand.New(rand.NewPCG(7, 8))
	db := testutil.Must(bolt.Open(s.path, 0, &bolt.Options{NoSync: true}))
	defer db.Close()
	for round := range 200 {
		err := db.Update(func(tx *bolt.Tx) (err error) {
			bucket, first, remove := tx.Bucket(servedBucket), r.IntN(300), r.IntN(2) == 0
			bucket.FillPercent = []float64{0.5, 1}[r.IntN(2)]
			for id := first - r.IntN(400); id < first; id += 1 + r.IntN(1+round%3) {
				key := append(servedKey(uint64(max(id, 0))), make([]byte, 300)...) // long keys make a deep tree
				if remove {
					err = errors.Join(err, bucket.Delete(key))
				} else {
					err = errors.Join(err, bucket.Put(key, make([]byte, r.IntN(1<<r.IntN(14)))))
				}
			}
			return err
		})
		if err = errors.Join(err, db.View(func(tx *bolt.Tx) error { return checkPages(tx, tx.Size(), nil) })); err != nil {
			t.Fatalf("round %d: %v", round, err)
		}
	}
}

func TestDamageBesideTheLogStopsOnlyWrites(t *testing.T) {
	s := layeredStore(t)
	sound, want := testutil.Must(os.ReadFile(s.path)), reread(s)
	freelist, leaf := pagesOf(t, s, "freelist")[0], pagesOf(t, s, "leaf")[0]
	var served int
	_ = s.read(servedBucket, func(tx *bolt.Tx) error {
		served = int(tx.Bucket(servedBucket).Root()) * os.Getpagesize()
		return nil
	})
	order := binary.NativeEndian
	for fault, spoil := range map[string]func(data []byte){
		"no freelist":                func(data []byte) { clear(data[freelist:][:headerBytes]) },
		"a free page left out":       func(data []byte) { order.PutUint16(data[freelist+10:], order.Uint16(data[freelist+10:])-1) },
		"a used page listed as free": func(data []byte) { order.PutUint64(data[freelist+16:], uint64(leaf/os.Getpagesize())) },
		"a free page beyond the end": func(data []byte) { order.PutUint64(data[freelist+16:], 1<<40) },
		"a huge count of free pages": func(data []byte) {
			order.PutUint16(data[freelist+10:], 0xFFFF)
			order.PutUint64(data[freelist+16:], 1<<40)
		},
		"a huge overflow":           func(data []byte) { order.PutUint32(data[leaf+12:], 1<<32-1) },
		"a cycle of served pages":   func(data []byte) { copy(data[served+24:], data[served:][:8]) },
		"a branch without children": func(data []byte) { order.PutUint16(data[served+10:], 0) },
	} {
		data := slices.Clone(sound)
		spoil(data)
		writeFile(t, s.path, data)
		if err := New(s.path).Update(pinningShape(0)); !errors.Is(err, ErrDamaged) || !bytes.Equal(testutil.Must(os.ReadFile(s.path)), data) {
			t.Errorf("%s: a write gives %v, or changes the file", fault, err)
		}
		if got := reread(s); got != want {
			t.Errorf("%s: the log gives %s", fault, got)
		}
	}
}
