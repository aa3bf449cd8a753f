//go:build !linux

package protocol

import "io"

// Workers are not pinned here, so the scheduler's threads run on other cores.

func quietReader(r io.Reader) io.Reader { return r }
func quietWriter(w io.Writer) io.Writer { return w }
