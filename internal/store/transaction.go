package store

import (
	"bytes"
	"encoding/binary"
	"io/fs"
	"math"
	"os"

	bolt "go.etcd.io/bbolt"
)

// cachedCheck is the state in which the file last passed a check.
type cachedCheck struct {
	info fs.FileInfo
	txID int
}

func (a cachedCheck) equal(b cachedCheck) bool {
	return os.SameFile(a.info, b.info) && a.txID == b.txID && a.info.ModTime().Equal(b.info.ModTime())
}

// read runs fn in a read-only transaction, if the bucket is safe to read. With a nil
// bucket it looks for all the damage that it can, since a write might spread it.
func (s *Store) read(bucket []byte, fn func(*bolt.Tx) error) error {
	return s.withFile(false, func(db *bolt.DB, file *os.File) error {
		return db.View(func(tx *bolt.Tx) error {
			info, err := file.Stat()
			if err != nil {
				return err
			}
			now := cachedCheck{info, tx.ID()}
			if !bytes.Equal(bucket, logBucket) || !s.readable.equal(now) { // polling an unchanged file checks nothing
				if err := checkFile(tx, info.Size(), bucket); err != nil {
					return err
				}
			}
			if bucket == nil && !s.writable.equal(now) {
				if _, err := walkLog(tx, position{}, math.MaxInt, func([]byte, position) {}); err != nil {
					return err
				}
				s.writable = now
			} else if bytes.Equal(bucket, logBucket) {
				s.readable = now
			}
			return fn(tx)
		})
	})
}

// write checks the file, runs fn in a transaction, and commits unless fn fails.
func (s *Store) write(fn func(*bolt.Tx) error) error {
	if err := s.read(nil, func(*bolt.Tx) error { return nil }); err != nil {
		return err
	}
	return s.withFile(true, func(db *bolt.DB, file *os.File) error {
		txID, err := commit(db, file, func(tx *bolt.Tx) error {
			if err := checkFormat(tx); err != nil { // another process may have written since
				return err
			}
			return fn(tx)
		})
		if err == nil {
			info, _ := file.Stat() // without it, the file is checked again
			s.readable, s.writable = cachedCheck{info, txID}, cachedCheck{info, txID}
		}
		return err
	})
}

// commit runs fn in a transaction, and then copies its meta page over the other.
// bbolt writes the two in turn, and silently uses one if the other is damaged, which
// would undo the transaction. Unlike an empty commit, a copy needs no disk space.
func commit(db *bolt.DB, file *os.File, fn func(*bolt.Tx) error) (txID int, err error) {
	db.AllocSize = 0 // grow only as needed: the disk may be nearly full
	err = db.Update(func(tx *bolt.Tx) error {
		txID = tx.ID()
		return fn(tx)
	})
	if err != nil {
		return 0, err
	}
	page, newer := make([]byte, db.Info().PageSize), txID%2
	if _, err := file.ReadAt(page, int64(newer*len(page))); err != nil {
		return 0, err
	}
	binary.NativeEndian.PutUint64(page, uint64(1-newer)) // its id, which the checksum leaves out
	if _, err := file.WriteAt(page, int64((1-newer)*len(page))); err != nil {
		return 0, err
	}
	return txID, file.Sync()
}
