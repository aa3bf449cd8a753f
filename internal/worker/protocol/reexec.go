package protocol

import (
	"fmt"
	"os"
	"strings"
)

const childPrefix = "convtune-child:"

// Reexec returns the command that runs child in a new process; arguments that
// are appended to it reach child. In that process Reexec runs child and exits,
// so call it before anything with side effects, such as in a package's variable.
func Reexec(name string, child func(args []string) error) []string {
	if len(os.Args) > 1 && os.Args[1] == childPrefix+name {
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
	return []string{self, childPrefix + name}
}

// InChild reports whether this process was started to run a function that it
// has not registered yet.
func InChild() bool { return len(os.Args) > 1 && strings.HasPrefix(os.Args[1], childPrefix) }
