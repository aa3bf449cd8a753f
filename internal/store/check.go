package store

import (
	"bytes"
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
	}
	return nil
}

// checkFile returns nil if the bucket is safe to read, or without one if the file is safe to write.
func checkFile(tx *bolt.Tx, size int64, bucket []byte) error {
	if size < tx.Size() || size%int64(tx.DB().Info().PageSize) != 0 {
		return damaged("it is truncated, at %d bytes", size)
	}
	if err := checkPages(tx, size, bucket); err != nil {
		return err
	}
	if err := checkFormat(tx); err != nil {
		return err
	}
	for _, name := range allBuckets {
		if (bucket == nil || bytes.Equal(name, bucket)) && tx.Bucket(name) == nil {
			return damaged("bucket %q is missing", name)
		}
	}
	return nil
}
