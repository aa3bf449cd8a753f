package formats

import (
	"cmp"
	"fmt"
	"iter"
	"regexp"
	"slices"
	"strings"
)

// maxShellBytes is about what a shell can pass to a program.
const maxShellBytes = 1 << 20

var (
	// benchdnnProgram ends a word such as ./benchdnn.exe, benchdnn_v3 or ${BENCHDNN}.
	benchdnnProgram = regexp.MustCompile(`(?i)benchdnn[\w.%}-]*$`)
	// embeddedArguments finds a descriptor, or a command in a string.
	embeddedArguments = regexp.MustCompile(descriptorPattern + `|benchdnn\S* +-`)
	pythonList        = regexp.MustCompile(`\[$|[\[(]\s*["']?(\w+=)?[0-9]+\s*,`)
	shellComment      = regexp.MustCompile(`(^|[ \t])#.*`)
	unquote           = strings.NewReplacer(`\"`, "", `"`, "", `'`, "")
)

// isShellLine reports whether a line is a shell's. Only a file that runs benchdnn is a
// script, and its shapes and output remain what they are.
func (b *benchdnnState) isShellLine(line string) bool {
	switch {
	case b.command.Len() > 0:
		return true
	case b.continued != 0 || startsTokens(line):
		return false
	case strings.Contains(line, "benchdnn") && isCommand(line):
		b.script = true
		return true
	}
	return b.script && (isCommand(line) || !startsList(line) && !isLogRecord(line) && !reportsProblem(line))
}

// startsList reports whether a line has shapes, or opens a Python list.
func startsList(line string) bool {
	line = cutComment(line)
	rest := strings.TrimLeft(line, `[("' `)
	_, err := parseLiteral(strings.TrimRight(rest, `])"', `), false)
	return err == nil || isDescriptor(rest) || shapeLike.MatchString(rest[:min(len(rest), 200)]) || pythonList.MatchString(line)
}

// isCommand reports whether a line runs benchdnn.
func isCommand(line string) bool {
	if len(line) > maxShellBytes || !strings.Contains(line, "$") && !strings.Contains(strings.ToLower(line), "benchdnn") {
		return false
	}
	if startsList(line) { // whose comment needs no space before it
		line, _, _ = strings.Cut(line, "#")
	}
	if start, continues := strings.CutSuffix(cutComment(line), `\`); continues {
		line = start + " --"
	}
	for words := range shellCommands(cutComment(line)) {
		if programIndex(words) >= 0 {
			return true
		}
	}
	return false
}

// programIndex returns which of a command's words is benchdnn, or -1. The word after
// it tells a run from a mention, as in cd tests/benchdnn.
func programIndex(words []string) int {
	for i, word := range words[:len(words)-1] {
		next := words[i+1]
		if word[0] != '-' && !strings.Contains(word, "=") && benchdnnProgram.MatchString(word) && (next[0] == '-' || next[0] == '$' || isDescriptor(next)) {
			return i
		}
	}
	// A variable of any name will do if the driver is named.
	driver := slices.IndexFunc(words, func(word string) bool { return word == "--conv" || word == "--deconv" })
	return slices.IndexFunc(words[:max(driver, 0)], func(word string) bool { return word[0] == '$' && word != "$" })
}

func cutComment(line string) string {
	return strings.TrimRight(shellComment.ReplaceAllString(line, ""), " \t")
}

// shellCommands yields the words of each simple command of a line, without their quotes.
// No command and no word is empty.
func shellCommands(line string) iter.Seq[[]string] {
	return func(yield func([]string) bool) {
		var words []string
		for rest := plainSpaces(line) + ";"; rest != ""; {
			n := shellWordLen(rest)
			word, end := unquote.Replace(rest[:n]), rest[n]
			if isStream := end == '>' && len(word) == 1 && isDigit(word[0]); word != "" && !isStream {
				words = append(words, word)
			}
			if rest = rest[n+1:]; end != ' ' && end != '\t' && len(words) > 0 {
				if !yield(words) {
					return
				}
				words = words[:0]
			}
		}
	}
}

// shellWordLen needs text to end in a semicolon. A quote that is never closed is a letter.
func shellWordLen(text string) int {
	for i := 0; ; i++ {
		switch text[i] {
		case '"', '\'':
			i += strings.IndexByte(text[i+1:], text[i]) + 1
		case '$': // $(nproc) is a value, but a command with arguments may be benchdnn
			if text[i+1] == '(' {
				if n := strings.IndexAny(text[i+2:], " ()"); n >= 0 && text[i+2+n] == ')' {
					i += 2 + n
				}
			}
		case ' ', '\t', ';', '|', '&', '<', '>', '(', ')', '`':
			return i
		}
	}
}

// addShellLine takes a line with its indentation, which parts words after a backslash.
func (l *list) addShellLine(line string) error {
	b := &l.bench
	line, continues := strings.CutSuffix(cutComment(line), `\`)
	if b.command.Len()+len(line) > maxShellBytes {
		return fmt.Errorf("a shell command may have at most %d MiB", maxShellBytes>>20)
	}
	if b.command.WriteString(line); continues {
		return nil
	}
	defer b.command.Reset()
	for words := range shellCommands(b.command.String()) {
		if err := l.addCommand(words); err != nil {
			return err
		}
	}
	return nil
}

func (l *list) addCommand(words []string) error {
	b := &l.bench
	before, args := words, []string(nil)
	if i := programIndex(words); i >= 0 {
		before, args = words[:i], words[i+1:]
	}
	// A variable that is set before a program is for that program alone.
	if !slices.Contains(words, "export") && words[0] != "unset" && slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(word, "=") }) {
		defer func(threads string) { b.environment = threads }(b.environment)
	}
	for _, word := range before {
		if value, ok := strings.CutPrefix(word, "OMP_NUM_THREADS="); ok {
			threads, _ := parseThreads(value)
			b.environment = cmp.Or(threads, fmt.Sprintf("%.20s", value))
		} else if word == "OMP_NUM_THREADS" && words[0] == "unset" {
			b.environment = ""
		} else if embeddedArguments.MatchString(word) {
			l.skip("outside a plain benchdnn command")
		}
	}
	if args == nil {
		return nil
	}
	b.benchdnnOptions = b.initial
	defer func() { b.benchdnnOptions = b.initial }()
	for _, word := range args {
		if err := l.addArgument(word); err != nil {
			return err
		}
	}
	return nil
}

func (l *list) addArgument(word string) error {
	switch {
	case word[0] != '-' && strings.Contains(word, "$"):
		l.skip("with shell variables (which are not expanded)")
		return nil
	case word[0] == '-' && !strings.HasPrefix(word, "--batch=") && embeddedArguments.MatchString(word):
		return fmt.Errorf("%.60q has no space between the option and the descriptor", word)
	}
	return l.addBenchdnnToken(word)
}
