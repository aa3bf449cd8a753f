package cli

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/natefinch/atomic"

	"github.com/convtune/convtune/internal/text"
)

// write sends a command's result to standard output, or to the file that -o
// names, once render has succeeded. Writes to render's argument cannot fail.
func (a *app) write(render func(io.Writer) error) error {
	var result bytes.Buffer
	if err := render(&result); err != nil {
		return err
	}
	return a.send(&result)
}

// stream is write for a result that may be too large to hold. If render fails after
// it has begun to write, that part may have gone out, though a file that was there
// stays as it was.
func (a *app) stream(render func(io.Writer) error) error {
	r, w := io.Pipe()
	defer r.Close()
	go func() { w.CloseWithError(render(w)) }()
	result := bufio.NewReader(r)
	if _, err := result.Peek(1); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	return a.send(result)
}

func (a *app) send(result io.Reader) error {
	if a.output == "" || a.output == "-" {
		_, err := io.Copy(a.stdout, result)
		return err
	}
	if err := replaceFile(a.output, result); err != nil {
		return fmt.Errorf("writing %s: %w", a.output, err)
	}
	return nil
}

// writeResult writes value if the format is "json", and else the tables. CSV holds only one.
func (a *app) writeResult(format string, value any, tables ...table) error {
	return a.write(func(w io.Writer) error {
		switch format {
		case "json":
			return writeJSON(w, value)
		case "csv":
			return text.WriteCSV(w, append([][]string{tables[0].header}, tables[0].rows...))
		}
		return writeTables(w, tables...)
	})
}

func writeJSON(w io.Writer, value any) error {
	out := json.NewEncoder(w)
	out.SetIndent("", "  ")
	out.SetEscapeHTML(false)
	return out.Encode(value)
}

// checkOutput refuses an -o that cannot be written, or is the store, before any work is done.
func (a *app) checkOutput() error {
	if a.output == "" || a.output == "-" {
		return nil
	}
	if text.SameFile(a.output, a.db) {
		return usagef("-o %s would overwrite the store", a.output)
	}
	if info, err := os.Stat(a.output); err == nil && info.IsDir() {
		return fmt.Errorf("-o %s is a folder", a.output)
	}
	if _, err := os.Stat(filepath.Dir(a.output)); err != nil {
		return fmt.Errorf("-o %s: %w", a.output, err)
	}
	return nil
}

// checkNotOutput refuses an -o that is one of the command's inputs.
func (a *app) checkNotOutput(input string) error {
	if a.output != "" && text.SameFile(input, a.output) {
		return usagef("-o %s would overwrite an input", a.output)
	}
	return nil
}

// replaceFile leaves an existing file as it was if the write fails.
func replaceFile(path string, content io.Reader) error {
	if old, err := os.Stat(path); err != nil || !old.Mode().IsRegular() { // a new file, a device or a pipe
		file, err := os.Create(path)
		if err != nil {
			return err
		}
		_, err = io.Copy(file, content)
		return cmp.Or(err, file.Close())
	}
	target, err := filepath.EvalSymlinks(path)
	if err != nil {
		return err
	}
	return atomic.WriteFile(target, content)
}
