package formats

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// A label is a cell of an ignored column that may say what was timed, such as a
// framework or a sparsity. Rows that differ in one are no repeats, so their times must
// not merge. Every ignored column holds labels, unless it is known to hold something else.

var (
	// repeatTitle is the normalized title of which repeat a row is, or of where its shape occurs.
	repeatTitle = regexp.MustCompile(`^(test|num|n)?((run|trial|rep|repeat|repetition|replicate|iter|iteration|sample|seed|round|attempt|epoch|` +
		`call|layer|module|note|comment)s?|step|node|row|unnamed|i|)(id|idx|index|no|nr|num|number|name|count|\d+)?$|^(op|conv|test)name$|` +
		`^(stage|pid|ts|when|day|utc|epochtime|unixtime|randomseed|(created|started|finished|measured|recorded)(at|on)?)$|(time|date)stamp|^(run|start|end|test)?(date|time|datetime)$`)
	// resultWord ends the title of a result.
	resultWord = regexp.MustCompile(`^(std|stddev|stdev|stderr|dev|sem|deviation|variance|iqr|mad|spread|jitter|cv|rsd|ci\d*|err|error|diff|checksum|` +
		`time|latency|duration|elapsed|cycles|instructions|misses|ipc|[kmgt]?(fl)?ops?(ps)?|[kmgt]?macs|[kmgt]bps|speedup|throughput|bandwidth|fps|efficiency|` +
		`utilization|temperature|joules|energy)$`)
	// fillerWord says nothing of what a column holds, as a unit does not.
	fillerWord = regexp.MustCompile(`^([numµ]?s|secs?|seconds|per|[kmg]i?b|bytes|pct|percent|c|rel|abs|relative|of)$`)
	// summaryWord makes up the title of a result, where nothing but a backend's name is beside it.
	summaryWord = regexp.MustCompile(`^(sd|var|lo|hi|low|high|lower|upper|range|percentile|runs|iters|peak|used|mem|memory|rss|workspace|scratch|temp|cpu|gpu|wall|images|[kmg]b)$`)
	date        = regexp.MustCompile(`\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[/.]\d\d?[/.]\d{4}|\d\d?/\d\d?/\d\d$|\d:\d\d:\d\d|^20\d\d[01]\d[0-3]\dT`)
)

// labelColumns returns the ignored columns that hold labels, judging by their titles and the first rows.
func (h *header) labelColumns() []int {
	backends := map[string]bool{}
	for _, c := range h.times {
		backends[strings.ToLower(c.backend)] = !h.rowPerBackend
	}
	return filter(slices.Sorted(slices.Values(h.ignored)), func(i int) bool {
		all := func(is func(cell string) bool) bool {
			return h.firstValue(i) != "" && !slices.ContainsFunc(h.firstRows, func(cells []string) bool { return !isMissing(cells[i]) && !is(cells[i]) })
		}
		isWinner := func(cell string) bool { return backends[strings.ToLower(cell)] }
		title := normalizeTitle(h.titles[i])
		if _, isTime := parseTimeTitle(h.titles[i], false); isTime || isResult(h.titles[i], backends) {
			return false
		}
		return title == "runtime" || strings.Contains(title, "version") || !repeatTitle.MatchString(title) && !all(isWinner) && !all(date.MatchString)
	})
}

// isResult reports whether a title is that of a statistic of the timing, or of a rate or an error.
func isResult(title string, backends map[string]bool) bool {
	words := titleWords(breakWords(title))
	for n := len(words) - 1; n > 0; n-- {
		if backends[strings.Join(words[:n], "_")] || backends[strings.Join(words[:n], ".")] {
			words = words[n:]
			break
		}
	}
	words = slices.DeleteFunc(words, fillerWord.MatchString)
	if len(words) == 0 || slices.Equal(words, []string{"runtime"}) || slices.Equal(words, []string{"op"}) {
		return false
	}
	return resultWord.MatchString(words[len(words)-1]) && words[len(words)-1] != "op" || !slices.ContainsFunc(words, func(word string) bool {
		s, known := statisticOf(word)
		return (!known || s == otherTime || word == "sigma" || passOf(word) != "") && !summaryWord.MatchString(word) && !resultWord.MatchString(word)
	})
}

// labels returns a row's labels as one string, with a NUL after each.
func (r *timesReader) labels(cells []string) string {
	var labels []byte
	for _, i := range r.labelColumns {
		labels = append(append(labels, cells[i]...), 0)
	}
	return string(labels)
}

// unlikeRows are two that time one shape and backend, and differ in a label.
type unlikeRows struct {
	shape        string
	title        string
	first, other string
}

func (u *unlikeRows) cause() string {
	return fmt.Sprintf("rows of %s differ in %.40q (%.20q and %.20q)", u.shape, u.title, u.first, u.other)
}

func (u *unlikeRows) err() error {
	return fmt.Errorf("%s, so their times don't mix; import each kind to its own profile, put it in the backends' names or in an operator's --fields, or remove the column if they are repeats", u.cause())
}

// CheckRepeats refuses tables whose rows [Merge] would join, though their labels differ.
func CheckRepeats(tables ...*Table) error {
	if unlike := findUnlike(tables); unlike != nil {
		return unlike.err()
	}
	return nil
}

// source is a row with its table.
type source struct {
	*Table
	*row
}

func findUnlike(tables []*Table) *unlikeRows {
	var groups [][]source
	shapes := shapeIndex{}
	for _, t := range filter(tables, func(t *Table) bool { return t.labelTitles != nil }) {
		for _, r := range t.rows {
			i, isNew := shapes.number(r.Key(), "")
			if isNew {
				groups = append(groups, nil)
			}
			groups[i] = append(groups[i], source{t, r})
		}
	}
	for _, group := range filter(groups, func(group []source) bool { return len(group) > 1 }) {
		latest := map[string]source{} // by backend
		for _, this := range group {
			var compared *row
			for _, c := range filter(this.results, result.hasTime) {
				if last, seen := latest[this.Backends[c.backend]]; seen && last.row != compared {
					compared = last.row
					if unlike := this.differsFrom(last); unlike != nil {
						return unlike
					}
				}
				latest[this.Backends[c.backend]] = this
			}
		}
	}
	return nil
}

// differsFrom compares the labels that both rows have.
func (s source) differsFrom(earlier source) *unlikeRows {
	ours, theirs := strings.Split(s.labels, "\x00"), strings.Split(earlier.labels, "\x00")
	for i, title := range s.labelTitles {
		j := i
		if s.Table != earlier.Table {
			j = slices.IndexFunc(earlier.labelTitles, func(other string) bool { return strings.EqualFold(other, title) })
		}
		if j >= 0 && !sameLabel(ours[i], theirs[j]) {
			return &unlikeRows{s.Key().String(), title, theirs[j], ours[i]}
		}
	}
	return nil
}

func sameLabel(a, b string) bool {
	x, errA := parseFloat(a)
	y, errB := parseFloat(b)
	return strings.EqualFold(a, b) || errA == nil && errB == nil && x == y
}

// checkLabels is [CheckRepeats] within each table, with the likelier cause where there is one.
func (r *timesReader) checkLabels() error {
	for _, table := range r.tables {
		switch unlike := findUnlike([]*Table{table}); {
		case unlike == nil:
		case r.cell(r.titles, colBackend) == unlike.title:
			return fmt.Errorf("%s gives %s a row for each backend, but several columns hold times; keep one of them", unlike.title, unlike.shape)
		case table.Unnamed != "":
			return fmt.Errorf("%s, and nothing says whose time %.40q is; if that column names the backend, call it \"backend\"", unlike.cause(), table.Unnamed)
		default:
			return unlike.err()
		}
	}
	return nil
}
