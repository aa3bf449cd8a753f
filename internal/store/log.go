package store

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"

	bolt "go.etcd.io/bbolt"
)

// The log's keys count up from 1. A value is a checksum followed by a record.
// Each checksum continues the one before it, so it vouches for the whole log up
// to there, and a reader can tell when the log was compacted or replaced under it.

const (
	recordBytes = 1 << 20 // a batch is cut into records of about this size
	chunkBytes  = 4 << 20 // read under one hold of the lock
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// position is a place in the log: just after record seq, whose checksum is sum.
type position struct {
	seq uint64
	sum uint32
}

func (p position) key() []byte { return binary.BigEndian.AppendUint64(nil, p.seq) }

func (p position) after(record []byte) position {
	return position{p.seq + 1, crc32.Update(p.sum, castagnoli, record)}
}

// seal puts the checksum of the position after a record in front of it.
func (p position) seal(record []byte) []byte {
	return append(binary.BigEndian.AppendUint32(make([]byte, 0, crc32.Size+len(record)), p.sum), record...)
}

// unseal checks the value that follows p, and returns its record and position.
func (p position) unseal(value []byte) (record []byte, next position, ok bool) {
	if len(value) < crc32.Size {
		return nil, p, false
	}
	record = value[crc32.Size:]
	next = p.after(record)
	return record, next, next.sum == binary.BigEndian.Uint32(value)
}

// chunk is a run of records, copied out of the file.
type chunk struct {
	start, end position
	records    []string
	last       bool // it reaches the end of the log
}

// readLog reads about limit bytes of records. It starts at from, or at the
// beginning if the log no longer passes through there.
func readLog(file *bolt.Tx, from position, limit int) (chunk, error) {
	log := file.Bucket(logBucket)
	if !bytes.HasPrefix(log.Get(from.key()), from.seal(nil)) {
		from = position{}
	}
	last, _ := log.Cursor().Last()
	if empty := last == nil && log.Sequence() == 0; !empty && !bytes.Equal(last, position{seq: log.Sequence()}.key()) {
		return chunk{}, damaged("the log does not end at record %d", log.Sequence())
	}
	c := chunk{start: from, end: from}
	for c.end.seq < log.Sequence() && limit > 0 {
		record, next, ok := c.end.unseal(log.Get(position{seq: c.end.seq + 1}.key()))
		if !ok {
			return chunk{}, damaged("record %d fails its checksum", c.end.seq+1)
		}
		c.records, c.end = append(c.records, string(record)), next
		limit -= len(record)
	}
	c.last = c.end.seq == log.Sequence()
	return c, nil
}

// appendLog adds records to a log that ends at end, and returns its new end.
func appendLog(file *bolt.Tx, end position, records [][]byte) (position, error) {
	log := file.Bucket(logBucket)
	log.FillPercent = 1 // nothing is ever inserted between two keys
	for _, record := range records {
		end = end.after(record)
		if err := log.Put(end.key(), end.seal(record)); err != nil {
			return end, err
		}
	}
	return end, log.SetSequence(end.seq)
}

func clearLog(file *bolt.Tx) error {
	if err := file.DeleteBucket(logBucket); err != nil {
		return err
	}
	_, err := file.CreateBucket(logBucket)
	return err
}
