package store

import (
	"fmt"
	"os"
	"strconv"

	bolt "go.etcd.io/bbolt"
)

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

// checkFile starts every transaction. It walks the pages only of a file that it
// has not seen before.
func (s *Store) checkFile(tx *bolt.Tx, file *os.File) error {
	info, err := file.Stat()
	if err != nil {
		return err
	}
	pageSize := int64(tx.DB().Info().PageSize)
	if info.Size() < tx.Size() || info.Size()%pageSize != 0 {
		return damaged("it is truncated, at %d bytes", info.Size())
	}
	meta, err := readMeta(file, pageSize)
	if err != nil {
		return err
	}
	if err := checkFormat(tx); err != nil || os.SameFile(info, s.walked) {
		return err
	}
	if err = checkPages(file, meta); err == nil {
		s.walked = info
	}
	return err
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
