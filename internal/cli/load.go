package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/convtune/convtune/fuzzer"
	"github.com/convtune/convtune/internal/formats"
	"github.com/convtune/convtune/internal/plain"
	"github.com/convtune/convtune/internal/torch"
	"github.com/convtune/convtune/profile"
)

const (
	stdinName = "standard input"
	maxSize   = 1 << 24 // of --batch, and of each size in --input
)

// shapeFlags are shared by every command that takes SHAPES.
type shapeFlags struct {
	transposed bool
	batches    []int
	inputs     []string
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

// load returns a layer for each literal or row, and for each distinct layer of a network.
func (f *shapeFlags) load(a *app, cmd *cobra.Command, args []string) ([]profile.Layer, error) {
	byBatch, err := f.loadBatches(a, cmd, args)
	return slices.Concat(byBatch...), err
}

// loadBatches is load with one list for each batch size, or just one without --batch.
func (f *shapeFlags) loadBatches(a *app, cmd *cobra.Command, args []string) ([][]profile.Layer, error) {
	l, err := f.loader(a, cmd)
	if err != nil {
		return nil, err
	}
	batches := f.batches
	if len(batches) == 0 {
		batches = []int{0}
	}
	byBatch := make([][]profile.Layer, len(batches))
	for _, arg := range args {
		source, err := l.open(cmd.Context(), arg)
		if err != nil {
			return nil, err
		}
		for i, batch := range batches {
			layers, err := source(batch)
			if err != nil {
				return nil, err
			}
			byBatch[i] = append(byBatch[i], layers...)
		}
	}
	return byBatch, nil
}

// shapeLoader opens the arguments of one command.
type shapeLoader struct {
	*app
	options formats.Options
	inputs  []torch.Input
	python  string
}

func (f *shapeFlags) loader(a *app, cmd *cobra.Command) (*shapeLoader, error) {
	for _, batch := range f.batches {
		if batch < 1 || batch > maxSize {
			return nil, usagef("--batch is %d, but must be from 1 to %d", batch, maxSize)
		}
	}
	l := &shapeLoader{app: a, python: cmd.Flag("python").Value.String()}
	l.options = formats.Options{Transposed: f.transposed, Inputs: map[string][]int{}, Warn: a.warnOnce()}
	for _, text := range f.inputs {
		input, err := parseInput(text)
		if err != nil {
			return nil, err
		}
		l.inputs = append(l.inputs, input)
		l.options.Inputs[input.Name] = input.Dims
	}
	return l, nil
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

func (l *shapeLoader) open(ctx context.Context, arg string) (source formats.Source, err error) {
	if name, ok := strings.CutPrefix(arg, "net:"); ok {
		return embeddedNetwork(name)
	}
	if spec, ok := strings.CutPrefix(arg, "torch:"); ok {
		return l.torchModel(ctx, spec), nil
	}
	layer, literalErr := formats.Literal(arg, l.options.Transposed)
	if literalErr == nil {
		return formats.Rows(layer), nil
	}
	if _, err := os.Stat(arg); err != nil && looksLiteral(arg) {
		return nil, fmt.Errorf("%.80q: %w", arg, literalErr)
	} else if err != nil && slices.Contains(fuzzer.Networks(), arg) {
		return nil, fmt.Errorf("%w; the embedded network is net:%s", err, arg)
	}
	err = l.readInput(arg, func(name string, r io.Reader) (err error) {
		source, err = formats.ReadShapes(name, r, l.options)
		return err
	})
	return source, err
}

var (
	literalSign = regexp.MustCompile(`^\s*($|[\[(]|[0-9]+\s*($|[ x;])|(g|mb|ic|oc|[iokspd][dhw])[0-9]+_?(g|mb|ic|oc|[iokspd][dhw])[0-9])|[,=]`)
	fileSign    = regexp.MustCompile(`^[^"]*([/\\]|\.\pL\w*$)`)
)

// looksLiteral tells a mistyped shape from the name of a missing file.
func looksLiteral(arg string) bool { return literalSign.MatchString(arg) && !fileSign.MatchString(arg) }

func embeddedNetwork(name string) (formats.Source, error) {
	found, err := fuzzer.Network(name)
	layers := make([]profile.Layer, len(found))
	for i, layer := range found {
		layers[i] = profile.Layer{Shape: layer.Shape, Network: name, Count: layer.Count}
	}
	return formats.Network(layers), err
}

func (l *shapeLoader) torchModel(ctx context.Context, spec string) formats.Source {
	return func(batch int) ([]profile.Layer, error) {
		inputs := slices.Clone(l.inputs)
		for i := range inputs {
			if batch > 0 {
				inputs[i].Dims = append([]int{batch}, inputs[i].Dims[1:]...)
			}
		}
		layers, skipped, err := torch.Layers(ctx, l.python, spec, inputs)
		if err != nil {
			return nil, fmt.Errorf("torch:%s: %w", spec, err)
		}
		if skipped > 0 {
			l.options.Warn(fmt.Sprintf("torch:%s: layers skipped: %d 3-D", spec, skipped))
		}
		return formats.Distinct(layers), nil
	}
}

// readTable reads the timing table in a file, or on standard input for "-".
func (a *app) readTable(path string) (table formats.Table, err error) {
	err = a.readInput(path, func(name string, r io.Reader) (err error) {
		table, err = formats.ReadTable(name, r, a.warnOnce())
		return err
	})
	return table, err
}

// readInput calls read with the named file, or with standard input for "-".
func (a *app) readInput(path string, read func(name string, r io.Reader) error) error {
	if path == "-" {
		return read(stdinName, a.interruptibleStdin())
	}
	if a.output != "" && sameFile(path, a.output) {
		return usagef("-o %s would overwrite an input", a.output)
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

// warnOnce returns a function that prints each different warning one time.
func (a *app) warnOnce() func(string) {
	said := map[string]bool{}
	return func(text string) {
		if !said[text] {
			said[text] = true
			a.warnf("%s", text)
		}
	}
}

// readText reads a small text file: a configuration or a token.
func readText(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	limited := &io.LimitedReader{R: f, N: 1<<20 + 1}
	text, err := plain.ReadAll(limited)
	if limited.N == 0 {
		return nil, errors.New("the file is larger than 1 MiB")
	}
	return text, err
}
