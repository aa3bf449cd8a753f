package store

import (
	"errors"
	"io/fs"

	bolt "go.etcd.io/bbolt"

	"github.com/convtune/convtune/conv"
)

// Served is a decision that a server has given, and how often.
type Served struct {
	Profile string
	Shape   conv.Shape
	// Decision is whatever the server needs to tell if its answer is still the same.
	Decision string
	Hits     uint64
}

// The served decisions are one record beside the log, which each save replaces.
// So they take bounded room, and other readers of the store never load them.
var servedKey = []byte("decisions")

// LoadServed returns what was last saved, in the same order.
func (s *Store) LoadServed() ([]Served, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var d decoder
	err := s.read(func(file *bolt.Tx) error {
		value := file.Bucket(servedBucket).Get(servedKey)
		record, _, ok := position{}.unseal(value)
		if value != nil && !ok {
			return damaged("the served decisions fail their checksum")
		}
		d.rest = string(record)
		return nil
	})
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, s.named(err)
	}
	var served []Served
	for d.rest != "" {
		name, key, decision, hits := d.text(), d.text(), d.text(), d.uint()
		if shape, ok := decodeShape(key); ok && !d.broken {
			served = append(served, Served{name, shape, decision, hits})
		}
	}
	return served, nil
}

// SaveServed replaces the served decisions, whose number is the caller's to
// bound. It creates the store if need be.
func (s *Store) SaveServed(served []Served) error {
	var record encoder
	for _, d := range served {
		record = record.text(d.Profile).text(encodeShape(d.Shape)).text(d.Decision).uint(d.Hits)
	}
	save := func(file *bolt.Tx) error {
		return file.Bucket(servedBucket).Put(servedKey, position{}.after(record).seal(record))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	err := s.refresh()
	if errors.Is(err, fs.ErrNotExist) {
		if err = s.create(save); errors.Is(err, fs.ErrExist) {
			err = s.refresh()
		} else {
			return s.named(err)
		}
	}
	if err == nil {
		err = s.write(save)
	}
	return s.named(err)
}
