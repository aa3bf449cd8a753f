//go:build unix

package measure

import (
	"os"
	"syscall"
)

// ownGroup spares a worker the terminal's Ctrl-C, and lets a signal reach
// whatever a wrapper script started.
func ownGroup() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }

// Signals to a group that has already ended fail, harmlessly.

func killGroup(p *os.Process)   { _ = syscall.Kill(-p.Pid, syscall.SIGKILL) }
func pauseGroup(p *os.Process)  { _ = syscall.Kill(-p.Pid, syscall.SIGSTOP) }
func resumeGroup(p *os.Process) { _ = syscall.Kill(-p.Pid, syscall.SIGCONT) }
