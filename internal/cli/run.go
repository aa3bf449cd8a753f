package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/bench/netbench"
	"github.com/convtune/convtune/internal/cpu/machine"
	"github.com/convtune/convtune/internal/cpu/parallel"
	"github.com/convtune/convtune/internal/decide/resolve"
	"github.com/convtune/convtune/internal/decide/workload"
	"github.com/convtune/convtune/internal/text"
	"github.com/convtune/convtune/profile"
	"github.com/convtune/convtune/tuner"
)

type runFlags struct {
	netbench.Config
	inputs       []string
	tune         time.Duration
	against      choice
	python, save string
}

func (a *app) runCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run MODEL",
		Short: "Run a whole ONNX network, and time it",
		Long: `Run loads an ONNX model and times it: latency, throughput, memory, and each
operator and layer. The store decides each convolution's backend.`,
		Example: `  convtune run model.onnx
  convtune run model.onnx --input 1x3x640x640 --threads 4 --against onnxruntime
  convtune run model.onnx --tune 30s
  convtune run model.onnx --rate 30 --duration 1m --format json
  convtune run model.onnx --input images=photo.npy --save results`,
		Args: cobra.ExactArgs(1),
	}
	f := runFlags{against: choice{allowed: netbench.Runtimes}}
	flags := cmd.Flags()
	flags.StringArrayVar(&f.inputs, "input", nil, "an input, as `[NAME=]1x3x224x224` or [NAME=]FILE.npy; may be repeated")
	flags.IntVar(&f.Batch, "batch", 0, "the batch `SIZE`, where the model leaves it open (default 1)")
	flags.Uint64Var(&f.Seed, "seed", 1, "of the random inputs")
	flags.IntVar(&f.Threads, "threads", 1, "threads for each run")
	flags.Func("max-memory", "refuse a network that needs more than `SIZE` bytes, such as 500M (default 4G)", func(size string) (err error) {
		f.MaxMemory, err = text.ParseBytes(size)
		return err
	})
	flags.IntVar(&f.Instances, "instances", 1, "keep `N` runs going at once")
	flags.IntVar(&f.Warmup, "warmup", 3, "untimed runs of each instance")
	flags.DurationVar(&f.Duration, "duration", 3*time.Second, "how long to time for")
	flags.Float64Var(&f.Rate, "rate", 0, "start `N` runs a second, and count any wait as latency (default: as fast as they go)")
	flags.DurationVar(&f.tune, "tune", 0, "first measure the network's layers for this long, and keep the results")
	flags.Var(&f.against, "against", "time this too, in turn, and compare the outputs")
	flags.StringVar(&f.python, "python", "", "the `PATH` of a Python that has the peer (default $CONVTUNE_PYTHON, else python3)")
	flags.StringVar(&f.save, "save", "", "write each output to NAME.npy in this `FOLDER`")
	format := formatFlag(cmd, "table", "json", "csv")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := f.check(a, cmd, args[0]); err != nil {
			return err
		}
		result, err := a.runNetwork(cmd.Context(), &f)
		if err != nil {
			return err
		}
		a.warnAll(result.Warnings)
		if err := a.writeResult(*format, result, runTables(*format, result)...); err != nil || result.Against == nil || !result.Against.Mismatch {
			return err
		}
		return fmt.Errorf("the outputs cannot be compared with %s's", result.Against.Peer)
	}
	return configurable(cmd, "model")
}

func (f *runFlags) check(a *app, cmd *cobra.Command, model string) error {
	switch given := cmd.Flags().Changed; {
	case given("batch") && (f.Batch < 1 || f.Batch > maxSize):
		return usagef("--batch is %d, but must be from 1 to %d", f.Batch, maxSize)
	case f.Threads < 1 || f.Threads > parallel.MaxThreads:
		return usagef("--threads is %d, but must be from 1 to %d", f.Threads, parallel.MaxThreads)
	case f.Instances < 1 || f.Instances > parallel.MaxThreads:
		return usagef("--instances is %d, but must be from 1 to %d", f.Instances, parallel.MaxThreads)
	case f.Warmup < 0:
		return usagef("--warmup is %d, but must not be negative", f.Warmup)
	case f.Duration <= 0:
		return usagef("--duration is %v, but must be positive", f.Duration)
	case given("rate") && !(f.Rate > 0 && f.Rate <= 1e9):
		return usagef("--rate is %v, but must be a positive number of runs a second", f.Rate)
	case given("tune") && f.tune <= 0:
		return usagef("--tune is %v, but must be positive", f.tune)
	}
	f.Model = model
	for _, text := range f.inputs {
		input, err := parseRunInput(text)
		if err != nil {
			return err
		}
		f.Inputs = append(f.Inputs, input)
		if err := a.checkNotOutput(input.File); err != nil {
			return err
		}
	}
	return a.checkNotOutput(model)
}

func parseRunInput(text string) (netbench.Input, error) {
	if !strings.HasSuffix(strings.ToLower(text), ".npy") {
		input, err := parseInput(text)
		if err != nil {
			err = usagef("--input is %.60q, but must look like 1x3x224x224 or FILE.npy, after any NAME=", text)
		}
		return netbench.Input{Name: input.Name, Dims: input.Dims}, err
	}
	if name, file, named := strings.Cut(text, "="); named {
		return netbench.Input{Name: name, File: file}, nil
	}
	return netbench.Input{File: text}, nil
}

// openNetwork takes the names of any profiles by their dtypes.
func (a *app) openNetwork(ctx context.Context, c netbench.Config, profiles map[string]string) (*netbench.Bench, error) {
	snap, err := a.store().Snapshot()
	if err != nil {
		return nil, err
	}
	resolver := func(dtype string) (*resolve.Resolver, error) {
		q := resolve.Query{Machine: machine.This(), Backends: resolve.Builtin, Threads: c.Threads, Layout: new(conv.NHWC), Workload: workload.Default}
		q.DType, q.Profile = dtype, profiles[dtype]
		return resolve.Select(snap, q)
	}
	var resolvers netbench.Resolvers
	if resolvers.Float32, err = resolver(profile.Float32); err != nil {
		return nil, err
	}
	if resolvers.Int8, err = resolver(workload.Int8); err != nil {
		return nil, err
	}
	return netbench.Open(ctx, c, resolvers)
}

// namedProfile returns that of --profile by the dtype of the layers that it decides for, and whether it exists.
func (a *app) namedProfile() (byDType map[string]string, exists bool) {
	stored, _ := a.store().Lookup(a.profile) // opening the network reports a fault
	if stored != nil && stored.Settings.DType == workload.Int8 {
		return map[string]string{workload.Int8: a.profile}, true
	}
	return map[string]string{profile.Float32: a.profile}, stored != nil
}

func (a *app) runNetwork(ctx context.Context, f *runFlags) (result *netbench.Result, err error) {
	var bench *netbench.Bench
	var tuning *netbench.Tuning
	if f.tune > 0 {
		bench, tuning, err = a.tuneNetwork(ctx, f)
	} else {
		named, _ := a.namedProfile()
		bench, err = a.openNetwork(ctx, f.Config, named)
	}
	if err != nil {
		return nil, err
	}
	if f.save != "" {
		files, err := bench.Save(f.save)
		if err != nil {
			return nil, err
		}
		a.notef("saved %s", text.Line(strings.Join(files, ", ")))
	}
	var comparison *netbench.Comparison
	if f.against.value != "" {
		peers := netbench.Peers{Python: f.python, Runtimes: []string{f.against.value}}
		all, err := bench.Against(ctx, &peers)
		if peers.Close(); err != nil {
			return nil, err
		}
		comparison = &all[0]
	}
	if result, err = bench.Run(ctx, buildVersion()); err != nil {
		return nil, err
	}
	result.Tuning, result.Against = tuning, comparison
	if comparison != nil && !comparison.Agrees {
		result.Warnings = append(result.Warnings, comparison.Note)
	}
	return result, nil
}

// tuneNetwork tunes a profile for each dtype that the network's layers have. A new name goes to the first.
func (a *app) tuneNetwork(ctx context.Context, f *runFlags) (*netbench.Bench, *netbench.Tuning, error) {
	profiles, exists := a.namedProfile()
	unused := ""
	if !exists {
		profiles, unused = map[string]string{}, a.profile
	}
	before, err := a.openNetwork(ctx, f.Config, profiles)
	if err != nil {
		return nil, nil, err
	}
	all := len(before.Layers(true)) + len(before.Layers(false))
	for _, dtype := range []string{workload.Int8, profile.Float32} {
		layers := before.Layers(dtype == workload.Int8)
		if len(layers) == 0 && (all > 0 || dtype == workload.Int8) {
			continue
		}
		tuned, err := a.tune(ctx, tuner.Config{
			Store: a.db, Profile: cmp.Or(profiles[dtype], unused), Threads: f.Threads, Layout: new(conv.NHWC), DType: dtype, Layers: layers,
			Budget: f.tune * time.Duration(max(len(layers), 1)) / time.Duration(max(all, 1)), Note: a.note, Warn: a.warn,
		})
		if err != nil {
			return nil, nil, err
		}
		profiles[dtype], unused = tuned.Profile, ""
	}
	after, err := a.openNetwork(ctx, f.Config, profiles)
	if err != nil {
		return nil, nil, err
	}
	tuning, err := after.Since(ctx, before)
	return after, tuning, err
}
