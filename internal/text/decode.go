package text

import (
	"bufio"
	"bytes"
	"errors"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/runes"
	"golang.org/x/text/transform"
)

// ErrNotText is the error for a file with a zero byte near its start.
var ErrNotText = errors.New("the file is binary, or UTF-16 without a byte-order mark, or UTF-32; save text as UTF-8")

// Decode returns a user's text as valid UTF-8. The text is UTF-8 unless a
// byte-order mark says that it is UTF-16. An invalid byte becomes U+FFFD.
func Decode(r io.Reader) (io.Reader, error) {
	text := bufio.NewReader(transform.NewReader(r, transform.Chain(unicode.BOMOverride(transform.Nop), runes.ReplaceIllFormed())))
	start, err := text.Peek(64)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if bytes.IndexByte(start, 0) >= 0 {
		return nil, ErrNotText
	}
	return text, nil
}

// ReadAll reads all of a user's text, as [Decode] does.
func ReadAll(r io.Reader) ([]byte, error) {
	text, err := Decode(r)
	if err != nil {
		return nil, err
	}
	return io.ReadAll(text)
}
