// Package store keeps profiles, measurements, pins and models in one bbolt file
// that several processes can use at once.
//
// The file holds an append-only log of checksummed records, each a list of ops. No
// process keeps it open: each opens it for one batch of reads or writes, and in
// between answers from the state that the log gave. A file that is foreign, newer
// or damaged is reported and never written to.
package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"sync"
	"time"

	"github.com/convtune/convtune/internal/decide/snapshot"
	bolt "go.etcd.io/bbolt"
)

// Errors about the file itself wrap one of these.
var (
	ErrForeign = errors.New("not a convtune store")
	ErrNewer   = errors.New("written by a newer convtune")
	ErrDamaged = errors.New("damaged")
	ErrBusy    = errors.New("locked by another process")
	ErrGone    = errors.New("deleted or moved while in use; put it back, or start again")
)

// These end a write without a commit.
var (
	errRollBack    = errors.New("nothing to commit")
	errLogReplaced = errors.New("the log was replaced") // by another process's compaction
)

// Store is a store's file, and what has been read from it so far. Goroutines
// may share it. It holds nothing open, so it needs no closing.
type Store struct {
	path        string
	lockTimeout time.Duration
	waiting     context.Context // ends when no lock is worth waiting for
	stopWaiting context.CancelFunc

	mu       sync.Mutex
	state    *state
	readable cachedCheck // of the log's pages
	writable cachedCheck // of its checksums
	cleanUp  sync.Once
}

const defaultLockTimeout = 15 * time.Second

// New returns the store at path, without touching it. The first write creates it.
func New(path string) *Store {
	s := &Store{path: path, lockTimeout: defaultLockTimeout, state: newState()}
	s.waiting, s.stopWaiting = context.WithCancel(context.Background())
	return s
}

// stopTimeout is how long a process that has been told to stop waits for the lock, in all.
const stopTimeout = 5 * time.Second

// Hurry is for a process that has been told to stop. From 5 s later, whatever
// waits for the lock, now or then, fails with [ErrBusy].
func (s *Store) Hurry() { time.AfterFunc(min(stopTimeout, s.lockTimeout), s.stopWaiting) }

// Path returns the name of the store's file.
func (s *Store) Path() string { return s.path }

// Snapshot returns the store's present contents, reading only what was committed
// since the last call. It returns the same pointer until something changes, and
// the same *snapshot.Profile for each profile that did not. A store that does not
// exist is empty, but one that has been read and then vanishes is [ErrGone].
func (s *Store) Snapshot() (*snapshot.Snapshot, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.refresh(); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, s.withPath(err)
	}
	return s.state.snapshot(), nil
}

// Update commits all that change does, or nothing if it fails. Other processes
// wait while change runs, so it should do no slow work, and it must not call the
// store's methods. It runs a second time if another writer creates the store first.
// A store of an older format is migrated in the same transaction.
func (s *Store) Update(change func(*Tx) error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	err := s.refresh()
	if errors.Is(err, fs.ErrNotExist) {
		if err = s.updateNew(change); !errors.Is(err, fs.ErrExist) {
			return err
		}
		err = s.refresh()
	}
	if err != nil {
		return s.withPath(err)
	}
	s.cleanUp.Do(s.removeTempFiles)
	return s.updateExisting(change)
}

func (s *Store) updateNew(change func(*Tx) error) error {
	tx := newTx(s.state)
	if err := tx.run(change); err != nil || tx.empty() {
		return err
	}
	if err := s.create(tx.writeTo); err != nil {
		return s.withPath(err)
	}
	s.state = tx.state
	s.cleanUp.Do(s.removeTempFiles)
	return nil
}

func (s *Store) updateExisting(change func(*Tx) error) error {
	tx := newTx(s.state)
	var refused error
	err := s.write(func(file *bolt.Tx) error {
		missed, err := readLog(file, s.state.end, math.MaxInt)
		if err != nil {
			return err
		}
		if err := tx.state.catchUp(missed); err != nil {
			return err
		}
		tx.now = time.Now().UTC() // after the wait for the lock
		if refused = tx.run(change); refused != nil || tx.empty() {
			return errRollBack
		}
		if missed.format < currentFormat {
			if err := tx.rewriteLog(); err != nil {
				return err
			}
		}
		return tx.writeTo(file)
	})
	if refused != nil || err != nil && !errors.Is(err, errRollBack) {
		return cmp.Or(refused, s.withPath(err))
	}
	s.state = tx.state
	if !tx.empty() && (tx.removed || s.state.needsCompaction()) {
		_ = s.compact() // the batch is safe either way, and a later one will try again
	}
	return nil
}

// refresh brings the state up to date. It reads in chunks so that writers get
// their turn, and adopts the result only at the log's end, where no batch is cut.
func (s *Store) refresh() error {
	next := s.state
	for {
		var c chunk
		err := s.read(logBucket, func(file *bolt.Tx) (err error) {
			c, err = readLog(file, next.end, chunkBytes)
			return err
		})
		// A server that starts on a missing store creates one with an empty log.
		if emptied := err == nil && c.end.seq == 0; (emptied || errors.Is(err, fs.ErrNotExist)) && s.state.end.seq > 0 {
			return ErrGone
		}
		if err != nil || c.end == s.state.end {
			return err
		}
		if next == s.state {
			next = next.clone()
		}
		if err := next.catchUp(c); err != nil {
			return err
		}
		if c.last {
			s.state = next
			return nil
		}
	}
}

// compact rewrites the log without what has been replaced or removed. bbolt
// reuses the freed pages, so the file stops growing though it never shrinks.
func (s *Store) compact() error {
	tx := newTx(s.state)
	if err := tx.rewriteLog(); err != nil {
		return err
	}
	err := s.write(func(file *bolt.Tx) error {
		missed, err := readLog(file, s.state.end, math.MaxInt)
		if err != nil || missed.start != s.state.end {
			return cmp.Or(err, errLogReplaced)
		}
		for _, r := range missed.records {
			if err := r.eachOp(missed.format, tx.put); err != nil {
				return err
			}
		}
		return tx.writeTo(file)
	})
	if err == nil {
		s.state = tx.state
	}
	return err
}

func (s *Store) withPath(err error) error { return fmt.Errorf("store %s: %w", s.path, err) }

// damaged says what is wrong with the file.
func damaged(format string, args ...any) error {
	return fmt.Errorf("%w: %s; restore a copy, or move it away and try `convtune import` on it, or tune again", ErrDamaged, fmt.Sprintf(format, args...))
}
