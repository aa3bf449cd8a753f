package store

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime/debug"
	"strconv"
	"syscall"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

// currentFormat rises only if an older convtune would misread the file. A new
// field needs no new format.
const currentFormat = 2

var (
	metaBucket   = []byte("convtune")
	logBucket    = []byte("log")
	servedBucket = []byte("served")
	formatKey    = []byte("format")
)

// errRollBack ends a write that has nothing to commit.
var errRollBack = errors.New("nothing to commit")

// HasMagic reports whether a file that starts with head is a bbolt database, as
// a store is. It needs the first 20 bytes. Either of two marks is enough, so that
// one bad byte hides no store.
func HasMagic(head []byte) bool {
	pageHeader := append(binary.NativeEndian.AppendUint16(make([]byte, 8), 4), make([]byte, 6)...) // page 0, a meta page
	magic := binary.NativeEndian.AppendUint32(nil, 0xED0CDAED)
	return bytes.HasPrefix(head, pageHeader) || bytes.HasPrefix(head[min(len(pageHeader), len(head)):], magic)
}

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

// read runs fn in a read-only transaction.
func (s *Store) read(fn func(*bolt.Tx) error) error {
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
			return fn(tx)
		})
	})
}

// write runs fn in a transaction, and commits unless fn fails. It first checks the
// whole file, unless that is as this store last checked or left it.
func (s *Store) write(fn func(*bolt.Tx) error) error {
	err := s.read(func(*bolt.Tx) error { return s.writable.renew(s.readable.stamp, s.path, checkWritableInChild) })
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
// branch page, passes every check and shows only in the tree that a commit builds
// on it. A commit leaves the old tree whole, so the old meta pages undo it.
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
	if err = db.View(checkTree); err != nil {
		_, undoErr := file.WriteAt(metaPages, 0)
		err, txID = errors.Join(err, undoErr, file.Sync()), txID-1
	}
	info, _ := file.Stat() // without it, the next write checks the file again
	s.writable = verdict{stamp{info, txID}, err}
	return err
}

// withFile waits its turn, and keeps the database open for the length of fn.
func (s *Store) withFile(writable bool, fn func(*bolt.DB, *os.File) error) error {
	if err := checkPath(s.path); err != nil {
		return err
	}
	err := catchFault(func() (err error) {
		db, file, err := s.open(writable)
		if err != nil {
			return err
		}
		defer func() { err = cmp.Or(err, db.Close()) }()
		db.AllocSize = 0 // grow only as needed: the disk may be nearly full
		return fn(db, file)
	})
	if errors.Is(err, ErrDamaged) && s.writable.err == nil {
		s.writable = verdict{s.readable.stamp, err}
	}
	return err
}

// catchFault turns bbolt's panic or fault on a damaged page into an error.
func catchFault(fn func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = damaged("a page cannot be read (%.80v)", fmt.Sprint(cause))
		}
	}()
	return fn()
}

func (s *Store) open(writable bool) (db *bolt.DB, file *os.File, err error) {
	deadline := time.Now().Add(s.lockTimeout)
	defer takeTurn(s.path, writable, deadline)()
	db, err = bolt.Open(s.path, 0, &bolt.Options{
		ReadOnly: !writable,
		Timeout:  max(time.Until(deadline), time.Millisecond),
		OpenFile: func(path string, flag int, _ fs.FileMode) (_ *os.File, err error) {
			file, err = os.OpenFile(path, flag&^os.O_CREATE, 0)
			return file, err
		},
	})
	_, fromSystem := errors.AsType[syscall.Errno](err)
	switch {
	case err == nil || fromSystem:
		return db, file, err
	case errors.Is(err, bolterrors.ErrTimeout):
		return nil, nil, fmt.Errorf("%w for over %v", ErrBusy, s.lockTimeout)
	case errors.Is(err, bolterrors.ErrInvalid):
		return nil, nil, fmt.Errorf("%w, or its start is damaged", ErrForeign)
	}
	return nil, nil, damaged("%v", err)
}

// create builds the store under another name and links it into place, so that a
// crash or a full disk leaves no stub. It fails with fs.ErrExist if it lost a race.
func (s *Store) create(fill func(*bolt.Tx) error) error {
	temp := fmt.Sprintf("%s.%x.tmp", s.path, rand.Uint64())
	defer func() { _ = os.Remove(temp) }()
	db, err := bolt.Open(temp, 0o666, nil)
	if cause, ok := errors.AsType[*fs.PathError](err); ok {
		return fmt.Errorf("cannot create it: %w", cause.Err)
	} else if err != nil {
		return err
	}
	db.AllocSize = 0
	err = db.Update(func(tx *bolt.Tx) error {
		for _, name := range [][]byte{metaBucket, logBucket, servedBucket} {
			if _, err := tx.CreateBucket(name); err != nil {
				return err
			}
		}
		return cmp.Or(setFormat(tx), fill(tx))
	})
	if err = cmp.Or(err, db.Close()); err != nil {
		return err
	}
	return s.install(temp)
}

func setFormat(tx *bolt.Tx) error {
	return tx.Bucket(metaBucket).Put(formatKey, []byte(strconv.Itoa(currentFormat)))
}

func (s *Store) install(temp string) error {
	// Taking turns orders creators where the file system has no links.
	defer takeTurn(s.path, true, time.Now().Add(s.lockTimeout))()
	err := os.Link(temp, s.path)
	if _, missing := os.Lstat(s.path); err != nil && missing != nil {
		err = os.Rename(temp, s.path)
	}
	if dir, openErr := os.Open(filepath.Dir(s.path)); openErr == nil {
		_, _ = dir.Sync(), dir.Close() // not every system can sync a folder
	}
	return err
}
