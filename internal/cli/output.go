package cli

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"text/tabwriter"

	"github.com/convtune/convtune/internal/plain"
)

// write sends a command's result to standard output, or to the file that -o
// names. A file is replaced only once render has succeeded.
func (a *app) write(render func(io.Writer) error) error {
	if a.output == "" || a.output == "-" {
		return buffered(a.stdout, render)
	}
	if err := replaceFile(a.output, render); err != nil {
		return fmt.Errorf("writing %s: %w", a.output, err)
	}
	return nil
}

// writeRows writes a result in the given format: value as "json", or rows,
// the first of them a header, as "csv" or "table".
func (a *app) writeRows(format string, value any, rows [][]string) error {
	return a.write(func(w io.Writer) error {
		switch format {
		case "json":
			return writeJSON(w, value)
		case "csv":
			return plain.WriteCSV(w, rows)
		}
		return writeTable(w, rows)
	})
}

func writeJSON(w io.Writer, value any) error {
	out := json.NewEncoder(w)
	out.SetIndent("", "  ")
	out.SetEscapeHTML(false)
	return out.Encode(value)
}

// writeTable writes rows in aligned columns.
func writeTable(w io.Writer, rows [][]string) error {
	out := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, text := range row {
			cells[i] = plain.Line(text)
		}
		if _, err := fmt.Fprintln(out, strings.Join(cells, "\t")); err != nil {
			return err
		}
	}
	return out.Flush()
}

// checkOutput refuses a hopeless or harmful -o before any work is done.
func (a *app) checkOutput() error {
	if a.output == "" || a.output == "-" {
		return nil
	}
	if sameFile(a.output, a.db) {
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

// sameFile reports whether two paths name one file, which need not exist yet.
func sameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	if errA == nil && errB == nil {
		return os.SameFile(infoA, infoB)
	}
	absA, errA := filepath.Abs(a)
	absB, errB := filepath.Abs(b)
	return errA == nil && errB == nil && absA == absB
}

func replaceFile(path string, render func(io.Writer) error) error {
	old, err := os.Stat(path)
	if err == nil && !old.Mode().IsRegular() { // a device or a pipe
		return writeFile(path, os.O_WRONLY, 0, render)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	mode := fs.FileMode(0o666)
	if old != nil {
		mode = old.Mode().Perm()
		if path, err = filepath.EvalSymlinks(path); err != nil {
			return err
		}
	}
	temp := fmt.Sprintf("%s.%x.tmp", path, rand.Uint32())
	defer func() { _ = os.Remove(temp) }()
	if err := writeFile(temp, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode, render); err != nil {
		return err
	}
	return os.Rename(temp, path)
}

func writeFile(path string, flag int, mode fs.FileMode, render func(io.Writer) error) error {
	f, err := os.OpenFile(path, flag, mode)
	if err != nil {
		return err
	}
	return cmp.Or(buffered(f, render), f.Close())
}

// buffered lets render ignore write errors, since the flush reports the first.
func buffered(w io.Writer, render func(io.Writer) error) error {
	out := bufio.NewWriter(w)
	return cmp.Or(render(out), out.Flush())
}
