package store

import (
	"errors"
	"io/fs"
	"os"

	bolt "go.etcd.io/bbolt"
)

// errRollBack ends a write that has nothing to commit.
var errRollBack = errors.New("nothing to commit")

// stamp tells one state of the file from another.
type stamp struct {
	info fs.FileInfo
	txID int
}

func (a stamp) equal(b stamp) bool {
	return os.SameFile(a.info, b.info) && a.txID == b.txID && a.info.ModTime().Equal(b.info.ModTime())
}

// verdict is the result of a check, which holds while the file stays as it was.
type verdict struct {
	stamp
	err error
}

func (v *verdict) renew(now stamp, path string, check func(path string) error) error {
	if !v.equal(now) || v.err != nil && !errors.Is(v.err, ErrDamaged) { // other errors may pass
		*v = verdict{now, check(path)}
	}
	return v.err
}

// read runs fn in a read-only transaction, if the given buckets are safe to read. The
// meta bucket always is: its value is aligned, so bbolt reads it in place.
func (s *Store) read(fn func(*bolt.Tx) error, buckets ...[]byte) error {
	return s.withFile(false, func(db *bolt.DB, file *os.File) error {
		return db.View(func(tx *bolt.Tx) error {
			info, err := file.Stat()
			if err != nil {
				return err
			}
			if info.Size() < tx.Size() || info.Size()%int64(db.Info().PageSize) != 0 {
				return damaged("it is truncated, at %d bytes", info.Size())
			}
			now := stamp{info, tx.ID()}
			if last := &s.readable; last.err == nil && os.SameFile(last.info, info) && now.txID > last.txID {
				last.stamp = now // whoever committed has checked the file, so polling stays cheap
			}
			if err := s.readable.renew(now, s.path, checkReadableInChild); err != nil {
				return err
			}
			if err := checkFormat(tx); err != nil {
				return err
			}
			if err := checkInline(tx, file, buckets); err != nil {
				return err
			}
			return fn(tx)
		})
	})
}

// write runs fn in a transaction, and commits unless fn fails. It first checks the
// whole file, unless that is as this store last checked or left it.
func (s *Store) write(fn func(*bolt.Tx) error) error {
	err := s.read(func(*bolt.Tx) error {
		return s.writable.renew(s.readable.stamp, s.path, checkWritableInChild)
	}, allBuckets...)
	if err != nil {
		return err
	}
	err = s.withFile(true, func(db *bolt.DB, file *os.File) error { return s.commit(db, file, fn) })
	if errors.Is(err, errRollBack) {
		return nil
	}
	return err
}

// commit checks the file again afterwards. Some damage, such as to a key of a
// branch page or too large a size of a bucket, shows only in the tree that a commit
// builds on it. A commit leaves the old tree whole, so the old meta pages undo it.
func (s *Store) commit(db *bolt.DB, file *os.File, fn func(*bolt.Tx) error) error {
	metaPages := make([]byte, 2*db.Info().PageSize)
	if _, err := file.ReadAt(metaPages, 0); err != nil {
		return err
	}
	var txID int
	err := db.Update(func(tx *bolt.Tx) error {
		txID = tx.ID()
		if err := checkFormat(tx); err != nil {
			return err
		}
		return fn(tx)
	})
	if err != nil {
		return err
	}
	err = db.View(func(tx *bolt.Tx) error {
		if err := checkInline(tx, file, allBuckets); err != nil {
			return err
		}
		return checkBuckets(tx)
	})
	if err != nil {
		_, undoErr := file.WriteAt(metaPages, 0)
		err, txID = errors.Join(err, undoErr, file.Sync()), txID-1
	}
	info, _ := file.Stat() // without it, the next write checks the file again
	s.writable = verdict{stamp{info, txID}, err}
	return err
}
