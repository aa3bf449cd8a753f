package tuner

import (
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// avoidCPUs moves this process off the given CPUs, so that answering requests
// does not disturb the timings there. It returns a function that moves it back.
func avoidCPUs(cpus []int, warn func(string)) (restore func()) {
	var before unix.CPUSet
	_ = unix.SchedGetaffinity(os.Getpid(), &before) // an empty set is dealt with below
	rest := before
	for _, cpu := range cpus {
		rest.Clear(cpu)
	}
	if rest.Count() == 0 {
		warn("the server shares its only cores with refinement, so heavy traffic will disturb the timings")
		return func() {}
	}
	setAffinity(rest)
	return func() { setAffinity(before) }
}

// setAffinity goes over the threads twice, since one may start another meanwhile.
func setAffinity(cpus unix.CPUSet) {
	for range 2 {
		threads, _ := os.ReadDir("/proc/self/task")
		for _, thread := range threads {
			if id, err := strconv.Atoi(thread.Name()); err == nil {
				_ = unix.SchedSetaffinity(id, &cpus) // the thread may have ended
			}
		}
	}
}
