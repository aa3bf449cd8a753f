package network

import (
	"cmp"
	"math"
	"math/rand/v2"

	"github.com/convtune/convtune/internal/cpu/vector"
	"github.com/convtune/convtune/internal/infer/graph"
	"github.com/convtune/convtune/internal/infer/program"
)

var creations = map[string]*operator{
	"Constant":        {attributes: "value value_float value_floats value_int value_ints", build: constant},
	"ConstantOfShape": {attributes: "value", build: constantOfShape},
	"Range":           {build: arange},
	"Shape": {attributes: "start end", build: func(n node) value {
		dims := n.in(0).Dims
		first, count := sliceRange(n.int("start", 0), n.int("end", len(dims)), 1, len(dims))
		return n.give(0, graph.Int64, integers(dims[first:][:count]))
	}},
	"Size": {build: func(n node) value { return n.give(0, graph.Int64, program.Scalar(int64(n.in(0).Size()))) }},
	"EyeLike": {attributes: "dtype k", build: func(n node) value {
		dims := n.shaped(0, -1, -1).Dims
		return n.giveAs(n.dtype(0), program.Each(n.b, equality.integers, n.diagonals(dims[0], dims[1]), program.Scalar(int64(n.int("k", 0)))))
	}},

	"RandomNormal":      {attributes: "dtype mean scale seed shape", build: func(n node) value { return n.giveAs(graph.Float32, n.normal(n.ints("shape", noInput))) }},
	"RandomNormalLike":  {attributes: "dtype mean scale seed", build: func(n node) value { return n.giveAs(n.dtype(0), n.normal(n.in(0).Dims)) }},
	"RandomUniform":     {attributes: "dtype low high seed shape", build: func(n node) value { return n.giveAs(graph.Float32, n.uniform(n.ints("shape", noInput))) }},
	"RandomUniformLike": {attributes: "dtype low high seed", build: func(n node) value { return n.giveAs(n.dtype(0), n.uniform(n.in(0).Dims)) }},
	"Bernoulli": {attributes: "dtype seed", build: func(n node) value {
		return n.giveAs(n.dtype(0), n.apply(vector.Less, n.uniform(n.in(0).Dims), n.in(0)))
	}},
	"Dropout": {attributes: "ratio seed", outputs: 2, build: dropout},
}

// giveAs sets the first output, in the dtype of that attribute if there is one.
func (n node) giveAs(fallback graph.DType, v value) value {
	return n.give(0, cmp.Or(graph.DType(n.int("dtype", 0)), fallback), v)
}

// storedValue is a constant, unless a listing has left its elements unread.
func storedValue(b *program.Builder, t *graph.Tensor) value {
	if t.Words == nil {
		return b.Input(t.Type, t.Dims)
	}
	return program.Constant(t.Array)
}

func (n node) stored(t *graph.Tensor) value {
	if t.Err != nil {
		program.Abort(t.Err)
	}
	return storedValue(n.b, t)
}

func constant(n node) value {
	for name, a := range n.attributes {
		switch {
		case len(n.attributes) > 1:
		case a.Tensor != nil:
			return n.give(0, a.Tensor.DType, n.stored(a.Tensor))
		case name == "value_int":
			return n.give(0, graph.Int64, program.Scalar(int64(nth(a.Ints, 0)[0])))
		case name == "value_ints":
			return n.give(0, graph.Int64, integers(a.Ints))
		case name == "value_float":
			return n.give(0, graph.Float32, scalar(n.float(name, 0)))
		case name == "value_floats":
			return n.give(0, graph.Float32, program.Constant(vector.ArrayOf(a.Floats, len(a.Floats))))
		}
	}
	n.fail("needs one numeric value")
	return nil
}

func constantOfShape(n node) value {
	fill, dtype := scalar(0), graph.Float32
	if a := n.attributes["value"]; a != nil && a.Tensor != nil {
		fill, dtype = n.b.Convert(n.b.Reshape(n.stored(a.Tensor)), a.Tensor.DType.Type()), a.Tensor.DType
	}
	return n.give(0, dtype, n.b.Expand(fill, n.sizes(0)))
}

func arange(n node) value {
	for i := range 3 {
		n.require(n.in(i).Size() == 1, "needs one number as input %d", i)
	}
	if n.dtype(0).IsInteger() {
		start, limit, step := numbers[int](n.known(0))[0], numbers[int](n.known(1))[0], numbers[int](n.known(2))[0]
		n.require(step != 0, "has a step of 0")
		count := 0
		if start != limit && start < limit == (step > 0) {
			count = int(min((uint64(max(start, limit)-min(start, limit))-1)/uint64(max(step, -step)), graph.MaxElements)) + 1
		}
		return tabulate(n, []int{count}, func(i int) int64 { return int64(start + i*step) })
	}
	start, limit, step := n.floats("", 0)[0], n.floats("", 1)[0], n.floats("", 2)[0]
	span := limit - start
	if n.in(0).Type == vector.Float32 { // as ONNX Runtime rounds it
		span = float64(float32(span))
	}
	count := max(math.Ceil(span/step), 0)
	n.require(count <= graph.MaxElements, "cannot count from %v to %v in steps of %v", start, limit, step)
	return tabulate(n, []int{int(count)}, func(i int) float32 { return float32(start + float64(i)*step) })
}

// random gives the same numbers in each run if there is a seed.
func (n node) random(dims []int, draw func(*rand.Rand) float32) value {
	seeded, seed := n.attributes["seed"] != nil, uint64(math.Float32bits(n.float("seed", 0)))
	return n.b.Custom(vector.Float32, dims, program.Loop{Items: vector.Size(dims), Cost: 4, Random: true, Run: func(t vector.Task) {
		source := rand.NewPCG(rand.Uint64(), 0)
		if seeded {
			source.Seed(seed, uint64(t.First))
		}
		for i, r, out := t.First, rand.New(source), vector.Out[float32](t); i < t.End; i++ {
			out[i] = draw(r)
		}
	}})
}

func (n node) normal(dims []int) value {
	mean, scale := n.float("mean", 0), n.float("scale", 1)
	return n.random(dims, func(r *rand.Rand) float32 { return mean + scale*float32(r.NormFloat64()) })
}

func (n node) uniform(dims []int) value {
	low, high := n.float("low", 0), n.float("high", 1)
	return n.random(dims, func(r *rand.Rand) float32 { return low + (high-low)*r.Float32() })
}

func dropout(n node) value {
	x, kept := n.in(0), scalar(1)
	if n.list("training_mode", 2, 1, 0)[0] != 0 {
		ratio := n.parameter("ratio", 1, 0.5)
		kept = n.apply(vector.LessOrEqual, ratio, n.uniform(x.Dims))
		x = n.div(n.mul(x, kept), n.sub(scalar(1), ratio))
	}
	if n.wants(1) {
		n.give(1, graph.Bool, n.b.Expand(kept, x.Dims))
	}
	return x
}
