//go:build !windows

package onednn

import (
	"github.com/ebitengine/purego"
	"golang.org/x/sys/unix"
)

var goString = unix.BytePtrToString

func loadLibrary(name string) (uintptr, error) {
	return purego.Dlopen(name, purego.RTLD_NOW|purego.RTLD_LOCAL)
}

func findSymbol(library uintptr, name string) (uintptr, error) { return purego.Dlsym(library, name) }
