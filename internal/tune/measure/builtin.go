package measure

import (
	"io"

	"github.com/convtune/convtune/internal/decide/resolve"
	"github.com/convtune/convtune/internal/worker/protocol"
	"github.com/convtune/convtune/kernels"
	"github.com/convtune/convtune/profile"
)

var builtinCommand = protocol.Command(resolve.FamilyBuiltin, builtins)

// ServeBuiltins is the worker for the built-in backends.
func ServeBuiltins(in io.Reader, out io.Writer) error { return protocol.Serve(in, out, builtins) }

func builtins(s profile.Settings) ([]protocol.Backend, error) {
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
