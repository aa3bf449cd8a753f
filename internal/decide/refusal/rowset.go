package refusal

import (
	"hash/maphash"
	"iter"
	"math/bits"
)

// rowSet has a bit for each row of a table.
type rowSet []uint64

// where returns those of the first n rows for which holds is true.
func where(n int, holds func(row int) bool) rowSet {
	s := make(rowSet, (n+63)/64)
	for row := range n {
		if holds(row) {
			s[row/64] |= 1 << (row % 64)
		}
	}
	return s
}

func (s rowSet) and(other rowSet) rowSet    { return s.masked(other, 0) }
func (s rowSet) andNot(other rowSet) rowSet { return s.masked(other, ^uint64(0)) }

func (s rowSet) masked(other rowSet, flip uint64) rowSet {
	result := make(rowSet, len(s))
	for i, word := range s {
		result[i] = word & (other[i] ^ flip)
	}
	return result
}

func (s rowSet) count() int { return s.countIn(s) }

func (s rowSet) countIn(other rowSet) (n int) {
	other = other[:len(s)]
	for i, word := range s {
		n += bits.OnesCount64(word & other[i])
	}
	return n
}

func (s rowSet) rows() iter.Seq[int] {
	return func(yield func(int) bool) {
		for i, word := range s {
			for ; word != 0; word &= word - 1 {
				if !yield(64*i + bits.TrailingZeros64(word)) {
					return
				}
			}
		}
	}
}

func (s rowSet) hash() uint64 {
	var h maphash.Hash
	h.SetSeed(seed)
	for _, word := range s {
		maphash.WriteComparable(&h, word)
	}
	return h.Sum64()
}

var seed = maphash.MakeSeed()
