package measure

import (
	"io"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/protocol"
	"github.com/convtune/convtune/internal/resolve"
	"github.com/convtune/convtune/kernels"
	"github.com/convtune/convtune/profile"
)

var builtinCommand = protocol.Command(resolve.FamilyBuiltin, builtins)

// ServeBuiltins is the worker for the built-in backends.
func ServeBuiltins(in io.Reader, out io.Writer) error { return protocol.Serve(in, out, builtins) }

func builtins(layout conv.Layout, threads int) ([]protocol.Backend, error) {
	var backends []protocol.Backend
	for _, b := range kernels.Backends() {
		backends = append(backends, protocol.Backend{
			Backend: profile.Backend{Name: b.Name, Version: b.Version(), Rule: b.Rule},
			Prepare: func(s conv.Shape, weights, bias []float32) (protocol.Plan, error) {
				return b.Prepare(s, weights, bias, kernels.Options{Layout: layout, Threads: threads})
			},
		})
	}
	return backends, nil
}
