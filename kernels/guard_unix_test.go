//go:build unix

package kernels

import (
	"os"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"
)

// guarded returns at least n floats between two pages that fault when touched.
func guarded(t testing.TB, n int) (floats []float32, free func()) {
	page := os.Getpagesize()
	size := roundUp(n*floatSize, page)
	memory, err := unix.Mmap(-1, 0, size+2*page, unix.PROT_NONE, unix.MAP_ANON|unix.MAP_PRIVATE)
	if err != nil {
		t.Fatal(err)
	}
	if err := unix.Mprotect(memory[page:page+size], unix.PROT_READ|unix.PROT_WRITE); err != nil {
		t.Fatal(err)
	}
	return unsafe.Slice((*float32)(unsafe.Pointer(&memory[page])), size/floatSize), func() {
		if err := unix.Munmap(memory); err != nil {
			t.Error(err)
		}
	}
}
