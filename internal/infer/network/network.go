// Package network runs ONNX models, and lists their convolutions.
//
// A model is flattened once into a list of instructions, and what depends on no input
// is computed. A run plans the rest for its sizes, in segments: one ends where a size or
// a jump depends on data, and the next is planned when that is known. Plans are kept,
// and share the constants and packed weights.
package network

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/convtune/convtune/internal/cpu/parallel"
	"github.com/convtune/convtune/internal/cpu/vector"
	"github.com/convtune/convtune/internal/decide/resolve"
	"github.com/convtune/convtune/internal/infer/graph"
	"github.com/convtune/convtune/internal/infer/program"
	"github.com/convtune/convtune/kernels"
)

// MaxBytes is the default limit on a file's weights, and on what its network holds beside those and their copies.
const MaxBytes = 4 << 30

// Network is a model that is ready to run. Goroutines may share it.
type Network struct {
	Inputs, Outputs []graph.Declaration
	Metadata        map[string]string

	code       *code
	constants  []tensor // by slot
	bytes      int      // that they take
	options    program.Options
	givesSizes []atomic.Bool // by input: plans take its elements for constants
	runners    parallel.Pool[runner]
	slotValues parallel.Pool[slotValues]

	mu    sync.Mutex
	plans map[int][]*segment // by their start; the last used is first
}

// Load reads the model in a file, and any weights that it keeps beside that.
func Load(path string, settings resolve.ConvOptions) (*Network, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a plain file", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	n, err := Read(io.NewSectionReader(file, 0, info.Size()), filepath.Dir(path), settings)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return n, nil
}

// Read reads a model whose external weights are in the folder, or that has none if
// that is "". If the model fixes the sizes of its inputs, Read plans for them.
func Read(file *io.SectionReader, folder string, settings resolve.ConvOptions) (*Network, error) {
	m, err := graph.Read(bufio.NewReader(file), file)
	if err != nil {
		return nil, err
	}
	return New(m, file, folder, settings)
}

// New is [Read] for a model that is already decoded. It needs no file if the constants have their elements.
func New(m *graph.Model, file *io.SectionReader, folder string, settings resolve.ConvOptions) (*Network, error) {
	o := program.Options{ConvOptions: settings, MaxBytes: int(cmp.Or(settings.MaxMemory, MaxBytes))}
	if o.Fused != (kernels.Options{}) {
		return nil, errors.New("a network takes no activation or channels as an option: its file gives those")
	}
	n := &Network{Inputs: m.Graph.Inputs, Outputs: m.Graph.Outputs, Metadata: m.Metadata, code: flatten(m), options: o, plans: map[int][]*segment{}}
	n.givesSizes = make([]atomic.Bool, len(n.Inputs))
	if err := n.check(); err != nil {
		return nil, err
	}
	if err := m.ReadWeights(file, folder, o.MaxBytes); err != nil {
		return nil, err
	}
	if settings.MaxMemory == 0 {
		const copies = 3 // as they are stored, arranged and packed
		for _, s := range n.code.slots {
			if s.stored != nil {
				n.options.MaxBytes += copies * s.stored.Bytes()
			}
		}
	}
	if err := n.foldConstants(); err != nil {
		return nil, err
	}
	if err := n.planFixedSizes(); err != nil {
		return nil, err
	}
	return n, nil
}

// foldConstants evaluates the instructions that depend on no input. One that fails is
// left to the runs, which may never get to it.
func (n *Network) foldConstants() error {
	b, err := program.NewBuilder(context.Background(), n.options)
	if err != nil {
		return err
	}
	w, readers := walker{code: n.code, b: b}, make([]int, len(n.code.slots))
	n.constants = make([]tensor, len(readers))
	for _, in := range w.instructions {
		for _, slot := range in.inputs {
			readers[slot]++
		}
	}
	for i := range w.slots {
		if s := &w.slots[i]; s.stored != nil && readers[i] > 0 {
			n.keep(i, tensor{Value: program.Constant(s.stored.Array), dtype: s.stored.DType})
		}
		w.slots[i].stored = nil
	}
	for pc, in := range w.instructions {
		args := make([]tensor, len(in.inputs))
		foldable := in.op != jump && in.op != jumpUnless
		for i, slot := range in.inputs {
			args[i] = n.constants[slot]
			foldable = foldable && (slot == absent || args[i].exists())
		}
		if !foldable || slices.ContainsFunc(in.outputs, func(slot int) bool { return w.slots[slot].rewritten }) {
			continue
		}
		b.Bytes = n.bytes
		results, err := w.apply(in, args)
		if err != nil || slices.ContainsFunc(results, tensor.varies) {
			continue
		}
		for i, slot := range in.outputs {
			if readers[slot] > 0 {
				n.keep(slot, results[i])
			}
		}
		for _, slot := range in.inputs {
			if readers[slot]--; readers[slot] == 0 {
				n.keep(slot, tensor{})
			}
		}
		w.instructions[pc] = nil
	}
	return nil
}

func (t tensor) varies() bool {
	return t.Value != nil && !t.IsConstant() || slices.ContainsFunc(t.items, tensor.varies)
}

func (t tensor) bytes() (total int) {
	if t.Value != nil {
		return t.Bytes()
	}
	for _, item := range t.items {
		total += item.Bytes()
	}
	return total
}

// keep replaces a constant.
func (n *Network) keep(slot int, t tensor) {
	n.bytes += t.bytes() - n.constants[slot].bytes()
	n.constants[slot] = t
}

// planFixedSizes also lets go of the constants that only the first segment needs, as no run will plan that again.
func (n *Network) planFixedSizes() error {
	f := frame{}
	for i, in := range n.Inputs {
		sizes := Sizes(in)
		if !in.HasShape || slices.Contains(sizes, Open) {
			return nil
		} else if !graph.ValidDims(sizes) {
			return fmt.Errorf("input %s has the impossible size %s", graph.Quote(in.Name), graph.FormatDims(sizes))
		}
		f[n.code.inputs[i]] = entry{Array: vector.Array{Type: in.DType.Type(), Dims: sizes}, dtype: in.DType}
	}
	s, err := n.plan(context.Background(), 0, f, 0)
	if errors.Is(err, errNeedsInputs) {
		return nil
	} else if err != nil || s.program == nil {
		return err
	}
	n.plans[0], s.bytes = []*segment{s}, s.bytes+n.bytes
	end := s.end // or the start of the loop that it is in
	for code := n.code.instructions; end > 0 && end < len(code) && (code[end] == nil || code[end].within != nil); {
		end--
	}
	for slot := range n.constants {
		if n.code.slots[slot].last < end {
			n.keep(slot, tensor{})
		}
	}
	s.bytes -= n.bytes
	return nil
}
