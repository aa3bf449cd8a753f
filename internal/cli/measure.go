package cli

import (
	"errors"
	"regexp"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/cpu/machine"
	"github.com/convtune/convtune/internal/decide/operator"
	"github.com/convtune/convtune/internal/text"
	"github.com/convtune/convtune/internal/tune/measure"
	"github.com/convtune/convtune/profile"
	"github.com/convtune/convtune/tuner"
)

// measureFlags are shared by every command that times backends.
type measureFlags struct {
	backends  []string
	workers   []string
	python    string
	settings  profile.Settings
	cores     string
	timeout   time.Duration
	maxMemory string
}

func (m *measureFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringSliceVar(&m.backends, "backends", nil, "`NAMES` to time: builtin (the default), onednn, torch, or single backends")
	flags.StringArrayVar(&m.workers, "worker", nil, "also time the backends of this `COMMAND`; may be repeated")
	flags.StringVar(&m.python, "python", "", "the `PATH` of a Python that has PyTorch (default $CONVTUNE_PYTHON, else python3)")
	m.registerConditions(cmd)
}

// registerConditions adds only the flags that say how to time, and not what.
func (m *measureFlags) registerConditions(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.IntVar(&m.settings.Threads, "threads", 1, "threads, and physical cores, for each call")
	flags.TextVar(&m.settings.Layout, "layout", conv.NCHW, "the order of input and output: `nchw|nhwc`")
	flags.BoolVar(&m.settings.IncludeSetup, "include-setup", false, "count weight packing in every run")
	flags.StringVar(&m.cores, "cores", "", "measure in parallel on this `LIST` of CPUs, such as 2,4-7")
	flags.DurationVar(&m.timeout, "timeout", 0, "call a worker hung after this long (default 5s, more for large shapes)")
	flags.StringVar(&m.maxMemory, "max-memory", "", "cap each worker at `SIZE`, such as 512M (default 4G, or less to fit the machine or cgroup)")
}

// config checks the flags, and returns what they ask for. A stored profile's own
// settings hold where no flag was given.
func (m *measureFlags) config(a *app, cmd *cobra.Command) (c tuner.Config, err error) {
	c = tuner.Config{
		Store: a.db, Profile: a.profile, Backends: m.backends, Python: m.python, Timeout: m.timeout,
		Operator: a.workload.Operator, Pass: a.workload.Pass, DType: a.workload.DType, Device: a.workload.Device,
		Layout: given(cmd, "layout", m.settings.Layout), IncludeSetup: given(cmd, "include-setup", m.settings.IncludeSetup),
		Note: a.note, Warn: a.warn,
	}
	if cmd.Flags().Changed("threads") {
		c.Threads = m.settings.Threads
	}
	if m.settings.Threads < 1 {
		return c, usagef("--threads is %d, but must be at least 1", m.settings.Threads)
	}
	if err := a.workload.Check(); err != nil {
		return c, usagef("--%w", err)
	}
	if m.timeout < 0 {
		return c, usagef("--timeout is %v, but must be positive", m.timeout)
	}
	if m.cores != "" {
		if c.Cores, err = machine.ParseCores(m.cores); err != nil {
			return c, usagef("--cores: %w", err)
		}
	}
	if m.maxMemory != "" {
		if c.MaxMemory, err = text.ParseBytes(m.maxMemory); err != nil {
			return c, usagef("--max-memory: %w", err)
		} else if c.MaxMemory < 1<<20 {
			return c, usagef("--max-memory is %s, but must be at least 1M", m.maxMemory)
		}
	}
	for _, line := range m.workers {
		command, err := splitCommand(line)
		if err != nil {
			return c, usagef("--worker %q: %w", line, err)
		}
		c.Workers = append(c.Workers, command)
	}
	return c, nil
}

// plan is for a command that starts workers, but continues no profile.
func (m *measureFlags) plan(a *app, cmd *cobra.Command) (plan measure.Plan, err error) {
	c, err := m.config(a, cmd)
	if err != nil {
		return plan, err
	}
	if c.Profile = ""; c.Operator == "" {
		c.Operator = operator.Name(a.namedOperator())
	}
	if plan, err = c.Plan(nil); err != nil {
		return plan, err
	}
	if err := plan.CheckNames(); err != nil {
		return plan, usagef("--backends: %w", err)
	}
	return plan, nil
}

// given returns a flag's value, or nil if it was left at its default.
func given[T any](cmd *cobra.Command, flag string, value T) *T {
	if !cmd.Flags().Changed(flag) {
		return nil
	}
	return &value
}

var (
	quotedText  = regexp.MustCompile(`'([^']*)'|"([^"]*)"`)
	commandWord = regexp.MustCompile(`(?:` + quotedText.String() + `|[^\s\pZ])+`)
)

// splitCommand splits a line at spaces outside quotes. A backslash is an
// ordinary character, as Windows paths need.
func splitCommand(line string) (words []string, err error) {
	if strings.ContainsAny(quotedText.ReplaceAllString(line, ""), `'"`) {
		return nil, errors.New("a quote is never closed")
	}
	for _, word := range commandWord.FindAllString(line, -1) {
		words = append(words, quotedText.ReplaceAllString(word, "$1$2"))
	}
	if words == nil {
		return nil, errors.New("the command is empty")
	}
	return words, nil
}
