package tuner

import (
	"fmt"
	"strings"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/worker/protocol"
	"github.com/convtune/convtune/profile"
)

// Backend is an implementation in Go of the forward pass in float32. It needs a name, and either
// Run or Prepare. A wrong result or a panic is recorded as its failure on that shape.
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
}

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
func (c Conv) Param(name string) int {
	v, ok := c.params[name]
	if !ok {
		panic(fmt.Sprintf("tuner: %q is not in this backend's Params", name))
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
		names = append(names, b.Name)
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
	if (b.Run == nil) == (b.Prepare == nil) {
		return protocol.Backend{}, fmt.Errorf("backend %s: it needs either Run or Prepare", b.Name)
	}
	declared, err := protocol.Declaration{Name: b.Name, Version: b.Version, Params: b.Params, Rule: b.Rule, Workspace: b.Workspace}.Parse()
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

// funcPlan is a function as a [protocol.Plan].
type funcPlan func(dst, src []float32)

func (f funcPlan) Run(dst, src []float32) error {
	f(dst, src)
	return nil
}

func (funcPlan) ScratchBytes() int { return 0 }
