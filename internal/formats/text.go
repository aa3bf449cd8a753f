package formats

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/convtune/convtune/internal/text"
)

// A format is recognised from this much of a text's beginning.
const (
	headLines = 1000
	headBytes = 1 << 20
)

// invalid stands for a byte that is not UTF-8, as is every character outside
// ASCII in a file that a spreadsheet saved in a Windows code page.
const invalid = "\ufffd"

// textReader is a stream of UTF-8 lines whose first lines can be inspected beforehand.
type textReader struct {
	head     []string
	read     int // lines handed out so far
	scanner  *bufio.Scanner
	searched int // bytes of the next line known to hold no line end
}

// openText lists the known formats in its error for a file that is not text.
func openText(r *bufio.Reader, known string) (*textReader, error) {
	decoded, err := decode(r, known)
	if err != nil {
		return nil, err
	}
	t := &textReader{scanner: bufio.NewScanner(decoded)}
	t.scanner.Buffer(make([]byte, 64<<10), maxLineBytes)
	t.scanner.Split(t.splitLines)
	for size := 0; len(t.head) < headLines && size < headBytes && t.scanner.Scan(); {
		t.head = append(t.head, cleanLine(t.scanner.Bytes()))
		size += len(t.scanner.Bytes())
	}
	if len(t.head) == 0 && t.err() == nil {
		return nil, errors.New("the file is empty")
	}
	return t, t.err()
}

func (t *textReader) next() (line string, ok bool) {
	switch {
	case t.read < len(t.head):
		line = t.head[t.read]
	case t.scanner.Scan():
		line = cleanLine(t.scanner.Bytes())
	default:
		return "", false
	}
	t.read++
	return line, true
}

// lines yields the remaining lines with their numbers. Check err afterwards.
func (t *textReader) lines() iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		for {
			if line, ok := t.next(); !ok || !yield(t.read, line) {
				return
			}
		}
	}
}

func (t *textReader) err() error {
	if errors.Is(t.scanner.Err(), bufio.ErrTooLong) {
		return atLine(max(t.read, len(t.head))+1, fmt.Errorf("a line may have at most %d MiB", maxLineBytes>>20))
	}
	return t.scanner.Err()
}

// signatures are the starts of files that users are likely to try, with what to do instead.
var signatures = []struct{ magic, advice string }{
	{"PK\x03\x04", "a zip archive; save a workbook as CSV, and name a PyTorch model as torch:MODULE:FUNCTION"},
	{"\xd0\xcf\x11\xe0", "an Excel workbook; save it as CSV"},
	{"\x1f\x8b", "compressed with gzip; decompress it first"},
	{"BZh9", "compressed with bzip2; decompress it first"},
	{"version https://git-lfs", "a Git LFS pointer; fetch its content with git lfs pull"},
}

// decode returns the file as UTF-8, and refuses what is not text.
func decode(r *bufio.Reader, known string) (io.Reader, error) {
	start, err := r.Peek(64)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	for _, s := range signatures {
		if bytes.HasPrefix(start, []byte(s.magic)) {
			return nil, unrecognised("the file is "+s.advice, known)
		}
	}
	decoded, err := text.Decode(r)
	if errors.Is(err, text.ErrNotText) {
		return nil, unrecognised(err.Error(), known)
	}
	return decoded, err
}

var codeFence = regexp.MustCompile("^```[a-z]*\\s*$")

// cleanLine drops Markdown's fences, DOS's end-of-file mark, and byte-order
// marks, which joined files have on any line.
func cleanLine(line []byte) string {
	if line = bytes.Trim(line, "\ufeff\x1a"); codeFence.Match(line) {
		return ""
	}
	return string(line)
}

// plainSpaces undoes the no-break and other spaces of a command copied from a web page.
func plainSpaces(line string) string {
	if utf8.RuneCountInString(line) == len(line) {
		return line
	}
	return strings.Map(func(r rune) rune {
		if unicode.IsSpace(r) || r == '\u200b' {
			return ' '
		}
		return r
	}, line)
}

// splitLines ends a line at LF, CRLF or a lone CR.
func (t *textReader) splitLines(data []byte, atEOF bool) (advance int, line []byte, err error) {
	i := bytes.IndexAny(data[t.searched:], "\r\n")
	if i >= 0 {
		i += t.searched
	}
	t.searched = 0
	switch {
	case i < 0 && atEOF && len(data) > 0:
		return len(data), data, nil
	case i < 0, data[i] == '\r' && i+1 == len(data) && !atEOF:
		t.searched = max(len(data)-1, 0) // or a long line would be searched again after every read
		return 0, nil, nil
	case bytes.HasPrefix(data[i:], []byte("\r\n")):
		return i + 2, data[:i], nil
	}
	return i + 1, data[:i], nil
}
