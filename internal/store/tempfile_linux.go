package store

import (
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// newTempFile has no name in the store's folder if it can, so a kill leaves nothing.
func newTempFile(store string) tempFile {
	fd, err := unix.Open(filepath.Dir(store), unix.O_TMPFILE|unix.O_RDWR|unix.O_CLOEXEC, 0o666)
	if err != nil { // as on NFS
		return namedTempFile(store)
	}
	temp := tempFile{
		path: fmt.Sprint("/proc/self/fd/", fd),
		link: func(from, to string) error {
			return unix.Linkat(unix.AT_FDCWD, from, unix.AT_FDCWD, to, unix.AT_SYMLINK_FOLLOW)
		},
		discard: func() { _ = unix.Close(fd) },
	}
	if _, err := os.Stat(temp.path); err != nil { // there is no /proc
		temp.discard()
		return namedTempFile(store)
	}
	return temp
}
