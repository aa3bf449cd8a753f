package plain

import "fmt"

// Micros spells a time in microseconds with three digits or so, such as "2.95 ms".
func Micros(us float64) string {
	switch {
	case us >= 999_500:
		return threeDigits(us/1e6) + " s"
	case us >= 999.5:
		return threeDigits(us/1e3) + " ms"
	}
	return threeDigits(us) + " µs"
}

// Bytes spells a size with three digits or so, such as "1.25 MiB".
func Bytes(n int) string {
	size, unit := float64(n), ""
	for _, larger := range []string{"KiB", "MiB", "GiB"} {
		if size >= 1024 {
			size, unit = size/1024, larger
		}
	}
	if unit == "" {
		return fmt.Sprintf("%d B", n)
	}
	return threeDigits(size) + " " + unit
}

func threeDigits(v float64) string {
	switch {
	case v >= 99.95 || v == 0:
		return fmt.Sprintf("%.0f", v)
	case v >= 9.995:
		return fmt.Sprintf("%.1f", v)
	}
	return fmt.Sprintf("%.2f", v)
}
