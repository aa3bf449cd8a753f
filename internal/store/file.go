package store

import (
	"cmp"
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

// formatVersion changes whenever an older convtune would misread the file.
const formatVersion = 1

var (
	metaBucket   = []byte("convtune")
	logBucket    = []byte("log")
	servedBucket = []byte("served")
	formatKey    = []byte("format")
)

// errRollBack ends a write that has nothing to commit.
var errRollBack = errors.New("nothing to commit")

// read opens the file for the length of one read-only transaction.
func (s *Store) read(fn func(*bolt.Tx) error) error {
	return s.transact(false, fn)
}

// write opens the file for the length of one transaction. A read must have
// accepted the file first, since bbolt may write to whatever it opens this way.
func (s *Store) write(fn func(*bolt.Tx) error) error {
	err := s.transact(true, fn)
	if errors.Is(err, errRollBack) {
		return nil
	}
	return err
}

func (s *Store) transact(writable bool, fn func(*bolt.Tx) error) (err error) {
	var file *os.File
	// bbolt trusts the pages that it maps, and panics or faults on damaged ones.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			unlock(file) // a panic inside bolt.Open leaves it locked
			_ = file.Close()
			err = damaged("a page cannot be read (%.80v)", fmt.Sprint(cause))
		}
	}()
	db, err := s.open(writable, &file)
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, db.Close()) }()
	db.AllocSize = 0 // grow only as needed: the disk may be nearly full
	tx, err := db.Begin(writable)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	if err := s.checkFile(tx, file); err != nil {
		return err
	}
	if err := fn(tx); err != nil || !writable {
		return err
	}
	return tx.Commit()
}

// open waits its turn and opens the database. It sets *file as soon as there is one.
func (s *Store) open(writable bool, file **os.File) (*bolt.DB, error) {
	if err := checkPath(s.path); err != nil {
		return nil, err
	}
	deadline := time.Now().Add(s.patience)
	defer queue(s.path, writable, deadline)()
	db, err := bolt.Open(s.path, 0, &bolt.Options{
		ReadOnly: !writable,
		Timeout:  max(time.Until(deadline), time.Millisecond),
		OpenFile: func(path string, flag int, _ fs.FileMode) (f *os.File, err error) {
			if f, err = os.OpenFile(path, flag&^os.O_CREATE, 0); err != nil {
				return nil, err
			}
			if *file = f; !lock(f, writable, deadline) {
				return nil, errors.Join(bolterrors.ErrTimeout, f.Close())
			}
			return f, nil
		},
	})
	_, fromSystem := errors.AsType[syscall.Errno](err)
	switch {
	case err == nil || fromSystem:
		return db, err
	case errors.Is(err, bolterrors.ErrTimeout):
		return nil, fmt.Errorf("%w for over %v", ErrBusy, s.patience)
	case errors.Is(err, bolterrors.ErrInvalid):
		return nil, fmt.Errorf("%w, or its start is damaged", ErrForeign)
	}
	return nil, damaged("%v", err)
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
		return cmp.Or(tx.Bucket(metaBucket).Put(formatKey, []byte(strconv.Itoa(formatVersion))), fill(tx))
	})
	if err = cmp.Or(err, db.Close()); err != nil {
		return err
	}
	return s.install(temp)
}

func (s *Store) install(temp string) error {
	// The queue orders creators where the file system has no links.
	defer queue(s.path, true, time.Now().Add(s.patience))()
	err := os.Link(temp, s.path)
	if _, missing := os.Lstat(s.path); err != nil && missing != nil {
		err = os.Rename(temp, s.path)
	}
	if dir, openErr := os.Open(filepath.Dir(s.path)); openErr == nil {
		_, _ = dir.Sync(), dir.Close() // not every system can sync a folder
	}
	return err
}
