package formats

import (
	"errors"
	"strings"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/profile"
)

const maxCommandBytes = 1 << 16

// runLog gathers the convolutions that oneDNN and MIOpen report amid other output.
type runLog struct {
	layerSet
	network   string
	skipped   skipCounts
	found     bool // some line was a record, wanted or not
	wrapped   wrappedRecord
	continued string // a command whose line ended in a backslash
	// ambiguous is the first line of MIOpen's logger with a grouped, transposed layer.
	ambiguous int
}

func isLogRecord(line string) bool {
	return !isComment(line) && (verboseStart(line) >= 0 || driverCommands(line) != nil)
}

func (l *runLog) addLine(number int, line string) error {
	line, l.continued = l.continued+line, ""
	commands := driverCommands(line)
	if start, continues := strings.CutSuffix(strings.TrimSpace(line), `\`); commands != nil && continues && len(line) < maxCommandBytes {
		l.continued = start + " "
	} else if commands != nil {
		l.found = true
		logged := strings.Contains(line, "[LogCmd")
		for _, args := range commands {
			l.addDriver(number, args, logged)
		}
	} else {
		l.addVerbose(number, line)
	}
	if len(l.layers) > maxRows {
		return errTooManyRows
	}
	return nil
}

// addRun counts one record. A bad record is skipped, not an error, since
// a program wrote the log and the user cannot correct it.
func (l *runLog) addRun(number int, shape conv.Shape, err error) {
	switch {
	case errors.Is(err, conv.ErrVolumetric):
		l.skipped.add(skipVolumetric)
	case err != nil:
		l.skipped.addInvalid(number, err)
	default:
		l.add(profile.Layer{Shape: shape, Network: l.network, Count: 1})
	}
}

func (l *runLog) finish(o origin) error {
	l.dropWrapped()
	if l.continued != "" {
		l.skipped.add(skipCutShort)
	}
	if l.ambiguous > 0 {
		o.warnf("line %d: for a grouped transposed layer, MIOpen's logger may print the channels of one group as -k; it is read as the total", l.ambiguous)
	}
	return l.skipped.report(o, len(l.layers))
}
