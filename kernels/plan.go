package kernels

import (
	"errors"
	"fmt"
	"unsafe"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/kernels/internal/simd"
)

const maxThreads = 1024

// Options say how a plan runs. The zero value is NCHW on one thread.
type Options struct {
	Layout  conv.Layout
	Threads int
}

// Plan is a convolution that is ready to run. Goroutines may share it.
type Plan struct {
	algorithm      algorithm
	scratch        scratchSize
	tasks, threads int
	srcLen, dstLen int
}

// algorithm is a convolution cut into tasks that write disjoint outputs.
type algorithm interface {
	plan() (tasks int, n scratchSize)
	run(w *workspace, dst, src []float32, task int)
}

// Prepare packs the weights for s, and keeps no reference to them. They are
// [M, C/Groups, KH, KW], or [C, M/Groups, KH, KW] if s is transposed. The bias
// has M elements, or is nil.
func (b Backend) Prepare(s conv.Shape, weights, bias []float32, o Options) (*Plan, error) {
	set, err := activeSet()
	if err != nil {
		return nil, err
	}
	return b.prepare(set, s, weights, bias, o)
}

func (b Backend) prepare(set *simd.Set, s conv.Shape, weights, bias []float32, o Options) (*Plan, error) {
	own, known := Lookup(b.Name) // the caller's copy may have been edited
	s, err := s.Normalize()
	switch {
	case err != nil:
		return nil, err
	case !known:
		return nil, fmt.Errorf("backend %q did not come from Backends or Lookup", b.Name)
	case !own.Rule.Allows(s):
		return nil, fmt.Errorf("backend %s does not support %v: it needs %v", b.Name, s, own.Rule)
	case len(weights) != s.WeightLen():
		return nil, fmt.Errorf("got %d weights, but the shape needs %d", len(weights), s.WeightLen())
	case bias != nil && len(bias) != s.M:
		return nil, fmt.Errorf("the bias has %d elements, but the shape needs %d", len(bias), s.M)
	case o.Layout != conv.NCHW && o.Layout != conv.NHWC:
		return nil, fmt.Errorf("the layout is %v, but must be NCHW or NHWC", o.Layout)
	case o.Threads < 0 || o.Threads > maxThreads:
		return nil, fmt.Errorf("threads is %d, but must be from 1 to %d", o.Threads, maxThreads)
	}
	problem := newProblem(set, s, weights, bias, o)
	p := &Plan{algorithm: own.build(problem), srcLen: s.InputLen(), dstLen: s.OutputLen()}
	p.tasks, p.scratch = p.algorithm.plan()
	p.threads = min(problem.threads, p.tasks)
	return p, nil
}

// Run computes dst from src, which must not overlap. It allocates nothing once
// it has run.
func (p *Plan) Run(dst, src []float32) error {
	switch {
	case len(src) != p.srcLen:
		return fmt.Errorf("the input has %d elements, but the shape needs %d", len(src), p.srcLen)
	case len(dst) != p.dstLen:
		return fmt.Errorf("the output has %d elements, but the shape needs %d", len(dst), p.dstLen)
	case address(dst) < address(src)+uintptr(len(src))*floatSize && address(src) < address(dst)+uintptr(len(dst))*floatSize:
		return errors.New("the input and the output overlap")
	}
	j := jobs.get()
	j.run(p, dst, src)
	jobs.put(j)
	return nil
}

// ScratchBytes returns the working memory of one Run. Plans share it.
func (p *Plan) ScratchBytes() int { return p.threads * p.scratch.bytes() }

func address(v []float32) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(v))) }
