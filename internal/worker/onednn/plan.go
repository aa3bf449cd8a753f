package onednn

import (
	"cmp"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"time"
	"unsafe"

	"github.com/convtune/convtune/conv"
)

// Plan is a convolution that is ready to run, on one goroutine at a time.
// It holds memory outside Go's heap until it is closed.
type Plan struct {
	lib      *Library
	shape    conv.Shape
	stream   handle
	src, dst handle // stand for the caller's slices
	steps    []step // the convolution, between whichever reorders it needs
	release  []func()

	ownTensors bool // in its dtype, in place of the caller's slices
	readBack   step // from its own result to dst

	implementation string // oneDNN's name for the kernel, such as "jit:avx2"
	scratchBytes   int
	setup          time.Duration
}

// step is a primitive with its operands.
type step struct {
	primitive handle
	args      []argument
}

// Run computes dst from src. It is fastest when both start on 64-byte
// boundaries, as Go's large allocations do.
func (p *Plan) Run(dst, src []float32) error {
	if len(p.steps) == 0 {
		return errors.New("onednn: the plan is closed")
	}
	p.lib.enter()
	defer p.lib.leave()
	if p.ownTensors {
		return p.execute(p.steps...)
	}
	if s := p.shape; len(src) != s.InputLen() || len(dst) != s.OutputLen() {
		return fmt.Errorf("onednn: the shape needs %d inputs and %d outputs, not %d and %d",
			s.InputLen(), s.OutputLen(), len(src), len(dst))
	}
	err := cmp.Or(p.setBuffer(p.src, src), p.setBuffer(p.dst, dst))
	if err == nil {
		err = p.execute(p.steps...)
	}
	runtime.KeepAlive(src)
	runtime.KeepAlive(dst)
	return err
}

// Read gives the last result of a plan that has its own tensors. Any other has
// written it to the slice of that run.
func (p *Plan) Read(dst []float32) error {
	if !p.ownTensors {
		return nil
	}
	p.lib.enter()
	defer p.lib.leave()
	defer runtime.KeepAlive(dst)
	return cmp.Or(p.setBuffer(p.dst, dst), p.execute(p.readBack))
}

// setBuffer makes a memory object stand for data.
func (p *Plan) setBuffer(memory handle, data []float32) error {
	return call(p.lib.setData, memory, uintptr(unsafe.Pointer(&data[0]))).err("attaching a buffer")
}

func (p *Plan) execute(steps ...step) error {
	for _, s := range steps {
		result := call(p.lib.execute, s.primitive, p.stream, uintptr(len(s.args)), uintptr(unsafe.Pointer(&s.args[0])))
		if result != success {
			return result.err("running a primitive")
		}
	}
	return call(p.lib.wait, p.stream).err("finishing a run")
}

// ScratchBytes returns the working memory of a run, reordered copies included.
func (p *Plan) ScratchBytes() int { return p.scratchBytes }

// SetupTime returns how long this plan took to build and pack, without the
// time that [Library.Prepare] spent choosing it.
func (p *Plan) SetupTime() time.Duration { return p.setup }

// Close frees the plan. Closing it again does nothing.
func (p *Plan) Close() error {
	for _, release := range slices.Backward(p.release) {
		release()
	}
	p.release, p.steps = nil, nil
	return nil
}
