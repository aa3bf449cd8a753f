package network

import (
	"maps"

	"github.com/convtune/convtune/internal/cpu/vector"
	"github.com/convtune/convtune/internal/infer/graph"
	"github.com/convtune/convtune/internal/infer/program"
)

// operator is all that is known of one, for every opset. What it builds gives the sizes
// for a listing, folds constants, and is compiled for a run.
type operator struct {
	// attributes lists those that it takes, each as a name or as name=one|other.
	attributes string
	// build returns the first output, which has the first input's dtype, or else gives its outputs to the node.
	build   func(node) value
	outputs int // that it can give, if more than one
	// eager is for one whose sizes depend on all its data. It is given constants, in a segment of its own.
	eager bool
	// flatten, in place of build, emits other instructions.
	flatten func(*flattener, *instruction, *scope)
}

// operators holds every supported operator. Each family is in a file of its own.
var operators = map[string]*operator{}

func init() {
	for _, family := range []map[string]*operator{
		convolutions, products, attentions, recurrents, pools, resizes, samplings, normalizations, reductions, activations,
		arithmetic, logic, moves, indexing, selections, creations, signals, quantization, sequences, control,
	} {
		maps.Copy(operators, family)
	}
}

type value = *program.Value

// tensor is a value with its dtype, or else a sequence.
type tensor struct {
	*program.Value
	dtype graph.DType
	items []tensor // not nil for a sequence
}

func (t tensor) exists() bool { return t.Value != nil || t.items != nil }

// walker applies instructions with one builder.
type walker struct {
	*code
	b *program.Builder
	// specialize, if set, returns the elements of an input of the program, or nil.
	specialize func(value) value

	results  []tensor
	geometry program.Geometry // of the last instruction, if that was a convolution
}

// dataError is from an instruction that needs elements which only a run gives.
type dataError struct {
	in    *instruction
	fault string
}

func (e *dataError) Error() string { return e.in.errorf("%s", e.fault).Error() }

const dependsOnData = "has a size that depends on the data"

// apply returns an instruction's outputs, which hold until the next call. Those that nothing reads may be missing.
func (w *walker) apply(in *instruction, args []tensor) ([]tensor, error) {
	w.results, w.geometry = append(w.results[:0], make([]tensor, max(len(in.outputs), 1))...), program.Geometry{}
	if in.err != nil {
		return nil, in.err
	}
	w.b.Origin = &in.Origin
	return w.results[:len(in.outputs)], w.b.Try(func() {
		n := node{in, w, args}
		for _, t := range args {
			if in.op.eager && t.Value != nil && !t.IsConstant() {
				program.Abort(&dataError{in, dependsOnData})
			}
		}
		if v := in.op.build(n); v != nil {
			n.give(0, n.dtype(0), v)
		}
		for i := range in.outputs {
			if n.wants(i) && !w.results[i].exists() {
				n.fail("has no output %d", i+1)
			}
		}
	})
}

// give sets an output, and returns nil.
func (n node) give(i int, dtype graph.DType, v value) value {
	if i < len(n.results) {
		// A few constants stay in float64, since sizes may be computed in it.
		if dtype != 0 && (v.Type != vector.Float64 || dtype != graph.Float64 || !v.IsConstant()) {
			v = n.b.Convert(v, dtype.Type())
		}
		n.results[i] = tensor{Value: v, dtype: dtype}
	}
	return nil
}

// wants reports whether anything reads an output.
func (n node) wants(i int) bool {
	return i < len(n.outputs) && n.slots[n.outputs[i]].last >= 0
}

// withMicrosoft adds operators of ONNX Runtime's domain to a family.
func withMicrosoft(standard, own map[string]*operator) map[string]*operator {
	for name, op := range own {
		standard["com.microsoft."+name] = op
	}
	return standard
}
