package netbench

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/convtune/convtune/internal/cpu/vector"
	"github.com/convtune/convtune/internal/infer/graph"
	"github.com/convtune/convtune/internal/infer/network"
	"github.com/convtune/convtune/internal/text"
)

// Input gives an input's elements in a .npy file, or only its sizes. A network with one input needs no name.
type Input struct {
	Name, File string
	Dims       []int
	Element    func(dims []int, i int) float64 // makes them up, in place of noise
}

// makeInputs reads the inputs that have files, and makes up the others.
func (b *Bench) makeInputs() ([]network.Tensor, error) {
	declared := b.network.Inputs
	given, err := match(declared, b.Inputs)
	if err != nil {
		return nil, err
	}
	tensors, random, batched := make([]network.Tensor, len(declared)), rand.New(rand.NewPCG(b.Seed, 0)), b.Batch == 0
	for i, in := range declared {
		if tensors[i].Shape = b.sizes(in, given[i].Dims); given[i].File != "" {
			if tensors[i], err = readInput(given[i].File, in.DType); err != nil {
				return nil, err
			}
		}
	}
	b.guess.fill(declared, tensors)
	for i, in := range declared {
		if given[i].File == "" {
			if tensors[i], err = b.guess.makeTensor(random, in, tensors[i].Shape, given[i].Element); err != nil {
				return nil, err
			}
		}
		axis := max(in.BatchAxis(), 0)
		batched = batched || axis < len(tensors[i].Shape) && tensors[i].Shape[axis] == b.Batch
	}
	if !batched {
		return nil, fmt.Errorf("--batch is %d, but the model or an input's file fixes another: the inputs are %v", b.Batch, describe(declared, tensors))
	}
	return tensors, nil
}

// match puts the given inputs in the order of the declared ones.
func match(declared []graph.Declaration, inputs []Input) ([]Input, error) {
	var names []string
	for _, in := range declared {
		names = append(names, in.Name)
	}
	given := make([]Input, len(declared))
	for _, in := range inputs {
		if in.Name == "" && len(names) == 1 {
			in.Name = names[0]
		}
		switch i := slices.Index(names, in.Name); {
		case i < 0 && in.Name == "":
			return nil, fmt.Errorf("--input needs a NAME=, as the model's inputs are %.60q", names)
		case i < 0:
			return nil, fmt.Errorf("the model has no input %s; its inputs are %.60q", graph.Quote(in.Name), names)
		case given[i].Name != "":
			return nil, fmt.Errorf("input %s is given twice", graph.Quote(in.Name))
		default:
			given[i] = in
		}
	}
	return given, nil
}

// sizes returns those that are given, or else declared, with the batch filled in.
func (c Config) sizes(in graph.Declaration, given []int) []int {
	sizes := slices.Clone(given)
	if given == nil {
		sizes = network.Sizes(in)
	}
	if axis := in.BatchAxis(); axis >= 0 && axis < len(sizes) {
		sizes[axis] = cmp.Or(c.Batch, max(sizes[axis], 1))
	}
	if given == nil && len(sizes) == 4 && count(sizes, network.Open) == 3 {
		sizes[1] = 3 // the colours of a picture
	}
	if given == nil && !in.HasShape {
		return []int{network.Open}
	}
	return sizes
}

// makeTensor by default has floats from a standard normal distribution, and random bytes.
func (g guess) makeTensor(random *rand.Rand, in graph.Declaration, sizes []int, element func([]int, int) float64) (t network.Tensor, err error) {
	switch {
	case slices.Contains(sizes, network.Open):
		return t, needsSizes(in)
	case !graph.ValidDims(sizes) || 4*vector.Size(sizes) > network.MaxBytes:
		return t, fmt.Errorf("input %s would take more than the limit of %s", graph.Quote(in.Name), text.Bytes(network.MaxBytes))
	}
	noise := func() float64 { return g.integer }
	switch field := network.Field(in.DType); {
	case element != nil:
		return newTensor(in.DType, sizes, func(i int) float64 { return element(sizes, i) }), nil
	case field == "Uint8":
		noise = func() float64 { return 256 * random.Float64() }
	case field == "Float32" && (g.positive || vector.Size(sizes) == 1): // a single one is usually a threshold or a scale
		noise = random.Float64
	case field == "Float32":
		noise = random.NormFloat64
	}
	return newTensor(in.DType, sizes, func(int) float64 { return noise() }), nil
}

func newTensor(dtype graph.DType, sizes []int, element func(i int) float64) network.Tensor {
	t, n := network.Tensor{Shape: sizes}, vector.Size(sizes)
	switch network.Field(dtype) {
	case "Float32":
		t.Float32 = tabulate(n, func(i int) float32 { return float32(element(i)) })
	case "Uint8":
		t.Uint8 = tabulate(n, func(i int) uint8 { return uint8(element(i)) })
	case "Bool":
		t.Bool = tabulate(n, func(i int) bool { return element(i) != 0 })
	default:
		t.Int64 = tabulate(n, func(i int) int64 { return int64(element(i)) })
	}
	return t
}

func tabulate[T any](n int, element func(i int) T) []T {
	elements := make([]T, n)
	for i := range elements {
		elements[i] = element(i)
	}
	return elements
}
