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

// HasMagic reports whether a file that starts with head is a bbolt database, as
// a store is. It needs the first 20 bytes. Either of two marks is enough, so that
// one bad byte hides no store.
func HasMagic(head []byte) bool {
	pageHeader := append(binary.NativeEndian.AppendUint16(make([]byte, 8), 4), make([]byte, 6)...) // page 0, a meta page
	magic := binary.NativeEndian.AppendUint32(nil, 0xED0CDAED)
	return bytes.HasPrefix(head, pageHeader) || bytes.HasPrefix(head[min(len(pageHeader), len(head)):], magic)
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
	if errors.Is(err, ErrDamaged) && s.writable.err == nil { // never write where damage was met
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

// open for writing must follow a check: bbolt then reads the list of free pages,
// and a panic there would leave the file locked until this process ends.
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
