package formats

import (
	"regexp"
	"slices"
	"strings"

	"github.com/convtune/convtune/conv"
)

// oneDNN's documentation wraps a record over at most this many lines.
const maxWrappedLines = 8

// verboseProblem is the field with a whole descriptor. Its place varies with the
// version, and a decimal comma may split the time after it.
var verboseProblem = regexp.MustCompile(`,\s*((?:g[0-9]+)?mb[0-9]+[a-z0-9_]*),`)

// wrappedRecord is the start of a record whose problem has yet to come.
type wrappedRecord struct {
	text        string
	line, lines int
}

// verboseStart returns where a line's first record has its fields, or -1.
func verboseStart(line string) int {
	const marker = "_verbose,"
	i := strings.Index(line, marker)
	if i < 0 || !strings.HasSuffix(line[:i], "dnn") && !strings.HasSuffix(line[:i], "dnnl") {
		return -1
	}
	return i + len(marker)
}

// addVerbose reads a line with any number of records: threads can run them together.
func (l *runLog) addVerbose(number int, line string) {
	start := verboseStart(line)
	if start < 0 && l.wrapped.lines > 0 {
		l.continueRecord(strings.Trim(line, " \t\\"))
	}
	for start >= 0 {
		l.found = true
		l.dropWrapped()
		line = line[start:]
		record := line
		if start = verboseStart(line); start >= 0 {
			record = line[:start]
		}
		l.wrapped.line = number
		l.continueRecord(strings.TrimRight(record, " \t\\"))
	}
}

func (l *runLog) continueRecord(part string) {
	w := &l.wrapped
	w.text += part
	w.lines++
	fields := strings.Split(w.text, ",")
	transposed := slices.Contains(fields, "deconvolution")
	if !slices.Contains(fields, "exec") || !transposed && !slices.Contains(fields, "convolution") {
		*w = wrappedRecord{}
		return
	}
	problem := verboseProblem.FindStringSubmatch(w.text)
	switch {
	case problem == nil && w.lines < maxWrappedLines:
		return
	case problem == nil:
		l.dropWrapped()
	case slices.ContainsFunc(fields, func(f string) bool { return strings.HasPrefix(f, "backward") }):
		l.skipped.add(skipBackward)
	default:
		shape, _, err := conv.ParseDescriptor(problem[1], transposed)
		l.addRun(w.line, shape, err)
	}
	*w = wrappedRecord{}
}

func (l *runLog) dropWrapped() {
	if l.wrapped.lines > 0 {
		l.skipped.add(skipCutShort)
	}
	l.wrapped = wrappedRecord{}
}
