package graph

import (
	"bufio"
	"errors"
	"io"
	"os"
)

// spool copies a stream to a file as it is read, so that it can be read again.
// What is skipped, which is the weights, stays a hole.
type spool struct {
	in   *bufio.Reader
	file *os.File
}

func (s spool) Read(p []byte) (int, error) { return io.TeeReader(s.in, s.file).Read(p) }

func (s spool) Seek(offset int64, whence int) (int64, error) {
	if whence != io.SeekCurrent {
		return 0, errors.ErrUnsupported
	}
	if _, err := s.in.Discard(int(offset)); err != nil {
		return 0, err
	}
	return s.file.Seek(offset, whence)
}
