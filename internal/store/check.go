package store

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"hash/fnv"
	"os"
	"strconv"

	bolt "go.etcd.io/bbolt"
)

// Where things are in each of the two pages that start a bbolt file.
const (
	pageHeaderBytes = 16
	metaBytes       = 56 // followed by their checksum
	boltMagic       = 0xED0CDAED
)

// HasMagic reports whether a file that starts with head is a bbolt database, as
// a store is. It needs the first 20 bytes.
func HasMagic(head []byte) bool {
	magic := binary.NativeEndian.AppendUint32(nil, boltMagic)
	return len(head) > pageHeaderBytes && bytes.HasPrefix(head[pageHeaderBytes:], magic)
}

// checkPath refuses what bbolt would hang on, or silently make a database of.
func checkPath(path string) error {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return err
	case !info.Mode().IsRegular():
		return fmt.Errorf("%w: it is not a regular file", ErrForeign)
	case info.Size() == 0:
		return fmt.Errorf("%w: the file is empty; remove it to start a new store", ErrForeign)
	}
	return nil
}

// checkFile is cheap enough to start every transaction.
func checkFile(tx *bolt.Tx, file *os.File) error {
	info, err := file.Stat()
	if err != nil {
		return err
	}
	pageSize := int64(tx.DB().Info().PageSize)
	if info.Size() < tx.Size() || info.Size()%pageSize != 0 {
		return damaged("it is truncated, at %d bytes", info.Size())
	}
	if err := cmp.Or(checkMeta(file, 0), checkMeta(file, pageSize)); err != nil {
		return err
	}
	return checkFormat(tx)
}

// checkMeta notices a damaged meta page. bbolt would go by the other one without
// a word, and so could drop the last batch.
func checkMeta(file *os.File, page int64) error {
	var meta [metaBytes + 8]byte
	if _, err := file.ReadAt(meta[:], page+pageHeaderBytes); err != nil {
		return err
	}
	sum := fnv.New64a()
	sum.Write(meta[:metaBytes])
	if sum.Sum64() != binary.NativeEndian.Uint64(meta[metaBytes:]) {
		return damaged("its header fails its checksum")
	}
	return nil
}

func checkFormat(tx *bolt.Tx) error {
	meta := tx.Bucket(metaBucket)
	if meta == nil {
		return fmt.Errorf("%w: it is another program's bbolt database, or damaged", ErrForeign)
	}
	switch version, _ := strconv.Atoi(string(meta.Get(formatKey))); {
	case version > formatVersion:
		return fmt.Errorf("%w: its format version is %d, and this one reads %d; upgrade convtune", ErrNewer, version, formatVersion)
	case version != formatVersion:
		return damaged("it has no format version")
	case tx.Bucket(logBucket) == nil || tx.Bucket(servedBucket) == nil:
		return damaged("a bucket is missing")
	}
	return nil
}

// checkPages finds damage that reading does not, but that would make a write
// destroy data, such as a page in use that is listed as free.
//
// tx.Check runs on a goroutine of its own, where a fault would end the process.
// So it comes last, after the log has been read and the pages walked on this one.
func checkPages(tx *bolt.Tx) (err error) {
	pages := int(tx.Size()) / tx.DB().Info().PageSize
	for id := 2; id < pages; id++ {
		page, err := tx.Page(id)
		if err != nil {
			return err
		}
		if page.Type != "free" {
			id += page.OverflowCount
		}
		if id >= pages {
			return damaged("page %d runs past the end of the file", page.ID)
		}
	}
	tx.Cursor().Bucket().Stats()
	tx.Bucket(servedBucket).Get(servedKey)
	for cause := range tx.Check() {
		err = cmp.Or(err, damaged("%.80v", cause))
	}
	return err
}
