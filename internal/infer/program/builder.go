package program

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"

	"github.com/convtune/convtune/internal/cpu/parallel"
	"github.com/convtune/convtune/internal/cpu/simd"
	"github.com/convtune/convtune/internal/cpu/vector"
	"github.com/convtune/convtune/internal/decide/resolve"
	"github.com/convtune/convtune/internal/infer/graph"
	"github.com/convtune/convtune/internal/infer/memory"
)

// Options say how to compile.
type Options struct {
	resolve.ConvOptions
	MaxBytes   int // for all that the program and one run of it hold
	Folding    Folding
	NoRewrites bool // is for tests
}

// Folding says which operations on constants a builder computes at once.
type Folding int

const (
	FoldQuick Folding = iota // all, until that has taken about a second
	FoldAll
	FoldSizes // those on a few elements, for a builder that only infers sizes and has no limit on them
)

// Origin names the part of the caller's graph that a value or a step comes from.
type Origin struct{ Name, Operator string }

func (o *Origin) String() string {
	return fmt.Sprintf("operator %.100s (node %s)", o.Operator, graph.Quote(o.Name))
}

func (o *Origin) wrap(err error) error {
	if *o == (Origin{}) {
		return err
	}
	return fmt.Errorf("%v: %w", o, err)
}

// Builder makes values. Its methods give up, with an error from [Builder.Try], on sizes
// that do not fit together or pass the limit on memory.
type Builder struct {
	Origin *Origin // of the values that are made next
	Bytes  int     // that count against the limit so far

	Options
	ctx    context.Context
	set    *simd.Set
	inputs []*Value
	values []*Value // that have an operation, each after its inputs
	own    int      // the bytes that no other program shares
	folded float64  // the work of that, in multiply-adds

	spareValues slab[Value]
	spareInputs slab[*Value]
}

// slab hands out many small slices from few allocations, which are most of the time that planning takes.
type slab[T any] struct {
	spare []T
	size  int // of the last allocation
}

func (s *slab[T]) take(n int) []T {
	if len(s.spare) < n {
		s.size = max(min(2*s.size, 128), n, 4)
		s.spare = make([]T, s.size)
	}
	taken := s.spare[:n:n]
	s.spare = s.spare[n:]
	return taken
}

// NewBuilder returns a builder that gives up once ctx ends.
func NewBuilder(ctx context.Context, o Options) (*Builder, error) {
	set, err := simd.Active()
	o.Threads = max(o.Threads, 1)
	return &Builder{Origin: new(Origin), Options: o, ctx: ctx, set: set}, err
}

var (
	ErrUnsupported = errors.New("unsupported model")
	// ErrInternal is for a fault of this module, which is not allowed to end the process.
	ErrInternal = errors.New("internal error")
)

// failure is what a builder panics with.
type failure struct{ error }

// Abort ends the function that [Builder.Try] runs.
func Abort(err error) { panic(failure{err}) }

// Try runs a function that uses the builder.
func (b *Builder) Try(f func()) (err error) {
	defer func() {
		switch r := recover().(type) {
		case nil:
		case failure:
			err = r.error
		case runtime.Error:
			err = b.Origin.wrap(fmt.Errorf("%w: %w", ErrInternal, r))
		default:
			panic(r)
		}
	}()
	f()
	return nil
}

// Compile returns the program that computes the outputs. It uses up the builder.
func (b *Builder) Compile(outputs ...*Value) (p *Program, err error) {
	return p, b.Try(func() {
		g := &dag{b.values, outputs}
		if g.prune(); !b.NoRewrites {
			b.keepInBytes(g)
			g.rewrite()
		}
		p = b.plan(b.inputs, g)
	})
}

func (b *Builder) check(err error) {
	if err != nil {
		Abort(b.Origin.wrap(err))
	}
}

func (b *Builder) fail(format string, args ...any) { b.check(fmt.Errorf(format, args...)) }

// count holds a product of bytes against the limit.
func (b *Builder) count(factors ...int) int {
	bytes := 1.0
	for _, f := range factors {
		bytes *= float64(f)
	}
	if b.Folding != FoldSizes && bytes > float64(b.MaxBytes-b.Bytes) {
		b.check(memory.Exceeded("the tensors", b.MaxBytes))
	}
	b.Bytes += int(bytes)
	return int(bytes)
}

// Reserve holds a product of bytes against the limit, before they are allocated. It also gives up if the context has ended.
func (b *Builder) Reserve(factors ...int) {
	b.check(b.ctx.Err())
	if bytes := b.count(factors...); b.Folding != FoldSizes {
		b.own += bytes
		b.check(memory.Check(bytes))
	}
}

// Input adds an input of the program.
func (b *Builder) Input(t vector.Type, dims []int) *Value {
	v := &Value{Array: vector.Array{Type: t, Dims: dims}}
	if b.inputs = append(b.inputs, v); v.Size() == 0 {
		return Constant(vector.NewArray(t, dims))
	}
	return v
}

// costly is an operation that does much more than read and write its tensors.
type costly interface {
	work(v *Value) float64 // in multiply-adds
}

// add returns the result of an operation, which it computes at once if it can.
func (b *Builder) add(op operation, t vector.Type, dims []int, inputs ...*Value) *Value {
	if !graph.ValidDims(dims) {
		b.fail("a tensor would have the impossible size %s", graph.FormatDims(dims))
	}
	v := &b.spareValues.take(1)[0]
	*v = Value{Array: vector.Array{Type: t, Dims: dims}, op: op, inputs: b.spareInputs.take(len(inputs)), origin: b.Origin}
	copy(v.inputs, inputs)
	if v.Size() == 0 {
		return Constant(vector.NewArray(t, dims))
	}
	if slices.ContainsFunc(inputs, func(in *Value) bool { return !in.IsConstant() }) || !b.folds(v) {
		b.values = append(b.values, v)
		return v
	}
	return b.fold(v)
}

func (b *Builder) folds(v *Value) bool {
	const quick, tiny = 1 << 35, 1 << 20
	work := 0.0
	if c, ok := v.op.(costly); ok {
		work = c.work(v)
	}
	switch {
	case b.Folding == FoldSizes:
		return v.Size() <= graph.MaxValues && work <= tiny
	case b.Folding == FoldAll || work <= tiny:
		return true
	case b.folded+work > quick:
		return false
	}
	b.folded += work
	return true
}

var folding parallel.Pool[Workspace]

func (b *Builder) fold(v *Value) *Value {
	bytes, own, values := b.Bytes, b.own, []*Value{v}
	p := b.plan(nil, &dag{values, values})
	b.Bytes, b.own = bytes, own // the plan is not kept
	b.Reserve(v.Bytes())
	result, w := vector.NewArray(v.Type, v.Dims), folding.Get()
	defer folding.Put(w)
	if err := p.Run(b.ctx, w, [][]float32{result.Words}, nil, nil); err != nil {
		Abort(err)
	}
	return Constant(result)
}
