package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/convtune/convtune/internal/decide/resolve"
)

// choice is a flag that takes one of a few words.
type choice struct {
	value   string
	allowed []string
}

func (c *choice) String() string { return c.value }
func (c *choice) Type() string   { return strings.Join(c.allowed, "|") }

func (c *choice) Set(text string) error {
	text = strings.ToLower(text)
	if !slices.Contains(c.allowed, text) {
		return fmt.Errorf("must be one of %s", strings.Join(c.allowed, ", "))
	}
	c.value = text
	return nil
}

// formatFlag gives cmd its --format. The first format is the default.
func formatFlag(cmd *cobra.Command, formats ...string) *string {
	c := &choice{formats[0], formats}
	cmd.Flags().Var(c, "format", "the form of the result")
	return &c.value
}

// backendsFlag adds --backends to a command that only reads times. The list is nil if it is not given.
func backendsFlag(cmd *cobra.Command, usage string) *resolve.Backends {
	var backends resolve.Backends
	cmd.Flags().Func("backends", usage, func(list string) error {
		backends = append(backends, resolve.ParseBackends(list)...)
		return backends.Check()
	})
	return &backends
}
