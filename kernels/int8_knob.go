package kernels

import (
	"os"
	"strconv"
)

func knob(n string, d int) int {
	if v, err := strconv.Atoi(os.Getenv("K" + n)); err == nil {
		return v
	}
	return d
}
