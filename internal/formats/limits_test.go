package formats

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
)

func readEither(r io.Reader, timings bool) (err error) {
	if timings {
		_, err = ReadTimings("f", r, TimingOptions{})
	} else {
		_, err = ReadShapes("f", r, Options{})
	}
	return err
}

func TestTheFirstRowPastALimitIsRefused(t *testing.T) {
	if testing.Short() {
		t.Skip("it reads millions of rows")
	}
	const backends, nameBytes = 250, 16_000
	wide := "c,h,w,m,k"
	for i := range backends {
		wide += fmt.Sprintf(",b%d_us", i)
	}
	for _, tt := range []struct {
		name, head, row string
		rows            int
		timings         bool
		want            error
	}{
		{"rows of a table", "c,h,w,m,k\n", "8,8,8,8,3\n", maxRows, false, errTooManyRows},
		{"rows of a list", "--mb=1" + strings.Repeat(",1", 999) + "\n", descriptorA + "\n", maxRows / 1000, false, errTooManyRows},
		{"rows of a find-db file", "", "8-8-8-1x1-8-8-8-1-0x0-1x1-1x1-0-NCHW-FP32-F=A:1,0,x\n", maxRows, true, errTooManyRows},
		{"times", wide + "\n", "8,8,8,8,3" + strings.Repeat(",1", backends) + "\n", maxTimes / backends, true, errTooManyTimes},
		{"names", "--mb=1" + strings.Repeat(",1", 99) + "\n", descriptorA + "n" + strings.Repeat("a", nameBytes) + "\n", maxKeptBytes / (100 * (220 + 16 + nameBytes)), false, errTooLarge},
	} {
		t.Run(tt.name, func(t *testing.T) {
			err := readEither(strings.NewReader(tt.head+strings.Repeat(tt.row, tt.rows+2)), tt.timings)
			if line := fmt.Sprintf("line %d: ", strings.Count(tt.head, "\n")+tt.rows+1); !errors.Is(err, tt.want) || !strings.Contains(err.Error(), line) {
				t.Errorf("got %v, want %s%v", err, line, tt.want)
			}
		})
	}
}
