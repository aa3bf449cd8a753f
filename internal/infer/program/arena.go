package program

import (
	"cmp"
	"math"
	"slices"
)

// buffer is memory that views share: a constant, an input or output, or part of the arena.
type buffer struct {
	size     int
	constant []float32
	external bool

	first, last int       // the steps that use it
	mayReuse    []*buffer // any of which it can overwrite in place, if that is its last use
	offset      int       // in the arena
}

const unused = math.MaxInt

func (b *buffer) inArena() bool { return b.constant == nil && !b.external && b.first != unused }

func (b *buffer) end() int {
	const line = 16
	return b.offset + (b.size+line-1)/line*line
}

// packArena gives each buffer the lowest offset that is free for its lifetime, and
// returns the size of the arena. So a few places are used again and again, and stay in the cache.
func packArena(all []*buffer) (size int) {
	buffers := slices.DeleteFunc(slices.Clone(all), func(b *buffer) bool { return !b.inArena() })
	slices.SortStableFunc(buffers, func(a, b *buffer) int { return cmp.Compare(a.first, b.first) })
	var live []*buffer // by offset
	for _, b := range buffers {
		live = slices.DeleteFunc(live, func(other *buffer) bool { return other.last < b.first })
		if i := slices.IndexFunc(live, func(other *buffer) bool { return other.last == b.first && slices.Contains(b.mayReuse, other) }); i >= 0 {
			b.offset, live[i] = live[i].offset, b
			continue
		}
		i := 0
		for ; i < len(live) && b.end() > live[i].offset; i++ {
			b.offset = live[i].end()
		}
		live, size = slices.Insert(live, i, b), max(size, b.end())
	}
	return size
}
