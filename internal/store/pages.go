package store

import (
	"bytes"
	"encoding/binary"
	"hash/fnv"
	"slices"
	"unsafe"

	bolt "go.etcd.io/bbolt"
)

// bbolt trusts its file: on a cycle of pages or a wild size it recurses or allocates
// without end, which nothing can recover from. So the pages are checked first. Their
// layout is that of bbolt's internal/common, in the machine's byte order:
//
//	page            id u64 (0 if inline), flags u16, count u16, overflow u32, then the elements
//	branch element  offset of the key u32, key size u32, child page u64
//	leaf element    flags u32, offset of the key u32, key size u32, value size u32
//	bucket          root page u64, sequence u64, then an inline leaf if the root is 0
const (
	headerBytes = 16 // the size of each of the four

	branchPage, leafPage, freelistPage = 0x01, 0x02, 0x10
	bucketElement                      = 0x01

	metaFreelist, metaTxID, metaChecksum = 48, 64, 72 // offsets in a meta page

	maxDepth = 64 // beyond any B+tree that fits a file
)

func u16(b []byte) uint64 { return uint64(binary.NativeEndian.Uint16(b)) }
func u32(b []byte) uint64 { return uint64(binary.NativeEndian.Uint32(b)) }
func u64(b []byte) uint64 { return binary.NativeEndian.Uint64(b) }

// pageWalk visits each page at most once.
type pageWalk struct {
	file     []byte
	pageSize uint64
	seen     []bool // by page
	reading  []byte // the bucket that is checked, unless strict
	strict   bool
}

// checkPages returns nil if bbolt can safely read the format and the named bucket.
// It overlooks what it can, so that a damaged store can still be imported. With a
// nil name the check is strict, for a write: the file is laid out exactly as
// bbolt leaves it, and each page is either in use or free.
func checkPages(tx *bolt.Tx, fileSize int64, bucket []byte) error {
	mapped := tx.DB().Info()
	w := pageWalk{
		file:     unsafe.Slice((*byte)(unsafe.Add(nil, mapped.Data)), fileSize),
		pageSize: uint64(mapped.PageSize), seen: make([]bool, tx.Size()/int64(mapped.PageSize)),
		reading: bucket, strict: bucket == nil,
	}
	w.seen[0], w.seen[1] = true, true // the meta pages
	root := uint64(tx.Cursor().Bucket().Root())
	if !w.node(w.page(root), nil, nil, 0, false) {
		return damaged("its pages cannot be followed")
	}
	if w.strict && (!w.freelist(uint64(tx.ID())) || slices.Contains(w.seen, false)) {
		return damaged("its list of free pages is wrong")
	}
	return nil
}

// visit marks a page as seen, unless it was before or does not exist.
func (w *pageWalk) visit(id uint64) bool {
	if id >= uint64(len(w.seen)) || w.seen[id] {
		return false
	}
	w.seen[id] = true
	return true
}

// page visits a page and its overflow, and returns them or nil. A reader ignores the overflow's count.
func (w *pageWalk) page(id uint64) []byte {
	if !w.visit(id) || u64(w.file[id*w.pageSize:]) != id {
		return nil
	}
	page := w.file[id*w.pageSize:]
	if !w.strict {
		return page
	}
	overflow := u32(page[12:])
	for i := range overflow {
		if !w.visit(id + 1 + i) {
			return nil
		}
	}
	return page[:(1+overflow)*w.pageSize]
}

// node checks a branch or a leaf and all below it, last element first. Its keys must
// start with first and stay below limit, unless these are nil.
func (w *pageWalk) node(page, first, limit []byte, depth int, inline bool) (ok bool) {
	if len(page) < headerBytes || depth > maxDepth {
		return false
	}
	flags, count := u16(page[8:]), u16(page[10:])
	elementsEnd := headerBytes * (1 + count)
	if flags != leafPage && (flags != branchPage || count == 0 || inline) || elementsEnd > uint64(len(page)) {
		return false
	}
	next := uint64(len(page)) // where the following key starts
	for i := count; i > 0; i-- {
		element := page[headerBytes*i:]
		start, keySize, valueSize := headerBytes*i+u32(element), u32(element[4:]), uint64(0)
		if flags == leafPage {
			start, keySize, valueSize = headerBytes*i+u32(element[4:]), u32(element[8:]), u32(element[12:])
		}
		end := start + keySize + valueSize
		if start+keySize > uint64(len(page)) {
			return false
		}
		key, rest := page[start:start+keySize], page[start+keySize:]
		packed := end == next || i == count && !inline // only a whole page has room to spare
		switch {
		case w.strict && (!packed || limit != nil && bytes.Compare(key, limit) >= 0):
			ok = false
		case flags == branchPage:
			ok = w.node(w.page(u64(element[8:])), key, limit, depth+1, false)
		case u32(element)&bucketElement != 0:
			ok = w.bucket(key, rest, valueSize, depth+1)
		default:
			ok = end <= uint64(len(page))
		}
		if !ok {
			return false
		}
		next, limit = start, key
	}
	// A commit finds a child's element by the child's first key, so a lower one will not do.
	return !w.strict || (next == elementsEnd || count == 0 && !inline) && (first == nil || count > 0 && bytes.Equal(first, limit))
}

// bucket checks the bucket whose value is the first size bytes of rest.
func (w *pageWalk) bucket(name, rest []byte, size uint64, depth int) bool {
	switch {
	case w.strict || bytes.Equal(name, w.reading):
	case bytes.Equal(name, metaBucket):
		size = uint64(len(rest)) // its value is aligned, so bbolt reads it in place and not from a copy
	default:
		return true
	}
	if size < headerBytes || size > uint64(len(rest)) {
		return false
	}
	if root := u64(rest); root != 0 {
		return w.node(w.page(root), nil, nil, depth, false) && (!w.strict || size == headerBytes)
	}
	inline := rest[headerBytes:size]
	return w.node(inline, nil, nil, depth, true) && (!w.strict || u64(inline) == 0)
}

// freelist visits the list of free pages and the pages on it, as of the given transaction.
func (w *pageWalk) freelist(txID uint64) bool {
	meta, sum := w.file, fnv.New64a()
	if sum.Write(meta[headerBytes:metaChecksum]); u64(meta[metaChecksum:]) != sum.Sum64() || u64(meta[metaTxID:]) != txID {
		meta = meta[w.pageSize:]
	}
	page := w.page(u64(meta[metaFreelist:]))
	if page == nil || u16(page[8:]) != freelistPage {
		return false
	}
	count, ids := u16(page[10:]), page[headerBytes:]
	if count == 0xFFFF { // a long list starts with its count
		count, ids = u64(ids), ids[8:]
	}
	for ; count > 0 && len(ids) > 0 && w.visit(u64(ids)); count-- {
		ids = ids[8:]
	}
	return count == 0
}
