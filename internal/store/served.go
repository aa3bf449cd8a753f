package store

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"hash/crc32"
	"io/fs"
	"strings"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/decide/operator"
)

// The served decisions have a bucket beside the log, so that other readers of the
// store never load them. A value is a checksum followed by a [Served] as JSON.
// A key is an ID. IDs only rise, so a save touches few pages, and the first keys
// are the oldest.

// format1ServedKey holds all the served decisions of format 1, as one record.
var format1ServedKey = []byte("decisions")

// Scope keeps apart the decisions that a server may give for one shape.
type Scope struct {
	Profile string `json:"profile"`
	// Fallback means that the profile stood in for one that the machine lacks.
	// Only then is Layout set, since the embedded models share one name.
	Fallback bool        `json:"fallback,omitempty"`
	Layout   conv.Layout `json:"layout,omitempty"`
	Backends string      `json:"backends,omitempty"` // those that the caller named
	// MaxWorkspace is the caller's limit in decimal, and empty if there is none.
	MaxWorkspace string `json:"max_workspace,omitempty"`
}

// Served is a decision that a server has given, and how often. Format 1 kept no
// ID, Source, Inputs or Decision.
type Served struct {
	ID uint64 `json:"-"`
	Scope
	operator.Encoded
	Hits     uint64          `json:"hits"`
	Source   string          `json:"source,omitempty"`
	Digest   uint64          `json:"digest"`           // is equal for the same decision, whatever its warnings
	Inputs   uint64          `json:"inputs,omitempty"` // a hash of all that it was decided from
	Decision json.RawMessage `json:"decision,omitempty"`
}

// LoadServed returns the served decisions, oldest first, without any that are damaged.
func (s *Store) LoadServed() ([]Served, error) {
	var keys, records [][]byte
	s.mu.Lock()
	err := s.read(servedBucket, func(file *bolt.Tx) error {
		return file.Bucket(servedBucket).ForEach(func(key, value []byte) error {
			if record := value[min(crc32.Size, len(value)):]; bytes.HasPrefix(value, servedChecksum(record)) {
				keys, records = append(keys, bytes.Clone(key)), append(records, bytes.Clone(record))
			}
			return nil
		})
	})
	s.mu.Unlock()
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, s.withPath(err)
	}
	var served []Served
	for i, key := range keys {
		var d Served
		switch record := records[i]; {
		case bytes.Equal(key, format1ServedKey):
			served = append(decodeFormat1Served(record), served...)
		case len(key) == 8 && json.Unmarshal(record, &d) == nil:
			d.ID = binary.BigEndian.Uint64(key)
			served = append(served, d)
		}
	}
	return served, nil
}

// SaveServed removes the decisions that have the given IDs, adds others and sets
// their IDs, and then drops all but the newest limit. So servers can share a store.
//
// It also removes the decisions of format 1, which the caller should add again.
// It creates the store if need be.
func (s *Store) SaveServed(add []Served, remove []uint64, limit int) error {
	values := make([][]byte, len(add))
	for i, d := range add {
		record, err := json.Marshal(d)
		if err != nil {
			return s.withPath(err)
		}
		values[i] = append(servedChecksum(record), record...)
	}
	save := func(file *bolt.Tx) error {
		bucket := file.Bucket(servedBucket)
		bucket.FillPercent = 1 // nothing is ever inserted between two keys
		err := bucket.Delete(format1ServedKey)
		for _, id := range remove {
			err = cmp.Or(err, bucket.Delete(servedKey(id)))
		}
		// With the clock, no ID recurs if the file is replaced under a running server.
		id := max(bucket.Sequence(), uint64(time.Now().UnixNano()))
		for i, value := range values {
			id++
			add[i].ID = id
			err = cmp.Or(err, bucket.Put(servedKey(id), value))
		}
		return cmp.Or(err, bucket.SetSequence(id), keepNewest(bucket, limit))
	}
	return s.Update(func(tx *Tx) error {
		tx.direct = save
		return nil
	})
}

func keepNewest(bucket *bolt.Bucket, limit int) error {
	var keys [][]byte
	err := bucket.ForEach(func(key, _ []byte) error {
		keys = append(keys, key)
		return nil
	})
	for _, key := range keys[:max(len(keys)-limit, 0)] {
		err = cmp.Or(err, bucket.Delete(key))
	}
	return err
}

func servedKey(id uint64) []byte { return binary.BigEndian.AppendUint64(nil, id) }

func servedChecksum(record []byte) []byte {
	return binary.BigEndian.AppendUint32(nil, crc32.Checksum(record, castagnoli))
}

func decodeFormat1Served(record []byte) []Served {
	var served []Served
	for d := (format1Decoder{rest: string(record)}); d.rest != ""; {
		scope, key, digest, hits := d.text(), d.text(), d.text(), d.uint()
		shape, ok := decodeFormat1Shape(key)
		if !ok || d.broken {
			continue
		}
		name, layout, fallback := strings.Cut(scope, " as fallback for ")
		next := Served{Scope: Scope{Profile: name, Fallback: fallback}, Encoded: operator.Encode(shape), Hits: hits}
		if layout == conv.NHWC.String() {
			next.Layout = conv.NHWC
		}
		for _, b := range []byte(digest) {
			next.Digest = next.Digest<<8 | uint64(b)
		}
		served = append(served, next)
	}
	return served
}
