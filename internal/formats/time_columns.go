package formats

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/convtune/convtune/profile"
)

var (
	// The only prefix of seconds outside ASCII is micro, so an invalid byte is that.
	timeTitle    = regexp.MustCompile(`^(.+?)(?:[_ -]| ?[(\[])((?i)[nuµμ\x{fffd}m]?s)(?i:ec)?[)\]]?$|^((?i)[nuµμ\x{fffd}m]s)(?i:ec)?$`)
	microseconds = map[string]float64{"ns": 1e-3, "us": 1, "µs": 1, "μs": 1, invalid + "s": 1, "ms": 1e3, "s": 1e6}
	// rate is the start of a title that ends in "per second".
	rate = regexp.MustCompile(`(?i)(^|[_ -])([kmgt]i?b|its?|[kmgt]?((fl)?op|mac|byte|bit|img|px|pix|pixel|elem|tok|token|req|iter)s?|images|samples|frames|items|elements|requests|runs|calls|convs|batches|queries|inferences)$`)
	// titleWord is a word and the separators after it. NUL is one that breakWords adds.
	titleWord = regexp.MustCompile(`(?i)(std[_ .\x00-]*(dev|err)|(set|warm)[_ \x00-]+up|torch[_ .\x00-]+compile|[pq]\d+[._]\d+|[^_ .()\[\]\x00-]+)[_ .()\[\]\x00-]*`)
	hump      = regexp.MustCompile(`(^[a-z]+|[A-Z][a-z]+)\d*|[PQ]\d+`)
	// configuration starts a title, and is one word, whatever its parameters are called.
	configuration = regexp.MustCompile(`^[^:]+(:\w+=-?\d+)+`)
	plusMinus     = regexp.MustCompile(`±|σ|\+/?-`)
	percentile    = regexp.MustCompile(`^(p\d{1,4}|q[13]|q\d{2,4}|\d\dth)$`) // q4 and q8 are quantized backends
)

// maxTitleWords is more than a backend's name can have.
const maxTitleWords = maxNameBytes

// statistic is what a word of a title makes of a column's times. Of a backend's
// columns, the one whose statistic comes first gives its time.
type statistic int

const (
	plainTime statistic = iota
	median
	mean
	minimum
	total     // this and the next count only if no backend has one of the above
	extreme   // or a percentile
	otherTime // never: a bound, a difference, or the time of something else
	noTime    // never: a spread or a rate
)

var statistics = func() map[string]statistic {
	byWord := map[string]statistic{}
	for s, words := range [...]string{
		plainTime: "time latency lat runtime run exec execution duration forward fwd fprop",
		median:    "median med p50 q50",
		mean:      "mean avg average",
		minimum:   "min minimum",
		total:     "total sum elapsed",
		extreme:   "best fastest max maximum worst slowest",
		otherTime: "sd var err error ci ci95 ci99 mad noise range lo hi low high lower upper " +
			"setup init warmup first cold compile build tune tuning prepare prep load overhead " +
			"pack packing reorder transform copy transfer h2d d2h " +
			"diff delta gain saved saving oracle timeout timestamp budget",
		noTime: "std stddev stdev stderr sem sigma deviation variance iqr spread jitter " + invalid, // Windows-1252's ±
	} {
		for _, word := range strings.Fields(words) {
			byWord[word], byWord[word+"s"] = statistic(s), statistic(s)
		}
	}
	return byWord
}()

func statisticOf(word string) (s statistic, known bool) {
	if s, known = statistics[word]; !known && percentile.MatchString(word) {
		return extreme, true
	}
	return s, known
}

// passOf returns the pass that a word of a title names, if any.
func passOf(word string) string {
	switch {
	case len(word) == 1:
		return ""
	case word == "bprop" || word == "grad" || word == "wrt": // an operand may follow
		return backward
	}
	return passesByName[word]
}

// operandWords say after a word for backward which of those passes it is.
var operandWords = map[string]string{
	"d": backwardData, "data": backwardData, "input": backwardData, "inputs": backwardData,
	"w": backwardWeights, "weight": backwardWeights, "weights": backwardWeights, "filter": backwardWeights, "parameters": backwardWeights,
}

type timeColumn struct {
	index   int
	backend string  // the title without its unit
	scale   float64 // to microseconds

	words     []string // each with the separators after it
	bare      string   // backend without the words for a statistic; empty in time_ms
	statistic statistic
	pass      string // if the title names one
	doubtful  bool   // its name has a word for a statistic
}

// parseTimeTitle reads a title such as direct_std_ms. It reports false for any other.
func parseTimeTitle(title string, capitalized bool) (c timeColumn, ok bool) {
	match := timeTitle.FindStringSubmatch(title)
	if match == nil {
		return c, false
	}
	name, unit := cmp.Or(match[1], "time"), match[2]+match[3]
	whole := len(configuration.FindString(name))
	first, broken := name[:whole], breakWords(name[whole:])
	if capitalized || unit != strings.ToLower(unit) {
		name, first, broken, unit = strings.ToLower(name), strings.ToLower(first), strings.ToLower(broken), strings.ToLower(unit)
	}
	c = timeColumn{backend: name, scale: microseconds[unit], words: titleWord.FindAllString(broken, maxTitleWords)}
	if first != "" {
		c.words = slices.Insert(c.words, 0, first+broken[:len(broken)-len(strings.TrimLeft(broken, "_ .-(["))])
	}
	var previous, last string
	for _, part := range c.words {
		if previous, last = last, normalizeTitle(part); c.pass == backward && operandWords[last] != "" {
			c.pass = operandWords[last]
		}
		c.pass = cmp.Or(passOf(last), c.pass)
	}
	if last == "per" || unit == "s" && previous != "per" && rate.MatchString(name) {
		c.words = append(c.words, "std") // no more a time than a spread is
	}
	c.classify(func(string) bool { return false })
	return c, true
}

// breakWords sets apart the statistics in GemmStd and gemm±. It leaves other humps
// alone, since the pass in a solver's name, as in GemmFwd1x1, is part of that name.
func breakWords(name string) string {
	return hump.ReplaceAllStringFunc(plusMinus.ReplaceAllString(name, "\x00std\x00"), func(part string) string {
		word := strings.ToLower(part)
		if _, known := statisticOf(word); known && passOf(word) == "" {
			return "\x00" + part + "\x00"
		}
		return part
	})
}

// classify sorts a title's words into its name and its statistic. inName may claim
// a word that would rule the column out, though not a spread at the title's end.
func (c *timeColumn) classify(inName func(word string) bool) {
	c.bare, c.statistic = "", plainTime
	named := false // by a later word
	for _, part := range slices.Backward(c.words) {
		word := normalizeTitle(part)
		s, known := statisticOf(word)
		if s >= total && (s != noTime || named) && inName(word) {
			known, c.doubtful = false, true
		}
		if known {
			c.statistic = max(c.statistic, s)
		} else {
			c.bare, named = strings.ReplaceAll(part, "\x00", "")+c.bare, true
		}
	}
	c.bare = strings.TrimRight(c.bare, "_ .-([")
}

// restoreNames gives channels_first and max_autotune their whole names. A word is a
// statistic only if it stands alone, or tells apart the columns of one backend.
func restoreNames(columns []timeColumn) {
	runs := filter(columns, func(c timeColumn) bool { return c.statistic < total })
	if len(runs) > 0 && !slices.ContainsFunc(runs, func(c timeColumn) bool { return c.bare != "" }) {
		return // time_ms is the time, and weight_load_ms a detail of it
	}
	type use struct{ backend, word string }
	uses := map[use]int{} // in how many columns; every column has the word ""
	for _, c := range columns {
		words := []string{""}
		for _, part := range c.words {
			words = append(words, normalizeTitle(part))
		}
		for _, word := range slices.Compact(slices.Sorted(slices.Values(words))) {
			uses[use{normalizeTitle(c.bare), word}]++
		}
	}
	for i, c := range columns {
		backend := normalizeTitle(c.bare)
		if backend != "" && !slices.Contains(columnsByTitle[backend], colBackend) { // as in best_algo_ms
			columns[i].classify(func(word string) bool { return uses[use{backend, word}] == uses[use{backend, ""}] })
		}
	}
}

// chooseTimes keeps the columns that hold a backend's time, and ignores the others.
// In a table with a row for each backend, that is one column.
func (h *header) chooseTimes(opts TimingOptions) error {
	all := h.times
	if all == nil {
		return errors.New("the header has no column of times, such as native_us or native_ms")
	}
	restoreNames(all)
	for i, c := range all {
		name := strings.TrimSuffix(h.titles[c.index], "_us")
		if _, declared := h.declared.Backend(name); declared { // whatever its words suggest
			all[i] = timeColumn{index: c.index, backend: name, bare: name, scale: 1}
		}
	}
	pass := opts.Settings.Or(defaultSettings).Pass
	usable := filter(all, func(c timeColumn) bool { return c.statistic < otherTime && (c.pass == "" || c.pass == pass) })
	if pass != forward && slices.ContainsFunc(all, func(c timeColumn) bool { return c.pass != "" }) { // then the unmarked are forward
		usable = filter(usable, func(c timeColumn) bool { return c.pass != "" })
	}
	whole := filter(usable, func(c timeColumn) bool { return c.statistic == total && c.bare == "" })
	if slices.ContainsFunc(usable, func(c timeColumn) bool { return c.statistic < total }) {
		usable = filter(usable, func(c timeColumn) bool { return c.statistic < total })
	}
	slices.SortStableFunc(usable, func(a, b timeColumn) int {
		return cmp.Or(strings.Compare(a.bare, b.bare), cmp.Compare(a.statistic, b.statistic))
	})
	for i := 1; i < len(usable); i++ {
		if a, b := usable[i-1], usable[i]; a.backend == b.backend {
			return fmt.Errorf("columns %.40q and %.40q both give the time of %s", h.titles[a.index], h.titles[b.index], a.backend)
		}
	}
	usable = slices.CompactFunc(usable, func(a, b timeColumn) bool { return a.bare == b.bare })
	named := filter(usable, func(c timeColumn) bool { return c.bare != "" })
	hasBackends := h.has(colBackend)
	h.rowPerBackend = hasBackends && len(named) <= 1 && len(usable) > 0
	switch {
	case h.rowPerBackend && usable[0].bare != "" && len(whole) > 0: // a part of the total, or one run of it
		return fmt.Errorf("either %.40q or %.40q could be the time of a row's backend; call the right one time, with its unit",
			h.titles[whole[0].index], h.titles[usable[0].index])
	case h.rowPerBackend:
		h.times = usable[:1]
	case opts.Backends != nil:
		if h.times = pickTimes(append(named, all...), withConfigurations(opts.Backends, named)); len(h.times) == 0 && len(usable) == 1 && len(opts.Backends) == 1 {
			h.times = usable
			h.times[0].backend, h.times[0].bare = opts.Backends[0], opts.Backends[0]
		}
	case len(usable) == 0:
		likely := all[max(slices.IndexFunc(all, func(c timeColumn) bool { return (c.pass == "") == (pass == forward) }), 0)]
		return fmt.Errorf("no column holds a backend's %s time; if %.40q does, give --backends %.40q", pass, h.titles[likely.index], likely.backend)
	case len(named) == 0:
		h.times = usable
	default:
		h.times = named
		if doubtful := filter(named, func(c timeColumn) bool { return c.doubtful }); len(doubtful) < len(named) {
			for _, c := range doubtful[:min(len(doubtful), maxListed)] {
				h.warnings = append(h.warnings, fmt.Sprintf("taking %.40q for a backend; if it is none, list the backends with --backends", h.titles[c.index]))
			}
		}
		if hasSeveralStatistics(all) {
			for i, c := range named {
				named[i].backend = c.bare
			}
		}
	}
	slices.SortFunc(h.times, func(a, b timeColumn) int { return strings.Compare(a.backend, b.backend) })
	chosen := make([]bool, len(h.titles))
	for _, c := range h.times {
		chosen[c.index] = true
	}
	for _, c := range all {
		if !chosen[c.index] {
			h.ignored = append(h.ignored, c.index)
		}
	}
	if hasBackends && !h.rowPerBackend {
		h.ignored = append(h.ignored, h.index[colBackend])
	}
	return nil
}

// withConfigurations adds to a user's names the configurations that they select.
func withConfigurations(patterns []string, columns []timeColumn) []string {
	names := slices.Clone(patterns)
	for _, c := range columns {
		if slices.ContainsFunc(patterns, func(pattern string) bool { return profile.Selects(pattern, c.bare) }) {
			names = append(names, c.bare)
		}
	}
	return names
}

// pickTimes returns the first column that has each of the names.
func pickTimes(columns []timeColumn, names []string) (picked []timeColumn) {
	byName := map[string]timeColumn{}
	for _, c := range slices.Backward(columns) {
		byName[c.backend], byName[c.bare] = c, c
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		if c, ok := byName[name]; ok {
			c.backend, c.bare = name, name
			picked = append(picked, c)
		}
	}
	return picked
}

// hasSeveralStatistics reports whether some backend has two columns. The word in
// direct_mean_ms is then no part of a name.
func hasSeveralStatistics(columns []timeColumn) bool {
	seen := map[string]bool{}
	for _, c := range columns {
		if seen[c.bare] {
			return true
		}
		seen[c.bare] = c.bare != ""
	}
	return false
}

func filter[T any](list []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(list), func(v T) bool { return !keep(v) })
}
