//go:build !linux

package measure

import (
	"math"
	"os/exec"
)

const canPin = false

func physicalMemory() int64 { return math.MaxInt64 }

// startConfined can neither pin a process here nor cap its memory.
func startConfined(cmd *exec.Cmd, _ []int, _ int64) error {
	cmd.SysProcAttr = ownGroup()
	return cmd.Start()
}

func limitMemory(int, int64) {}
