// Package reexec runs a function of this program in a child process, so that a
// crash in it costs the parent nothing. It works in any program that links the
// caller, without help from that program's main function.
package reexec

import (
	"fmt"
	"os"
	"strings"
)

const prefix = "convtune-child:"

// Register returns the command that runs child in a new process; arguments that
// are appended to it reach child. In that process Register runs child and exits,
// so call it before anything with side effects, such as in a package's variable.
func Register(name string, child func(args []string) error) []string {
	if len(os.Args) > 1 && os.Args[1] == prefix+name {
		if err := child(os.Args[2:]); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		os.Exit(0)
	}
	self, err := os.Executable()
	if err != nil {
		self = os.Args[0]
	}
	return []string{self, prefix + name}
}

// InChild reports whether this process was started to run a function that it
// has not registered yet.
func InChild() bool { return len(os.Args) > 1 && strings.HasPrefix(os.Args[1], prefix) }
