package network

import (
	"slices"

	"github.com/convtune/convtune/internal/cpu/vector"
	"github.com/convtune/convtune/internal/infer/graph"
	"github.com/convtune/convtune/internal/infer/program"
)

const scatterReductions = "reduction=none|add|mul|max|min"

// Each turns its indices into places in the flattened tensor, which constant indices do only once.
var indexing = withMicrosoft(map[string]*operator{
	"Gather":          {attributes: "axis", build: func(n node) value { return n.b.Gather(n.in(0), n.in(1), n.axis(0, n.in(0).Rank())) }},
	"GatherElements":  {attributes: "axis", build: func(n node) value { return n.gatherElements(n.in(0), n.in(1), n.axis(0, n.in(0).Rank())) }},
	"GatherND":        {attributes: "batch_dims", build: gatherND},
	"Scatter":         {attributes: "axis", build: scatterElements},
	"ScatterElements": {attributes: "axis " + scatterReductions, build: scatterElements},
	"ScatterND":       {attributes: scatterReductions, build: scatterND},
	"ReverseSequence": {attributes: "batch_axis=0|1 time_axis=0|1", build: reverseSequence},
	"OneHot":          {attributes: "axis", build: oneHot},
	"Trilu":           {attributes: "upper", build: trilu},
}, map[string]*operator{"Trilu": {attributes: "upper", build: trilu}})

// elementPlaces returns where in a tensor each of the indices points, which replaces its own place along an axis.
func (n node) elementPlaces(dims []int, indices value, axis int) value {
	own := indices.Dims
	if !slices.EqualFunc(vector.With(dims, axis, graph.MaxElements), own, func(d, count int) bool { return count <= d }) {
		n.fail("has indices of %s for an input of %s", graph.FormatDims(own), graph.FormatDims(dims))
	}
	last, strides := len(own)-1, vector.Dense(0, dims, vector.RowMajor(len(dims))).Strides
	size, step, width := dims[axis], strides[axis], own[last]
	strides[axis] = 0
	return n.b.Custom(vector.Int64, own, program.Loop{Items: vector.Size(own[:last]), Cost: width, Run: func(t vector.Task) {
		for row := range t.Items() {
			first, dst := 0, vector.Out[int64](t)[row*width:]
			for a, rest := last-1, row; a >= 0; a, rest = a-1, rest/own[a] {
				first += rest % own[a] * strides[a]
			}
			for i, index := range vector.In[int64](t, 0)[row*width:][:width] {
				dst[i] = int64(first + i*strides[last] + program.Index(index, size)*step)
			}
		}
	}}, n.b.Convert(indices, vector.Int64))
}

func (n node) gatherElements(x, indices value, axis int) value {
	return n.b.Gather(n.b.Reshape(x, x.Size()), n.elementPlaces(x.Dims, indices, axis), 0)
}

// rowPlaces returns the part of x that each row of the indices names, after so many
// axes that they have in common, and how many of x's axes that uses up.
func (n node) rowPlaces(x, indices value, common int) (places value, used int) {
	last := indices.Rank() - 1
	width := indices.Dims[last]
	if used = common + width; common < 0 || common > last || used > x.Rank() || !slices.Equal(x.Dims[:common], indices.Dims[:common]) {
		n.fail("has indices of %s for an input of %s", graph.FormatDims(indices.Dims), graph.FormatDims(x.Dims))
	}
	sizes, each := x.Dims[common:used], vector.Size(indices.Dims[common:last])
	return n.b.Custom(vector.Int64, indices.Dims[:last], program.Loop{Items: vector.Size(indices.Dims[:last]), Cost: width, Run: func(t vector.Task) {
		dst, src := vector.Out[int64](t), vector.In[int64](t, 0)
		for row := range t.Items() {
			place := row / each
			for i, size := range sizes {
				place = place*size + program.Index(src[row*width+i], size)
			}
			dst[row] = int64(place)
		}
	}}, n.b.Convert(indices, vector.Int64)), used
}

func gatherND(n node) value {
	x := n.in(0)
	places, used := n.rowPlaces(x, n.ranked(1, 1), n.int("batch_dims", 0))
	return n.b.Gather(n.b.Reshape(x, append([]int{vector.Size(x.Dims[:used])}, x.Dims[used:]...)...), places, 0)
}

func scatterElements(n node) value {
	x := n.in(0)
	return n.scatter(x, n.elementPlaces(x.Dims, n.in(1), n.axis(0, x.Rank())), n.shaped(2, n.in(1).Dims...), n.text("reduction", "none"))
}

func scatterND(n node) value {
	x := n.in(0)
	places, used := n.rowPlaces(x, n.ranked(1, 1), 0)
	return n.scatter(x, places, n.shaped(2, slices.Concat(places.Dims, x.Dims[used:])...), n.text("reduction", "none"))
}

// scatter divides the updates evenly among the places, and puts or combines each part into x there.
func (n node) scatter(x, places, updates value, reduction string) value {
	if updates.Size() == 0 {
		return x
	}
	n.require(x.Size() > 0, "has nowhere to put its updates")
	l, run := program.Loop{Items: n.b.Threads, Cost: (x.Size() + updates.Size()) / n.b.Threads}, updates.Size()/places.Size()
	t, integer := vector.Float32, reduction != "none" && n.dtype(0).IsInteger()
	if x.Type == vector.Int64 || integer {
		f := map[string]*binary{"add": addition, "mul": multiplication, "max": maximum, "min": minimum, "none": {}}[reduction]
		n.require(f != nil, "has an unknown reduction")
		t, l.Run = vector.Int64, scatterRuns(l.Items, run, f.onIntegers(n.dtype(0)))
	} else {
		l.Run = scatterRuns(l.Items, run, map[string]func(a, b float32) float32{"add": plus[float32], "mul": times[float32], "max": greater[float32], "min": lesser[float32]}[reduction])
	}
	y := n.b.Custom(t, x.Dims, l, n.b.Convert(x, t), n.b.Convert(places, vector.Int64), n.b.Convert(updates, t))
	if integer {
		return n.wrap(y, n.dtype(0))
	}
	return y
}

// scatterRuns divides the result into parts, and a task takes the updates of its own.
func scatterRuns[T vector.Element](parts, run int, combine func(a, b T) T) func(vector.Task) {
	return func(t vector.Task) {
		dst, places, updates := vector.Out[T](t), vector.In[int64](t, 1), vector.In[T](t, 2)
		count := len(dst) / run
		first, end := t.First*count/parts, t.End*count/parts
		copy(dst[first*run:end*run], vector.In[T](t, 0)[first*run:])
		for i := 0; i < len(places); i++ {
			at, n := program.Index(places[i], count), 1
			if at < first || at >= end {
				continue
			}
			for ; i+n < len(places) && at+n < end && places[i+n] == int64(at+n); n++ { // as where a slice is assigned
			}
			if to, from := dst[at*run:], updates[i*run:][:n*run]; combine == nil {
				copy(to, from)
			} else {
				for j, x := range from {
					to[j] = combine(to[j], x)
				}
			}
			i += n - 1
		}
	}
}

// counting returns 0, 1, 2 and so on.
func (n node) counting(count int) value {
	return tabulate(n, []int{count}, func(i int) int64 { return int64(i) })
}

func reverseSequence(n node) value {
	x, time := n.ranked(0, 2), n.index(n.int("time_axis", 0), 2)
	sources := program.Each(n.b, func(step, length int64) int64 {
		if step < length {
			return length - 1 - step
		}
		return step
	}, n.along(n.counting(x.Dims[time]), time, 2), n.along(n.shaped(1, x.Dims[1-time]), 1-time, 2))
	rows := n.b.Reshape(x, append([]int{x.Dims[0] * x.Dims[1]}, x.Dims[2:]...)...)
	return n.b.Gather(rows, n.elementPlaces(x.Dims[:2], sources, time), 0)
}

func oneHot(n node) value {
	indices, depth, values := n.in(0), n.count("depth", 1), n.shaped(2, 2)
	axis := n.axis(-1, indices.Rank()+1)
	hot := program.Each(n.b, func(index, place int64) float32 { return truth(index == place || index == place-int64(depth)) },
		n.insertAxis(indices, axis), n.along(n.counting(depth), axis, indices.Rank()+1))
	return n.give(0, n.dtype(2), n.where(hot, n.at(values, 0, 1), n.at(values, 0, 0)))
}

// diagonals returns the number of the diagonal that each element of a matrix is on.
func (n node) diagonals(rows, cols int) value {
	return n.sub(n.counting(cols), n.insertAxis(n.counting(rows), 1))
}

func trilu(n node) value {
	x := n.ranked(0, 2)
	low, high := n.parameter("", 1, 0), n.diagonals(x.Dims[x.Rank()-2], x.Dims[x.Rank()-1])
	if n.int("upper", 1) == 0 {
		low, high = high, low
	}
	return n.where(program.Each(n.b, atMost.integers, low, high), x, scalar(0))
}
