package store

import (
	"encoding/binary"
	"io"

	bolt "go.etcd.io/bbolt"
)

// bbolt keeps a small bucket inline: as a leaf page within a value of the root page.
// It reads an unaligned value from a copy, and follows the bucket's entries past the
// copy's end. What lies there may pass a checksum, or crash the garbage collector.
// So this file reads the root page itself.

const (
	headerBytes = 16 // of a page, of an entry, and of a bucket
	leafFlags   = 2
)

// checkInline refuses any of the named buckets that is inline and overruns its value.
func checkInline(tx *bolt.Tx, file io.ReaderAt, names [][]byte) error {
	root := make([]byte, tx.DB().Info().PageSize) // a store's few buckets always fit
	if _, err := file.ReadAt(root, int64(tx.Cursor().Bucket().Root())*int64(len(root))); err != nil {
		return damaged("its root page cannot be read (%v)", err)
	}
	buckets, _ := leafEntries(root) // other damage there is bbolt's to find
	for _, name := range names {
		if value, ok := buckets[string(name)]; ok && overruns(value) {
			return damaged("bucket %q overruns its size", name)
		}
	}
	return nil
}

func overruns(bucket []byte) bool {
	if len(bucket) < headerBytes {
		return true
	}
	if rootPage := binary.NativeEndian.Uint64(bucket); rootPage != 0 {
		return false
	}
	_, whole := leafEntries(bucket[headerBytes:])
	return !whole
}

// leafEntries returns the values of a leaf page by key, cut off at the page's end.
// The page is whole if it is a leaf and nothing was cut.
func leafEntries(page []byte) (values map[string][]byte, whole bool) {
	if len(page) < headerBytes || binary.NativeEndian.Uint16(page[8:]) != leafFlags {
		return nil, false
	}
	size, count := uint64(len(page)), uint64(binary.NativeEndian.Uint16(page[10:]))
	if headerBytes*(1+count) > size {
		return nil, false
	}
	values, whole = map[string][]byte{}, true
	for i := range count {
		entry := headerBytes * (1 + i)
		field := func(at uint64) uint64 { return uint64(binary.NativeEndian.Uint32(page[entry+at:])) }
		key := entry + field(4)
		value := key + field(8)
		end := value + field(12)
		values[string(page[min(key, size):min(value, size)])] = page[min(value, size):min(end, size)]
		whole = whole && end <= size
	}
	return values, whole
}
