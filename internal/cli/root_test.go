package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestExitCodes(t *testing.T) {
	t.Chdir(t.TempDir())
	const shape = "c=8,h=8,w=8,m=8,k=3"
	for _, tt := range []struct {
		line string
		code int
		says string
	}{
		{"--version", exitOK, "convtune version"},
		{"--help", exitOK, "Examples:"},
		{"dispatch " + shape, exitOK, "embedded model"},
		{"profiles --format json", exitOK, "[]"},
		{"help", exitOK, "Available Commands"},
		{"help tune", exitOK, "--budget"},
		{"help nope", exitUsage, `unknown command "nope"`},
		{"dispach", exitUsage, "dispatch"},
		{"dispatch", exitUsage, "convtune dispatch --help"},
		{"dispatch --nonsense " + shape, exitUsage, "--nonsense"},
		{"dispatch --format xml " + shape, exitUsage, "table, json, csv"},
		{"dispatch --threads 0 " + shape, exitUsage, "at least 1"},
		{"dispatch --layout chw " + shape, exitUsage, "nchw or nhwc"},
		{"dispatch -o ./convtune.db " + shape, exitUsage, "overwrite the store"},
		{"profiles --db=", exitUsage, "--db"},
		{"profiles extra", exitUsage, "extra"},
		{"pin " + shape, exitUsage, "SHAPE BACKEND"},
		{"pin --list --remove", exitUsage, "remove"},
		{"pin " + shape + " native", exitFailure, "convtune tune"},
		{"dispatch c=8,h=8,w=8,m=8,k=3,g=3", exitFailure, "groups"},
		{"dispatch --profile nobody " + shape, exitFailure, "nobody"},
		{"dispatch -o missing/out " + shape, exitFailure, "missing"},
		{"profiles --remove nobody", exitFailure, "nobody"},
		{"profiles --db .", exitFailure, "not a convtune store"},
	} {
		r := runCLI(t, "", strings.Fields(tt.line)...)
		if r.code != tt.code || !strings.Contains(r.stdout+r.stderr, tt.says) || r.code != exitOK && r.stdout != "" {
			t.Errorf("convtune %s: %+v, want exit %d and %q", tt.line, r, tt.code, tt.says)
		}
	}
	if files, _ := os.ReadDir("."); len(files) > 0 {
		t.Errorf("the commands left %v", files)
	}
}

func TestAnInterruptEndsTheWaitForInput(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	stdin, typist := io.Pipe()
	defer typist.Close()
	go func() {
		_, _ = typist.Write([]byte("c=8,h=8,w=8,m=8,k=3\n")) // returns once the command is reading
		interrupt()
	}()
	var stderr strings.Builder
	if code := Run(ctx, []string{"shapes", "-"}, stdin, io.Discard, &stderr); code != exitFailure || !strings.Contains(stderr.String(), "interrupted") {
		t.Errorf("exit %d, saying %q", code, stderr.String())
	}
}

func TestEveryCommandHasExamples(t *testing.T) {
	for _, cmd := range new(app).commands() {
		if !cmd.Hidden && (cmd.Short == "" || !strings.Contains(cmd.Example, "convtune "+cmd.Name())) {
			t.Errorf("%s lacks a summary or an example", cmd.Name())
		}
	}
}

func TestOutputIsReplacedOnlyOnSuccess(t *testing.T) {
	dir := t.TempDir()
	a := &app{output: filepath.Join(dir, "out")}
	for _, tt := range []struct {
		text, want string
		err        error
	}{{"first", "first", nil}, {"broken", "first", errors.New("failed half way")}, {"last", "last", nil}} {
		err := a.write(func(w io.Writer) error {
			_, _ = io.WriteString(w, tt.text)
			return tt.err
		})
		got, _ := os.ReadFile(a.output)
		if files, _ := os.ReadDir(dir); !errors.Is(err, tt.err) || string(got) != tt.want || len(files) != 1 {
			t.Errorf("after writing %q (%v) the file has %q, among %v", tt.text, err, got, files)
		}
	}
}

func TestProgressOffATerminalIsPlainLines(t *testing.T) {
	var stderr strings.Builder
	p := (&app{stderr: &stderr}).startProgress("tuning")
	p.update(0.25, "12 shapes")
	p.warn(fmt.Sprintf("%s is busy", "\x1b[31m"))
	p.clear()
	if want := "tuning:  25%  12 shapes\nwarning: \ufffd[31m is busy\n"; stderr.String() != want {
		t.Errorf("printed %q, want %q", stderr.String(), want)
	}
}
