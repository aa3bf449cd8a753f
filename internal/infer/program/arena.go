package program

import (
	"cmp"
	"math"
	"slices"

	"github.com/convtune/convtune/internal/cpu/vector"
	"github.com/convtune/convtune/internal/infer/graph"
)

// buffer is memory that views share: a constant, an input or output, or part of the arena.
type buffer struct {
	size     int // in elements
	constant []float32
	elements vector.Type
	external bool

	first, last int   // the steps that use it
	mayReuse    []int // the buffers that it can overwrite in place, if that is their last use
	offset      int   // in the arena
}

const unused = math.MaxInt

func (b *buffer) inArena() bool { return b.constant == nil && !b.external && b.first != unused }

func (b *buffer) words() int { return b.elements.Words(b.size) }

func (b *buffer) end() int {
	const line = 16
	return min(b.offset+(b.words()+line-1)/line*line, 4*graph.MaxElements)
}

// packArena gives each buffer the lowest offset that is free for its lifetime, and
// returns the size of the arena. So a few places are used again and again, and stay in the cache.
func packArena(all []buffer) (size int) {
	order, live := make([]int, 0, len(all)), make([]int, 0, 32) // live is by offset
	for i := range all {
		if all[i].inArena() {
			order = append(order, i)
		}
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(all[a].first, all[b].first) })
	for _, next := range order {
		b := &all[next]
		live = slices.DeleteFunc(live, func(other int) bool { return all[other].last < b.first })
		if i := slices.IndexFunc(live, func(other int) bool { return all[other].last == b.first && slices.Contains(b.mayReuse, other) }); i >= 0 {
			b.offset, live[i] = all[live[i]].offset, next
			continue
		}
		i := 0
		for ; i < len(live) && b.end() > all[live[i]].offset; i++ {
			b.offset = all[live[i]].end()
		}
		live, size = slices.Insert(live, i, next), max(size, b.end())
	}
	return size
}
