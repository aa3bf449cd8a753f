package formats

import (
	"encoding/binary"
	"iter"
	"math"
	"strings"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/profile"
)

const (
	chunkBytes = 1 << 20
	// maxShared is how many different names are stored only once, however often they occur.
	maxShared = 1 << 12
)

// packed holds a file's rows as bytes, at a tenth of their size as structs. So a
// file can be read to its end, or to a limit, before any of it takes much memory.
type packed struct {
	chunks [][]byte
	rows   int
	size   int
	row    []byte // being written
	shared []string
	index  map[string]int // in shared
}

func shapeSizes(s *conv.Shape) [18]*int {
	return [...]*int{&s.N, &s.C, &s.H, &s.W, &s.M, &s.KH, &s.KW, &s.SH, &s.SW, &s.PH, &s.PW, &s.Groups, &s.DH, &s.DW, &s.ExtraB, &s.ExtraR, &s.OPH, &s.OPW}
}

// appendShape appends bytes that are equal only for equal shapes.
func appendShape(b []byte, s *conv.Shape) []byte {
	for _, size := range shapeSizes(s) {
		b = binary.AppendVarint(b, int64(*size))
	}
	if s.Transposed {
		return append(b, 1)
	}
	return append(b, 0)
}

func (p *packed) putInt(v int) { p.row = binary.AppendVarint(p.row, int64(v)) }

func (p *packed) putFloat(v float64) {
	p.row = binary.LittleEndian.AppendUint64(p.row, math.Float64bits(v))
}

// putText writes a length and the bytes, or the negative place of a shared text.
func (p *packed) putText(text string) {
	if text == "" {
		p.putInt(0)
		return
	}
	i, known := p.index[text]
	if !known && len(p.shared) < maxShared {
		if p.index == nil {
			p.index = map[string]int{}
		}
		text, i, known = strings.Clone(text), len(p.shared), true
		p.index[text], p.shared, p.size = i, append(p.shared, text), p.size+len(text)
	}
	if known {
		p.putInt(-1 - i)
		return
	}
	p.putInt(len(text))
	p.row = append(p.row, text...)
}

func (p *packed) putLayer(l profile.Layer) {
	p.row = appendShape(p.row, &l.Shape)
	p.putInt(l.Count)
	p.putText(l.Network)
	p.putInt(len(l.Names))
	for _, name := range l.Names {
		p.putText(name)
	}
}

// endRow keeps what was put since the last row.
func (p *packed) endRow() error {
	p.rows, p.size = p.rows+1, p.size+len(p.row)
	switch {
	case p.rows > maxRows:
		return errTooManyRows
	case p.size > maxPackedBytes:
		return errTooLarge
	}
	if n := len(p.chunks); n == 0 || len(p.chunks[n-1])+len(p.row) > cap(p.chunks[n-1]) {
		p.chunks = append(p.chunks, make([]byte, 0, min(p.size, chunkBytes)))
	}
	last := &p.chunks[len(p.chunks)-1]
	*last, p.row = append(*last, p.row...), p.row[:0]
	return nil
}

// isFull reports whether endRow has met a limit.
func (p *packed) isFull() bool { return p.rows > maxRows || p.size > maxPackedBytes }

// cursor reads what was put, in the same order.
type cursor struct {
	rest   []byte
	shared []string
}

// all yields a cursor at the start of each row, which the caller must read to its end.
func (p *packed) all() iter.Seq[*cursor] {
	return func(yield func(*cursor) bool) {
		for _, chunk := range p.chunks {
			for c := (&cursor{chunk, p.shared}); len(c.rest) > 0; {
				if !yield(c) {
					return
				}
			}
		}
	}
}

func (c *cursor) take(n int) (b []byte) {
	b, c.rest = c.rest[:n], c.rest[n:]
	return b
}

func (c *cursor) int() int {
	v, n := binary.Varint(c.rest)
	c.take(n)
	return int(v)
}

func (c *cursor) float() float64 { return math.Float64frombits(binary.LittleEndian.Uint64(c.take(8))) }

func (c *cursor) text() string {
	n := c.int()
	if n < 0 {
		return c.shared[-1-n]
	}
	return string(c.take(n))
}

func (c *cursor) shape() (s conv.Shape) {
	for _, size := range shapeSizes(&s) {
		*size = c.int()
	}
	s.Transposed = c.take(1)[0] == 1
	return s
}

func (c *cursor) layer() profile.Layer {
	l := profile.Layer{Shape: c.shape(), Count: c.int(), Network: c.text()}
	for range c.int() {
		l.Names = append(l.Names, c.text())
	}
	return l
}

// layers yields the rows, each of which is one layer.
func (p *packed) layers(yield func(profile.Layer) bool) {
	for c := range p.all() {
		if !yield(c.layer()) {
			return
		}
	}
}
