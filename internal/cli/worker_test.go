package cli

import (
	"os"
	"testing"
)

// TestMain lets the test binary stand in for convtune where a command, or a
// test, starts it as a child process.
func TestMain(m *testing.M) {
	const asChild = "CONVTUNE_TEST_CHILD"
	if os.Getenv(asChild) != "" {
		os.Exit(Main())
	}
	if err := os.Setenv(asChild, "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}
