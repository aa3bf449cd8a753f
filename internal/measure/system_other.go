//go:build !linux

package measure

import (
	"math"
	"os/exec"
	"runtime"
)

const canPin = false

// physicalCores only numbers the CPUs, so that runs can still be kept from
// outnumbering them.
func physicalCores() topology {
	t := topology{}
	for cpu := range runtime.NumCPU() {
		t[cpu] = cpu
	}
	return t
}

func physicalMemory() int64 { return math.MaxInt64 }

// startConfined can neither pin a process here nor cap its memory.
func startConfined(cmd *exec.Cmd, _ []int, _ int64) error {
	cmd.SysProcAttr = ownGroup()
	return cmd.Start()
}
