package store

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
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
	allBuckets   = [][]byte{metaBucket, logBucket, servedBucket}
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

// withFile waits for the lock, and keeps the database open for the length of fn. It
// turns bbolt's panic, or a fault in the mapped file, into an error.
func (s *Store) withFile(writable bool, fn func(*bolt.DB, *os.File) error) (err error) {
	if err := checkPath(s.path); err != nil {
		return err
	}
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = damaged("a page cannot be read (%.80v)", fmt.Sprint(cause))
		}
	}()
	db, file, err := s.open(writable)
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, db.Close()) }()
	return fn(db, file)
}

// open for writing must follow a check: bbolt then reads the list of free pages,
// and a panic there would leave the file locked until this process ends.
func (s *Store) open(writable bool) (db *bolt.DB, file *os.File, err error) {
	start := time.Now()
	ctx, cancel := context.WithTimeout(s.waiting, s.lockTimeout)
	defer cancel()
	defer lockQueue(ctx, s.path, writable)()
	options := &bolt.Options{
		ReadOnly: !writable,
		Timeout:  time.Millisecond, // one try, since bbolt's wait cannot be cancelled
		OpenFile: func(path string, flag int, _ fs.FileMode) (_ *os.File, err error) {
			file, err = os.OpenFile(path, flag&^os.O_CREATE, 0)
			return file, err
		},
	}
	for {
		if db, err = bolt.Open(s.path, 0, options); !errors.Is(err, bolterrors.ErrTimeout) || ctx.Err() != nil {
			break
		}
		time.Sleep(lockPoll)
	}
	_, fromSystem := errors.AsType[syscall.Errno](err)
	switch {
	case err == nil || fromSystem:
		return db, file, err
	case errors.Is(err, bolterrors.ErrTimeout):
		if waited := min(s.lockTimeout, time.Since(start).Truncate(time.Second)); waited > 0 {
			return nil, nil, fmt.Errorf("%w for over %v", ErrBusy, waited)
		}
		return nil, nil, ErrBusy
	case errors.Is(err, bolterrors.ErrInvalid):
		return nil, nil, fmt.Errorf("%w, or its start is damaged", ErrForeign)
	}
	return nil, nil, damaged("%v", err)
}

func setFormat(tx *bolt.Tx) error {
	return tx.Bucket(metaBucket).Put(formatKey, []byte(strconv.Itoa(currentFormat)))
}
