package tuner

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/fuzzer"
	"github.com/convtune/convtune/internal/decide/operator"
	"github.com/convtune/convtune/internal/decide/snapshot"
	"github.com/convtune/convtune/internal/decide/workload"
	"github.com/convtune/convtune/profile"
)

// ErrConfig is wrapped by the error for a [Config] that cannot be carried out.
var ErrConfig = errors.New("cannot tune")

// DefaultBudget is how long a run measures when it is given neither a budget nor samples.
const DefaultBudget = time.Minute

const defaultStore = "convtune.db"

// Config says what to tune. The zero value tunes the built-in backends on one
// core for a minute. A field is a pointer where zero is a value that can be
// asked for; nil leaves the choice open, and new(0) gives zero.
type Config struct {
	// Store is the store's file, "convtune.db" by default. It is created if need be.
	Store string
	// Profile names the profile to create or continue. A stored profile supplies
	// the backends and each setting that is not given. Without a name, the run
	// continues the profile that matches it, or starts one.
	Profile string

	// Backends are the names of backends, or of the families "builtin", "onednn"
	// and "torch". The default is the named profile's, or else "builtin".
	Backends []string
	// Workers are commands that offer more backends, such as [Worker] returns. All
	// of a worker's backends are timed, unless Backends names some of them.
	Workers [][]string
	// Python is the interpreter for the torch backends. The default is
	// $CONVTUNE_PYTHON, or else python3.
	Python string

	// MaxBackends limits the backends and configurations that the model names, now and
	// in later runs. It keeps those that work best together.
	MaxBackends int

	Threads      int          // for each call, 1 by default
	Layout       *conv.Layout // NCHW by default, and NHWC for int8
	IncludeSetup *bool        // count weight packing in every run; false by default

	// Operator is "conv", the default, or one that the workers declare, such as the torch
	// backends' "matmul" and "conv3d". Layers then have Fields in place of Shape.
	Operator string
	// Pass is "forward", the default, or "backward-data" or "backward-weights".
	Pass string
	// DType is "float32", the default, or "bfloat16", "float16", "tf32" or "int8".
	DType string
	// Device is "cpu", the default, or a kind of device with any index, such as "cuda:1".
	// The built-in backends take none but the defaults of these four.
	Device string

	// Layers are measured first and with more care, and some fuzzed shapes lie near them.
	Layers []profile.Layer
	// Budget is how long to measure. The default is [DefaultBudget], or no limit with Samples.
	Budget time.Duration
	// Samples is the number of fuzzed shapes. By default they fill the budget.
	Samples *int
	// Seed and Samples together name one set of shapes, of which those already
	// stored are skipped. Without a seed, the shapes are all new.
	Seed *uint64
	// Bounds limit the fuzzed shapes. The profile keeps them until a run gives others.
	Bounds fuzzer.Bounds
	// FieldBounds take their place for any operator: ranges of its fields and its work, as in M=1..64,work=..1e6.
	FieldBounds string
	// Shards, if not 0, divides the layers and the Samples into so many shares.
	// The run measures share number Shard, counting from 0.
	Shard, Shards int

	// Cores are the CPUs to measure on, in parallel. The default is one shape at a time.
	Cores []int
	// Timeout is when a worker counts as hung: by default 5 s, more for large shapes.
	// If given, it also limits how long each of Workers may take to start.
	Timeout time.Duration
	// MaxMemory caps each worker, in bytes: by default 4 GiB, or less to fit the
	// machine and the cgroup's memory limit.
	MaxMemory int64

	// Progress is told about once a second what share of the measuring is over,
	// from 0 to 1, and how many shapes that is. The last call has a share of 1.
	Progress func(share float64, shapes int)
	// Note is told what the run is doing, and Warn what the user should look
	// into. All three are called from the goroutine that called the package.
	Note, Warn func(text string)
}

// withDefaults checks c, and fills in the defaults that need no store.
func (c Config) withDefaults() (Config, error) {
	switch {
	case c.Threads < 0 || c.MaxBackends < 0 || c.Budget < 0 || c.Timeout < 0 || c.MaxMemory < 0 || c.Shards < 0 || c.Samples != nil && *c.Samples < 0:
		return c, fmt.Errorf("%w: Threads, MaxBackends, Budget, Samples, Shards, Timeout and MaxMemory must not be negative", ErrConfig)
	case c.Shard < 0 || c.Shard >= max(c.Shards, 1):
		return c, fmt.Errorf("%w: there is no shard %d of %d, counting from 0", ErrConfig, c.Shard, c.Shards)
	case c.Shards > 0 && c.Samples == nil:
		return c, fmt.Errorf("%w: Shards needs Samples, which says what set to share", ErrConfig)
	}
	if err := c.workload().Check(); err != nil {
		return c, fmt.Errorf("%w: %w", ErrConfig, err)
	}
	if err := snapshot.CheckName(c.Profile); c.Profile != "" && err != nil {
		return c, fmt.Errorf("%w: %w", ErrConfig, err)
	}
	c.FieldBounds, c.Store = cmp.Or(c.FieldBounds, c.Bounds.String()), cmp.Or(c.Store, defaultStore)
	if c.Samples == nil {
		c.Budget = cmp.Or(c.Budget, DefaultBudget)
	}
	if len(c.Cores) == 0 {
		c.Cores = nil
	}
	if c.Progress == nil {
		c.Progress = func(float64, int) {}
	}
	c.Note, c.Warn = orDiscard(c.Note), orDiscard(c.Warn)
	return c, nil
}

// forOperator checks the layers and the bounds, which only an operator's declaration gives a meaning.
func (c Config) forOperator(op operator.Operator) (_ Config, err error) {
	if c.Layers, err = operator.Normalize(op, c.Layers); err == nil {
		_, err = op.Fuzzer(0, c.FieldBounds)
	}
	if err != nil {
		return c, fmt.Errorf("%w: %w", ErrConfig, err)
	}
	return c, nil
}

func orDiscard(log func(string)) func(string) {
	if log == nil {
		return func(string) {}
	}
	return log
}

func (c Config) workload() workload.Workload {
	return workload.Workload{Pass: c.Pass, DType: c.DType, Device: c.Device, Operator: c.Operator}
}
