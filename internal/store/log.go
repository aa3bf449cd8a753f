package store

import (
	"bytes"
	"cmp"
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

// checksum returns the bytes that start the value of the record before p.
func (p position) checksum() []byte { return binary.BigEndian.AppendUint32(nil, p.sum) }

// chunk is a run of records, copied out of the file.
type chunk struct {
	format     int
	start, end position
	records    []logRecord
	last       bool // it reaches the end of the log
}

type logRecord struct {
	ops string
	end position
}

func (r logRecord) eachOp(format int, apply func(op) error) error {
	if format == 1 {
		return eachFormat1Op(r.ops, apply)
	}
	return eachOp(r.ops, apply)
}

// readLog reads about limit bytes of records. It starts at from, or at the
// beginning if the log no longer passes through there.
func readLog(file *bolt.Tx, from position, limit int) (c chunk, err error) {
	log := file.Bucket(logBucket)
	if bytes.HasPrefix(log.Get(from.key()), from.checksum()) {
		c.start = from
	}
	c.end, err = walkLog(file, c.start, limit, func(ops []byte, end position) { c.records = append(c.records, logRecord{string(ops), end}) })
	c.format, c.last = formatOf(file), c.end.seq == log.Sequence()
	return c, err
}

// walkLog checks and visits about limit bytes of the records after at, and returns where it stopped.
func walkLog(file *bolt.Tx, at position, limit int, visit func(record []byte, end position)) (position, error) {
	log := file.Bucket(logBucket)
	if beyond, _ := log.Cursor().Seek(position{seq: log.Sequence() + 1}.key()); beyond != nil {
		return at, damaged("the log does not end at record %d", log.Sequence())
	}
	for at.seq < log.Sequence() && limit > 0 {
		value := log.Get(position{seq: at.seq + 1}.key())
		record := value[min(crc32.Size, len(value)):]
		if at = at.after(record); !bytes.HasPrefix(value, at.checksum()) {
			return at, damaged("record %d fails its checksum", at.seq)
		}
		visit(record, at)
		limit -= len(record)
	}
	if mark := file.Bucket(metaBucket).Sequence(); at.seq == log.Sequence() && uint32(mark>>32) == uint32(file.ID()) && mark != endMark(file, at) {
		return at, damaged("the log is not the one that was last written")
	}
	return at, nil
}

// endMark is kept as the meta bucket's sequence. Free pages may hold a whole log from
// before a compaction, and a damaged page number may lead there. The transaction's ID
// voids the mark once a release that keeps none has written.
func endMark(file *bolt.Tx, end position) uint64 { return uint64(file.ID())<<32 | uint64(end.sum) }

// appendLog adds records to a log that ends at end, and returns its new end.
func appendLog(file *bolt.Tx, end position, records [][]byte) (position, error) {
	log := file.Bucket(logBucket)
	log.FillPercent = 1 // nothing is ever inserted between two keys
	for _, record := range records {
		end = end.after(record)
		if err := log.Put(end.key(), append(end.checksum(), record...)); err != nil {
			return end, err
		}
	}
	return end, cmp.Or(log.SetSequence(end.seq), file.Bucket(metaBucket).SetSequence(endMark(file, end)))
}

// clearLog starts an empty log, in the current format.
func clearLog(file *bolt.Tx) error {
	if err := file.DeleteBucket(logBucket); err != nil {
		return err
	}
	_, err := file.CreateBucket(logBucket)
	return cmp.Or(err, setFormat(file))
}
