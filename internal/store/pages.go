package store

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/fnv"
	"io"
	"math"
)

// bbolt trusts its file. A cycle of pages overflows its stack, a page in use that
// is listed as free gets overwritten, and a bad meta page silently undoes the last
// commit. Its own tx.Check can fault where nothing can recover. So this file checks
// the structure with plain reads, using these parts of bbolt's format.
type (
	pageHeader struct {
		ID          uint64
		Kind, Count uint16
		Overflow    uint32 // pages that follow
	}
	metaPage struct {
		Magic, Version, PageSize, Flags     uint32
		Root, Sequence, Freelist, Pages, Tx uint64
	}
	branchElement struct {
		Offset, KeySize uint32
		Child           uint64
	}
	leafElement struct{ IsBucket, Offset, KeySize, ValueSize uint32 }
)

const (
	boltMagic = 0xED0CDAED

	branchPage   = 0x01
	leafPage     = 0x02
	freelistPage = 0x10

	headerBytes  = 16
	elementBytes = 16
)

// HasMagic reports whether a file that starts with head is a bbolt database, as
// a store is. It needs the first 20 bytes.
func HasMagic(head []byte) bool {
	magic := binary.NativeEndian.AppendUint32(nil, boltMagic)
	return len(head) > headerBytes && bytes.HasPrefix(head[headerBytes:], magic)
}

// readMeta returns the later of the two meta pages, if both are sound.
func readMeta(file io.ReaderAt, pageSize int64) (latest metaPage, err error) {
	for page := range int64(2) {
		var meta metaPage
		var stored uint64
		r, sum := io.NewSectionReader(file, page*pageSize+headerBytes, pageSize), fnv.New64a()
		if !decode(io.TeeReader(r, sum), &meta) || !decode(r, &stored) || stored != sum.Sum64() {
			return latest, damaged("its header fails its checksum")
		}
		if meta.Tx >= latest.Tx {
			latest = meta
		}
	}
	return latest, nil
}

// checkPages checks that no page is claimed twice or reaches past its bounds.
func checkPages(file io.ReaderAt, meta metaPage) error {
	w := pageWalk{file, int64(meta.PageSize), make([]bool, meta.Pages)}
	for _, root := range []uint64{meta.Root, meta.Freelist} {
		if err := w.visit(root); err != nil {
			return damaged("%v", err)
		}
	}
	return nil
}

type pageWalk struct {
	file     io.ReaderAt
	pageSize int64
	claimed  []bool
}

func (w pageWalk) claim(id uint64) error {
	if id < 2 || id >= uint64(len(w.claimed)) || w.claimed[id] {
		return fmt.Errorf("page %d is out of range or used twice", id)
	}
	w.claimed[id] = true
	return nil
}

func (w pageWalk) visit(id uint64) error {
	var h pageHeader
	start := int64(id) * w.pageSize
	if !decode(io.NewSectionReader(w.file, start, headerBytes), &h) || h.ID != id {
		return malformed(id)
	}
	for i := range uint64(h.Overflow) + 1 {
		if err := w.claim(id + i); err != nil {
			return err
		}
	}
	body := io.NewSectionReader(w.file, start+headerBytes, (int64(h.Overflow)+1)*w.pageSize-headerBytes)
	var listed []uint64
	ok, follow := false, w.visit
	switch h.Kind {
	case branchPage:
		listed, ok = branchChildren(body, h.Count)
	case leafPage:
		listed, ok = bucketRoots(body, h.Count)
	case freelistPage:
		listed, ok = freePages(body, h.Count)
		follow = w.claim
	}
	if !ok {
		return malformed(id)
	}
	for _, id := range listed {
		if err := follow(id); err != nil {
			return err
		}
	}
	return nil
}

func branchChildren(body *io.SectionReader, count uint16) (children []uint64, ok bool) {
	elements := make([]branchElement, count)
	ok = count > 0 && decode(body, elements)
	for i, e := range elements {
		ok = ok && int64(i)*elementBytes+int64(e.Offset)+int64(e.KeySize) <= body.Size()
		children = append(children, e.Child)
	}
	return children, ok
}

func bucketRoots(body *io.SectionReader, count uint16) (roots []uint64, ok bool) {
	elements := make([]leafElement, count)
	ok = decode(body, elements)
	for i, e := range elements {
		value := int64(i)*elementBytes + int64(e.Offset) + int64(e.KeySize)
		ok = ok && value+int64(e.ValueSize) <= body.Size()
		var root uint64 // stays 0 for a bucket small enough to lie in the value
		if ok && e.IsBucket != 0 {
			ok = decode(io.NewSectionReader(body, value, int64(e.ValueSize)), &root)
		}
		if root != 0 {
			roots = append(roots, root)
		}
	}
	return roots, ok
}

func freePages(body *io.SectionReader, count uint16) (ids []uint64, ok bool) {
	n := uint64(count)
	if count == math.MaxUint16 && (!decode(body, &n) || n > uint64(body.Size())) { // a long list starts with its length
		return nil, false
	}
	ids = make([]uint64, n)
	return ids, decode(body, ids)
}

func decode(r io.Reader, into any) bool { return binary.Read(r, binary.NativeEndian, into) == nil }

func malformed(id uint64) error { return fmt.Errorf("page %d is malformed", id) }
