package cli

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/convtune/convtune/internal/bench"
	"github.com/convtune/convtune/internal/cpu/machine"
	"github.com/convtune/convtune/internal/text"
	"github.com/convtune/convtune/profile"
)

var (
	timingHeader = []string{"median", "spread", "set-up", "scratch", "gflop/s", "error"}
	layerHeader  = slices.Concat([]string{"shape", "count", "backend"}, timingHeader, []string{"choice"})
	totalHeader  = slices.Concat([]string{"total", "layers"}, timingHeader, []string{"images/s*", "vs best"})
)

// writeBench prints each network's layers and then its totals.
func writeBench(w io.Writer, format string, r *bench.Result) error {
	switch format {
	case "json":
		return writeJSON(w, r)
	case "csv":
		return r.WriteCSV(w)
	}
	var versions []string
	for _, b := range r.Backends {
		versions = append(versions, b.Name+" "+b.Version)
	}
	settings := fmt.Sprintf("%v, threads %d, instances %d", r.Settings.Layout, r.Settings.Threads, r.Instances) + otherSettings(r.Settings)
	tables := []table{{rows: [][]string{
		{"machine", machine.Name(r.Machine)}, {"settings", settings}, {"backends", strings.Join(versions, ", ")}, {"dispatch", cmp.Or(r.Profile, "none")},
	}}}
	for _, n := range r.Networks {
		tables = append(tables, table{title: benchTitle(n), header: layerHeader, rows: layerRows(n, r.Backends)})
		if totals := totalRows(n); totals != nil {
			tables = append(tables, table{header: totalHeader, rows: totals})
		}
	}
	if r.Operator == nil {
		return writeTables(w, append(tables, table{rows: [][]string{{"* Counts only the convolutions. `convtune run` times a whole network."}}})...)
	}
	for i := range tables { // its work has no known unit, and its worker checks the results
		tables[i].drop("gflop/s", "error", "images/s*")
	}
	return writeTables(w, tables...)
}

func layerRows(n bench.Network, backends []profile.Backend) (rows [][]string) {
	for _, l := range n.Layers {
		first := len(rows)
		var unable []string
		for _, b := range backends {
			if rows = append(rows, backendRows(l, b)...); !b.Supports(l.Key()) {
				unable = append(unable, b.Name)
			}
		}
		switch none := timingCells(bench.Timing{}); {
		case len(rows) == first:
			rows = append(rows, slices.Concat([]string{"", "", "-"}, none, []string{"no backend supports it"}))
		case unable != nil:
			rows = append(rows, slices.Concat([]string{"", "", "-"}, none, []string{"unsupported by " + strings.Join(unable, ", ")}))
		}
		rows[first][0], rows[first][1] = l.Key().String(), strconv.Itoa(l.Count)
		if len(l.Names) > 0 {
			if len(rows) == first+1 {
				rows = append(rows, make([]string, len(layerHeader)))
			}
			rows[first+1][0] = fmt.Sprintf("  %.40s", l.Names[0])
		}
	}
	return rows
}

// backendRows shows, of a backend's configurations, the fastest, those that are chosen, and one for each kind of failure.
func backendRows(l bench.Layer, b profile.Backend) (rows [][]string) {
	timings, fastest := l.Of(b)
	counts, shown := map[profile.Status]int{}, map[profile.Status]bool{}
	for _, t := range timings {
		counts[t.Status]++
	}
	for _, t := range timings {
		words := choices(l, t)
		switch count := counts[t.Status]; {
		case t.Backend == fastest:
			if count > 1 {
				words = append(words, fmt.Sprintf("fastest of %d tried", count))
			}
		case t.Status != profile.OK && !shown[t.Status]:
			if shown[t.Status] = true; count > 1 {
				words = append(words, fmt.Sprintf("%d more like it", count-1))
			}
		case words == nil:
			continue
		}
		if t.Note != "" {
			words = append(words, t.Note)
		}
		rows = append(rows, slices.Concat([]string{"", "", t.Backend}, timingCells(t), []string{strings.Join(words, ", ")}))
	}
	return rows
}

func benchTitle(n bench.Network) string {
	title := cmp.Or(n.Name, "your shapes")
	if n.Batch > 0 {
		title += fmt.Sprintf(", batch %d", n.Batch)
	}
	return title
}

func timingCells(t bench.Timing) []string {
	if t.Status != profile.OK {
		return []string{cmp.Or(string(t.Status), "-"), "-", "-", "-", "-", "-"}
	}
	return []string{
		text.Duration(t.TimeUS), fmt.Sprintf("%.1f%%", 100*t.SpreadUS/t.TimeUS), text.Duration(t.SetupUS),
		text.Bytes(t.ScratchBytes), fmt.Sprintf("%.1f", t.GFLOPS), fmt.Sprintf("%.0e", t.Error),
	}
}

func choices(l bench.Layer, t bench.Timing) (words []string) {
	if t.Backend == l.Best {
		words = append(words, "best")
	}
	if t.Backend == l.Dispatched {
		words = append(words, "dispatched")
	}
	if t.Backend == l.Default {
		words = append(words, "default")
	}
	return words
}

func totalRows(n bench.Network) (rows [][]string) {
	add := func(name string, t bench.Total) {
		if t.Count == 0 {
			return
		}
		images, regret := "-", "-"
		if t.ImagesPerSecond > 0 {
			images = fmt.Sprintf("%.1f", t.ImagesPerSecond)
		}
		if t.Count == n.Best.Count {
			regret = fmt.Sprintf("%.3f×", t.TimeUS/n.Best.TimeUS)
		}
		cells := timingCells(bench.Timing{GFLOPS: t.GFLOPS, Measurement: profile.Measurement{
			Status: profile.OK, TimeUS: t.TimeUS, SpreadUS: t.SpreadUS, SetupUS: t.SetupUS, ScratchBytes: t.ScratchBytes, Error: t.Error,
		}})
		rows = append(rows, slices.Concat([]string{name, fmt.Sprintf("%d of %d", t.Count, n.Count)}, cells, []string{images, regret}))
	}
	for _, t := range n.Totals {
		add(t.Backend, t)
	}
	add("dispatched", n.Dispatched)
	add("best possible", n.Best)
	return rows
}
