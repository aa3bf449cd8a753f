package formats

import (
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/decide/workload"
	"github.com/convtune/convtune/internal/text"
	"github.com/convtune/convtune/profile"
)

// WriteTable writes a timing table with a column for each backend. Only medians
// are written: a lower bound or a failure leaves its cell empty. The pass, dtype and
// device get columns unless all are the default.
func WriteTable(w io.Writer, p profile.Profile, samples []profile.Sample) error {
	backends, load := p.BackendNames(), workload.Of(p.Settings)
	inNetworks := slices.ContainsFunc(samples, func(s profile.Sample) bool { return s.Network != "" || s.Count > 0 })
	hasDefault := slices.ContainsFunc(samples, func(s profile.Sample) bool { return s.Default != "" })
	row := func(network, count string, shape, times []string, choice string) []string {
		cells := slices.Concat(shape, times)
		if inNetworks {
			cells = slices.Insert(cells, 0, network, count)
		}
		if hasDefault {
			cells = append(cells, choice)
		}
		return cells
	}
	times := make([]string, len(backends))
	for i, backend := range backends {
		times[i] = backend + "_us"
	}
	rows := [][]string{row(colNetwork, colCount, conv.Columns(), times, colDefault)}
	for _, s := range samples {
		for i, backend := range backends {
			times[i] = ""
			if m, ok := s.Of(backend); ok && m.Status == profile.OK {
				times[i] = strconv.FormatFloat(m.TimeUS, 'f', -1, 64)
			}
		}
		rows = append(rows, row(s.Network, strconv.Itoa(s.Count), shapeCells(s.Shape), times, s.Default))
	}
	// Programs rely on the columns of an import that differs in its dtype alone.
	imported := slices.ContainsFunc(p.Backends, func(b profile.Backend) bool { return b.Inferred })
	if !load.IsDefault() && (!imported || !workload.IsForwardOnCPU(p.Settings)) {
		rows[0] = append(rows[0], "pass", "dtype", "device")
		for i := range samples {
			rows[1+i] = append(rows[1+i], load.Pass, load.DType, load.Device)
		}
	}
	return text.WriteCSV(w, rows)
}

// WriteLayers writes layers as a table that [ReadShapes] reads back.
func WriteLayers(w io.Writer, layers []profile.Layer) error {
	rows := [][]string{slices.Concat([]string{colNetwork, colCount}, conv.Columns(), []string{"names"})}
	for _, l := range layers {
		row := append([]string{l.Network, strconv.Itoa(l.Count)}, shapeCells(l.Shape)...)
		rows = append(rows, append(row, strings.Join(l.Names, nameSeparator)))
	}
	return text.WriteCSV(w, rows)
}

// shapeCells returns a shape's cells in the order of [conv.Columns].
func shapeCells(s conv.Shape) []string {
	var cells []string
	for _, v := range s.Values() {
		cells = append(cells, strconv.Itoa(v))
	}
	return cells
}
