//go:build unix

package server_test

import (
	"syscall"
	"testing"

	"github.com/convtune/convtune/internal/testutil"
	"github.com/convtune/convtune/internal/testutil/servertest"
)

// A child process would run the init functions of the program that mounts the server again.
func TestAServerStartsNoProcess(t *testing.T) {
	usageOfChildren := func() (usage syscall.Rusage) {
		if err := syscall.Getrusage(syscall.RUSAGE_CHILDREN, &usage); err != nil {
			t.Fatal(err)
		}
		return usage
	}
	st := servertest.Store(t)
	before := usageOfChildren()
	s := start(t, st)
	s.dispatch(measured)
	s.Stop()
	if usageOfChildren() != before {
		t.Error("a child process has run")
	}
	if len(testutil.Must(st.LoadServed())) != 1 {
		t.Error("the server has not written to its store")
	}
}
