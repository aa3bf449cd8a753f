// Package onednn runs convolutions on oneDNN 3, loaded at run time.
//
// It uses the library as a well-tuned runtime would: weights are packed once,
// and a run reorders its input and output only where that pays.
//
// Importing it makes a binary depend on the system's dynamic loader, so the
// convtune command must not; it starts convtune-onednn instead.
package onednn

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
)

const (
	libraryVariable = "CONVTUNE_ONEDNN_LIB"
	installAdvice   = "install oneDNN 3 (`conda install -c conda-forge onednn`) and, if the loader cannot find it, set " +
		libraryVariable + " to its file, such as $CONDA_PREFIX/lib/libdnnl.so.3"
)

// Library is a loaded oneDNN, set to a number of threads. It stays loaded for
// the life of the process.
type Library struct {
	api
	threads      int
	engine, attr handle
}

// Open loads the file that CONVTUNE_ONEDNN_LIB names, or else looks on the
// loader's path and in the active conda environment.
func Open(threads int) (*Library, error) {
	// Idle OpenMP threads otherwise spin for 200 ms, on the cores where the next
	// backend is being timed.
	if err := os.Setenv("KMP_BLOCKTIME", cmp.Or(os.Getenv("KMP_BLOCKTIME"), "1")); err != nil {
		return nil, err
	}
	library, name, err := loadFirst(candidates())
	if err != nil {
		return nil, fmt.Errorf("cannot load oneDNN: %w; %s", err, installAdvice)
	}
	l := &Library{threads: max(threads, 1)}
	if err := l.attach(library); err != nil {
		return nil, fmt.Errorf("cannot use %s: %w; %s", name, err, installAdvice)
	}
	if l.threads > 1 && !l.setsThreads() {
		return nil, fmt.Errorf("%s cannot be set to %d threads: use one thread, or a build of oneDNN on OpenMP", name, threads)
	}
	// oneDNN's own scratchpad belongs to the thread that made the primitive,
	// and goroutines move between threads.
	return l, cmp.Or(
		l.createEngine(&l.engine, engineCPU, 0).err("creating an engine"),
		l.createAttr(&l.attr).err("creating attributes"),
		l.setScratchpadMode(l.attr, scratchpadModeUser).err("setting the scratchpad mode"),
	)
}

// setsThreads reports whether the library will run on l.threads. A sequential
// build has one thread, and so has a threadpool build that is given no pool.
func (l *Library) setsThreads() bool {
	switch l.version().cpuRuntime {
	case runtimeOpenMP: // if that is linked statically, only the variable reaches it
		return l.setThreads != 0 || os.Getenv("OMP_NUM_THREADS") == strconv.Itoa(l.threads)
	case runtimeTBB: // it starts a thread for each CPU of the affinity mask
		return runtime.NumCPU() == l.threads
	}
	return false
}

func candidates() []string {
	if path := os.Getenv(libraryVariable); path != "" {
		return []string{path}
	}
	// The older and unversioned names get oneDNN 2 reported as too old, not as missing.
	names := []string{"libdnnl.so.3", "libdnnl.so", "libdnnl.so.2"}
	if runtime.GOOS == "darwin" {
		names = []string{"libdnnl.3.dylib", "libdnnl.dylib"}
	}
	if prefix := os.Getenv("CONDA_PREFIX"); prefix != "" {
		return append([]string{names[0], filepath.Join(prefix, "lib", names[0])}, names[1:]...)
	}
	return names
}

// loadFirst returns the first of the names that loads, or the first error.
func loadFirst(names []string) (library uintptr, name string, firstErr error) {
	for _, name := range names {
		library, err := loadLibrary(name)
		if err == nil {
			return library, name, nil
		}
		firstErr = cmp.Or(firstErr, err)
	}
	return 0, "", firstErr
}

// attach checks the version before anything else, since only dnnl_version is
// the same in every release.
func (l *Library) attach(library uintptr) error {
	if bindFunction(library, "dnnl_version", &l.version) != nil {
		return errors.New("it is not oneDNN")
	}
	switch v := l.version(); {
	case v.major < 3:
		return fmt.Errorf("oneDNN %d.%d is too old", v.major, v.minor)
	case v.major > 3:
		return fmt.Errorf("oneDNN %d.%d is newer than this convtune", v.major, v.minor)
	}
	return l.bind(library)
}

// Version names the release and the instruction set in use, which
// ONEDNN_MAX_CPU_ISA can lower: for example "3.9.1+avx2".
func (l *Library) Version() string {
	v := l.version()
	isa := strings.TrimPrefix(l.isaName(l.effectiveISA()), "cpu_isa_")
	return fmt.Sprintf("%d.%d.%d+%s", v.major, v.minor, v.patch, isa)
}

// enter holds the goroutine on its thread until leave, because OpenMP keeps a
// thread count for each calling thread.
func (l *Library) enter() {
	runtime.LockOSThread()
	if l.setThreads != 0 {
		call(l.setThreads, uintptr(l.threads))
	}
}

func (l *Library) leave() { runtime.UnlockOSThread() }
