package cli

import (
	"context"
	"errors"
	"io"
	"os"

	"github.com/convtune/convtune/internal/text"
)

// readInput calls read with the named file, or with standard input for "-".
func (a *app) readInput(path string, read func(name string, r io.Reader) error) error {
	if path == "-" {
		return read("standard input", a.interruptibleStdin())
	}
	if err := a.checkNotOutput(path); err != nil {
		return err
	}
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = f.Close() }()
	if info, err := f.Stat(); err == nil && info.IsDir() {
		return errors.New(path + " is a folder; name the files in it")
	}
	return read(path, f)
}

// interruptibleStdin stops waiting for input when the command is interrupted.
func (a *app) interruptibleStdin() io.Reader {
	r, w := io.Pipe()
	context.AfterFunc(a.ctx, func() { w.CloseWithError(a.ctx.Err()) })
	go func() {
		_, err := io.Copy(w, a.stdin)
		w.CloseWithError(err)
	}()
	return r
}

// readText reads a small text file: a configuration or a token.
func readText(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	limited := &io.LimitedReader{R: f, N: 1<<20 + 1}
	text, err := text.ReadAll(limited)
	if limited.N == 0 {
		return nil, errors.New("the file is larger than 1 MiB")
	}
	return text, err
}
