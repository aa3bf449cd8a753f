package formats

import (
	"bytes"
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// benchdnnState is where a reader stands in a benchdnn file or command.
type benchdnnState struct {
	benchdnnOptions
	initial benchdnnOptions

	script      bool         // the file runs benchdnn, so its other lines are a shell's
	environment string       // the threads that the shell has set
	command     bytes.Buffer // the shell's lines that ended in a backslash

	last      string // the token that the next may continue
	continued byte   // how the last line ended: in a backslash after a token (\) or after a space ( )
}

// benchdnnOptions are what its options have set so far.
type benchdnnOptions struct {
	transposed  bool
	otherDriver bool
	batches     []int
	passes      []string
	dtypes      []string
	fpmath      []string // the narrower types that float32 may be computed in
	threads     []string
	device      string
}

var (
	// otherDrivers have descriptors that can look like a convolution's.
	otherDrivers = strings.Fields("--pool --ip --bnorm --gnorm --lnorm --lrn --resampling --matmul --rnn --eltwise --softmax " +
		"--binary --concat --sum --reorder --reduction --prelu --shuffle --brgemm --graph")
	// configType is the type of the source in --dt=u8:s8:u8, or in the older --cfg=bf16bf16f32.
	configType = regexp.MustCompile(`^[a-z]+[0-9]+(_e[0-9]m[0-9])?`)
)

// startsTokens reports whether a line starts as those of a benchdnn file do.
func startsTokens(line string) bool { return isDescriptor(line) || strings.HasPrefix(line, "--") }

// addBenchdnn reads a line of a benchdnn file.
func (l *list) addBenchdnn(line string) error {
	b := &l.bench
	for token := range strings.FieldsSeq(line) {
		if token[0] == '#' {
			break
		}
		// A lone backslash joins too, if an option's value goes on.
		joins := b.continued == '\\' || b.continued == ' ' && strings.HasPrefix(b.last, "--") && token[0] != '-' && !isDescriptor(token)
		token, continues := strings.CutSuffix(token, `\`)
		switch b.continued = 0; {
		case continues && token == "":
			b.continued = ' '
			continue
		case continues:
			b.continued = '\\'
		}
		if !joins {
			if err := l.endToken(); err != nil {
				return err
			}
		}
		if b.last += token; len(b.last) > maxCommandBytes {
			return fmt.Errorf("%.20q starts a word of over %d bytes", b.last, maxCommandBytes)
		}
	}
	if b.continued != 0 {
		return nil
	}
	return l.endToken()
}

// endToken acts on the last token, now that it is whole.
func (l *list) endToken() error {
	token := l.bench.last
	if l.bench.last = ""; token == "" {
		return nil
	}
	return l.addBenchdnnToken(token)
}

func (l *list) addBenchdnnToken(token string) error {
	if token[0] == '-' {
		return l.setOption(token)
	}
	if _, after, ok := strings.Cut(token, ","); ok && isDescriptor(token) && templateOptions(after) != nil {
		return fmt.Errorf("%.30q would be part of a name; to read benchdnn's output, start its template with \"perf,\"", after)
	}
	return l.addLiteral(token)
}

// noteSettings counts a shape under each setting that benchdnn would run it with.
func (l *list) noteSettings() {
	b := &l.bench
	l.note(Settings{Device: b.device}, 1)
	if b.threads == nil {
		l.note(Settings{Threads: b.environment}, 1)
	}
	for _, threads := range b.threads {
		l.note(Settings{Threads: cmp.Or(threads, b.environment)}, 1)
	}
	for _, dtype := range b.dtypes {
		l.note(Settings{DType: dtype}, 1)
	}
	for _, dtype := range b.fpmath {
		if !slices.Contains(b.dtypes, dtype) {
			l.note(Settings{DType: dtype}, 1)
		}
	}
}

// fpmathType returns the type of a mode such as bf16:true, or "" if it is strict.
func fpmathType(mode string) string {
	if mode, _, _ = strings.Cut(mode, ":"); mode == "strict" {
		return ""
	}
	return UsualDType(mode)
}

// eachOnce returns the distinct results of f, of which a warning could list only a few.
func eachOnce(values []string, f func(string) string) (results []string) {
	for _, value := range values {
		if result := f(value); !slices.Contains(results, result) && len(results) < 20 {
			results = append(results, result)
		}
	}
	return results
}

// setOption follows the options that bear on shapes and settings, and ignores the rest.
func (l *list) setOption(token string) error {
	o := &l.bench.benchdnnOptions
	name, value, _ := strings.Cut(token, "=")
	values := strings.FieldsFunc(value, func(r rune) bool { return r == ',' || r == '"' })
	switch name {
	case "--conv", "--deconv":
		o.transposed, o.otherDriver = name == "--deconv", false
	case "--reset":
		*o = benchdnnOptions{transposed: o.transposed, otherDriver: o.otherDriver, device: o.device}
	case "--batch":
		l.skip("--batch includes (name those files yourself)")
	case "--dir":
		o.passes = nil
		for _, text := range values {
			pass, err := parsePass(text)
			if err != nil {
				return fmt.Errorf("--dir is %.20q, but must be like FWD_I, BWD_D or BWD_W", text)
			}
			o.passes = append(o.passes, pass)
		}
	case "--dt", "--cfg":
		o.dtypes = eachOnce(values, func(text string) string { return UsualDType(cmp.Or(configType.FindString(text), text)) })
	case "--attr-fpmath":
		o.fpmath = eachOnce(values, fpmathType)
	case "--ctx-exe":
		o.threads = eachOnce(values, func(text string) string {
			text, _, _ = strings.Cut(text, ":")
			return fmt.Sprintf("%.20s", strings.TrimPrefix(text, "auto"))
		})
	case "--engine":
		o.device, _ = parseDevice(value)
	case "--mb":
		o.batches = nil
		for _, text := range values {
			batch, err := strconv.Atoi(text)
			if err != nil || batch < 0 {
				return fmt.Errorf("--mb is %.20q, but must be whole numbers", value)
			}
			o.batches = append(o.batches, batch)
		}
	default:
		o.otherDriver = o.otherDriver || slices.Contains(otherDrivers, name)
	}
	return nil
}

// benchdnnOutput gathers the problems that benchdnn reports amid other output. It may
// print a problem both with its status and with its performance.
type benchdnnOutput struct{ performance, status list }

const descriptorPattern = `(?:g[0-9]+_?)?(?:mb|ic)[0-9]+_?(?:(?:g|mb|ic|oc|[iokspd][dhw])[0-9]+_?)+`

var (
	// reportedProblem is a whole descriptor with its name, as benchdnn prints it.
	reportedProblem = regexp.MustCompile(`\b(` + descriptorPattern + `(?:n"[^"\s]*"|n([^,;\s]*))?)(?:[,;\s]|$)`)
	reportedTypes   = regexp.MustCompile(`^((bf|[fsu])(4|8|16|32|64)(_e[0-9]m[0-9])?:?)+(_wino)?$`)
)

// cutReport returns what follows the mark of a status or of a performance line. A
// timestamp may come before either.
func cutReport(line string) (report string, isStatus, ok bool) {
	if _, report, ok = strings.Cut(line, "__REPRO:"); ok {
		return report, true, true
	}
	before, report, ok := strings.Cut(line, "perf,")
	if !ok || before != "" && !strings.ContainsAny(before[len(before)-1:], " \t]:") || isComment(line) {
		return "", false, false
	}
	// Prose, the template itself and its titles are no reports.
	return report, false, !strings.HasPrefix(report, " ") && !strings.HasPrefix(report, "%") && strings.ContainsAny(report, "0123456789")
}

func reportsProblem(line string) bool {
	report, _, ok := cutReport(line)
	return ok && reportedProblem.MatchString(report)
}

// templateOptions returns the options in a report. A custom template prints their
// values alone; where an option is printed too, it comes later and wins.
func templateOptions(report string, ignored ...string) []string {
	var implied, printed []string
	typed := false
	for field := range strings.FieldsFuncSeq(report, func(r rune) bool { return r == ',' || r == ';' || r == ' ' || r == '\t' }) {
		switch {
		case slices.Contains(ignored, field):
		case strings.HasPrefix(field, "--"):
			printed = append(printed, field)
		case strings.HasPrefix(field, "FWD_"), strings.HasPrefix(field, "BWD_"):
			implied = append(implied, "--dir="+field)
		case field == "gpu", strings.HasPrefix(field, "gpu:"):
			implied = append(implied, "--engine=gpu")
		case field == "conv", field == "deconv", slices.Contains(otherDrivers, "--"+field):
			implied = append(implied, "--"+field)
		case !typed && reportedTypes.MatchString(field): // the source's comes first
			implied, typed = append(implied, "--dt="+field), true
		}
	}
	return append(implied, printed...)
}

func (b *benchdnnOutput) addLine(number int, line string) error {
	report, isStatus, ok := cutReport(line)
	if !ok || isStatus && b.performance.rows.layers != nil {
		return nil
	}
	into := &b.performance
	if isStatus {
		into = &b.status
	}
	problems := reportedProblem.FindAllStringSubmatch(report[:min(len(report), maxCommandBytes)], -1)
	if problems == nil {
		into.skip("without a descriptor (truncated, of another driver, or from a template without %prb%)")
		return nil
	}
	// The name has a field of its own before the problem, and may look like anything.
	last := problems[len(problems)-1]
	into.bench.benchdnnOptions = into.bench.initial
	into.bench.passes = []string{forward} // it leaves out the default, which is forward
	var err error
	for _, option := range templateOptions(report[:min(len(report), maxCommandBytes)], last[2]) {
		err = cmp.Or(err, into.setOption(option))
	}
	if err == nil {
		err = into.addLiteral(last[1])
	}
	if err != nil && into.rows.full == nil {
		into.skipBad(number, err)
		return nil
	}
	return err
}

// problems returns nil if there were none.
func (b *benchdnnOutput) problems() *list {
	for _, l := range []*list{&b.performance, &b.status} {
		if l.rows.layers != nil || l.skipped.keys != nil {
			return l
		}
	}
	return nil
}
