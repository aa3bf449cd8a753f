package text

import (
	"strings"
	"testing"
)

func TestCSVHoldsNoFormulas(t *testing.T) {
	var out strings.Builder
	err := WriteCSV(&out, [][]string{{"=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1"}, {"-1.5", "a=b", "", "x,y"}})
	if want := "'=1+1,'+A1,'-2+3,'@SUM(A1),\ufffd=1\n-1.5,a=b,,\"x,y\"\n"; err != nil || out.String() != want {
		t.Errorf("wrote %q (%v), want %q", out.String(), err, want)
	}
}

func TestLineHoldsNoControls(t *testing.T) {
	if got, want := Line("µ\x1b[2J\r\n\u009b\u202e\xff."), "µ\ufffd[2J\ufffd\ufffd\ufffd\ufffd\ufffd."; got != want {
		t.Errorf("Line = %q, want %q", got, want)
	}
}

func TestCSVHoldsNoEscapes(t *testing.T) {
	var out strings.Builder
	if err := WriteCSV(&out, [][]string{{"a\x1b[2J\rb", "two\nlines"}}); err != nil || out.String() != "a\ufffd[2J\ufffdb,\"two\nlines\"\n" {
		t.Errorf("got %q, %v", out.String(), err)
	}
}
