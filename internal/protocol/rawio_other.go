//go:build !linux

package protocol

import "io"

// Workers are not pinned here, so the scheduler's threads run on other cores.

func rawReader(r io.Reader) io.Reader { return r }
func rawWriter(w io.Writer) io.Writer { return w }
