package network

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/infer/graph"
	"github.com/convtune/convtune/internal/infer/program"
	"github.com/convtune/convtune/profile"
)

// Exports rarely state the sizes inside a graph, so a listing builds it as a run would,
// without the weights. It never guesses: a size that it cannot derive stays unknown, and
// what depends on it is reported with the cause.

// Listing is what a model's graph holds at one size of input.
type Listing struct {
	Layers     []profile.Layer // one for each distinct shape, in the graph's order
	DTypes     map[string]int  // how many convolutions in Layers compute in each dtype, such as float16 or int8
	Volumetric int             // 3-D convolutions, which Layers leaves out
	Unresolved []Unresolved
	Warnings   []string
}

// Unresolved names the convolutions whose sizes are unknown for one cause.
type Unresolved struct {
	Cause  string
	Layers []string
}

// List infers the model's convolutions. Inputs gives sizes by name, where ""
// stands for the only input. Batch fills an open batch size; 0 means that it was
// not asked for, and fills it with 1. An open size that is no batch leaves its layers unresolved.
func List(m *graph.Model, inputs map[string][]int, batch int) (Listing, error) {
	r := request{flatten(m), m.Graph.Inputs, inputs, batch}
	l, err := r.infer(nil, 1, nil)
	if err != nil {
		return Listing{}, err
	}
	if wrong := l.checkBatches(r); len(wrong) > 0 {
		l, err = r.infer(wrong, 0, nil)
	}
	return l.Listing, err
}

// request is the arguments of [List].
type request struct {
	code   *code
	inputs []graph.Declaration
	sizes  map[string][]int
	batch  int
}

// listed is what a listing knows of a slot.
type listed struct {
	tensor
	err error // is the first cause of unknown sizes. All that depends on it shares it.
	// dequantizedFrom, if set, is the dtype that DequantizeLinear made the tensor from.
	dequantizedFrom graph.DType
}

// lister goes through the code once.
type lister struct {
	Listing
	walker
	values     []listed           // by slot
	layers     map[conv.Shape]int // indices into Layers
	unresolved map[string]int     // indices into Unresolved

	symbols    map[string]int // open sizes of the inputs, by name
	batched    bool           // some batch is not 1
	resized    bool           // some other open size is not 1
	overridden bool           // some fixed size was replaced

	contradicted  bool   // the file states sizes that are not those of this input
	statedWarning string // is given if a layer follows

	batchAxes []batchAxis
	factors   map[batchAxis]int // multiply a batch; 0 leaves the size open
	probe     *probe            // if set, takes the layers in place of the listing
}

// infer lists the model once, with the sizes of some batch axes multiplied.
func (r request) infer(axes []batchAxis, factor int, p *probe) (*lister, error) {
	b, err := program.NewBuilder(context.Background(), program.Options{Folding: program.FoldSizes})
	l := &lister{
		Listing: Listing{DTypes: map[string]int{}}, walker: walker{code: r.code, b: b}, values: make([]listed, len(r.code.slots)),
		layers: map[conv.Shape]int{}, unresolved: map[string]int{}, symbols: map[string]int{}, factors: map[batchAxis]int{}, probe: p,
	}
	for _, axis := range axes {
		l.factors[axis] = factor
	}
	if err = cmp.Or(err, l.bindInputs(r.inputs, r.sizes, r.batch)); err != nil {
		return l, err
	}
	for i, s := range l.slots {
		if s.stored != nil {
			l.values[i] = listed{tensor: tensor{Value: storedValue(b, s.stored), dtype: s.stored.DType}}
			if s.stored.Err != nil {
				l.values[i] = listed{err: s.stored.Err}
			}
		}
	}
	l.follow()
	return l, nil
}

// unknown returns a tensor of which only the sizes are known.
func (l *lister) unknown(dtype graph.DType, dims []int) listed {
	return listed{tensor: tensor{Value: l.b.Input(dtype.Type(), dims), dtype: dtype}}
}

// follow takes the branch that is known to be taken, or else both. It goes through a loop once.
func (l *lister) follow() {
	both := map[int]bool{} // by the start of the second branch
	for pc := 0; pc < len(l.instructions); pc++ {
		switch in := l.instructions[pc]; in.op {
		case jump:
			if in.within == nil && !both[pc+1] {
				pc = in.target - 1
			}
		case jumpUnless:
			results, err := l.try(in)
			holds := true
			if err == nil {
				holds, err = in.condition(results[0])
			}
			if both[in.target] = err != nil; err == nil && !holds {
				pc = in.target - 1
			}
		default:
			l.step(in)
		}
	}
}

func (l *lister) try(in *instruction) ([]tensor, error) {
	const notInferred = "has outputs whose sizes are not inferred"
	if in.within != nil {
		return nil, in.within.errorf(notInferred)
	}
	args := make([]tensor, len(in.inputs))
	for i, slot := range in.inputs {
		if args[i] = l.values[slot].tensor; l.values[slot].err != nil {
			return nil, l.values[slot].err
		}
	}
	if in.op == nil {
		return nil, in.errorf(notInferred)
	}
	return l.apply(in, args)
}

func (l *lister) step(in *instruction) {
	var results []tensor
	var err error
	if in.op != move || in.within != nil || in.err != nil {
		results, err = l.try(in)
	}
	// Other domains' convolutions count too, so that none goes missing without a warning.
	if in.op != move && strings.Contains(in.Operator, "Conv") && !strings.Contains(in.Operator, "Convert") {
		l.record(in, err)
	}
	for i, slot := range in.outputs {
		t, stated := listed{err: err}, graph.Declaration{}
		switch {
		case err != nil:
		case in.op != move:
			t.tensor = results[i]
		case i < len(in.inputs):
			t = l.values[in.inputs[i]]
		}
		if i < len(in.stated) {
			stated = in.stated[i]
		}
		if t.exists() {
			l.compareStated(stated, t)
		} else if known := l.statedShape(in, stated); known.exists() {
			t = known
		} else if t.err == nil && l.slots[slot].last >= 0 {
			t.err = in.errorf("has an output whose size is not inferred")
		}
		t.dequantizedFrom = cmp.Or(t.dequantizedFrom, l.dequantizedFrom(in))
		l.values[slot] = l.merge(in, l.values[slot], t)
	}
}

// merge returns what is known of a slot that the other branch of an If may have written.
func (l *lister) merge(in *instruction, first, second listed) listed {
	switch {
	case first.err != nil:
		return first
	case !first.exists() || second.err != nil:
		return second
	case first.Value == nil || second.Value == nil || !slices.Equal(first.Dims, second.Dims):
		return listed{err: in.errorf(dependsOnData)}
	}
	return l.unknown(first.dtype, first.Dims)
}

// record adds a convolution to the listing.
func (l *lister) record(in *instruction, err error) {
	if err == nil && l.geometry == (program.Geometry{}) {
		err = in.errorf("is not a plain convolution")
	}
	switch {
	case err != nil:
		i, ok := l.unresolved[err.Error()]
		if !ok {
			i, l.unresolved[err.Error()] = len(l.Unresolved), len(l.Unresolved)
			l.Unresolved = append(l.Unresolved, Unresolved{Cause: err.Error()})
		}
		l.Unresolved[i].Layers = append(l.Unresolved[i].Layers, in.Name)
	case l.geometry.Depth != nil:
		l.Volumetric++
	case l.probe != nil:
		l.probe.compare(l.geometry.Shape)
	default:
		l.addLayer(in, l.geometry.Shape)
	}
}

func (l *lister) addLayer(in *instruction, s conv.Shape) {
	i, ok := l.layers[s]
	if !ok {
		i, l.layers[s] = len(l.Layers), len(l.Layers)
		l.Layers = append(l.Layers, profile.Layer{Shape: s})
	}
	l.Layers[i].Names, l.Layers[i].Count = append(l.Layers[i].Names, in.Name), l.Layers[i].Count+1
	l.DTypes[l.computeDType(in)]++
	if l.statedWarning != "" && !slices.Contains(l.Warnings, l.statedWarning) {
		l.Warnings = append(l.Warnings, l.statedWarning)
	}
}

// input returns what is known of an instruction's input, if it has one.
func (l *lister) input(in *instruction, i int) listed {
	t := l.values[nth(in.inputs, i)[0]]
	t.dtype = max(t.dtype, 0) // not that of a sparse tensor
	return t
}

// dequantizedFrom returns the dtype that an instruction's output had before a
// DequantizeLinear, or 0. Runtimes move that operator past those that compute nothing.
func (l *lister) dequantizedFrom(in *instruction) graph.DType {
	switch in.Operator {
	case "DequantizeLinear":
		return cmp.Or(l.input(in, 2).dtype, l.input(in, 0).dtype, graph.Uint8)
	case "Cast", "Identity", "MaxPool", "Pad", "Reshape", "Slice", "Split", "Squeeze", "Transpose", "Unsqueeze":
		return l.input(in, 0).dequantizedFrom
	}
	return 0
}

// computeDType names what a convolution computes in. Signed and unsigned integers share a name.
func (l *lister) computeDType(in *instruction) string {
	x, weights := l.input(in, 0), l.input(in, 1)
	dtype := cmp.Or(weights.dtype, x.dtype, graph.Float32) // they have the same
	if in.Operator == "ConvInteger" || in.Operator == "QLinearConv" {
		dtype = graph.Int8
	} else if x.dequantizedFrom != 0 && weights.dequantizedFrom != 0 {
		dtype = x.dequantizedFrom
	}
	return strings.TrimPrefix(dtype.String(), "u")
}
