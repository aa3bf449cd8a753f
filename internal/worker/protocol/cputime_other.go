//go:build !linux && !darwin

package protocol

import "time"

// cpuTimes reports nothing where the system counts CPU time only in coarse ticks.
func cpuTimes() (process, thread time.Duration) { return 0, 0 }
