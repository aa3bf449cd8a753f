package formats

import (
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
	threads string // from the environment

	inCommand bool   // of a shell, which ends with its line
	outside   bool   // in the part of a shell's line that is not benchdnn's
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
}

var (
	// otherDrivers have descriptors that can look like a convolution's.
	otherDrivers = strings.Fields("--pool --ip --bnorm --gnorm --lnorm --lrn --resampling --matmul --rnn --eltwise --softmax " +
		"--binary --concat --sum --reorder --reduction --prelu --shuffle --brgemm --graph")
	assignment = regexp.MustCompile(`^(export )?[A-Z][A-Z0-9_]{2,}=`)
	// configType is the type of the source in --dt=u8:s8:u8, or in the older --cfg=bf16bf16f32.
	configType = regexp.MustCompile(`^[a-z]+[0-9]+(_e[0-9]m[0-9])?`)
)

// acceptsLine reports whether a line is made of benchdnn's tokens, or is a command
// that runs it or sets up its environment.
func (b *benchdnnState) acceptsLine(line string) bool {
	return b.continued != 0 || isDescriptor(line) || strings.HasPrefix(line, "--") || isCommand(line) ||
		isAssignment(line)
}

func isAssignment(line string) bool {
	return line != "" && (line[0] == 'e' || 'A' <= line[0] && line[0] <= 'Z') && assignment.MatchString(line)
}

func isCommand(line string) bool {
	return strings.Contains(line, "benchdnn") && line[0] != '#' && slices.ContainsFunc(strings.Fields(line), isBenchdnn) && !isDescriptor(line) && line[0] != '-'
}

func isBenchdnn(token string) bool {
	return strings.HasSuffix(strings.TrimSuffix(token, ".exe"), "benchdnn")
}

func (l *list) addBenchdnn(line string) error {
	b := &l.bench
	if b.continued == 0 && (isCommand(line) || isAssignment(line)) {
		b.inCommand, b.outside = true, true
	}
	for token := range strings.FieldsSeq(line) {
		if token[0] == '#' {
			break
		}
		// In a file a lone backslash joins too, but in a shell it does not.
		joins := b.continued == '\\' || b.continued == ' ' && strings.HasPrefix(b.last, "--") && token[0] != '-' && !isDescriptor(token) && !b.inCommand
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
	err := l.endToken()
	if b.inCommand {
		b.benchdnnOptions, b.inCommand, b.outside = b.initial, false, false
	}
	return err
}

// endToken acts on the last token, now that it is whole.
func (l *list) endToken() error {
	b, token := &l.bench, l.bench.last
	b.last = ""
	switch {
	case token == "":
	case b.inCommand && isBenchdnn(token):
		b.benchdnnOptions, b.outside = b.initial, false
	case b.outside:
		if value, ok := strings.CutPrefix(token, "OMP_NUM_THREADS="); ok {
			b.threads, _ = parseThreads(strings.Trim(value, `"';`)) // it may be a variable
		}
	case b.inCommand && strings.ContainsAny(token, "|&<>") && !isDescriptor(token) && token[0] != '-', token == ";":
		b.outside = true
	default:
		if b.inCommand {
			token, b.outside = strings.CutSuffix(token, ";")
			token = strings.Trim(token, "'")
		}
		if strings.HasPrefix(token, "-") {
			return l.setOption(token)
		}
		return l.addLiteral(token)
	}
	return nil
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
		o.batches, o.passes, o.dtypes = nil, nil, nil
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
		o.dtypes = nil
		for _, text := range values {
			o.dtypes = append(o.dtypes, UsualDType(cmp.Or(configType.FindString(text), text)))
		}
		o.dtypes = slices.Compact(slices.Sorted(slices.Values(o.dtypes)))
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

// reportedProblem is the part of such a line that would run the problem again.
var reportedProblem = regexp.MustCompile(`(--\S+ +)*(g[0-9]+_?)?(mb|ic)[0-9]+[a-z0-9_]*("[^"\s]*"|:[^,\s]*)?(,|\s*$)`)

func (b *benchdnnOutput) addLine(number int, line string) error {
	into := &b.performance
	if _, rest, isStatus := strings.Cut(line, "__REPRO:"); isStatus {
		into, line = &b.status, rest
	} else if !strings.HasPrefix(line, "perf,") {
		return nil
	}
	problem := reportedProblem.FindString(line)
	if problem == "" {
		into.skip(skipCutShort + " or of another driver")
		return nil
	}
	into.bench = benchdnnState{benchdnnOptions: into.bench.initial, initial: into.bench.initial}
	into.bench.passes = []string{forward} // it leaves out the default, which is forward
	err := into.addBenchdnn(strings.TrimSuffix(problem, ","))
	if err != nil && !into.rows.isFull() {
		into.skipBad(number, err)
		return nil
	}
	return err
}

// problems returns nil if there were none.
func (b *benchdnnOutput) problems() *list {
	for _, l := range []*list{&b.performance, &b.status} {
		if l.rows.rows > 0 || l.skipped.keys != nil {
			return l
		}
	}
	return nil
}
