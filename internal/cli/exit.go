package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/convtune/convtune/internal/text"
	"github.com/convtune/convtune/internal/tune/fleet"
	"github.com/convtune/convtune/tuner"
)

const (
	exitOK = iota
	exitFailure
	exitUsage
	exitRegression
	exitUnconfirmed
	exitUnfinished
)

// exitError is an error with an exit code other than exitFailure.
type exitError struct {
	error
	code int
}

func (e exitError) Unwrap() error { return e.error }

// usagef reports a mistake in the command line.
func usagef(format string, args ...any) error {
	return exitError{fmt.Errorf(format, args...), exitUsage}
}

// exit prints err, if there is one, and returns the exit code.
func (a *app) exit(cmd *cobra.Command, err error) int {
	if err == nil {
		return exitOK
	}
	code := exitFailure
	if coded, ok := errors.AsType[exitError](err); ok {
		code = coded.code
	} else if !a.running || errors.Is(err, tuner.ErrConfig) || errors.Is(err, fleet.ErrURL) {
		code = exitUsage
	} else if errors.Is(err, context.Canceled) {
		err = errors.New("interrupted")
	}
	for line := range strings.Lines("convtune: " + err.Error()) {
		a.note(strings.ReplaceAll(strings.TrimRight(line, "\r\n"), "\t", "  "))
	}
	if code == exitUsage {
		a.notef("Run '%s --help' for usage.", cmd.CommandPath())
	}
	return code
}

// note prints one line on standard error. Goroutines may call it.
func (a *app) note(line string) {
	a.printing.Lock()
	defer a.printing.Unlock()
	_, _ = fmt.Fprintln(a.stderr, text.Line(line))
}

func (a *app) notef(format string, args ...any) { a.note(fmt.Sprintf(format, args...)) }
func (a *app) warn(line string)                 { a.note("warning: " + line) }

// warnOnce returns a function that prints each different warning one time.
func (a *app) warnOnce() func(string) {
	said := map[string]bool{}
	return func(text string) {
		if !said[text] {
			said[text] = true
			a.warn(text)
		}
	}
}

// warnAll prints each of the warnings.
func (a *app) warnAll(warnings []string) {
	for _, warning := range warnings {
		a.warn(warning)
	}
}
