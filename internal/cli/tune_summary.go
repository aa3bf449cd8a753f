package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/convtune/convtune/internal/measure"
	"github.com/convtune/convtune/internal/retrain"
	"github.com/convtune/convtune/model/train"
	"github.com/convtune/convtune/profile"
)

// finishTune trains each profile that a run added to, and prints its closing screen.
func (a *app) finishTune(format string, runs map[string]measure.Outcome) error {
	var summaries []measure.Summary
	for _, name := range slices.Sorted(maps.Keys(runs)) {
		a.warnOfGaps(runs[name])
		summary, err := a.trainAndSummarise(name, runs[name])
		if err != nil {
			return err
		}
		summaries = append(summaries, summary)
	}
	return a.write(func(w io.Writer) (err error) {
		for _, s := range summaries {
			if format == "json" {
				err = cmp.Or(err, writeJSON(w, s))
			} else {
				err = cmp.Or(err, writeTuneSummary(w, s), a.writeNextSteps(w, s))
			}
		}
		return err
	})
}

func (a *app) warnOfGaps(run measure.Outcome) {
	for _, p := range run.Problems() {
		what := fmt.Sprintf("%s failed (%s) on", p.Backend, p.Status)
		if p.Status == profile.TooLarge {
			what = "skipped as too large to time:"
		}
		a.warnf("%s %s, such as %v: %s", what, quantity(p.Shapes, "shape"), p.Example, p.Cause)
	}
	if run.Unreached > 0 {
		a.warnf("the run ended before %d of your layers; tune again, or give it a larger --budget", run.Unreached)
	}
}

func (a *app) trainAndSummarise(name string, run measure.Outcome) (measure.Summary, error) {
	m, err := retrain.Profile(a.store(), name, train.Options{})
	if errors.Is(err, train.ErrNoData) {
		err = fmt.Errorf("profile %s has no times to train on: %s", name, whyNoTimes(run))
	}
	if err != nil {
		return measure.Summary{}, err
	}
	snap, err := a.store().Snapshot()
	if err != nil {
		return measure.Summary{}, err
	}
	p, err := snap.Find(name)
	if err != nil {
		return measure.Summary{}, err
	}
	return measure.Summarise(run, p.Profile, p.Samples(), m), nil
}

func whyNoTimes(run measure.Outcome) string {
	switch {
	case len(run.Samples) == 0:
		return "the run measured no shape"
	case len(run.Problems()) == 0:
		return "its backends support none of the shapes; see --backends and --bounds"
	}
	return "every shape failed or was skipped"
}

func writeTuneSummary(w io.Writer, s measure.Summary) error {
	settings := fmt.Sprintf("%v, %s", s.Settings.Layout, quantity(s.Settings.Threads, "thread"))
	if s.Settings.IncludeSetup {
		settings += ", set-up included"
	}
	measured := fmt.Sprintf("%s in %.1f s: %s, %d fuzzed", quantity(s.Measured, "shape"), s.Seconds, quantity(s.Layers, "layer"), s.Measured-s.Layers)
	if s.Renewed > 0 {
		measured += fmt.Sprintf("; %d were stale", s.Renewed)
	}
	if s.Overhead > 0 && s.Measured > 0 {
		measured += fmt.Sprintf("; %.0f%% of the time was outside the backends", 100*s.Overhead)
	}
	head := [][]string{
		{"Profile", fmt.Sprintf("%s (%s) holds %s", s.Profile, settings, quantity(s.Shapes, "shape"))},
		{"Measured", measured},
		{"Model", fmt.Sprintf("%s, a tree with %d leaves", s.Model, s.Leaves)},
	}
	if s.Leaves == 1 {
		head[2][1] = s.Model + ", one ranking for every shape"
	}
	if s.DefaultLoss > 0 {
		head = append(head, []string{"Your layers", fmt.Sprintf("take %.2f times as long by the library's own rule as by the winners", s.DefaultLoss)})
	}
	return writeTables(w, table{rows: head}, winTable(s), table{rows: regretRows(s)}, featureTable(s))
}

func winTable(s measure.Summary) table {
	return tableOf(s.Backends, []string{"backend", "wins", "timed"}, func(t measure.Tally) []string {
		return []string{"  " + t.Backend, strconv.Itoa(t.Wins), strconv.Itoa(t.Timed)}
	})
}

func regretRows(s measure.Summary) [][]string {
	rows := [][]string{{"Held-out regret", "unknown: too few shapes to set some aside"}}
	add := func(name string, regret float64) {
		if regret > 0 {
			rows = append(rows, []string{"  " + name, fmt.Sprintf("%.3f", regret)})
		}
	}
	if h := s.HeldOut; h != nil {
		rows[0][1] = fmt.Sprintf("chosen time over best time, geomean of %s", quantity(h.Shapes, "shape"))
		add("model", h.Regret)
		add("best single backend ("+h.Single+")", h.SingleRegret)
		add("the library's own rule", h.DefaultRegret)
	}
	add("noise floor", s.NoiseFloor)
	return rows
}

func featureTable(s measure.Summary) (t table) {
	for _, f := range s.Features[:min(len(s.Features), 4)] {
		t.header = []string{"most useful cross features", "share of the gain"}
		t.rows = append(t.rows, []string{"  " + f.Feature.String(), fmt.Sprintf("%.0f%%", 100*f.Share)})
	}
	return t
}

func (a *app) writeNextSteps(w io.Writer, s measure.Summary) error {
	var flags string
	if a.db != "convtune.db" {
		flags += " --db " + shellWord(a.db)
	}
	if a.profile != "" {
		flags += " --profile " + shellWord(a.profile)
	}
	export := "export --format go -o dispatch.go"
	if !slices.ContainsFunc(s.Backends, func(t measure.Tally) bool { return !strings.HasPrefix(t.Backend, "torch.") }) {
		export = "export --format torch -o tuned.py"
	}
	return writeTables(w, table{rows: [][]string{
		{},
		{"Next"},
		{"  convtune dispatch c=64,h=56,w=56,m=128,k=3,p=1 --explain" + flags},
		{"  convtune serve" + flags},
		{"  convtune " + export + flags},
	}})
}

var plainWord = regexp.MustCompile(`^[\w./:@+-]+$`)

// shellWord quotes text, if need be, for a command that the user may paste.
func shellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

// quantity returns "1 shape" or "2 shapes".
func quantity(n int, noun string) string { return english.Plural(n, noun, "") }
