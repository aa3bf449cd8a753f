package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/convtune/convtune/internal/bench/netbench"
	"github.com/convtune/convtune/internal/cpu/machine"
	"github.com/convtune/convtune/internal/text"
)

func runTables(format string, r *netbench.Result) []table {
	if rows := r.Rows(); format == "csv" {
		return []table{{header: rows[0], rows: rows[1:]}}
	}
	layers := tableOf(r.Layers, []string{"layer", "operator", "size", "backend", "source", "time", "share", "of peak"}, func(l netbench.Layer) []string {
		ofPeak := "-"
		if l.OfPeak > 0 {
			ofPeak = percentText(l.OfPeak)
		}
		return []string{lastRunes(cmp.Or(l.Name, "-"), 48), l.Operator, l.Size(), cmp.Or(l.Backend, "-"), cmp.Or(string(l.Source), "-"), formatMS(l.TimeMS), percentText(l.Share), ofPeak}
	})
	if slices.ContainsFunc(r.Layers, func(l netbench.Layer) bool { return l.Int8 }) {
		layers.header = append(layers.header, "int8")
		for i, l := range r.Layers {
			layers.rows[i] = append(layers.rows[i], yesNo(l.Int8))
		}
	}
	operators := tableOf(r.Operators, []string{"operator", "layers", "time", "share"}, func(o netbench.Operator) []string {
		return []string{o.Operator, strconv.Itoa(o.Layers), formatMS(o.TimeMS), percentText(o.Share)}
	})
	return []table{layers, operators, runSummary(r)} // the summary is last, to stay on the screen
}

func runSummary(r *netbench.Result) table {
	settings := fmt.Sprintf("threads %d, instances %d", r.Threads, r.Instances)
	if r.Rate > 0 {
		settings += fmt.Sprintf(", %g runs a second", r.Rate)
	}
	rows := [][]string{
		{"model", r.Model}, {"inputs", joinTensors(r.Inputs)}, {"outputs", joinTensors(r.Outputs)},
		{"machine", machine.Name(r.Machine)}, {"settings", settings}, {"profile", r.Profile},
		{"load", formatMS(r.LoadMS)},
		{"latency", fmt.Sprintf("p50 %s, p90 %s, p99 %s", formatMS(r.Latency.P50), formatMS(r.Latency.P90), formatMS(r.Latency.P99))},
		{"throughput", fmt.Sprintf("%.1f runs a second, over %s", r.RunsPerSecond, quantity(r.Runs, "run"))},
		{"arithmetic", fmt.Sprintf("%s of the peak, which is %.1f G multiply-adds a second on one core", percentText(r.OfPeak), r.PeakMACs/1e9)},
		{"peak memory", fmt.Sprintf("%s, with an arena of %s", text.Bytes(r.PeakMemoryBytes), text.Bytes(r.ArenaBytes))},
	}
	if t := r.Tuning; t != nil {
		rows = append(rows, []string{"tuning", fmt.Sprintf("%s before, %s after; %s changed backend", formatMS(t.BeforeMS), formatMS(t.AfterMS), quantity(t.Changed, "layer"))})
	}
	if c := r.Against; c != nil {
		rows = append(rows,
			[]string{"against", fmt.Sprintf("%s in convtune, %s in %s %s: a ratio of %.2f", formatMS(c.ConvtuneMS), formatMS(c.PeerMS), c.Peer, c.Version, c.Ratio)},
			[]string{"largest error", fmt.Sprintf("%.1e of the largest value, in %s", c.Error, c.Output)},
			[]string{"comparison", cmp.Or(c.Note, "the outputs agree")})
	}
	return table{rows: rows}
}

func formatMS(ms float64) string { return text.Duration(1000 * ms) }

func joinTensors(tensors []netbench.Tensor) string {
	var texts []string
	for _, t := range tensors {
		texts = append(texts, t.String())
	}
	return strings.Join(texts, ", ")
}

// lastRunes shortens a layer's name from the start, as its end tells it from its neighbours.
func lastRunes(name string, n int) string {
	if runes := []rune(name); len(runes) > n {
		return "…" + string(runes[len(runes)-n+1:])
	}
	return name
}
