package formats

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/convtune/convtune/internal/testutil"
)

func tempFile(t testing.TB, text []byte) *os.File {
	t.Helper()
	path := filepath.Join(t.TempDir(), "f")
	if err := os.WriteFile(path, text, 0o600); err != nil {
		t.Fatal(err)
	}
	file := testutil.Must(os.Open(path))
	t.Cleanup(func() { _ = file.Close() })
	return file
}

func countRows(text string, isRow func([]byte) bool) (n int) {
	for line := range strings.Lines(strings.ReplaceAll(text, "\r", "\n")) {
		if line = strings.TrimSpace(line); line != "" && line[0] != '#' && isRow([]byte(line)) {
			n++
		}
	}
	return n
}

func TestPrecountFindsEachFormatsRows(t *testing.T) {
	for _, format := range overLimit {
		text := format.head
		for c := range 5 {
			text += fmt.Sprintf(format.row, 1+c, 2, 9)
		}
		isRow, head := isListRow, strings.Split(text, "\n")
		if h := findHeader(head); h != nil {
			isRow = rowsBelow(h, head)
		} else if findDBLine.MatchString(text) {
			isRow = isFindDBRow
		} else if isLogRecord(head[0]) {
			isRow, text = newProblems(), text+text
		}
		if n := countRows(text, isRow); n != 5 {
			t.Errorf("%s: counted %d rows of 5", format.name, n)
		}
	}
}

func TestPrecountFindsNoRowThatIsNone(t *testing.T) {
	variants := tableVariants()
	variants["a cell of several lines"] = strings.Replace(cleanTable, ",b\n", ",\"1\n2\n3\"\n", 1)
	for name, text := range variants {
		head := testutil.Must(openText(NewInput(strings.NewReader(text)), "")).head
		if n := countRows(text, rowsBelow(findHeader(head), head)); n > 2 {
			t.Errorf("%s: counted %d rows of 2", name, n)
		}
	}
}

func TestAFilePastTheLimitIsRefusedUnparsed(t *testing.T) {
	text := append([]byte("c,h,w,m,k\n"), bytes.Repeat([]byte("0,8,8,8,3\n"), maxRows+1)...) // a row would be an error
	if _, _, err := readLayers(tempFile(t, text), Options{}); !errors.Is(err, errTooManyRows) {
		t.Errorf("error is %v", err)
	}
}
