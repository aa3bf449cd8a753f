package kernels

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/cpu/parallel"
	"github.com/convtune/convtune/internal/cpu/simd"
)

// ErrMemory is wrapped by the error of a backend whose packed weights or scratch
// would be out of all proportion to a shape. Another backend may take it.
var ErrMemory = errors.New("too much memory")

// Options say how a plan runs. The zero value is NCHW on one thread, with nothing fused.
type Options struct {
	Layout conv.Layout
	// Threads is the most that a run uses. It never uses more than there are processors.
	Threads    int
	Activation Activation
	// Input, Output and Residual make a tensor a range of the channels of a wider
	// one, in NHWC. The residual is laid out as the output unless it has its own.
	Input, Output, Residual Channels
	// Sparse says that about half of the input is zeros, as after a ReLU. A pointwise layer may then
	// skip them, and its time depends on how many there are. The weights must be finite.
	Sparse bool
	Packed *Packed // may be nil

	strip strip // in a chain
}

// Plan is a convolution that is ready to run. Goroutines may share it.
type Plan struct {
	body               body
	geometry           *problem
	set                *simd.Set
	cost               cost
	threads            int
	src, dst, residual *operand
}

// body does one task of a plan: an algorithm's, or a chain's.
type body interface {
	run(w *workspace, window box, part span)
}

// algorithm is a convolution divided into tasks that write disjoint outputs.
// Making one takes little time or memory, whatever the shape: pack does the work.
type algorithm interface {
	geometry() *problem
	cost() cost
	pack(weights []float32)
	body
}

// cost is what an algorithm will take.
type cost struct {
	grid    grid
	weights int // float32s, once packed
	scratch scratchSize
}

func (p *problem) geometry() *problem { return p }

// Prepare packs the weights for s, and keeps no reference to them. They are
// [M, C/Groups, KH, KW], or [C, M/Groups, KH, KW] if s is transposed. The bias
// has M elements, or is nil.
func (b Backend) Prepare(s conv.Shape, weights, bias []float32, o Options) (*Plan, error) {
	t, err := thisProcessor(&o.Threads)
	if err != nil {
		return nil, err
	}
	return b.prepare(t, s, weights, bias, o)
}

// thisProcessor also limits the threads to its own.
func thisProcessor(threads *int) (target, error) {
	if *threads < 0 || *threads > parallel.MaxThreads {
		return target{}, fmt.Errorf("threads is %d, but must be from 1 to %d", *threads, parallel.MaxThreads)
	}
	*threads = parallel.Limit(*threads)
	set, err := simd.Active()
	return target{set: set, caches: detectCaches()}, err
}

func (b Backend) prepare(t target, s conv.Shape, weights, bias []float32, o Options) (*Plan, error) {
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
	}
	o.Packed = cmp.Or(o.Packed, new(Packed))
	t.sizes = own.sizes
	a := own.build(newProblem(t, s, bias, o))
	p := &Plan{body: a, geometry: a.geometry(), set: t.set, cost: a.cost()}
	p.threads = min(p.geometry.threads, p.cost.grid.tasks())
	if err := cmp.Or(o.Activation.check(), p.layOut(o)); err != nil {
		return nil, err
	}
	if size := max(p.cost.weights*floatSize, p.cost.scratch.bytes()); size > maxMemory(len(weights)) {
		return nil, fmt.Errorf("%w: backend %s would take %d MiB for %v", ErrMemory, b.Name, size>>20, s)
	}
	o.Packed.use(b.Name, func() { a.pack(weights) })
	return p, nil
}

func (p *Plan) layOut(o Options) error {
	g := p.geometry
	var errs [3]error
	p.src, errs[0] = newOperand("input", o.Layout, o.Input, g.images, g.inputs(), g.y.in, g.x.in, g.planarIn)
	p.dst, errs[1] = newOperand("output", o.Layout, o.Output, g.images, g.outputs(), g.y.out, g.x.out, g.planarOut)
	p.residual, errs[2] = newOperand("residual", o.Layout, cmp.Or(o.Residual, o.Output), g.images, g.outputs(), g.y.out, g.x.out, g.planarOut)
	return cmp.Or(errs[:]...)
}

// Run computes dst from src, which must not overlap. It allocates nothing once
// it has run.
//
// While it runs, denormal inputs, weights and results count as zeros, except in
// a build without assembly. It restores the thread's floating-point state.
func (p *Plan) Run(dst, src []float32) error {
	return p.run(dst, src, nil, p.threads, span{0, p.cost.grid.tasks()}, nil)
}

// RunAdd is [Plan.Run] with a residual, which is added before the activation. It
// may be src or dst itself, but must not otherwise overlap dst.
func (p *Plan) RunAdd(dst, src, residual []float32) error {
	if residual == nil {
		return p.residual.check(nil)
	}
	return p.run(dst, src, residual, p.threads, span{0, p.cost.grid.tasks()}, nil)
}

// Parts returns how many parts a run has: several for each thread, so that a fast
// thread can relieve a slow one, or just one if the layer is too small to share.
// Adjacent parts tend to read the same memory.
func (p *Plan) Parts() int {
	if p.threads == 1 {
		return 1
	}
	return min(p.cost.grid.tasks(), 8*p.threads)
}

// RunPart does one of the [Plan.Parts] of a run on the calling goroutine, so that the
// caller's own threads can do the whole, in any order. The residual may be nil.
func (p *Plan) RunPart(part int, dst, src, residual []float32) error {
	parts := p.Parts()
	if part < 0 || part >= parts {
		return fmt.Errorf("there is no part %d of %d, counting from 0", part, parts)
	}
	tasks := p.cost.grid.tasks()
	return p.run(dst, src, residual, 1, span{part * tasks / parts, (part + 1) * tasks / parts}, nil)
}

func (p *Plan) run(dst, src, residual []float32, threads int, tasks span, times []time.Duration) error {
	if err := cmp.Or(p.src.check(src), p.dst.check(dst), p.checkResidual(dst, residual)); err != nil {
		return err
	}
	if overlap(p.src, p.dst, src, dst) {
		return errors.New("the input and the output overlap")
	}
	j := jobs.Get()
	j.run(p, operands{p.src.over(src), p.dst.over(dst), p.residual.over(residual)}, threads, tasks, times)
	jobs.Put(j)
	return nil
}

func (p *Plan) checkResidual(dst, residual []float32) error {
	if residual == nil {
		return nil
	}
	if err := p.residual.check(residual); err != nil {
		return err
	}
	if inPlace := address(residual) == address(dst) && p.residual.Channels == p.dst.Channels; !inPlace && overlap(p.residual, p.dst, residual, dst) {
		return errors.New("the residual and the output overlap, but are not the same")
	}
	return nil
}

// ScratchBytes returns the working memory of one Run. Plans share it.
func (p *Plan) ScratchBytes() int { return p.threads * p.cost.scratch.bytes() }
