//go:build linux || darwin

package protocol

import (
	"time"

	"golang.org/x/sys/unix"
)

// cpuTimes returns the CPU time used by this process and by this thread.
func cpuTimes() (process, thread time.Duration) {
	return clock(unix.CLOCK_PROCESS_CPUTIME_ID), clock(unix.CLOCK_THREAD_CPUTIME_ID)
}

func clock(id int32) time.Duration {
	var t unix.Timespec
	if unix.ClockGettime(id, &t) != nil {
		return 0
	}
	return time.Duration(t.Nano())
}
