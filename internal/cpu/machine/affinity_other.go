//go:build !linux

package machine

import "runtime"

// allowedCPUs only numbers the CPUs, so that runs can still be kept from outnumbering them.
func allowedCPUs() []int {
	cpus := make([]int, runtime.NumCPU())
	for cpu := range cpus {
		cpus[cpu] = cpu
	}
	return cpus
}
