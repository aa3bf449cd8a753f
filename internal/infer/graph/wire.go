package graph

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"iter"
	"math"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
)

const (
	maxKeptBytes = 512 << 20 // for all but the weights, as keep counts them
	fieldCost    = 100       // bytes, roughly, that a decoded message takes; a tensor or a declaration takes twice that
	mapCost      = 400
	maxNameBytes = 1 << 16
	maxNesting   = 64
)

var (
	errTruncated = errors.New("it is truncated")
	errTooLarge  = fmt.Errorf("its graph, without weights, is larger than %d MiB", maxKeptBytes>>20)
)

// decoder walks a protobuf stream field by field, so that weights can be
// skipped unread. After the first error it yields nothing more.
type decoder struct {
	in     *bufio.Reader
	source io.Reader // what in reads from
	offset int64
	kept   int64
	steps  int
	depth  int
	err    error

	tensors []*storedTensor
	buffer  []byte
}

// field is one field of a message. A number is in value; other content has
// yet to be read, and ends at end.
type field struct {
	number   protowire.Number
	wireType protowire.Type
	value    uint64
	end      int64
}

// wholeStream stands for the outermost message, which ends where the stream does.
var wholeStream = field{wireType: protowire.BytesType, end: math.MaxInt64}

func (d *decoder) fail(err error) {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = errTruncated
	}
	d.err = cmp.Or(d.err, err)
}

// fields yields the fields of a message, and skips whatever the loop leaves unread.
func (d *decoder) fields(message field) iter.Seq[field] {
	return func(yield func(field) bool) {
		d.keep(fieldCost)
		d.depth++
		defer func() { d.depth-- }()
		if d.depth > maxNesting {
			d.fail(fmt.Errorf("its messages nest more than %d deep", maxNesting))
		}
		for d.err == nil && d.offset < message.end {
			if message.end == wholeStream.end && d.atEnd() {
				return
			}
			f := d.field(message.end)
			if d.err != nil || !yield(f) {
				return
			}
			if d.offset < f.end {
				d.skip(f.end - d.offset)
			}
		}
	}
}

func (d *decoder) atEnd() bool {
	_, err := d.in.Peek(1)
	return errors.Is(err, io.EOF)
}

func (d *decoder) field(limit int64) (f field) {
	f.number, f.wireType = protowire.DecodeTag(d.scalar(protowire.VarintType))
	length := uint64(0)
	if f.wireType == protowire.BytesType {
		length = d.scalar(protowire.VarintType)
	} else {
		f.value = d.scalar(f.wireType)
	}
	if !f.number.IsValid() || d.offset > limit || length > uint64(limit-d.offset) {
		d.fail(fmt.Errorf("it is damaged near byte %d", d.offset))
	}
	f.end = d.offset + int64(length)
	return f
}

// scalar reads one number of the given wire type.
func (d *decoder) scalar(wireType protowire.Type) (v uint64) {
	const longest = 10
	next, readErr := d.in.Peek(longest)
	n := -1
	switch wireType {
	case protowire.VarintType:
		v, n = protowire.ConsumeVarint(next)
	case protowire.Fixed64Type:
		v, n = protowire.ConsumeFixed64(next)
	case protowire.Fixed32Type:
		var v32 uint32
		v32, n = protowire.ConsumeFixed32(next)
		v = uint64(v32)
	}
	if n < 0 {
		d.fail(cmp.Or(readErr, fmt.Errorf("it is damaged near byte %d", d.offset)))
		return 0
	}
	d.skip(int64(n))
	return v
}

// skip discards n bytes, without reading them if the source can seek.
func (d *decoder) skip(n int64) {
	if d.err != nil || n <= 0 {
		return
	}
	d.offset += n
	if seeker, ok := d.source.(io.Seeker); ok && n > int64(2*d.in.Size()) {
		// The last byte is still read, to notice a file that ends before it.
		if _, err := seeker.Seek(n-int64(d.in.Buffered())-1, io.SeekCurrent); err == nil {
			d.in.Reset(d.source)
			n = 1
		}
	}
	if _, err := d.in.Discard(int(n)); err != nil {
		d.fail(err)
	}
}

func (d *decoder) keep(bytes int64) {
	if d.kept += bytes; d.kept > maxKeptBytes {
		d.err = cmp.Or(d.err, errTooLarge)
	}
}

// step counts a node, function, input, output, attribute or stored tensor.
func (d *decoder) step() {
	if d.steps++; d.steps > MaxSteps {
		d.fail(errTooManySteps)
	}
}

// bytes returns a field's content, or nil if it has more than limit bytes.
// The next call overwrites it.
func (d *decoder) bytes(f field, limit int64) []byte {
	n := f.end - d.offset
	if n > limit || d.err != nil {
		return nil
	}
	d.keep(n + fieldCost/4)
	d.buffer = slices.Grow(d.buffer[:0], int(n)+1) // never nil
	content := d.buffer[:n]
	if _, err := io.ReadFull(d.in, content); err != nil {
		d.fail(err)
	}
	d.offset += n
	return content
}

func (d *decoder) name(f field) string {
	content := d.bytes(f, maxNameBytes)
	if content == nil && d.err == nil {
		d.fail(fmt.Errorf("a name has more than %d bytes", maxNameBytes))
	}
	return string(content)
}

// put makes the map on first use, since most stay empty.
func put[K comparable, V any](d *decoder, m *map[K]V, key K, value V) {
	if *m == nil {
		d.keep(mapCost)
		*m = map[K]V{}
	}
	(*m)[key] = value
}

// numbers visits a repeated field's elements, packed or not.
func (d *decoder) numbers(f field, wireType protowire.Type, visit func(bits uint64)) {
	if f.wireType != protowire.BytesType {
		d.keep(8)
		visit(f.value)
	}
	for d.err == nil && d.offset < f.end {
		d.keep(8)
		visit(d.scalar(wireType))
	}
}

func (d *decoder) ints(list []int, f field) []int {
	d.numbers(f, protowire.VarintType, func(bits uint64) { list = append(list, int(bits)) })
	return list
}
