package testutil

import (
	"os"
	"testing"
)

// DataDir returns the folder of real files that CONVTUNE_DATA names, or skips the test.
func DataDir(tb testing.TB) string {
	tb.Helper()
	dir := os.Getenv("CONVTUNE_DATA")
	if dir == "" {
		tb.Skip("CONVTUNE_DATA does not name a folder of real files")
	}
	return dir
}
