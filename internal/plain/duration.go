package plain

import "fmt"

// Duration prints microseconds to three figures, in a unit that suits them.
func Duration(us float64) string {
	switch {
	case us < 999.5:
		return fmt.Sprintf("%.3g µs", us)
	case us < 999.5e3:
		return fmt.Sprintf("%.3g ms", us/1e3)
	case us < 100e6:
		return fmt.Sprintf("%.3g s", us/1e6)
	}
	return fmt.Sprintf("%.0f s", us/1e6)
}
