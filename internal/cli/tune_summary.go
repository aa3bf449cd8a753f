package cli

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/convtune/convtune/internal/decide/workload"
	"github.com/convtune/convtune/profile"
	"github.com/convtune/convtune/tuner"
)

// writeTuneResults prints the closing screen of each profile that a run added to.
func (a *app) writeTuneResults(format string, shapes []string, results ...*tuner.Result) error {
	return a.write(func(w io.Writer) (err error) {
		for _, r := range results {
			if format == "json" {
				err = cmp.Or(err, writeJSON(w, r))
			} else {
				err = cmp.Or(err, writeTuneSummary(w, r), a.writeNextSteps(w, shapes, r))
			}
		}
		return err
	})
}

func writeTuneSummary(w io.Writer, r *tuner.Result) error {
	settings := fmt.Sprintf("%v, %s", r.Settings.Layout, quantity(r.Settings.Threads, "thread")) + otherSettings(r.Settings)
	measured := fmt.Sprintf("%s in %.1f s: %s, %d fuzzed", quantity(r.Measured, "shape"), r.Seconds, quantity(r.Layers, "layer"), r.Measured-r.Layers)
	if r.Renewed > 0 {
		measured += fmt.Sprintf("; %d were stored, and lacked a time", r.Renewed)
	}
	if r.Overhead > 0 && r.Measured > 0 {
		measured += fmt.Sprintf("; %.0f%% of the time was outside the backends", 100*r.Overhead)
	}
	head := [][]string{
		{"Profile", fmt.Sprintf("%s (%s) holds %s", r.Profile, settings, quantity(r.Shapes, "shape"))},
		{"Measured", measured},
		{"Model", fmt.Sprintf("%s, a tree with %d leaves", r.ModelVersion, r.Leaves)},
	}
	if r.Leaves == 1 {
		head[2][1] = r.ModelVersion + ", one ranking for every shape"
	}
	tables := []table{gainTable(r), {rows: head}, winTable(r), {rows: regretRows(r)}}
	if s := r.Speedup; s != nil {
		worst := *s
		worst.Slowdowns = s.Slowdowns[:min(len(s.Slowdowns), 3)]
		tables = append(tables, speedupTable("The model is", worst), slowdownTable(worst))
	}
	return writeTables(w, append(tables, featureTable(r))...)
}

// otherSettings lists those beside layout and threads that are not the default, each after a comma.
func otherSettings(s profile.Settings) (text string) {
	for _, special := range workload.Of(s).Special() {
		text += ", " + special
	}
	if s.IncludeSetup {
		text += ", set-up included"
	}
	return text
}

func gainTable(r *tuner.Result) (t table) {
	noun := "convolution"
	if r.Settings.Operator != "" {
		noun = "call"
	}
	for _, g := range r.Gains {
		text := "has no time yet"
		if g.AfterMS > 0 {
			decimals := max(2, 2-int(math.Floor(math.Log10(g.AfterMS)))) // for three digits or more
			ms := func(x float64) string { return strconv.FormatFloat(x, 'f', decimals, 64) + " ms" }
			text = fmt.Sprintf("%s by %s, %s tuned: %s less, in %s",
				ms(g.BeforeMS), g.Baseline, ms(g.AfterMS), ms(g.BeforeMS-g.AfterMS), quantity(g.Convolutions-g.Missing, noun))
			if g.AtLeast {
				text = "at least " + text
			}
			if g.Missing > 0 {
				text += fmt.Sprintf(" of %d", g.Convolutions)
			}
		}
		t.rows = append(t.rows, []string{cmp.Or(g.Network, "Your layers"), text})
	}
	return t
}

func winTable(r *tuner.Result) table {
	return tableOf(r.Backends, []string{"backend", "wins", "timed"}, func(t tuner.BackendWins) []string {
		return []string{"  " + t.Backend, strconv.Itoa(t.Wins), strconv.Itoa(t.Timed)}
	})
}

func regretRows(r *tuner.Result) [][]string {
	rows := [][]string{{"Held-out regret", "unknown: too few shapes to hold some out"}}
	add := func(name string, regret float64) {
		if regret > 0 {
			rows = append(rows, []string{"  " + name, fmt.Sprintf("%.3f", regret)})
		}
	}
	if h := r.HeldOut; h != nil {
		rows[0][1] = fmt.Sprintf("chosen time over best time, geomean of %s", quantity(h.Shapes, "shape"))
		add("model", h.Regret)
		rows[len(rows)-1][1] += cannotRunText(h)
		add("best single backend ("+h.Single+")", h.SingleRegret)
		add("the default rule", h.DefaultRegret)
	}
	add("noise floor", r.NoiseFloor)
	return rows
}

func featureTable(r *tuner.Result) (t table) {
	for _, f := range r.Features[:min(len(r.Features), 4)] {
		t.header = []string{"most useful cross features", "share of the gain"}
		t.rows = append(t.rows, []string{"  " + f.Feature.String(), fmt.Sprintf("%.0f%%", 100*f.Share)})
	}
	return t
}

// writeNextSteps repeats the words that named the shapes, so that an export has their measured winners.
func (a *app) writeNextSteps(w io.Writer, shapes []string, r *tuner.Result) error {
	var flags, named string
	for _, word := range shapes {
		named += " " + shellWord(word)
	}
	if a.db != "convtune.db" {
		flags += " --db " + shellWord(a.db)
	}
	if a.profile != "" {
		flags += " --profile " + shellWord(a.profile)
	}
	serveFlags, load := flags, workload.Of(r.Settings)
	if a.profile == "" {
		flags += load.Flags()
	}
	export := "--format go -o dispatch.go"
	if load.IsDefault() && !slices.ContainsFunc(r.Backends, func(t tuner.BackendWins) bool { return !strings.HasPrefix(t.Backend, "torch.") }) {
		export = "--format torch -o tuned.py"
	}
	example := "c=64,h=56,w=56,m=128,k=3,p=1"
	if r.Settings.Operator != "" {
		example = shellWord(r.Example)
	}
	rows := [][]string{
		{},
		{"Next"},
		{"  convtune dispatch" + cmp.Or(named, " "+example+" --explain") + flags},
		{"  convtune serve" + serveFlags},
		{"  convtune export" + named + " " + export + flags},
	}
	if r.Speedup != nil {
		rows = append(rows, []string{"  convtune overrides" + flags})
	}
	return writeTables(w, table{rows: rows})
}

var plainWord = regexp.MustCompile(`^[\w./:@+=,-]+$`)

// shellWord quotes text, if need be, for a command that the user may paste.
func shellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

// quantity returns "1 shape" or "2 shapes".
func quantity(n int, noun string) string {
	return fmt.Sprint(n, " ", english.PluralWord(n, noun, ""))
}
