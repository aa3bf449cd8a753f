package formats

import (
	"fmt"
	"strconv"
	"strings"
)

// benchdnnState is what a benchdnn file's options have set so far.
type benchdnnState struct {
	transposed, backward bool
	batch                int
	joined               string // a token that ended in a backslash
}

// acceptsLine reports whether a line is made of benchdnn's tokens.
func (b *benchdnnState) acceptsLine(line string) bool {
	command, _, _ := strings.Cut(strings.TrimPrefix(line, "$ "), " ")
	return b.joined != "" || descriptorStart.MatchString(line) || strings.HasPrefix(line, "--") || isBenchdnn(command)
}

func isBenchdnn(token string) bool { return strings.HasSuffix(token, "benchdnn") }

func (l *list) addBenchdnn(line string) error {
	line, l.bench.joined = l.bench.joined+line, ""
	for token := range strings.FieldsSeq(line) {
		var err error
		switch joined, continues := strings.CutSuffix(token, `\`); {
		case token[0] == '#':
			return nil
		case token == "$" || isBenchdnn(token):
		case continues && len(joined) <= maxLineBytes:
			l.bench.joined += joined
		case strings.HasPrefix(token, "-"):
			err = l.setOption(token)
		default:
			err = l.addLiteral(token)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// setOption follows the options that bear on shapes, and ignores the rest.
func (l *list) setOption(token string) error {
	switch name, value, _ := strings.Cut(token, "="); name {
	case "--conv", "--deconv":
		l.bench.transposed = name == "--deconv"
	case "--reset":
		l.bench.batch, l.bench.backward = 0, false
	case "--dir":
		l.bench.backward = value != "" && !strings.Contains(strings.ToUpper(value), "FWD")
	case "--batch":
		l.skipped.add("--batch includes (name those files yourself)")
	case "--mb":
		batch, err := strconv.Atoi(value)
		if value != "" && (err != nil || batch < 0) {
			return fmt.Errorf("--mb is %.20q, but must be one whole number", value)
		}
		l.bench.batch = batch
	}
	return nil
}
