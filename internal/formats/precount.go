package formats

import (
	"bufio"
	"bytes"
	"io"
	"os"
)

// precount refuses a file with too many rows before any are parsed, which takes
// several times as long. It reads the file a second time, so it does nothing for a
// pipe. isRow may miss rows, since the readers keep to the limit too.
func (t *textReader) precount(isRow func(line []byte) bool) error {
	const minRowBytes = 10
	file, ok := t.file.(*os.File)
	if !ok {
		return nil
	}
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() || info.Size() < minRowBytes*maxRows {
		return nil
	}
	lines, rows := bufio.NewScanner(io.NewSectionReader(file, 0, info.Size())), 0
	lines.Buffer(make([]byte, 256<<10), maxLineBytes)
	lines.Split(new(textReader).splitLines)
	for lines.Scan() {
		if line := bytes.TrimSpace(lines.Bytes()); len(line) > 0 && line[0] != '#' && isRow(line) {
			if rows++; rows > maxRows {
				return errTooManyRows
			}
		}
	}
	return nil
}

func isFindDBRow(line []byte) bool { return isDigit(line[0]) && bytes.IndexByte(line, '=') > 0 }

// isListRow recognises a literal on a line of its own.
func isListRow(line []byte) bool {
	const minFields, minKeys = 11, 5
	return isDescriptor(string(line[:min(len(line), 3)])) || bytes.Count(line, []byte("=")) >= minKeys ||
		max(bytes.Count(line, []byte(",")), bytes.Count(line, []byte(" ")))+1 >= minFields
}

// rowsBelow recognises the lines that start a table's rows.
func rowsBelow(h *header, head []string) func(line []byte) bool {
	titles, below, quoted := bytes.TrimSpace([]byte(head[h.line-1])), false, false
	return func(line []byte) bool {
		starts := !quoted
		quoted = quoted != (bytes.Count(line, []byte(`"`))%2 == 1)
		if isTitles := bytes.HasSuffix(line, titles); isTitles || !below {
			below, quoted = below || isTitles, false
			return false
		}
		first, _, _ := bytes.Cut(line, []byte{byte(h.delimiter)})
		return starts && (isDigit(line[0]) || bytes.ContainsAny(line, "123456789") && !summaryLabel.Match(first))
	}
}

// newProblems recognises the first record of each problem in a log.
func newProblems() func(line []byte) bool {
	var seen shapeIndex
	return func(line []byte) bool {
		var problem []byte
		if i := bytes.Index(line, []byte("_ih")); i > 0 && bytes.Contains(line[:i], []byte("convolution,")) {
			problem, _, _ = bytes.Cut(line[bytes.LastIndexByte(line[:i], ',')+1:], []byte(","))
		} else if _, command, ok := bytes.Cut(line, []byte(driverProgram+" conv")); ok {
			problem, _, _ = bytes.Cut(command[bytes.IndexByte(command, ' ')+1:], []byte(" -F "))
		}
		return problem != nil && seen.addHash(problem)
	}
}
