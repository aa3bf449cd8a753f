package train

import (
	"encoding/binary"
	"math"
	"math/rand/v2"
	"slices"
)

const (
	boostRows         = 3000 // that choose a tree's tests; all rows set its leaves
	boostFeatures     = 12   // tried for each test
	l2Penalty         = 4    // shrinks a leaf as this many rows without error would
	maxObliviousDepth = 6
	shippedTrees      = 40 // that go into the model file
)

// stepSize is how far one tree moves the estimates: by the learning rate times
// the mean residual. Residuals are clipped first, as under a Huber loss.
type stepSize struct{ learningRate, clip float64 }

// The few trees that ship must get the typical time right.
var shippedStep = stepSize{0.45, 0.3}

// teacherStep is for the other trees. They go after the large errors, which change
// winners, but among few rows a large error is more often chance.
func teacherStep(rows int) stepSize { return stepSize{0.2, min(max(float64(rows)/1300, 0.7), 3)} }

// obliviousTree is a regression tree that has the same test all across each level.
// Bit i of an index into values is set if tests[i] fails.
type obliviousTree struct {
	tests  []binTest
	values [1 << maxObliviousDepth]float64
}

// locate sets each row's index into the tree's values.
func (t *obliviousTree) locate(columns [][]uint8, index []uint8) {
	clear(index)
	for level, c := range t.tests {
		c.mark(columns, level, index)
	}
}

// mark sets the bit for level in the index of each row that fails the test. It
// takes eight rows at a time: adding 127-bin sets the top bit of any greater byte.
func (c binTest) mark(columns [][]uint8, level int, index []uint8) {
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

// booster fits oblivious trees to one backend's residuals, by gradient boosting.
type booster struct {
	binning   *binning
	columns   [][]uint8
	residuals []float64 // log(time / estimate)
	bounded   []bool    // the true residual is at least this
	rng       *rand.Rand
}

// fit returns the next tree, and subtracts its values from the residuals.
func (b *booster) fit(p stepSize) obliviousTree {
	n := len(b.residuals)
	gradients := make([]float32, n)
	for i, e := range b.residuals {
		if e > 0 || !b.bounded[i] {
			gradients[i] = float32(min(max(e, -p.clip), p.clip))
		}
	}
	// Rows are in random order, so a window of them is a random sample.
	size := min(boostRows, (n*2+2)/3)
	start := b.rng.IntN(n - size + 1)
	index := make([]uint8, n)
	var t obliviousTree
	for range min(maxObliviousDepth, int(math.Log2(float64(n)))-3) {
		if c, ok := b.bestTest(len(t.tests), start, gradients[start:start+size], index[start:start+size]); ok {
			c.mark(b.columns, len(t.tests), index)
			t.tests = append(t.tests, c)
		}
	}
	var counts [len(t.values)]float64
	for i, leaf := range index {
		t.values[leaf] += float64(gradients[i])
		counts[leaf]++
	}
	for leaf := range t.values {
		t.values[leaf] *= p.learningRate / (counts[leaf] + l2Penalty)
	}
	for i, leaf := range index {
		b.residuals[i] -= t.values[leaf]
	}
	return t
}

type moments struct{ sum, count float32 }

func (b *booster) bestTest(level, start int, gradients []float32, index []uint8) (best binTest, found bool) {
	var histogram [1 << (maxObliviousDepth - 1)][maxBins]moments
	maxGain := float32(0)
	for range min(boostFeatures, len(b.columns)) {
		feature := b.rng.IntN(len(b.columns))
		clear(histogram[:1<<level])
		for i, bin := range b.columns[feature][start:][:len(index)] {
			m := &histogram[index[i]%uint8(len(histogram))][bin%maxBins]
			m.sum += gradients[i]
			m.count++
		}
		var gains [maxBins]float32
		edges := len(b.binning.edges[feature])
		for leaf := range 1 << level {
			addGains(histogram[leaf][:edges+1], gains[:edges])
		}
		if top := slices.Max(gains[:edges]); top > maxGain {
			best, maxGain, found = binTest{feature, uint8(slices.Index(gains[:], top))}, top, true
		}
	}
	return best, found
}

// addGains adds, for each edge, the squared error that splitting one leaf there explains.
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
		gains[i] += left.sum*left.sum/(left.count+l2Penalty) + right*right/(all.count-left.count+l2Penalty)
	}
}
