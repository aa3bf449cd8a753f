//go:build !linux

package refine

// vacate does nothing where workers cannot be pinned either.
func vacate([]int, func(string)) (restore func()) { return func() {} }
