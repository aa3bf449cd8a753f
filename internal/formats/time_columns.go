package formats

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

var (
	// The only prefix of seconds outside ASCII is micro, so an invalid byte is that.
	timeTitle    = regexp.MustCompile(`^(.+?)(?:[_ -]| ?[(\[])((?i)[nuµμ\x{fffd}m]?s)(?i:ec)?[)\]]?$|^((?i)[nuµμ\x{fffd}m]s)(?i:ec)?$`)
	microseconds = map[string]float64{"ns": 1e-3, "us": 1, "µs": 1, "μs": 1, invalid + "s": 1, "ms": 1e3, "s": 1e6}
	// rate is the start of a title that ends in "per second".
	rate      = regexp.MustCompile(`(?i)(^|[_ -])(per|[kmgt]?(fl)?ops?|[kmgt]?macs?|[kmgt]i?b|[kmgt]?bytes?|imgs?|images|samples|frames|items|pixels|elements|its?|iters?|runs|calls|inferences)$`)
	titleWord = regexp.MustCompile(`(?i)(std[_ .-]?(dev|err)|set[_ -]up|warm[_ -]up|[^_ .()\[\]-]+)[_ .()\[\]-]*`)
)

// statistic is what a word of a title makes of a column's times. Of a backend's
// columns, the one whose statistic comes first gives its time.
type statistic int

const (
	plainTime statistic = iota
	median
	mean
	minimum
	lastResort // only if no backend has one of the above
	noRunTime  // never: a spread, a difference, or the time of something else
)

var statistics = func() map[string]statistic {
	byWord := map[string]statistic{}
	for s, words := range [...]string{
		plainTime:  "time times latency lat runtime run exec execution duration forward fwd fprop",
		median:     "median med p50",
		mean:       "mean avg average",
		minimum:    "min minimum",
		lastResort: "total sum elapsed best fastest max maximum worst slowest p5 p10 p25 p75 p90 p95 p99 p999 q1 q3",
		noRunTime: "std stddev stdev stderr sd sem sigma deviation var variance err error ci ci95 iqr mad spread jitter noise range " +
			"setup init warmup first cold compile prepare prep load overhead " +
			"diff delta gain saved saving savings oracle timeout timestamp budget",
	} {
		for _, word := range strings.Fields(words) {
			byWord[word] = statistic(s)
		}
	}
	return byWord
}()

// passWords mark the columns of a pass.
var passWords = map[string]string{
	"fwd": forward, "forward": forward, "fprop": forward,
	"bwd": backward, "backward": backward, "bprop": backward, "grad": backward, "wrt": backward,
	"dgrad": backwardData, "igrad": backwardData, "wgrad": backwardWeights, "wrw": backwardWeights,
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

	bare      string // backend without the words for a statistic; empty in time_ms
	statistic statistic
	pass      string // if the title names one
}

// parseTimeTitle reads a title such as direct_std_ms. It reports false for any other.
func parseTimeTitle(title string, capitalized bool) (c timeColumn, ok bool) {
	match := timeTitle.FindStringSubmatch(title)
	if match == nil {
		return c, false
	}
	name, unit := cmp.Or(match[1], "time"), match[2]+match[3]
	if capitalized || unit != strings.ToLower(unit) {
		name, unit = strings.ToLower(name), strings.ToLower(unit)
	}
	c = timeColumn{backend: name, scale: microseconds[unit]}
	for _, part := range titleWord.FindAllString(name, -1) {
		word := normalizeTitle(part)
		s, known := statistics[word]
		if c.statistic = max(c.statistic, s); !known {
			c.bare += part
		}
		if c.pass == backward && operandWords[word] != "" {
			c.pass = operandWords[word]
		}
		c.pass = cmp.Or(passWords[word], c.pass)
	}
	if c.bare = strings.TrimRight(c.bare, "_ .-(["); unit == "s" && rate.MatchString(name) {
		c.statistic = noRunTime
	}
	return c, true
}

// chooseTimes keeps the columns that hold a backend's time, and ignores the others.
// In a table with a row for each backend, that is one column.
func (h *header) chooseTimes(opts TimingOptions) error {
	all := h.times
	if all == nil {
		return errors.New("the header has no column of times, such as native_us or native_ms")
	}
	pass := opts.Settings.Or(defaultSettings).Pass
	usable := filter(all, func(c timeColumn) bool { return c.statistic != noRunTime && (c.pass == "" || c.pass == pass) })
	if pass != forward && slices.ContainsFunc(all, func(c timeColumn) bool { return c.pass != "" }) { // then the unmarked are forward
		usable = filter(usable, func(c timeColumn) bool { return c.pass != "" })
	}
	if slices.ContainsFunc(usable, func(c timeColumn) bool { return c.statistic < lastResort }) {
		usable = filter(usable, func(c timeColumn) bool { return c.statistic < lastResort })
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
	_, hasBackends := h.index[colBackend]
	h.rowPerBackend = hasBackends && len(named) <= 1 && len(usable) > 0
	switch {
	case h.rowPerBackend:
		h.times = usable[:1]
	case opts.Backends != nil:
		if h.times = pickTimes(append(named, all...), opts.Backends); len(h.times) == 0 && len(usable) == 1 && len(opts.Backends) == 1 {
			h.times = usable
			h.times[0].backend, h.times[0].bare = opts.Backends[0], opts.Backends[0]
		}
	case len(usable) == 0:
		return fmt.Errorf("no column holds a backend's %s time; if %.40q does, name its backend with --backends", pass, h.titles[all[0].index])
	case len(named) == 0:
		h.times = usable
	default:
		h.times = named
		if hasSeveralStatistics(all) {
			for i, c := range named {
				named[i].backend = c.bare
			}
		}
	}
	slices.SortFunc(h.times, func(a, b timeColumn) int { return strings.Compare(a.backend, b.backend) })
	for _, c := range all {
		if !slices.ContainsFunc(h.times, func(chosen timeColumn) bool { return chosen.index == c.index }) {
			h.ignored = append(h.ignored, c.index)
		}
	}
	if hasBackends && !h.rowPerBackend {
		h.ignored = append(h.ignored, h.index[colBackend])
	}
	return nil
}

// pickTimes returns the first column that has each of the names.
func pickTimes(columns []timeColumn, names []string) (picked []timeColumn) {
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		if i := slices.IndexFunc(columns, func(c timeColumn) bool { return c.backend == name || c.bare == name }); i >= 0 {
			c := columns[i]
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
