//go:build !linux

package protocol

import (
	"io"
	"os"
)

// Workers are not pinned here, so the scheduler's threads run on other cores.

func rawReader(r io.Reader) io.Reader { return r }
func rawWriter(f *os.File) io.Writer  { return f }
