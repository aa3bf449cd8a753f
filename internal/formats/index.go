package formats

import (
	"bytes"
	"encoding/binary"
	"hash/maphash"

	"github.com/convtune/convtune/conv"
)

// shapeIndex numbers shapes from 0, each with a label or none. It is a hash table
// with open addressing. For a million shapes, a map takes twice the memory and
// several times as long.
type shapeIndex struct {
	slots []slot // a power of two, at most half of them used
	keys  []byte // one after another
	ends  []int  // of each key
}

type slot struct {
	hash   uint32
	number uint32 // plus 1, so that 0 is free
}

var indexSeed = maphash.MakeSeed()

func (x *shapeIndex) number(s conv.Shape, label string) (n int, isNew bool) {
	start := len(x.keys)
	x.keys = append(appendShape(x.keys, &s), label...)
	return x.numberLast(start)
}

// addHash reports whether a text is new, for an index that only counts.
func (x *shapeIndex) addHash(text []byte) bool {
	start := len(x.keys)
	x.keys = binary.LittleEndian.AppendUint64(x.keys, maphash.Bytes(indexSeed, text))
	_, isNew := x.numberLast(start)
	return isNew
}

// numberLast numbers the key that was appended from start on, and takes it off if it is known.
func (x *shapeIndex) numberLast(start int) (n int, isNew bool) {
	if 2*len(x.ends) >= len(x.slots) {
		x.grow()
	}
	key := x.keys[start:]
	hash := uint32(maphash.Bytes(indexSeed, key))
	for i := int(hash); ; i++ {
		at := &x.slots[i&(len(x.slots)-1)]
		if at.number == 0 {
			x.ends = append(x.ends, len(x.keys))
			*at = slot{hash, uint32(len(x.ends))}
			return len(x.ends) - 1, true
		}
		if n := int(at.number - 1); at.hash == hash && bytes.Equal(x.key(n), key) {
			x.keys = x.keys[:start]
			return n, false
		}
	}
}

func (x *shapeIndex) key(n int) []byte {
	if n == 0 {
		return x.keys[:x.ends[0]]
	}
	return x.keys[x.ends[n-1]:x.ends[n]]
}

func (x *shapeIndex) grow() {
	old := x.slots
	x.slots = make([]slot, max(2*len(old), 16))
	for _, s := range old {
		if s.number == 0 {
			continue
		}
		i := int(s.hash)
		for x.slots[i&(len(x.slots)-1)].number != 0 {
			i++
		}
		x.slots[i&(len(x.slots)-1)] = s
	}
}

// shape returns the one with the given number.
func (x *shapeIndex) shape(n int) conv.Shape { return (&cursor{rest: x.key(n)}).shape() }
