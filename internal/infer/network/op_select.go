package network

import (
	"iter"
	"math"
	"slices"

	"github.com/convtune/convtune/internal/cpu/vector"
	"github.com/convtune/convtune/internal/infer/graph"
	"github.com/convtune/convtune/internal/infer/program"
)

var selections = map[string]*operator{
	"TopK":              {attributes: "axis k largest sorted", outputs: 2, build: topK},
	"NonMaxSuppression": {attributes: "center_point_box", eager: true, build: nonMaxSuppression},
	"NonZero":           {eager: true, build: nonZero},
	"Compress":          {attributes: "axis", eager: true, build: compress},
	"Unique":            {attributes: "axis sorted", eager: true, outputs: 4, build: unique},
}

// candidate is an element that may be chosen. A greater key goes first, and then a lesser index.
type candidate struct{ key, index int64 }

func (c candidate) precedes(other candidate) bool {
	return c.key > other.key || c.key == other.key && c.index < other.index
}

// keyOf orders numbers as integers, with NaN as the greatest.
func keyOf[T vector.Element](x T) int64 {
	if one := T(1); one/2 == 0 { // it is an integer
		return int64(x)
	}
	f := float64(x) + 0 // which has no -0
	if math.IsNaN(f) {
		return math.MaxInt64
	}
	bits := int64(math.Float64bits(f))
	return bits ^ bits>>63&math.MaxInt64
}

// sink mends a heap whose element i may be too high.
func sink(heap []candidate, i int) {
	for child := 2*i + 1; child < len(heap); i, child = child, 2*child+1 {
		if child+1 < len(heap) && heap[child+1].precedes(heap[child]) {
			child++
		}
		if !heap[child].precedes(heap[i]) {
			return
		}
		heap[i], heap[child] = heap[child], heap[i]
	}
}

func heapify(heap []candidate) {
	for i := len(heap)/2 - 1; i >= 0; i-- {
		sink(heap, i)
	}
}

// bestFirst yields the indices of a heap, and uses it up.
func bestFirst(heap []candidate) iter.Seq[int] {
	return func(yield func(int) bool) {
		for len(heap) > 0 && yield(int(heap[0].index)) {
			heap[0], heap = heap[len(heap)-1], heap[:len(heap)-1]
			sink(heap, 0)
		}
	}
}

func topK(n node) value {
	x, k := n.ordered(0), n.list("k", 1, 1, -1)[0]
	axis, flip := n.axis(-1, x.Rank()), int64(min(n.int("largest", 1), 1)-1)
	if k < 0 || k > x.Dims[axis] {
		n.fail("wants %d of %d elements", k, x.Dims[axis])
	}
	n.b.Reserve(n.b.Threads, k, 2*16)
	var indices value
	if x.Type == vector.Int64 {
		indices = alongLines(n, x, []int{axis}, k, rank[int64](flip))
	} else {
		indices = alongLines(n, x, []int{axis}, k, rank[float32](flip))
	}
	n.give(1, graph.Int64, indices)
	return n.gatherElements(n.in(0), indices, axis)
}

// rank flips the bits of the keys with a mask. Its heap has the best so far, negated so that the worst is on top.
func rank[T vector.Element](flip int64) func(vector.Task, []int64, []T) {
	return func(t vector.Task, dst []int64, line []T) {
		heap := vector.Scratch[candidate](t.Thread, len(dst))
		for i := range heap {
			heap[i] = candidate{^keyOf(line[i]) ^ flip, int64(-i)}
		}
		heapify(heap)
		for i, worst := len(heap), line[-heap[0].index]; i < len(line); i++ {
			if x := line[i]; flip == 0 && x <= worst || flip != 0 && x >= worst {
				continue
			}
			if c := (candidate{^keyOf(line[i]) ^ flip, int64(-i)}); heap[0].precedes(c) {
				heap[0] = c
				sink(heap, 0)
				worst = line[-heap[0].index]
			}
		}
		for index := range bestFirst(heap) {
			dst[len(dst)-1], dst = int64(-index), dst[:len(dst)-1]
		}
	}
}

// box is the least and the greatest coordinate on each axis.
type box struct{ low, high [2]float32 }

func newBox(v []float32, centred bool) box {
	if centred {
		return box{[2]float32{v[0] - v[2]/2, v[1] - v[3]/2}, [2]float32{v[0] + v[2]/2, v[1] + v[3]/2}}
	}
	return box{[2]float32{min(v[0], v[2]), min(v[1], v[3])}, [2]float32{max(v[0], v[2]), max(v[1], v[3])}}
}

func (b *box) area() float32 { return float32((b.high[0] - b.low[0]) * (b.high[1] - b.low[1])) }

// bit takes the place of a branch that would be mispredicted.
func bit(test bool) int {
	if test {
		return 1
	}
	return 0
}

// overlaps reports whether the box's intersection with any other is more than a share of their union.
func (b *box) overlaps(others []box, share float32) bool {
	for i := range others {
		other := &others[i]
		if bit(b.high[0] > other.low[0])&bit(other.high[0] > b.low[0])&bit(b.high[1] > other.low[1])&bit(other.high[1] > b.low[1]) == 0 {
			continue
		}
		both := float32((min(b.high[0], other.high[0]) - max(b.low[0], other.low[0])) * (min(b.high[1], other.high[1]) - max(b.low[1], other.low[1])))
		if both/(b.area()+other.area()-both) > share {
			return true
		}
	}
	return false
}

func nonMaxSuppression(n node) value {
	dims := n.shaped(0, -1, -1, 4).Dims
	classes, count, centred := n.shaped(1, dims[0], -1, dims[1]).Dims[1], dims[1], n.flag("center_point_box")
	boxes, scores, most := n.real(0).Words, n.real(1).Words, n.list("max_output_boxes_per_class", 2, 1, 0)[0]
	share, threshold := float32(append(n.floats("", 3), 0)[0]), float32(append(n.floats("", 4), 0)[0])
	n.require(share >= 0 && share <= 1, "has an iou_threshold of %v, but needs one from 0 to 1", share)
	all := !n.filled(4)
	n.b.Reserve(n.b.Threads, count, 2*(16+16))
	n.b.Reserve(dims[0], classes, max(min(most, count), 0), 3*3*8)
	selected := make([][]int64, dims[0]*classes*min(count, 1))
	// Only the run knows how many boxes each list has, so the loop leaves them beside its result.
	done := n.b.Custom(vector.Float32, nil, program.Loop{Items: len(selected), Cost: count, Run: func(t vector.Task) {
		var kept []box
		for list := t.First; list < t.End && most > 0; list++ {
			candidates := vector.Scratch[candidate](t.Thread, count)[:0]
			for i, score := range scores[list*count:][:count] {
				if score > threshold || all {
					candidates = append(candidates, candidate{keyOf(score), int64(i)})
				}
			}
			kept = kept[:0]
			heapify(candidates)
			for i := range bestFirst(candidates) {
				if b := newBox(boxes[(list/classes*count+i)*4:], centred); !b.overlaps(kept, share) {
					kept, selected[list] = append(kept, b), append(selected[list], int64(list/classes), int64(list%classes), int64(i))
				}
				if len(kept) == most || t.Cancelled() {
					break
				}
			}
		}
	}})
	if !done.IsConstant() {
		program.Abort(&dataError{n.instruction, dependsOnData})
	}
	rows := slices.Concat(selected...)
	return n.give(0, graph.Int64, program.Constant(vector.ArrayOf(rows, len(rows)/3, 3)))
}

// truePlaces returns where a constant is not zero, in row-major order.
func (n node) truePlaces(t tensor) value {
	elements := n.toFloats(t)
	if !elements.IsConstant() {
		program.Abort(&dataError{n.instruction, dependsOnData})
	}
	count := 0
	for _, x := range elements.Words {
		count += bit(x != 0)
	}
	n.b.Reserve(8, count)
	places, next := make([]int64, count+1), 0
	for i, x := range elements.Words {
		places[next] = int64(i)
		next += bit(x != 0)
	}
	return program.Constant(vector.ArrayOf(places[:count], count))
}

func nonZero(n node) value {
	dims, places := n.in(0).Dims, n.truePlaces(n.tensor(0))
	if len(dims) == 0 {
		dims = []int{1}
	}
	strides := vector.Dense(0, dims, vector.RowMajor(len(dims))).Strides
	return n.give(0, graph.Int64, program.Each(n.b, func(place, axis int64) int64 { return place / int64(strides[axis]) % int64(dims[axis]) },
		places, n.insertAxis(n.counting(len(dims)), 1)))
}

// selecting returns the first input and the axis to select along. Without that attribute, the input is flattened.
func (n node) selecting() (value, int) {
	if x := n.in(0); n.attributes["axis"] != nil {
		return x, n.axis(0, x.Rank())
	}
	return n.b.Reshape(n.in(0), n.in(0).Size()), 0
}

func compress(n node) value {
	x, axis := n.selecting()
	return n.b.Gather(x, n.truePlaces(n.tensor(1)), axis)
}

func unique(n node) value {
	x, axis := n.selecting()
	keys := n.b.Reshape(n.ordered(0), x.Dims...)
	if keys.Type != vector.Int64 {
		keys = each(n, keys, keyOf[float64])
	}
	if keys = n.moveAxis(keys, axis, 0); !keys.IsConstant() {
		program.Abort(&dataError{n.instruction, dependsOnData})
	}
	count, width := x.Dims[axis], vector.Size(keys.Dims[1:])
	n.b.Reserve(count, 10*8)
	compare := func(i, j int) int {
		return slices.Compare(vector.As[int64](keys.Words)[i*width:][:width], vector.As[int64](keys.Words)[j*width:][:width])
	}
	order := vector.RowMajor(count)
	slices.SortStableFunc(order, compare)
	var groups [][]int // of equal parts
	for first, i := 0, 1; i <= count; i++ {
		if i == count || compare(order[first], order[i]) != 0 {
			groups, first = append(groups, order[first:i]), i
		}
	}
	if n.int("sorted", 1) == 0 {
		slices.SortFunc(groups, func(a, b []int) int { return a[0] - b[0] })
	}
	firsts, inverse, counts := make([]int, len(groups)), make([]int, count), make([]int, len(groups))
	for g, members := range groups {
		firsts[g], counts[g] = members[0], len(members)
		for _, i := range members {
			inverse[i] = g
		}
	}
	for i, list := range [][]int{firsts, inverse, counts} {
		n.give(1+i, graph.Int64, integers(list))
	}
	return n.b.Gather(x, integers(firsts), axis)
}
