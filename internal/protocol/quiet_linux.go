package protocol

import (
	"io"
	"os"
	"syscall"
	"unsafe"
)

// quietFile reads and writes without telling Go's scheduler. When a goroutine
// blocks in an ordinary system call, the scheduler's monitor thread wakes every
// few microseconds for a while after, and on a pinned core each waking
// interrupts the run that is being timed.
type quietFile struct{ *os.File }

func quietReader(r io.Reader) io.Reader {
	if r == os.Stdin {
		return quietFile{os.Stdin}
	}
	return r
}

func quietWriter(w io.Writer) io.Writer {
	if w == os.Stdout {
		return quietFile{os.Stdout}
	}
	return w
}

// The ends of files, errors and short writes are left to the ordinary calls.

func (f quietFile) Read(p []byte) (int, error) {
	if n := f.raw(syscall.SYS_READ, p); n > 0 {
		return n, nil
	}
	return f.File.Read(p)
}

func (f quietFile) Write(p []byte) (int, error) {
	n := f.raw(syscall.SYS_WRITE, p)
	if n == len(p) {
		return n, nil
	}
	rest, err := f.File.Write(p[n:])
	return n + rest, err
}

func (f quietFile) raw(call uintptr, p []byte) int {
	n, _, errno := syscall.RawSyscall(call, f.Fd(), uintptr(unsafe.Pointer(unsafe.SliceData(p))), uintptr(len(p)))
	if errno != 0 {
		return 0
	}
	return int(n)
}
