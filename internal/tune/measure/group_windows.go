package measure

import (
	"os"
	"syscall"
)

// ownGroup spares a worker the console's Ctrl-C.
func ownGroup() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{CreationFlags: syscall.CREATE_NEW_PROCESS_GROUP}
}

func killGroup(p *os.Process) { _ = p.Kill() }
func pauseGroup(*os.Process)  {}
func resumeGroup(*os.Process) {}
