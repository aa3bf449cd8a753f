//go:build !linux

package tuner

// avoidCPUs does nothing where workers cannot be pinned either.
func avoidCPUs([]int, func(string)) (restore func()) { return func() {} }
