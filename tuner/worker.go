package tuner

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/decide/workload"
	"github.com/convtune/convtune/internal/worker/protocol"
	"github.com/convtune/convtune/profile"
)

// Backend is an implementation in Go of the forward pass in float32. It needs a name, and
// Run or Prepare, or else Operator and Setup. A wrong result or a panic is recorded as its failure on that shape.
type Backend struct {
	// Name is a letter and up to 63 more letters, digits, dots, underscores or hyphens.
	Name string
	// Version is any text. When it changes, the next run times the backend again.
	Version string
	// Rule lists the conditions that a shape must meet, such as "groups==1" or
	// "cout%8==0 || kh==1"; see [conv.Expression]. None means every shape.
	Rule []string

	// Run writes all of dst, the convolution of src.
	Run func(c Conv, dst, src []float32)
	// Prepare is for a backend that does some work once a layer, such as packing
	// the weights. It returns the function to time. To refuse a shape that Rule
	// cannot exclude, it returns an error that wraps [errors.ErrUnsupported].
	Prepare func(c Conv) (run func(dst, src []float32), err error)

	// Params lists the values that the tuner chooses from, such as "mr=2|4|8,kc=64|256".
	// Rule and Workspace may name them, and [Conv.Param] gives the chosen ones.
	Params string
	// Workspace is the working memory of a run in bytes, such as "4*kc*pixels".
	Workspace string

	// Operator is what the backend computes, if that is not convolution. Rule and Workspace name its fields.
	Operator *Operator
	// Setup makes the inputs of one call of that operator, and returns the function to time,
	// which must do the same work each time. After its first run, check says if the result is wrong.
	// Setup can refuse a shape as Prepare does.
	Setup func(c Call) (run func(), check func() error, err error)
}

// Operator declares what some backends compute. [Config.Operator] chooses it by its name.
type Operator struct {
	Name string
	// Fields lists a shape's numbers, each with its range, such as "M=1..4096,N=1..4096,transposed=0..1".
	Fields string
	// Work grows as the time of a call does, such as "M*N". A unit should be about one arithmetic
	// operation. The default is the product of the fields that can't be 0.
	Work string
	// Rule lists the conditions that a valid shape meets, such as "transposed==0 || M==N".
	Rule []string
}

// Call is the shape of an [Operator] that a [Backend] is asked to compute.
type Call struct {
	Threads int // that the backend may use

	fields map[string]int
	params map[string]int64
}

// Field returns the value of one of the operator's fields. It panics on any other name.
func (c Call) Field(name string) int { return lookUp(c.fields, name, "this operator's Fields") }

// Param is like [Conv.Param].
func (c Call) Param(name string) int { return Conv{params: c.params}.Param(name) }

// Conv is the layer that a [Backend] is asked to compute.
type Conv struct {
	Shape   conv.Shape
	Layout  conv.Layout // of the input and the output
	Threads int         // that the backend may use
	// Weights are [M, C/Groups, KH, KW], or [C, M/Groups, KH, KW] if the shape is
	// transposed, and Bias is [M]. Neither may be written to.
	Weights, Bias []float32

	params map[string]int64
}

// Param returns the value of one of the backend's parameters. It panics on any other name.
func (c Conv) Param(name string) int { return lookUp(c.params, name, "this backend's Params") }

func lookUp[T int | int64](values map[string]T, name, where string) int {
	v, ok := values[name]
	if !ok {
		panic(fmt.Sprintf("tuner: %q is not in %s", name, where))
	}
	return int(v)
}

// Worker returns the command that starts this program as a worker for the
// backends, to be put in [Config.Workers].
//
// That process runs the program from its start, and when it reaches this call,
// serves the backends and exits. So call Worker first in main or TestMain, or
// in a package's variable, and before anything is written to standard output.
func Worker(backends ...Backend) []string {
	var names []string
	for _, b := range backends {
		if names = append(names, b.Name); b.Operator != nil {
			names = append(names, b.Operator.Name)
		}
	}
	return protocol.Command("worker:"+strings.Join(names, ","), func(s profile.Settings) ([]protocol.Backend, error) {
		served := make([]protocol.Backend, len(backends))
		for i, b := range backends {
			var err error
			if served[i], err = b.serve(s.Layout, s.Threads); err != nil {
				return nil, err
			}
		}
		return served, protocol.DefaultOnly(s)
	})
}

func (b Backend) serve(layout conv.Layout, threads int) (protocol.Backend, error) {
	if b.Operator != nil || b.Setup != nil {
		return b.serveOperator(threads)
	}
	if (b.Run == nil) == (b.Prepare == nil) {
		return protocol.Backend{}, fmt.Errorf("backend %s: it needs either Run or Prepare", b.Name)
	}
	declared, err := b.declare(nil)
	return protocol.Backend{
		Backend: declared,
		Prepare: func(l protocol.Layer) (protocol.Plan, error) {
			c := Conv{Shape: l.Shape, Layout: layout, Threads: threads, Weights: l.Weights, Bias: l.Bias, params: l.Params}
			if b.Prepare == nil {
				return funcPlan(func(dst, src []float32) { b.Run(c, dst, src) }), nil
			}
			run, err := b.Prepare(c)
			return funcPlan(run), err
		},
	}, err
}

func (b Backend) declare(op *profile.Operator) (profile.Backend, error) {
	return protocol.Declaration{Name: b.Name, Version: b.Version, Params: b.Params, Rule: b.Rule, Workspace: b.Workspace}.Parse(op)
}

func (b Backend) serveOperator(threads int) (served protocol.Backend, err error) {
	o := b.Operator
	if o == nil || cmp.Or(o.Name, workload.Conv) == workload.Conv || b.Setup == nil || b.Run != nil || b.Prepare != nil {
		return served, fmt.Errorf("backend %s: for another operator than convolution, it needs an Operator with a name, and Setup in place of Run or Prepare", b.Name)
	}
	if served.Operator, err = (protocol.OperatorDeclaration{Fields: o.Fields, Work: o.Work, Rule: o.Rule}).Parse(o.Name); err != nil {
		return served, err
	}
	served.Prepare = func(l protocol.Layer) (protocol.Plan, error) {
		run, check, err := b.Setup(Call{threads, l.Fields, l.Params})
		if check == nil && err == nil {
			err = errors.New("its Setup returns no check")
		}
		return checkedPlan{func(_, _ []float32) { run() }, check}, err
	}
	served.Backend, err = b.declare(served.Operator)
	return served, err
}

type checkedPlan struct {
	funcPlan
	check func() error
}

func (p checkedPlan) Check() error { return p.check() }

// funcPlan is a function as a [protocol.Plan].
type funcPlan func(dst, src []float32)

func (f funcPlan) Run(dst, src []float32) error {
	f(dst, src)
	return nil
}

func (funcPlan) ScratchBytes() int { return 0 }
