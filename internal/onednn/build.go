package onednn

import (
	"errors"
	"fmt"
	"runtime"
	"time"

	"github.com/convtune/convtune/conv"
)

// problem is what the caller wants computed.
type problem struct {
	shape         conv.Shape
	layout        conv.Layout
	weights, bias []float32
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
	err error
}

func (l *Library) build(pr problem, r route) (*Plan, error) {
	l.enter() // kernels are generated for the thread count in force
	defer l.leave()
	start := time.Now()
	b := builder{Plan: &Plan{lib: l, shape: pr.shape}}
	b.assemble(pr, r)
	if b.err != nil {
		_ = b.Close()
		return nil, b.err
	}
	b.setup = time.Since(start)
	return b.Plan, nil
}

func (b *builder) assemble(pr problem, r route) {
	l, s := b.lib, pr.shape
	b.stream = b.create("creating a stream", l.destroyStream, func(h *handle) status {
		return l.createStream(h, l.engine, streamInOrder)
	})
	tag := map[conv.Layout]int32{conv.NCHW: tagNCHW, conv.NHWC: tagNHWC}[pr.layout]
	kernelTag := map[route]int32{preferredLayout: tagAny, callersLayout: tag}[r]
	in, out := []int{s.N, s.C, s.H, s.W}, []int{s.N, s.M, s.OutH(), s.OutW()}
	weightSizes, weightStrides := weightGeometry(s)
	biasDesc := b.tagged([]int{s.M}, tagA)
	pd := b.describe(b.tagged(in, kernelTag), b.tagged(weightSizes, tagAny), biasDesc, b.tagged(out, kernelTag))
	if b.err != nil {
		return
	}
	var name *byte
	b.err = l.queryText(pd, queryImplementation, 0, &name).err("naming the kernel")
	b.implementation = goString(name)

	weights := b.pack(pr.weights, b.strided(weightSizes, weightStrides), l.queryDesc(pd, queryWeights, 0))
	bias := b.pack(pr.bias, biasDesc, biasDesc)
	b.scratchBytes = 0 // what packing needed is not part of a run

	src, dst := b.tensor(b.tagged(in, tag), memoryNone), b.tensor(b.tagged(out, tag), memoryNone)
	b.src, b.dst = src.memory, dst.memory
	kernelSrc, kernelDst := b.staging(src, l.queryDesc(pd, querySrc, 0)), b.staging(dst, l.queryDesc(pd, queryDst, 0))
	if kernelSrc != src {
		b.steps = append(b.steps, b.reorder(src, kernelSrc))
	}
	b.steps = append(b.steps, b.step(pd, kernelSrc.as(argSrc), weights.as(argWeights), bias.as(argBias), kernelDst.as(argDst)))
	if kernelDst != dst {
		b.steps = append(b.steps, b.reorder(kernelDst, dst))
	}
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
	describe, algorithm := l.describeConvolution, int32(convolutionDirect)
	if s.Transposed {
		describe, algorithm = l.describeDeconvolution, deconvolutionDirect
	}
	var result status
	pd := b.create("choosing a kernel", l.destroyPrimitiveDesc, func(h *handle) status {
		result = describe(h, l.engine, forwardInference, algorithm, src, weights, bias, dst,
			toDims(s.SH, s.SW), toDims(s.DH-1, s.DW-1),
			toDims(s.PH, s.PW), toDims(s.PH+s.ExtraB-s.OPH, s.PW+s.ExtraR-s.OPW), l.attr)
		return result
	})
	if result == unimplemented || result == invalidArguments {
		b.err = fmt.Errorf("%w: oneDNN has no implementation for the shape %v", errors.ErrUnsupported, s)
	}
	return pd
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

// pack copies values into oneDNN's memory, in the wanted layout.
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

func (b *builder) tagged(sizes []int, tag int32) handle {
	return b.create("describing a tensor", b.lib.destroyDesc, func(h *handle) status {
		return b.lib.descWithTag(h, int32(len(sizes)), toDims(sizes...), typeF32, tag)
	})
}

func (b *builder) strided(sizes, strides []int) handle {
	return b.create("describing the weights", b.lib.destroyDesc, func(h *handle) status {
		return b.lib.descWithStrides(h, int32(len(sizes)), toDims(sizes...), typeF32, toDims(strides...))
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
