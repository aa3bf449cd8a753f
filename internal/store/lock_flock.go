//go:build linux || darwin

package store

import (
	"errors"
	"os"
	"syscall"
	"time"
)

// lock takes the lock that bbolt is about to ask for, and reports false if the
// deadline passes first. bbolt itself would try only every 50 ms.
func lock(f *os.File, exclusive bool, deadline time.Time) bool {
	how := syscall.LOCK_SH
	if exclusive {
		how = syscall.LOCK_EX
	}
	for errors.Is(syscall.Flock(int(f.Fd()), how|syscall.LOCK_NB), syscall.EWOULDBLOCK) {
		if time.Now().After(deadline) {
			return false
		}
		time.Sleep(lockPoll)
	}
	return true
}

// unlock releases the lock, which would outlive Close while the file is mapped.
func unlock(f *os.File) { _ = syscall.Flock(int(f.Fd()), syscall.LOCK_UN) }
