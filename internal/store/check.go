package store

import (
	"cmp"
	"errors"
	"fmt"
	"math"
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

func formatOf(tx *bolt.Tx) int {
	format, _ := strconv.Atoi(string(tx.Bucket(metaBucket).Get(formatKey)))
	return format
}

func checkFormat(tx *bolt.Tx) error {
	if tx.Bucket(metaBucket) == nil {
		return fmt.Errorf("%w: it is another program's bbolt database, or damaged", ErrForeign)
	}
	switch format := formatOf(tx); {
	case format > currentFormat:
		return fmt.Errorf("%w: its format version is %d, and this one reads up to %d; upgrade convtune", ErrNewer, format, currentFormat)
	case format < 1:
		return damaged("it has no format version")
	case tx.Bucket(logBucket) == nil || tx.Bucket(servedBucket) == nil:
		return damaged("a bucket is missing")
	}
	return nil
}

// checkReadable visits the buckets' pages, and returns unless that never ends. A
// reader can recover from any other damage, and may never come upon it.
func checkReadable(path string) error {
	_ = view(path, false, func(tx *bolt.Tx) error {
		for _, name := range allBuckets {
			b := tx.Bucket(name)
			if b == nil || b.Root() == 0 { // an inline bucket is left to checkInline
				continue
			}
			b.Stats()                                             // recurses, so a cycle soon exhausts its memory
			_ = b.ForEach(func(_, _ []byte) error { return nil }) // unlike Stats, takes any page but a leaf for a branch
		}
		return nil
	})
	return nil
}

// checkWritable looks for all damage that it can, since a write might spread it.
func checkWritable(path string) error {
	return view(path, true, func(tx *bolt.Tx) error {
		if err := checkFreelist(tx); err != nil {
			return err
		}
		if _, err := walkLog(tx, position{}, math.MaxInt, func([]byte, position) {}); err != nil {
			return err
		}
		return checkBuckets(tx)
	})
}

// checkBuckets runs bbolt's own check last, because that cannot recover from a fault.
func checkBuckets(tx *bolt.Tx) error {
	return catchFault(func() error {
		if err := checkSizes(tx); err != nil {
			return err
		}
		return checkTree(tx)
	})
}

func view(path string, freelist bool, fn func(*bolt.Tx) error) error {
	return catchFault(func() error {
		db, err := bolt.Open(path, 0, &bolt.Options{ReadOnly: true, PreLoadFreelist: freelist, Timeout: defaultLockTimeout})
		if err != nil {
			return err
		}
		defer func() { _ = db.Close() }()
		return db.View(fn)
	})
}

// checkFreelist finds what [bolt.Tx.Check] overlooks: a page that is listed as free
// but lies outside the file, or within a value that spans several pages.
func checkFreelist(tx *bolt.Tx) error {
	free, overflow := 0, 0
	for id := 2; ; id++ { // after the meta pages
		page, err := tx.Page(id)
		switch {
		case err != nil:
			return err
		case page == nil && free != tx.DB().Stats().FreePageN:
			return damaged("its list of free pages is wrong")
		case overflow > 0 && (page == nil || page.Type == "free"):
			return damaged("page %d is in use, but free or missing", id)
		case page == nil:
			return nil
		case overflow > 0:
			overflow--
		case page.Type == "free":
			free++
		default:
			overflow = page.OverflowCount
		}
	}
}

// checkSizes refuses entries that claim more bytes than the file has. A write would copy them.
func checkSizes(tx *bolt.Tx) error {
	left := tx.Size()
	return tx.ForEach(func(name []byte, b *bolt.Bucket) error {
		b.Get(name) // panics on a page of no known type, where a cursor could loop
		return b.ForEach(func(key, value []byte) error {
			if left -= int64(len(key) + len(value)); left < 0 {
				return damaged("an entry of bucket %.20q is larger than the file", name)
			}
			return nil
		})
	})
}

// checkTree runs bbolt's own check. That also objects to the header of a meta
// page, which bbolt otherwise ignores and soon rewrites. So where it fails, the
// verdict is that on a copy, which has new meta pages.
func checkTree(tx *bolt.Tx) error {
	found := firstError(tx)
	if found == nil {
		return nil
	}
	copied, err := os.CreateTemp("", "convtune-check")
	if err != nil {
		return errors.Join(found, err)
	}
	defer func() { _ = os.Remove(copied.Name()) }()
	_, err = tx.WriteTo(copied)
	if err = cmp.Or(err, copied.Close()); err != nil {
		return errors.Join(found, err)
	}
	return view(copied.Name(), true, firstError)
}

func firstError(tx *bolt.Tx) (first error) {
	for err := range tx.Check() { // to the end, for it reads the file until then
		first = cmp.Or(first, damaged("%.120v", err.Error()))
	}
	return first
}
