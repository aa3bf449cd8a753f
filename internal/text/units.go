package text

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode"

	"github.com/dustin/go-humanize"
)

// Duration formats microseconds to three figures, in a unit that suits them.
func Duration(us float64) string {
	switch {
	case us < 999.5:
		return fmt.Sprintf("%.3g µs", us)
	case us < 999.5e3:
		return fmt.Sprintf("%.3g ms", us/1e3)
	case us < 100e6 || us > 1e12:
		return fmt.Sprintf("%.3g s", us/1e6)
	}
	return fmt.Sprintf("%.0f s", us/1e6)
}

// Bytes formats a size, such as "1.5 MiB".
func Bytes(n int) string { return humanize.IBytes(uint64(max(n, 0))) }

// ParseBytes reads a size such as 4096, 512M or 1.5GiB. Every unit
// is a power of 1024.
func ParseBytes(text string) (int64, error) {
	// Given the whole text, humanize would read 512M as decimal and 1,5G as 15G.
	number := strings.TrimRightFunc(text, unicode.IsLetter)
	unit := strings.TrimRight(text[len(number):], "iIbB")
	if unit != "" {
		unit += "iB"
	}
	scale, errUnit := humanize.ParseBytes("1" + unit)
	size, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	if size *= float64(scale); err == nil && errUnit == nil && size >= 0 && size <= humanize.PiByte {
		return int64(size), nil
	}
	return 0, fmt.Errorf("%.20q is not a size from 0 to 1024T, such as 512M or 8G", text)
}

// ParseRange reads whole numbers as V, LO..HI, LO.. or ..HI, and trims them to the limits.
func ParseRange(text string, least, most int) (low, high int, err error) {
	lo, hi, isRange := strings.Cut(strings.ReplaceAll(text, " ", ""), "..")
	if !isRange {
		hi = lo
	}
	if lo == "" && hi == "" {
		return 0, 0, errors.New("it needs a value or a range, such as 3, 1..7 or ..1e8")
	}
	end := func(text string, open int) int {
		if text == "" {
			return open
		}
		v, notNumber := strconv.ParseFloat(text, 64)
		if notNumber != nil || v != math.Trunc(v) || v < 0 && least >= 0 {
			err = fmt.Errorf("%.20q is not a whole number", text)
		}
		return int(min(max(v, float64(least)-1), float64(most)+1))
	}
	low, high = max(end(lo, least), least), min(end(hi, most), most)
	if err == nil && low > high {
		err = fmt.Errorf("it holds no value from %d to %d", least, most)
	}
	return low, high, err
}
