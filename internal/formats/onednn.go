package formats

import (
	"cmp"
	"strings"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/profile"
)

// oneDNN's documentation wraps a record over at most this many lines.
const maxWrappedLines = 8

// wrappedRecord is the start of a record whose problem has yet to come.
type wrappedRecord struct {
	text        string
	line, lines int
}

// verboseStart returns where a line's first record has its fields, or -1.
func verboseStart(line string) int {
	const marker = "_verbose,"
	i := strings.Index(line, marker[1:]) - 1 // a v is rarer than an underscore
	if i < 0 || line[i] != '_' || !strings.HasSuffix(line[:i], "dnn") && !strings.HasSuffix(line[:i], "dnnl") {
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

// verboseRecord is what matters of a record's fields, whose places vary with the version.
type verboseRecord struct {
	executed, convolution, transposed bool
	Settings
	problem string
}

func parseVerbose(text string) (r verboseRecord) {
	for more := true; more; {
		var field string
		field, text, more = strings.Cut(text, ",")
		switch field = strings.TrimSpace(field); {
		case field == "exec":
			r.executed = true
		case field == "convolution", field == "deconvolution":
			r.convolution, r.transposed = true, field == "deconvolution"
		case strings.HasPrefix(field, "forward"):
			r.Pass = forward
		case strings.HasPrefix(field, "backward"):
			if r.Pass = passesByName[normalizeTitle(field)]; r.Pass == "" {
				r.Pass = backward
			}
		case strings.HasPrefix(field, "nthr:"):
			r.Threads, _ = parseThreads(field[len("nthr:"):])
		case field == "gpu", strings.HasPrefix(field, "gpu:"):
			r.Device = "gpu"
		case r.DType == "" && (strings.HasPrefix(field, "src_") || strings.HasPrefix(field, "src:") || strings.HasPrefix(field, "diff_src")):
			name, _, _ := strings.Cut(strings.TrimLeft(strings.TrimPrefix(field, "diff_")[len("src"):], "_:"), ":")
			r.DType = UsualDType(name)
		case r.DType == profile.Float32 && strings.Contains(field, "attr-fpmath:"):
			_, mode, _ := strings.Cut(field, "attr-fpmath:")
			mode, _, _ = strings.Cut(mode, " ")
			r.DType = cmp.Or(fpmathType(mode), r.DType)
		case more && r.problem == "" && isProblem(field): // without a comma after it, it may be truncated
			r.problem = field
		}
	}
	return r
}

// isProblem reports whether a field starts as oneDNN's descriptors do: with mb, or with g and then mb.
func isProblem(field string) bool {
	if groups, ok := strings.CutPrefix(field, "g"); ok {
		field = strings.TrimLeft(groups, "0123456789")
	}
	return len(field) > 2 && field[:2] == "mb" && isDigit(field[2]) && !strings.Contains(field, " ")
}

func (l *runLog) continueRecord(part string) {
	w := &l.wrapped
	w.text += part
	w.lines++
	switch r := parseVerbose(w.text); {
	case r.Threads != "":
		l.threads = r.Threads
	case !r.executed || !r.convolution:
	case r.problem == "" && w.lines < maxWrappedLines:
		return
	case r.problem == "":
		l.dropWrapped()
	case l.takes(r.Pass):
		shape, _, err := conv.ParseDescriptor(r.problem, r.transposed)
		l.addRun(w.line, shape, err, Settings{DType: r.DType, Threads: l.threads, Device: r.Device}, runRecord)
	}
	*w = wrappedRecord{}
}

func (l *runLog) dropWrapped() {
	if l.wrapped.lines > 0 {
		l.skip(skipTruncated)
	}
	l.wrapped = wrappedRecord{}
}
