package plain

import "fmt"

// Bytes spells a size, such as "1.5 MiB".
func Bytes(n int) string {
	size, unit := float64(n), "B"
	for _, larger := range []string{"KiB", "MiB", "GiB"} {
		if size >= 999.5 {
			size, unit = size/1024, larger
		}
	}
	return fmt.Sprintf("%.3g %s", size, unit)
}
