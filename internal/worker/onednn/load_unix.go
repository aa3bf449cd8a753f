//go:build !windows

package onednn

import (
	"runtime"

	"github.com/ebitengine/purego"
)

// libraryNames ends with older and unversioned names so that oneDNN 2 is
// reported as too old, not as missing.
func libraryNames() []string {
	if runtime.GOOS == "darwin" {
		return []string{"libdnnl.3.dylib", "libdnnl.dylib"}
	}
	return []string{"libdnnl.so.3", "libdnnl.so", "libdnnl.so.2"}
}

func loadLibrary(name string) (uintptr, error) {
	return purego.Dlopen(name, purego.RTLD_NOW|purego.RTLD_LOCAL)
}

func findSymbol(library uintptr, name string) (uintptr, error) { return purego.Dlsym(library, name) }
