package store

import (
	"bytes"
	"encoding/binary"
	"errors"
	"os"
	"slices"
	"testing"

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
