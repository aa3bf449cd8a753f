package cli

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/convtune/convtune/internal/decide/stats"
	"github.com/convtune/convtune/internal/report/overrides"
	"github.com/convtune/convtune/internal/text"
)

func (a *app) overridesCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "overrides",
		Short: "Learn a few exceptions to a library's default rule",
		Long: `Overrides finds where a profile's default rule loses most, as a short list of
exceptions that leaves all other shapes alone. Each has at most three tests, and
stays within the range of the shapes that it was learned from.

Shapes that the search did not see must show that each exception gains, and, with
99% confidence, that the list slows at most 1% of shapes past the tolerance.
Few shapes give few exceptions, or none.`,
		Example: `  convtune tune --backends torch --budget 10m && convtune overrides
  convtune overrides --max 4 --tolerance 5% --format c`,
		Args: cobra.NoArgs,
	}
	var o overrides.Options
	cmd.Flags().IntVar(&o.Max, "max", 8, "the most exceptions")
	tolerance := cmd.Flags().String("tolerance", "10%", "the `SLOWDOWN` that at most 1% of shapes may exceed")
	backends := backendsFlag(cmd, "count only these `NAMES` or families, the default rule's among them")
	format := formatFlag(cmd, append([]string{"table", "json"}, overrides.Languages...)...)
	cmd.RunE = func(*cobra.Command, []string) (err error) {
		if o.Max < 1 || o.Max > overrides.MaxExceptions {
			return usagef("--max is %d, but must be from 1 to %d", o.Max, overrides.MaxExceptions)
		}
		if o.Tolerance, err = parseSlowdown("tolerance", *tolerance); err != nil {
			return err
		}
		stored, err := a.storedProfile()
		if err != nil {
			return err
		}
		p, samples, err := backends.Restrict(stored.Profile, stored.Samples())
		if err != nil {
			return err
		}
		list, err := overrides.Learn(p, samples, o)
		if err != nil {
			return err
		}
		a.warnAll(list.Warnings())
		return a.writeOverrides(*format, list)
	}
	return cmd
}

func (a *app) writeOverrides(format string, l *overrides.List) error {
	if slices.Contains(overrides.Languages, format) {
		code, err := l.Code(format)
		if err != nil {
			return err
		}
		return a.send(bytes.NewReader(code))
	}
	if len(l.Exceptions) == 0 {
		return a.writeResult(format, l, table{rows: [][]string{{"No exception has enough evidence, so the default rule stands."}}})
	}
	exceptions := tableOf(l.Exceptions, []string{"default", "use", "if", "shapes", "speed-up", "slower", "worst"}, exceptionRow)
	exceptions.title = "The first exception that applies counts. Its figures are from unseen shapes."
	result := speedupTable("With them all", l.HeldOut)
	result.rows = append(result.rows, []string{"  on new shapes", l.Bounds.String()})
	return a.writeResult(format, l, exceptions, regionTable(l), supportTable(l), result, slowdownTable(l.HeldOut))
}

func exceptionRow(e overrides.Exception) []string {
	h := e.HeldOut
	return []string{e.Default, e.Use, testsText(e.Tests), strconv.Itoa(h.Shapes), fmt.Sprintf("%.2f×", h.Geomean), strconv.Itoa(h.Slower), changeText(h.Worst)}
}

func testsText(tests []overrides.Test) string {
	var texts []string
	for _, t := range tests {
		texts = append(texts, t.String())
	}
	return cmp.Or(strings.Join(texts, " and "), "always")
}

func regionTable(l *overrides.List) table {
	t := table{header: []string{"exception", "only within the range that was timed"}, rows: [][]string{{"all", testsText(l.Within)}}}
	for i, e := range l.Exceptions {
		if len(e.Within) > 0 {
			t.rows = append(t.rows, []string{strconv.Itoa(i + 1), testsText(e.Within)})
		}
	}
	return t
}

func supportTable(l *overrides.List) (t table) {
	for _, name := range slices.Sorted(maps.Keys(l.Supports)) {
		if rule := l.Supports[name]; len(rule) > 0 {
			t.header, t.rows = []string{"backend", "only where"}, append(t.rows, []string{name, strings.Trim(fmt.Sprint(rule), "[]")})
			if slices.Contains(l.Inferred, name) {
				t.rows[len(t.rows)-1][1] += " (inferred)"
			}
		}
	}
	return t
}

func speedupTable(title string, s stats.Speedup) table {
	share := func(n int) string {
		return fmt.Sprintf("%d (%s)", n, percentText(float64(n)/float64(max(s.Shapes, 1))))
	}
	return table{rows: [][]string{
		{title, fmt.Sprintf("%.3f times as fast as the default rule, geomean of %s", s.Geomean, quantity(s.Shapes, "unseen shape"))},
		{"  faster by over 10%", share(s.Faster)}, {"  slower by over 10%", share(s.Slower)}, {"  worst slowdown", changeText(s.Worst)},
	}}
}

func slowdownTable(s stats.Speedup) table {
	return tableOf(s.Slowdowns, []string{"gets slower", "default", "time", "chosen", "time", "change"}, func(c stats.Change) []string {
		now := text.Duration(c.TimeUS)
		if c.AtLeast {
			now = "≥" + now
		}
		return []string{c.Key().String(), c.Default, text.Duration(c.DefaultUS), c.Chosen, now, changeText(c.Slowdown())}
	})
}
