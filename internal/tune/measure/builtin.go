package measure

import (
	"io"
	"time"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/cpu/simd"
	"github.com/convtune/convtune/internal/decide/resolve"
	"github.com/convtune/convtune/internal/decide/workload"
	"github.com/convtune/convtune/internal/worker/protocol"
	"github.com/convtune/convtune/kernels"
	"github.com/convtune/convtune/profile"
)

var builtinCommand = protocol.Command(resolve.FamilyBuiltin, builtins)

// ServeBuiltins is the worker for the built-in backends.
func ServeBuiltins(in io.Reader, out io.Writer) error { return protocol.Serve(in, out, builtins) }

func builtins(s profile.Settings) ([]protocol.Backend, error) {
	if s.DType == workload.Int8 {
		return int8Builtins(s)
	}
	var backends []protocol.Backend
	for _, b := range kernels.Backends() {
		backends = append(backends, protocol.Backend{
			Backend: profile.Backend{Name: b.Name, Version: b.Version(), Rule: b.Rule, Params: b.Params},
			Prepare: func(l protocol.Layer) (protocol.Plan, error) {
				values := make([]int64, len(b.Params))
				for i, p := range b.Params {
					values[i] = l.Params[p.Name]
				}
				named, _ := profile.Backend{Name: b.Name, Params: b.Params}.Configure(values)
				configured, _ := kernels.Lookup(named.Name) // Prepare refuses one that is not found
				return configured.Prepare(l.Shape, l.Weights, l.Bias, kernels.Options{Layout: s.Layout, Threads: s.Threads})
			},
		})
	}
	return backends, protocol.DefaultOnly(s)
}

func int8Builtins(s profile.Settings) (backends []protocol.Backend, err error) {
	if s.Pass != "" || s.Device != "" || s.Layout != conv.NHWC {
		return nil, protocol.Unsupported("it computes int8 only forward, on the CPU, and in the layout nhwc")
	}
	var layer *int8Layer // the backends of one shape share its tensors
	for _, b := range kernels.Int8Backends() {
		backends = append(backends, protocol.Backend{
			Backend: profile.Backend{Name: b.Name, Version: b.Version(), Rule: b.Rule},
			Prepare: func(l protocol.Layer) (protocol.Plan, error) {
				if layer == nil || layer.shape != l.Shape {
					tensors := kernels.Int8Tensors{Input: converted[byte](l.Input), Sums: make([]int32, l.Shape.OutputLen())}
					layer = &int8Layer{l.Shape, converted[int16](l.Weights), converted[int32](l.Bias), tensors}
				}
				start := time.Now()
				plan, err := b.Prepare(l.Shape, layer.weights, kernels.Int8Options{Threads: s.Threads, Bias: layer.bias, Rectified: true})
				return &int8Plan{plan, layer.tensors, time.Since(start)}, err
			},
		})
	}
	return backends, nil
}

type int8Layer struct {
	shape   conv.Shape
	weights []int16
	bias    []int32
	tensors kernels.Int8Tensors
}

// converted leaves the room after the elements that saves a run from copying them.
func converted[T byte | int16 | int32](from []float32) []T {
	to := make([]T, len(from), len(from)+simd.Slack)
	for i, x := range from {
		to[i] = T(x)
	}
	return to
}

type int8Plan struct {
	*kernels.Int8Plan
	tensors kernels.Int8Tensors
	setup   time.Duration
}

func (p *int8Plan) SetupTime() time.Duration { return p.setup }
func (p *int8Plan) Run(_, _ []float32) error { return p.Int8Plan.Run(p.tensors) }

// Read runs once more on cleared sums, so that no backend is credited with another's.
func (p *int8Plan) Read(dst []float32) error {
	clear(p.tensors.Sums)
	err := p.Run(nil, nil)
	for i, sum := range p.tensors.Sums {
		dst[i] = float32(sum)
	}
	return err
}
