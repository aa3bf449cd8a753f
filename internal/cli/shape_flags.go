package cli

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/convtune/convtune/internal/decide/workload"
	"github.com/convtune/convtune/internal/formats"
	"github.com/convtune/convtune/internal/worker/torch"
	"github.com/convtune/convtune/profile"
)

const maxSize = 1 << 24 // of --batch, and of each size in --input

// shapeFlags are shared by every command that takes SHAPES.
type shapeFlags struct {
	transposed bool
	batches    []int
	inputs     []string

	operator       *profile.Operator // of the shapes, if a profile has declared it
	forTorchExport bool
	words          []string // that named the shapes which were loaded last, with their flags
}

// register adds the flags. A command that also measures calls it after
// measureFlags.register, whose --python then serves both.
func (f *shapeFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.BoolVar(&f.transposed, "transposed", false, "read benchdnn descriptors as deconvolutions")
	flags.IntSliceVar(&f.batches, "batch", nil, "batch `SIZES`, such as 8 or 1,8,32 (default: each shape's own, and 1 where a model leaves it open)")
	flags.StringArrayVar(&f.inputs, "input", nil, "a model's input, as `[NAME=]1x3x224x224`; may be repeated")
	if flags.Lookup("python") == nil {
		flags.String("python", "", "the `PATH` of a Python that has PyTorch, for torch: models")
	}
}

// load returns the distinct layers of each network, at each batch size in turn.
func (f *shapeFlags) load(a *app, cmd *cobra.Command, args []string) ([]profile.Layer, error) {
	byBatch, err := f.loadBatches(a, cmd, args)
	return slices.Concat(byBatch...), err
}

// loadBatches is load with one list for each batch size, or just one without --batch.
func (f *shapeFlags) loadBatches(a *app, cmd *cobra.Command, args []string) ([][]profile.Layer, error) {
	loader, err := f.loader(a, cmd, args)
	if err != nil {
		return nil, err
	}
	return loader.Load(cmd.Context(), args)
}

// rows is load with a layer for each literal or row, even if some are equal.
func (f *shapeFlags) rows(a *app, cmd *cobra.Command, args []string) ([]profile.Layer, error) {
	loader, err := f.loader(a, cmd, args)
	if err != nil {
		return nil, err
	}
	byBatch, err := loader.Rows(cmd.Context(), args)
	return slices.Concat(byBatch...), err
}

// givenSettings returns those of a command's flags that a file can speak of too.
func (a *app) givenSettings(cmd *cobra.Command) formats.Settings {
	s := formats.Settings{Pass: a.workload.Pass, DType: a.workload.DType, Device: workload.Kind(a.workload.Device)}
	for name, field := range map[string]*string{"threads": &s.Threads, "layout": &s.Layout, "include-setup": &s.IncludeSetup} {
		if cmd.Flags().Changed(name) {
			*field = cmd.Flag(name).Value.String()
		}
	}
	return s
}

// settingsInForce adds those of a stored profile that is named, whose pass then picks a log's records.
func (a *app) settingsInForce(cmd *cobra.Command) formats.Settings {
	s := a.givenSettings(cmd)
	if a.profile != "" {
		if p, err := a.storedProfile(); err == nil { // else the command reports it, or creates the profile
			s = s.Or(formats.SettingsOf(p.Settings))
		}
	}
	return s
}

func (f *shapeFlags) loader(a *app, cmd *cobra.Command, args []string) (*formats.Loader, error) {
	for _, batch := range f.batches {
		if batch < 1 || batch > maxSize {
			return nil, usagef("--batch is %d, but must be from 1 to %d", batch, maxSize)
		}
	}
	loader := &formats.Loader{
		Batches: f.batches, Transposed: f.transposed, Python: cmd.Flag("python").Value.String(),
		Open: a.readInput, Warn: a.warnOnce(), ForTorchExport: f.forTorchExport, Settings: a.settingsInForce(cmd),
		Operator: cmp.Or(f.operator, a.namedOperator()),
	}
	for _, text := range f.inputs {
		input, err := parseInput(text)
		if err != nil {
			return nil, err
		}
		loader.Inputs = append(loader.Inputs, input)
	}
	f.words = slices.Clone(args)
	for _, batch := range f.batches {
		f.words = append(f.words, "--batch", strconv.Itoa(batch))
	}
	for _, text := range f.inputs {
		f.words = append(f.words, "--input", text)
	}
	if f.transposed {
		f.words = append(f.words, "--transposed")
	}
	return loader, nil
}

func parseInput(text string) (input torch.Input, err error) {
	i := strings.LastIndex(text, "=")
	input.Name = text[:max(i, 0)]
	for size := range strings.SplitSeq(strings.NewReplacer("X", "x", "×", "x", ",", "x").Replace(text[i+1:]), "x") {
		n, err := strconv.Atoi(strings.TrimSpace(size))
		if err != nil || n < 1 || n > maxSize {
			return input, usagef("--input is %.60q, but must look like 1x3x224x224 or NAME=1x3x224x224", text)
		}
		input.Dims = append(input.Dims, n)
	}
	return input, nil
}
