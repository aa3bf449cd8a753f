package cli

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/convtune/convtune/internal/decide/resolve"
	"github.com/convtune/convtune/internal/text"
)

// answerWriter writes answers in blocks. A table's columns are aligned within each.
type answerWriter struct {
	format           string
	explain, partial bool
	started          bool
}

func (out *answerWriter) write(w io.Writer, block []answer, last bool) error {
	var text bytes.Buffer
	if err := out.render(&text, block, last); err != nil {
		return err
	}
	out.started = true
	_, err := text.WriteTo(w)
	return err
}

func (out *answerWriter) render(w *bytes.Buffer, block []answer, last bool) error {
	switch {
	case out.format == "json":
		values := make([]any, len(block))
		for i := range block {
			if values[i] = &block[i].Decision; block[i].failure != nil {
				values[i] = block[i].failure
			}
		}
		err := writeJSON(w, values)
		if out.started {
			w.Next(len("["))
		}
		if !last {
			w.Truncate(w.Len() - len("\n]\n"))
			w.WriteByte(',')
		}
		return err
	case out.format == "csv":
		t := answerCSV(block, out.partial)
		if !out.started {
			t.rows = slices.Insert(t.rows, 0, t.header)
		}
		return text.WriteCSV(w, t.rows)
	case out.explain:
		if out.started {
			w.WriteByte('\n')
		}
		return writeExplanations(w, block)
	}
	t := answerTable(block)
	if out.started {
		t.header = nil
	}
	return writeTables(w, t)
}

func answerCSV(answers []answer, withErrors bool) table {
	header := []string{"shape", "backend", "source", "confident", "time_us", "profile", "model"}
	if withErrors {
		header = append(header, "error")
	}
	return tableOf(answers, header, func(d answer) []string {
		if d.failure != nil {
			return []string{d.failure.Shape, "", "", "", "", "", "", d.failure.Error}
		}
		us := ""
		if c := d.Ranking[0]; c.TimeUS > 0 && !c.LowerBound {
			us = strconv.FormatFloat(c.TimeUS, 'f', -1, 64)
		}
		return []string{d.Shape.String(), d.Name(), string(d.Source), strconv.FormatBool(d.Confident), us, d.Profile, d.Model, ""}[:len(header)]
	})
}

func answerTable(answers []answer) table {
	return tableOf(answers, []string{"shape", "backend", "source", "confident", "ranking"}, func(d answer) []string {
		if d.failure != nil {
			return []string{d.failure.Shape, "-", "-", "-", d.failure.Error}
		}
		return []string{d.Shape.String(), d.Name(), string(d.Source), yesNo(d.Confident), rankingText(d.Ranking)}
	})
}

func rankingText(ranking []resolve.Choice) string {
	texts := make([]string, len(ranking))
	for i, c := range ranking {
		texts[i] = choiceText(c)
	}
	return strings.Join(texts, ", ")
}

func choiceText(c resolve.Choice) string {
	switch {
	case c.TimeUS == 0:
		return c.Name
	case c.LowerBound:
		return c.Name + " over " + text.Duration(c.TimeUS)
	}
	return c.Name + " " + text.Duration(c.TimeUS)
}

func writeExplanations(w io.Writer, answers []answer) error {
	tables := make([]table, len(answers))
	for i, d := range answers {
		if d.failure != nil {
			tables[i].rows = [][]string{{"shape", d.failure.Shape}, {"error", d.failure.Error}}
		} else {
			tables[i].rows = explanationRows(d.Decision)
		}
	}
	return writeTables(w, tables...)
}

func explanationRows(d resolve.Decision) (rows [][]string) {
	section := func(title string, lines ...string) {
		for _, line := range lines {
			rows, title = append(rows, []string{title, line}), ""
		}
	}
	e := d.Explain
	section("shape", d.Shape.String())
	section("backend", choiceText(d.Ranking[0]))
	if e.RunnerUp != nil {
		section("runner-up", choiceText(*e.RunnerUp))
	}
	section("source", fmt.Sprintf("%s (profile %s)", d.Source, d.Profile))
	section("confident", yesNo(d.Confident))
	var tree, nearest []string
	for _, step := range e.Tests {
		tree = append(tree, fmt.Sprintf("%s = %.6g %s %.6g", step.Feature, step.Value, step.Op, step.Threshold))
	}
	if e.ModelBackend != "" {
		tree = append(tree, fmt.Sprintf("model %s picks %s", d.Model, e.ModelBackend))
	}
	section("tree", tree...)
	if e.Doubt != "" {
		section("doubt", e.Doubt)
	}
	for _, n := range e.Nearest {
		nearest = append(nearest, fmt.Sprintf("%v: %s %s", n.Shape, n.Backend, text.Duration(n.TimeUS)))
	}
	section("nearest", nearest...)
	return rows
}
