package text

import (
	"errors"
	"strings"
	"testing"
	"testing/iotest"
)

func TestReadAll(t *testing.T) {
	for _, tt := range []struct {
		name, file, want string
		err              error
	}{
		{"empty", "", "", nil},
		{"UTF-8", "5 µs", "5 µs", nil},
		{"UTF-8 with a mark", "\ufeff5 µs", "5 µs", nil},
		{"UTF-16", "\xff\xfe\xb5\x00s\x00", "µs", nil},
		{"UTF-16 big-endian", "\xfe\xff\x00\xb5\x00s", "µs", nil},
		{"an invalid byte", "5 \xb5s", "5 \ufffds", nil},
		{"an invalid byte after a mark", "\ufeff5 \xb5s", "5 \ufffds", nil},
		{"UTF-16 without a mark", "5\x00s\x00", "", ErrNotText},
		{"UTF-32", "\xff\xfe\x00\x005\x00\x00\x00", "", ErrNotText},
	} {
		got, err := ReadAll(iotest.OneByteReader(strings.NewReader(tt.file)))
		if string(got) != tt.want || !errors.Is(err, tt.err) {
			t.Errorf("%s: got %q, %v; want %q, %v", tt.name, got, err, tt.want, tt.err)
		}
	}
}
