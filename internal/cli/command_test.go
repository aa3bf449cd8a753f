package cli

import (
	"strings"
	"testing"
)

// runResult is what one command line did.
type runResult struct {
	stdout, stderr string
	code           int
}

// runCLI runs a command line in this process.
func runCLI(t *testing.T, stdin string, args ...string) runResult {
	t.Helper()
	var stdout, stderr strings.Builder
	code := Run(t.Context(), args, strings.NewReader(stdin), &stdout, &stderr)
	return runResult{stdout.String(), stderr.String(), code}
}

// mustRun returns the standard output of a command line that has to succeed.
func mustRun(t *testing.T, args ...string) string {
	t.Helper()
	r := runCLI(t, "", args...)
	if r.code != exitOK {
		t.Fatalf("convtune %s: exit %d\n%s", strings.Join(args, " "), r.code, r.stderr)
	}
	return r.stdout
}
