package formats

import (
	"strings"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/profile"
)

const maxCommandBytes = 1 << 16

// recordKind is what wrote a record. One run can leave a record of each kind,
// so only the last of these that occurs is counted for each shape and dtype.
type recordKind uint8

const (
	searchRecord  recordKind = iota + 1 // MIOpen looked for a solver
	commandRecord                       // MIOpenDriver as a user runs it
	runRecord
)

// runLog gathers the convolutions that oneDNN and MIOpen report amid other output.
type runLog struct {
	tally
	found bool // some line was a record, wanted or not

	rows   layerList
	shapes shapeIndex // of the rows
	runs   map[typedShape]runs

	threads   string // as oneDNN last announced
	wrapped   wrappedRecord
	continued string         // a command whose line ended in a backslash
	commands  bool           // some line was a command of the driver
	unechoed  map[uint64]int // commands by their hash
}

type typedShape struct {
	shape int
	dtype string
}

func newRunLog(wanted Settings, used *usage) runLog {
	return runLog{tally: tally{wanted: wanted}, rows: layerList{usage: used}, shapes: shapeIndex{}, runs: map[typedShape]runs{}, unechoed: map[uint64]int{}}
}

type runs struct {
	count uint32
	recordKind
}

func (r runs) with(kind recordKind) runs {
	if kind > r.recordKind {
		r = runs{0, kind}
	}
	if kind == r.recordKind {
		r.count++
	}
	return r
}

func isLogRecord(line string) bool {
	return !isComment(line) && (verboseStart(line) >= 0 || hasDriverCommand(line))
}

func (l *runLog) addLine(number int, line string) error {
	line, l.continued = l.continued+line, ""
	start, continues := strings.CutSuffix(strings.TrimSpace(line), `\`)
	switch {
	case continues && len(line) < maxCommandBytes && hasDriverCommand(start+` \`):
		l.continued = start + " "
	case l.addDriverCommands(number, line):
		l.found, l.commands = true, true
	default:
		l.addVerbose(number, line)
	}
	if len(l.runs) > maxRows {
		return errTooManyRows
	}
	return l.rows.full
}

// addRun counts one record, unless it is bad.
func (l *runLog) addRun(number int, shape conv.Shape, err error, stated Settings, kind recordKind) {
	if err != nil {
		l.skipBad(number, err)
		return
	}
	i, isNew := l.shapes.number(shape, "")
	if isNew {
		_ = l.rows.add(profile.Layer{Shape: shape}) // addLine reports a limit
	}
	key := typedShape{i, stated.DType}
	l.runs[key] = l.runs[key].with(kind)
	l.note(stated, 1)
}

// source returns the layers, once the last line has been added.
func (l *runLog) source(o origin) (Source, error) {
	if l.dropWrapped(); l.continued != "" {
		l.skip(skipTruncated)
	}
	layers, network := l.rows.all(), o.stem()
	for key, r := range l.runs {
		layers[key.shape].Network = network
		layers[key.shape].Count += int(r.count)
	}
	return networkSource(layers), l.report(o, len(layers))
}
