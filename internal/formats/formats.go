// Package formats reads the files that users already have: ONNX models, logs,
// lists, spreadsheets and MIOpen find-db files. It also writes timing tables.
//
// Every reader takes a stream, and recognises the format by the content. An
// error gives the file's name, the line and the cause. Skipped records are
// counted and reported through a warning function, which may be nil.
package formats

import (
	"fmt"
	"path/filepath"
	"strings"
)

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

// The formats, as an error lists them.
const (
	shapeFormats = "ONNX models, lists of shapes such as 1,64,56,56,128,3,3,1,1,1,1, CSV tables, benchdnn files and output, " +
		"oneDNN verbose logs, MIOpenDriver commands and logs, and MIOpen find-db files"
	timingFormats = "CSV timing tables, MIOpen find-db files and, for import, convtune stores"
)

func unrecognised(why, known string) error {
	return fmt.Errorf("the format is not recognised: %s. The known formats are %s", why, known)
}

func isDigit(b byte) bool { return '0' <= b && b <= '9' }
