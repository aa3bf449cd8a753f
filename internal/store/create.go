package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	bolt "go.etcd.io/bbolt"
)

// tempFile is a file in which a new store is built.
type tempFile struct {
	path    string
	link    func(from, to string) error
	discard func()
}

// namedTempFile is for a file system that has no unnamed files. A kill leaves it behind.
func namedTempFile(store string) tempFile {
	path := fmt.Sprintf("%s.%x.tmp", store, rand.Uint64())
	return tempFile{path, linkOrRename, func() { _ = os.Remove(path) }}
}

// linkOrRename fails with fs.ErrExist if the store is there, even if its creator
// has removed this temporary file.
func linkOrRename(from, to string) error {
	if err := os.Link(from, to); err == nil {
		return nil
	}
	if _, err := os.Lstat(to); err == nil {
		return fs.ErrExist
	}
	return os.Rename(from, to)
}

var tempSuffix = regexp.MustCompile(`^\.[0-9a-f]{10,16}\.tmp$`)

// removeTempFiles clears up after creators that were killed. Once the store exists,
// no temporary file can become it.
func (s *Store) removeTempFiles() {
	dir, name := filepath.Split(s.path)
	files, _ := os.ReadDir(cmp.Or(dir, ".")) // a folder that cannot be listed keeps them
	for _, file := range files {
		if suffix, ok := strings.CutPrefix(file.Name(), name); ok && tempSuffix.MatchString(suffix) {
			_ = os.Remove(dir + file.Name())
		}
	}
}

// create builds the store in a temporary file and links that into place, so that a crash or
// a full disk leaves no stub. It fails with fs.ErrExist if it lost a race.
func (s *Store) create(fill func(*bolt.Tx) error) error {
	temp := newTempFile(s.path)
	defer temp.discard()
	var file *os.File
	db, err := bolt.Open(temp.path, 0o666, &bolt.Options{OpenFile: func(path string, flag int, mode fs.FileMode) (_ *os.File, err error) {
		file, err = os.OpenFile(path, flag, mode)
		return file, err
	}})
	if cause, ok := errors.AsType[*fs.PathError](err); ok {
		return fmt.Errorf("cannot create it: %w", cause.Err)
	} else if err != nil {
		return err
	}
	_, err = commit(db, file, func(tx *bolt.Tx) error {
		for _, name := range allBuckets {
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

func (s *Store) install(temp tempFile) error {
	ctx, cancel := context.WithTimeout(s.waiting, s.lockTimeout)
	defer cancel()
	defer lockQueue(ctx, s.path, true)() // orders creators where the file system has no links
	err := temp.link(temp.path, s.path)
	if dir, openErr := os.Open(filepath.Dir(s.path)); openErr == nil {
		_, _ = dir.Sync(), dir.Close() // not every system can sync a folder
	}
	return err
}
