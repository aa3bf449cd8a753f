package cli

import (
	"cmp"
	"fmt"
	"strconv"

	"github.com/convtune/convtune/internal/bench/compare"
	"github.com/convtune/convtune/internal/text"
)

func comparisonTables(format string, r *compare.Result) []table {
	if format == "csv" {
		return []table{findingTable(r)}
	}
	summary := fmt.Sprintf("Shapes compared: %d. Slower: %d, faster: %d, ties: %d, new failures: %d, changed winners: %d.",
		r.Shapes, len(r.Slowdowns), len(r.Speedups), r.Ties, len(r.Failures), len(r.Winners))
	if len(r.Unconfirmed) > 0 {
		summary += fmt.Sprintf(" Too noisy to tell: %d.", len(r.Unconfirmed))
	}
	return []table{
		failureTable("newly fails", r.Failures), changeTable("slower", r.Slowdowns),
		changeTable("unconfirmed", r.Unconfirmed), changeTable("faster", r.Speedups),
		failureTable("newly works", r.Fixes), winnerTable(r.Winners), overallTable(r.Backends), {rows: [][]string{{summary}}},
	}
}

func failureTable(title string, failures []compare.Failure) table {
	return tableOf(failures, []string{title, "backend", "time", "failure"}, func(f compare.Failure) []string {
		return []string{placeText(f.Place), f.Backend, text.Duration(f.TimeUS), f.Cause}
	})
}

func changeTable(title string, changes []compare.Change) table {
	return tableOf(changes, []string{title, "backend", "old", "new", "change", "noise"}, func(c compare.Change) []string {
		was, now := text.Duration(c.OldUS), text.Duration(c.NewUS)
		if c.AtLeast && c.Ratio < 1 {
			was = "≥" + was
		} else if c.AtLeast {
			now = "≥" + now
		}
		return markRegression(c.Regression, placeText(c.Place), changedBackend(c), was, now, changeText(c.Ratio), noiseText(c.Noise))
	})
}

func changedBackend(c compare.Change) string {
	if c.NewBackend != "" {
		return c.Backend + " → " + c.NewBackend
	}
	return c.Backend
}

func winnerTable(winners []compare.Winner) table {
	return tableOf(winners, []string{"changed winner", "old", "time", "new", "time"}, func(w compare.Winner) []string {
		return []string{placeText(w.Place), w.Old, text.Duration(w.OldUS), w.New, text.Duration(w.NewUS)}
	})
}

func overallTable(backends []compare.Overall) table {
	return tableOf(backends, []string{"overall", "shapes", "geomean", "noise"}, func(o compare.Overall) []string {
		name := o.Backend
		if o.OldVersion != o.NewVersion {
			name += fmt.Sprintf(" (%s → %s)", cmp.Or(o.OldVersion, "?"), cmp.Or(o.NewVersion, "?"))
		}
		return markRegression(o.Regression, name, strconv.Itoa(o.Shapes), changeText(o.Ratio), noiseText(o.Noise))
	})
}

func markRegression(regression bool, cells ...string) []string {
	if regression {
		return append(cells, "regression")
	}
	return cells
}

func placeText(p compare.Place) string {
	if p.Network == "" {
		return p.Shape.String()
	}
	return p.Shape.String() + " in " + p.Network
}

func changeText(ratio float64) string { return fmt.Sprintf("%+.1f%%", 100*(ratio-1)) }
func noiseText(ratio float64) string  { return fmt.Sprintf("±%.0f%%", 100*(ratio-1)) }

// findingTable lists every finding in one table, for a spreadsheet.
func findingTable(r *compare.Result) table {
	var rows [][]string
	number := func(us float64) string { return strconv.FormatFloat(us, 'f', -1, 64) }
	add := func(finding string, p compare.Place, backend, was, now string, regression bool, note string) {
		rows = append(rows, []string{finding, p.Shape.String(), p.Network, backend, was, now, strconv.FormatBool(regression), note})
	}
	bounded := map[bool]string{true: "the longer time is a lower bound"}
	for _, f := range r.Failures {
		add("fails", f.Place, f.Backend, number(f.TimeUS), "", true, f.Cause)
	}
	for _, c := range r.Slowdowns {
		add("slower", c.Place, changedBackend(c), number(c.OldUS), number(c.NewUS), c.Regression, bounded[c.AtLeast])
	}
	for _, c := range r.Unconfirmed {
		add("unconfirmed", c.Place, changedBackend(c), number(c.OldUS), number(c.NewUS), false, bounded[c.AtLeast])
	}
	for _, c := range r.Speedups {
		add("faster", c.Place, changedBackend(c), number(c.OldUS), number(c.NewUS), false, bounded[c.AtLeast])
	}
	for _, f := range r.Fixes {
		add("works", f.Place, f.Backend, "", number(f.TimeUS), false, f.Cause)
	}
	for _, w := range r.Winners {
		add("winner", w.Place, w.New, number(w.OldUS), number(w.NewUS), false, "was "+w.Old)
	}
	for _, o := range r.Backends {
		rows = append(rows, []string{"overall", "", "", o.Backend, "", "", strconv.FormatBool(o.Regression), "geomean " + changeText(o.Ratio)})
	}
	return table{header: []string{"finding", "shape", "network", "backend", "old_us", "new_us", "regression", "note"}, rows: rows}
}
