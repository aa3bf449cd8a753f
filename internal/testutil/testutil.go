// Package testutil holds what the tests of several packages share.
package testutil

// Must returns value, and panics if err is not nil. It is for a test's set-up.
func Must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
