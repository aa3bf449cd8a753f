package onednn

import (
	"errors"
	"fmt"
	"runtime"
	"time"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/decide/workload"
	"github.com/convtune/convtune/internal/worker/protocol"
)

// problem is what the caller wants computed.
type problem struct {
	protocol.Layer // only a plan with its own tensors needs the input
	layout         conv.Layout
	workload.Workload
}

// route is a way to get from the caller's layout to a oneDNN kernel.
type route int

const (
	preferredLayout route = iota // oneDNN picks its layouts, and each run reorders to and from them
	callersLayout                // the kernel works directly on the caller's tensors
)

// builder assembles a plan. After its first error it calls oneDNN no more, so
// that its methods can be chained and the error checked once.
type builder struct {
	*Plan
	problem
	err     error
	filling time.Duration // its own tensors, which is no part of set-up
}

func (l *Library) build(pr problem, r route) (*Plan, error) {
	l.enter() // kernels are generated for the thread count in force
	defer l.leave()
	start := time.Now()
	b := builder{Plan: &Plan{lib: l, shape: pr.Shape, ownTensors: !pr.IsDefault()}, problem: pr}
	b.assemble(r)
	if b.err != nil {
		_ = b.Close()
		return nil, b.err
	}
	b.setup = time.Since(start) - b.filling
	return b.Plan, nil
}

// operand is a tensor as the caller has it, and its part in a primitive.
type operand struct {
	role, query int32
	desc        func(dtype int32) handle
	values      []float32
}

func (b *builder) assemble(r route) {
	l, s := b.lib, b.shape
	b.stream = b.create("creating a stream", l.destroyStream, func(h *handle) status {
		return l.createStream(h, l.engine, streamInOrder)
	})
	tag := map[conv.Layout]int32{conv.NCHW: tagNCHW, conv.NHWC: tagNHWC}[b.layout]
	kernelTag := map[route]int32{preferredLayout: tagAny, callersLayout: tag}[r]
	inSizes, outSizes := []int{s.N, s.C, s.H, s.W}, []int{s.N, s.M, s.OutH(), s.OutW()}
	weightSizes, weightStrides := weightGeometry(s)
	in := func(dtype int32) handle { return b.tagged(inSizes, dtype, tag) }
	out := func(dtype int32) handle { return b.tagged(outSizes, dtype, tag) }
	weights := func(dtype int32) handle { return b.strided(weightSizes, dtype, weightStrides) }
	bias := func(dtype int32) handle { return b.tagged([]int{s.M}, dtype, tagA) }
	dtype := b.dtype(typeS32)
	pd := b.describe(b.tagged(inSizes, b.dtype(typeU8), kernelTag), b.tagged(weightSizes, b.dtype(typeS8), tagAny), bias(dtype), b.tagged(outSizes, dtype, kernelTag))
	if b.err != nil {
		return
	}
	var name *byte
	b.err = l.queryText(pd, queryImplementation, 0, &name).err("naming the kernel")
	b.implementation = goString(name)

	var args []argument
	if b.Pass != workload.BackwardWeights {
		args = append(args, b.pack(b.Weights, weights(typeF32), l.queryDesc(pd, queryWeights, 0)).as(argWeights))
	}
	src, gradient := operand{argSrc, querySrc, in, b.Input}, operand{argDiffDst, queryDiffDst, out, b.Gradient}
	switch b.Pass {
	case workload.BackwardData:
		b.connect(pd, args, operand{argDiffSrc, queryDiffSrc, in, nil}, gradient)
	case workload.BackwardWeights:
		b.connect(pd, args, operand{argDiffWeights, queryDiffWeights, weights, nil}, src, gradient)
	default:
		args = append(args, b.pack(b.Bias, bias(typeF32), bias(dtype)).as(argBias))
		b.connect(pd, args, operand{argDst, queryDst, out, nil}, src)
	}
}

// connect makes the steps of a run: the primitive, between the reorders that it needs.
func (b *builder) connect(pd handle, args []argument, output operand, inputs ...operand) {
	start := time.Now()
	given := make([]tensor, len(inputs))
	var result tensor
	if b.ownTensors {
		for i, in := range inputs {
			given[i] = b.pack(in.values, in.desc(typeF32), in.desc(b.dtype(typeU8)))
		}
		result = b.tensor(output.desc(b.dtype(typeS32)), memoryAllocate)
		copied := b.tensor(output.desc(typeF32), memoryNone)
		b.dst, b.readBack = copied.memory, b.reorder(result, copied)
	} else {
		given[0], result = b.tensor(inputs[0].desc(typeF32), memoryNone), b.tensor(output.desc(typeF32), memoryNone)
		b.src, b.dst = given[0].memory, result.memory
	}
	b.filling, b.scratchBytes = time.Since(start), 0 // what packing needed is not part of a run

	for i, in := range inputs {
		staged := b.staging(given[i], b.lib.queryDesc(pd, in.query, 0))
		if args = append(args, staged.as(in.role)); staged != given[i] {
			b.steps = append(b.steps, b.reorder(given[i], staged))
		}
	}
	staged := b.staging(result, b.lib.queryDesc(pd, output.query, 0))
	if b.steps = append(b.steps, b.step(pd, append(args, staged.as(output.role))...)); staged != result {
		b.steps = append(b.steps, b.reorder(staged, result))
	}
}

// dtype returns that of a tensor which has the given one in int8.
func (pr problem) dtype(integer int32) int32 {
	switch pr.DType {
	case workload.Int8:
		return integer
	case workload.BFloat16:
		return typeBF16
	case workload.Float16:
		return typeF16
	}
	return typeF32
}

// weightGeometry describes PyTorch's weight order in oneDNN's dimensions:
// group (if there are several), output channel, input channel, row, column.
func weightGeometry(s conv.Shape) (sizes, strides []int) {
	cin, cout, taps := s.C/s.Groups, s.M/s.Groups, s.KH*s.KW
	sizes = []int{s.Groups, cout, cin, s.KH, s.KW}
	strides = []int{cout * cin * taps, cin * taps, taps, s.KW, 1}
	if s.Transposed {
		strides[1], strides[2] = taps, cout*taps
	}
	if s.Groups == 1 {
		return sizes[1:], strides[1:]
	}
	return sizes, strides
}

// describe asks oneDNN for its preferred kernel. It counts dilation from 0, and
// takes output padding as less padding at the far end.
func (b *builder) describe(src, weights, bias, dst handle) handle {
	l, s := b.lib, b.shape
	describe, algorithm := l.convolution, int32(convolutionDirect)
	if s.Transposed {
		describe, algorithm = l.deconvolution, deconvolutionDirect
	}
	strides, dilations := toDims(s.SH, s.SW), toDims(s.DH-1, s.DW-1)
	before, after := toDims(s.PH, s.PW), toDims(s.PH+s.ExtraB-s.OPH, s.PW+s.ExtraR-s.OPW)
	choose := func(construct func(*handle) status) handle {
		var result status
		pd := b.create("choosing a kernel", l.destroyPrimitiveDesc, func(h *handle) status {
			result = construct(h)
			return result
		})
		if result == unimplemented || result == invalidArguments {
			b.err = fmt.Errorf("%w: oneDNN has no implementation for the shape %v", errors.ErrUnsupported, s)
		}
		return pd
	}
	forward := func(propagation int32) handle {
		return choose(func(h *handle) status {
			return describe.forward(h, l.engine, propagation, algorithm, src, weights, bias, dst, strides, dilations, before, after, l.attr)
		})
	}
	switch b.Pass {
	case workload.BackwardData:
		hint := forward(forwardTraining)
		return choose(func(h *handle) status {
			return describe.backwardData(h, l.engine, algorithm, src, weights, dst, strides, dilations, before, after, hint, l.attr)
		})
	case workload.BackwardWeights:
		hint := forward(forwardTraining)
		return choose(func(h *handle) status {
			return describe.backwardWeights(h, l.engine, algorithm, src, weights, 0, dst, strides, dilations, before, after, hint, l.attr)
		})
	}
	return forward(forwardInference)
}

// tensor is a memory object with its descriptor.
type tensor struct{ desc, memory handle }

func (t tensor) as(role int32) argument { return argument{role: role, memory: t.memory} }

func (b *builder) tensor(desc handle, data uintptr) tensor {
	return tensor{desc, b.create("allocating a tensor", b.lib.destroyMemory, func(h *handle) status {
		return b.lib.createMemory(h, desc, b.lib.engine, data)
	})}
}

func (b *builder) scratch(desc handle) tensor {
	b.scratchBytes += int(b.lib.descSize(desc))
	return b.tensor(desc, memoryAllocate)
}

// staging returns t if the kernel can use it as it is, else room for a copy.
func (b *builder) staging(t tensor, wanted handle) tensor {
	if b.err != nil || b.lib.descEqual(t.desc, wanted) != 0 {
		return t
	}
	return b.scratch(wanted)
}

// pack copies values into oneDNN's memory, in the wanted layout and dtype.
func (b *builder) pack(values []float32, given, wanted handle) tensor {
	from, to := b.tensor(given, memoryNone), b.tensor(wanted, memoryAllocate)
	reorder := b.reorder(from, to)
	if b.err == nil {
		b.err = b.setBuffer(from.memory, values)
	}
	if b.err == nil {
		b.err = b.execute(reorder)
	}
	runtime.KeepAlive(values)
	return to
}

func (b *builder) reorder(from, to tensor) step {
	l := b.lib
	pd := b.create("choosing a reorder", l.destroyPrimitiveDesc, func(h *handle) status {
		return l.describeReorder(h, from.desc, l.engine, to.desc, l.engine, l.attr)
	})
	return b.step(pd, from.as(argSrc), to.as(argDst))
}

func (b *builder) step(pd handle, args ...argument) step {
	l := b.lib
	primitive := b.create("generating a kernel", l.destroyPrimitive, func(h *handle) status { return l.createPrimitive(h, pd) })
	if b.err != nil {
		return step{}
	}
	if pad := l.queryDesc(pd, queryScratchpad, 0); l.descSize(pad) > 0 {
		args = append(args, b.scratch(pad).as(argScratchpad))
	}
	return step{primitive, args}
}

func (b *builder) tagged(sizes []int, dtype, tag int32) handle {
	return b.create("describing a tensor", b.lib.destroyDesc, func(h *handle) status {
		return b.lib.descWithTag(h, int32(len(sizes)), toDims(sizes...), dtype, tag)
	})
}

func (b *builder) strided(sizes []int, dtype int32, strides []int) handle {
	return b.create("describing the weights", b.lib.destroyDesc, func(h *handle) status {
		return b.lib.descWithStrides(h, int32(len(sizes)), toDims(sizes...), dtype, toDims(strides...))
	})
}

// create makes an object that lives until the plan is closed.
func (b *builder) create(doing string, destroy func(handle) status, construct func(*handle) status) (h handle) {
	if b.err != nil {
		return 0
	}
	if b.err = construct(&h).err(doing); b.err == nil {
		b.release = append(b.release, func() { destroy(h) })
	}
	return h
}

func toDims(values ...int) *dims {
	var d dims
	for i, v := range values {
		d[i] = int64(v)
	}
	return &d
}
