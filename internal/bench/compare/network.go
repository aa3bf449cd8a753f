package compare

import (
	"strings"

	"github.com/convtune/convtune/internal/bench/netbench"
	"github.com/convtune/convtune/internal/cpu/vector"
	"github.com/convtune/convtune/internal/formats"
	"github.com/convtune/convtune/internal/infer/graph"
	"github.com/convtune/convtune/profile"
)

// wholeNetwork is the operator of a network's latency, which is then compared as a layer's time is.
var wholeNetwork = &profile.Operator{Name: "network", Fields: []profile.Field{{Name: "elements", Max: profile.FieldLimit}}}

func networkRun(r *netbench.Result) Run {
	var sizes []string
	elements := 0
	for _, in := range r.Inputs {
		sizes, elements = append(sizes, graph.FormatDims(in.Shape)), elements+vector.Size(in.Shape)
	}
	backend := profile.Backend{Name: "convtune", Version: r.System.Convtune}
	latency := profile.Measurement{
		Backend: backend.Name, Status: profile.OK, TimeUS: 1000 * r.Latency.P50, Runs: r.Runs,
		SpreadUS: 1000 * (r.Latency.P90 - r.Latency.P50), // about the interquartile range
	}
	sample := profile.Sample{Network: formats.Stem(r.Model), Measurements: []profile.Measurement{latency}}
	sample.Fields = profile.NewFields(wholeNetwork.FieldNames(), []int{elements})
	return Run{
		Machine: r.Machine, Settings: profile.Settings{Threads: r.Threads}, Operator: wholeNetwork, Instances: r.Instances,
		Inputs: strings.Join(sizes, ", "), Backends: []profile.Backend{backend}, Samples: []profile.Sample{sample},
	}
}
