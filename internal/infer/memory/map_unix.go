//go:build unix

package memory

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// mapWords returns nil if the system refuses.
func mapWords(n int) (words []float32, unmap func()) {
	bytes, err := unix.Mmap(-1, 0, 4*n, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE)
	if err != nil {
		return nil, nil
	}
	mapped.Add(int64(len(bytes)))
	return unsafe.Slice((*float32)(unsafe.Pointer(&bytes[0])), n), func() {
		mapped.Add(-int64(len(bytes)))
		_ = unix.Munmap(bytes) // it fails only for what was never mapped
	}
}

func canMap(bytes int) bool {
	words, unmap := mapWords(bytes / 4)
	if words != nil {
		unmap()
	}
	return words != nil
}
