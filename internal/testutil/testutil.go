// Package testutil holds what the tests of several packages share.
package testutil

import "testing"

// Must returns value, and panics if err is not nil. It is for a test's set-up.
func Must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// Trials returns the length of a seeded sweep: n, or a tenth of it under -short, as with the race detector.
func Trials(n int) int {
	if testing.Short() {
		return (n + 9) / 10
	}
	return n
}

// Slow skips a test under -short. It is for long computations that shorter tests also show to the race detector.
func Slow(t *testing.T) {
	t.Helper()
	if testing.Short() {
		t.Skip("too slow for -short")
	}
}
