//go:build !linux && !darwin

package store

import (
	"os"
	"time"
)

// Here the waiting is left to bbolt, and closing the file releases its lock.

func lock(*os.File, bool, time.Time) bool { return true }

func unlock(*os.File) {}
