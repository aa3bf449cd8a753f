//go:build unix

package protocol

import (
	"os"

	"golang.org/x/sys/unix"
)

// takeStdout returns standard output, and sends to standard error whatever Go or
// C code writes there from now on.
func takeStdout() (*os.File, error) {
	fd, err := unix.FcntlInt(uintptr(unix.Stdout), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), "replies"), unix.Dup2(unix.Stderr, unix.Stdout)
}
