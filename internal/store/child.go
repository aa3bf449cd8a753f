package store

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"time"

	"github.com/convtune/convtune/internal/worker/protocol"
)

// bbolt trusts its file. On a cycle of pages it recurses or allocates without end,
// and its own check faults in a goroutine where nothing can recover. So the checks
// that meet a file first run in a child process.
var (
	checkReadableInChild = inChild("check-store-readable", checkReadable)
	checkWritableInChild = inChild("check-store-writable", checkWritable)
)

// inChild returns a function that runs check in a new process, and takes a crash there for damage.
func inChild(name string, check func(path string) error) func(path string) error {
	command := protocol.Reexec(name, func(args []string) error {
		fmt.Println(name) // tells the parent that a crash from here on is the file's doing
		go limitMemory(args[0])
		err := check(args[0])
		if found, ok := errors.AsType[damage](err); ok {
			fmt.Print(string(found))
			return nil
		}
		return err
	})
	return func(path string) error {
		cmd := exec.Command(command[0], command[1], path)
		cmd.Env = append(os.Environ(), "GORACE=atexit_sleep_ms=0") // or a race build would linger for a second
		output, err := cmd.Output()
		_, found, started := strings.Cut(string(output), name+"\n")
		exit, _ := errors.AsType[*exec.ExitError](err)
		switch {
		case !started || exit != nil && exit.ExitCode() != crashExitCode:
			return check(path) // a sandbox, an emulator or a Ctrl-C stopped the child, and not the file
		case err != nil:
			return damaged("its pages cannot be followed")
		case found != "":
			return damage(found)
		}
		return nil
	}
}

// crashExitCode is the Go runtime's, after a panic or a fatal error.
const crashExitCode = 2

// limitMemory ends the process if it takes more than checking a sound file could.
func limitMemory(path string) {
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	limit := stats.Sys + 64<<20
	if info, err := os.Stat(path); err == nil {
		limit += uint64(info.Size())
	}
	for range time.Tick(5 * time.Millisecond) {
		if runtime.ReadMemStats(&stats); stats.Sys > limit {
			os.Exit(crashExitCode)
		}
	}
}
