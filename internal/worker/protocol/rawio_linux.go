package protocol

import (
	"io"
	"os"
	"syscall"
	"unsafe"
)

// rawFile reads and writes without telling Go's scheduler. When a goroutine
// blocks in an ordinary system call, the scheduler's monitor thread wakes every
// few microseconds for a while after, and on a pinned core each waking
// interrupts the run that is being timed.
type rawFile struct{ *os.File }

func rawReader(r io.Reader) io.Reader {
	if r == os.Stdin {
		return rawFile{os.Stdin}
	}
	return r
}

func rawWriter(f *os.File) io.Writer { return rawFile{f} }

// The ends of files, errors and short writes are left to the ordinary calls.

func (f rawFile) Read(p []byte) (int, error) {
	if n := f.call(syscall.SYS_READ, p); n > 0 {
		return n, nil
	}
	return f.File.Read(p)
}

func (f rawFile) Write(p []byte) (int, error) {
	n := f.call(syscall.SYS_WRITE, p)
	if n == len(p) {
		return n, nil
	}
	rest, err := f.File.Write(p[n:])
	return n + rest, err
}

func (f rawFile) call(trap uintptr, p []byte) int {
	n, _, errno := syscall.RawSyscall(trap, f.Fd(), uintptr(unsafe.Pointer(unsafe.SliceData(p))), uintptr(len(p)))
	if errno != 0 {
		return 0
	}
	return int(n)
}
