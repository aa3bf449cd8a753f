// Package formats reads the files that users already have: ONNX models, logs,
// lists, spreadsheets and MIOpen find-db files. It also writes timing tables.
//
// Every reader takes a stream, and recognises the format by the content. An
// error gives the file's name, the line and the cause. Skipped records are
// counted and reported through a warning function, which may be nil.
package formats

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
)

const (
	maxRows      = 1_000_000 // of a list or table; distinct shapes of a log
	maxLineBytes = 16 << 20
	maxBackends  = 256
	maxNameBytes = 200 // of a backend
	maxCount     = 1 << 40
)

var errTooManyRows = fmt.Errorf("a file may hold at most %d shapes; split it", maxRows)

// origin is a file's name and where its warnings go.
type origin struct {
	name string
	warn func(string)
}

func (o origin) warnf(format string, args ...any) {
	if o.warn != nil {
		o.warn(o.name + ": " + fmt.Sprintf(format, args...))
	}
}

// wrap puts the file's name before an error, if there is one.
func (o origin) wrap(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", o.name, err)
}

func (o origin) stem() string { return Stem(o.name) }

// Stem returns a file's name without folder and extension, which names its network.
func Stem(path string) string {
	base := filepath.Base(path)
	return strings.TrimSuffix(base, filepath.Ext(base))
}

func atLine(line int, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("line %d: %w", line, err)
}

// Reasons to skip a record, which several formats share.
const (
	skipVolumetric = "3-D"
	skipBackward   = "backward"
	skipInvalid    = "invalid"
	skipCutShort   = "cut short"
)

// skipCounts counts the records that a reader skipped, by reason, in order of appearance.
type skipCounts struct {
	reasons []string
	counts  map[string]int
	example error // the first invalid record
}

func (t *skipCounts) add(reason string) {
	if t.counts == nil {
		t.counts = map[string]int{}
	}
	if t.counts[reason] == 0 {
		t.reasons = append(t.reasons, reason)
	}
	t.counts[reason]++
}

func (t *skipCounts) addInvalid(line int, err error) {
	t.add(skipInvalid)
	if t.example == nil {
		t.example = atLine(line, err)
	}
}

func (t *skipCounts) String() string {
	parts := make([]string, len(t.reasons))
	for i, reason := range t.reasons {
		parts[i] = fmt.Sprintf("%d %s", t.counts[reason], reason)
		if reason == skipInvalid {
			parts[i] += fmt.Sprintf(" (first at %v)", t.example)
		}
	}
	return "records skipped: " + strings.Join(parts, ", ")
}

// report warns of what was skipped, or fails if nothing was kept.
func (t *skipCounts) report(o origin, kept int) error {
	const nothing = "found no forward 1-D or 2-D convolution"
	switch {
	case kept == 0 && t.reasons == nil:
		return errors.New(nothing)
	case kept == 0:
		return fmt.Errorf("%s; %v", nothing, t)
	case t.reasons != nil:
		o.warnf("%v", t)
	}
	return nil
}
