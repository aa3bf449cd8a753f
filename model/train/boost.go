package train

import (
	"encoding/binary"
	"math"
	"math/rand/v2"
	"slices"
)

const (
	boostRows     = 3000 // that choose a table's tests; all rows fill it
	boostFeatures = 12   // tried for each test
	boostShrink   = 4    // imaginary rows without error in each cell
	maxTableDepth = 6
	keptTables    = 40 // that go into the model file
)

// pace is how far a table moves the estimates: by rate times the mean log
// error, where errors beyond clip pull no harder.
type pace struct{ rate, clip float64 }

var (
	keptPace  = pace{0.45, 0.3} // few tables must get the typical time right
	laterPace = pace{0.2, 0.7}  // the others go after the large errors, which change winners
)

// table is an oblivious regression tree: each level asks all shapes the same
// question. Bit i of an index into values is set if cuts[i] fails.
type table struct {
	cuts   []cut
	values [1 << maxTableDepth]float64
}

// locate sets each row's index into the table.
func (t *table) locate(columns [][]uint8, index []uint8) {
	clear(index)
	for level, c := range t.cuts {
		c.mark(columns, level, index)
	}
}

// mark sets the bit for level in the index of each row that fails the cut. It
// takes eight rows at a time: adding 127-bin sets the top bit of any greater byte.
func (c cut) mark(columns [][]uint8, level int, index []uint8) {
	const ones = 0x0101010101010101
	column, lift, shift := columns[c.feature], uint64(127-c.bin)*ones, uint(7-level)%8
	for ; len(index) >= 8 && len(column) >= 8; index, column = index[8:], column[8:] {
		fails := (binary.LittleEndian.Uint64(column) + lift) & (0x80 * ones)
		binary.LittleEndian.PutUint64(index, binary.LittleEndian.Uint64(index)|fails>>shift)
	}
	for i := range index {
		index[i] |= bit(column[i] > c.bin) << level
	}
}

// booster fits tables to what is left of one backend's log errors.
type booster struct {
	grid    *grid
	columns [][]uint8
	errors  []float64 // log(time / estimate)
	bounded []bool    // the true error is at least this
	rng     *rand.Rand
}

// fit returns the next table, and takes its values off the errors.
func (b *booster) fit(p pace) table {
	n := len(b.errors)
	pull := make([]float32, n)
	for i, e := range b.errors {
		if e > 0 || !b.bounded[i] {
			pull[i] = float32(min(max(e, -p.clip), p.clip))
		}
	}
	// Rows are in random order, so a window of them is a random sample.
	size := min(boostRows, (n*2+2)/3)
	start := b.rng.IntN(n - size + 1)
	index := make([]uint8, n)
	var t table
	for range min(maxTableDepth, int(math.Log2(float64(n)))-3) {
		if c, ok := b.bestCut(len(t.cuts), start, pull[start:start+size], index[start:start+size]); ok {
			c.mark(b.columns, len(t.cuts), index)
			t.cuts = append(t.cuts, c)
		}
	}
	var counts [len(t.values)]float64
	for i, cell := range index {
		t.values[cell] += float64(pull[i])
		counts[cell]++
	}
	for cell := range t.values {
		t.values[cell] *= p.rate / (counts[cell] + boostShrink)
	}
	for i, cell := range index {
		b.errors[i] -= t.values[cell]
	}
	return t
}

type moments struct{ sum, count float32 }

func (b *booster) bestCut(level, start int, pull []float32, index []uint8) (best cut, found bool) {
	var histogram [1 << (maxTableDepth - 1)][maxBins]moments
	most := float32(0)
	for range min(boostFeatures, len(b.columns)) {
		feature := b.rng.IntN(len(b.columns))
		clear(histogram[:1<<level])
		for i, bin := range b.columns[feature][start:][:len(index)] {
			m := &histogram[index[i]%uint8(len(histogram))][bin%maxBins]
			m.sum += pull[i]
			m.count++
		}
		var gains [maxBins]float32
		edges := len(b.grid.edges[feature])
		for cell := range 1 << level {
			addGains(histogram[cell][:edges+1], gains[:edges])
		}
		if top := slices.Max(gains[:edges]); top > most {
			best, most, found = cut{feature, uint8(slices.Index(gains[:], top))}, top, true
		}
	}
	return best, found
}

// addGains adds, for each edge, the squared error that cutting one cell there explains.
func addGains(bins []moments, gains []float32) {
	var all, left moments
	for _, m := range bins {
		all = moments{all.sum + m.sum, all.count + m.count}
	}
	if all.count == 0 {
		return
	}
	for i := range gains {
		left = moments{left.sum + bins[i].sum, left.count + bins[i].count}
		right := all.sum - left.sum
		gains[i] += left.sum*left.sum/(left.count+boostShrink) + right*right/(all.count-left.count+boostShrink)
	}
}
