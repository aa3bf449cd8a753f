package formats

import (
	"context"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/convtune/convtune/fuzzer"
	"github.com/convtune/convtune/internal/worker/torch"
	"github.com/convtune/convtune/profile"
)

// An Opener calls read with a file's content, and its name for messages.
type Opener func(path string, read func(name string, r io.Reader) error) error

// Loader turns a command's SHAPES into layers. Each is a literal, a file,
// net:NAME or torch:MODULE:FUNCTION.
type Loader struct {
	Batches        []int             // replace the shapes' own batch sizes, if set
	Inputs         []torch.Input     // of an ONNX or PyTorch model
	Transposed     bool              // benchdnn descriptors are deconvolutions
	Python         string            // runs PyTorch models; empty for the default
	ForTorchExport bool              // warn of the layers of a PyTorch model that it would leave alone
	Settings       Settings          // as in [Options]
	Operator       *profile.Operator // likewise
	Open           Opener
	Warn           func(string)
}

// Rows returns the layers at each batch size, or at their own if Batches is empty.
// There is one for each literal or row, and for each distinct layer of a network.
func (l Loader) Rows(ctx context.Context, args []string) ([][]profile.Layer, error) {
	batches := l.Batches
	if len(batches) == 0 {
		batches = []int{0}
	}
	byBatch := make([][]profile.Layer, len(batches))
	for _, arg := range args {
		source, err := l.source(ctx, arg)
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

// Load is [Loader.Rows] with the rows of one shape and network merged.
func (l Loader) Load(ctx context.Context, args []string) ([][]profile.Layer, error) {
	byBatch, err := l.Rows(ctx, args)
	for i, rows := range byBatch {
		byBatch[i] = mergeLayers(rows, true)
	}
	return byBatch, err
}

func (l Loader) source(ctx context.Context, arg string) (Source, error) {
	if l.Operator != nil {
		return l.fieldSource(arg)
	}
	if name, ok := strings.CutPrefix(arg, "net:"); ok {
		return embeddedSource(name)
	}
	if spec, ok := strings.CutPrefix(arg, "torch:"); ok {
		return l.torchSource(ctx, spec), nil
	}
	layer, literalErr := parseLiteral(arg, l.Transposed)
	if literalErr == nil {
		return rowSource([]profile.Layer{layer}), nil
	}
	if _, err := os.Stat(arg); err != nil && looksLiteral(arg) {
		return nil, fmt.Errorf("%.80q: %w", arg, literalErr)
	} else if err != nil && slices.Contains(fuzzer.Networks(), arg) {
		return nil, fmt.Errorf("%w; the embedded network is net:%s", err, arg)
	}
	return l.fileSource(arg)
}

// fieldSource is for an operator other than convolution, which has only literals and files of them.
func (l Loader) fieldSource(arg string) (Source, error) {
	if l.Batches != nil || l.Inputs != nil || l.Transposed || strings.HasPrefix(arg, "net:") || strings.HasPrefix(arg, "torch:") {
		return nil, fmt.Errorf("networks, --batch, --input and --transposed are for convolutions; give %s its shapes as NAME=VALUE,... or in a file", l.Operator.Name)
	}
	_, missing := os.Stat(arg)
	if _, malformed := profile.ParseFields(arg); missing == nil || malformed != nil && !looksLiteral(arg) { // a name may have a slash
		return l.fileSource(arg)
	}
	layer, err := parseFields(l.Operator)(arg)
	if err != nil {
		return nil, fmt.Errorf("%.80q: %w", arg, err)
	}
	return rowSource([]profile.Layer{layer}), nil
}

var (
	literalPattern = regexp.MustCompile(`^\s*($|[\[(]|[0-9]+\s*($|[ x;])|(g|mb|ic|oc|[iokspd][dhw])[0-9]+_?(g|mb|ic|oc|[iokspd][dhw])[0-9])|[,=]`)
	pathPattern    = regexp.MustCompile(`^[^"]*([/\\]|\.\pL\w*$)`)
)

// looksLiteral tells a mistyped shape from the name of a missing file.
func looksLiteral(arg string) bool {
	return literalPattern.MatchString(arg) && !pathPattern.MatchString(arg)
}

func (l Loader) fileSource(path string) (source Source, err error) {
	options := Options{Transposed: l.Transposed, Inputs: map[string][]int{}, Settings: l.Settings, Operator: l.Operator, Warn: l.Warn}
	for _, input := range l.Inputs {
		options.Inputs[input.Name] = input.Dims
	}
	err = l.Open(path, func(name string, r io.Reader) (err error) {
		source, err = ReadShapes(name, r, options)
		return err
	})
	return source, err
}

func embeddedSource(name string) (Source, error) {
	found, err := fuzzer.Network(name)
	layers := make([]profile.Layer, len(found))
	for i, layer := range found {
		layers[i] = profile.Layer{Shape: layer.Shape, Network: name, Count: layer.Count}
	}
	return networkSource(layers), err
}

func (l Loader) torchSource(ctx context.Context, spec string) Source {
	return func(batch int) ([]profile.Layer, error) {
		inputs := slices.Clone(l.Inputs)
		for i := range inputs {
			if batch > 0 {
				inputs[i].Dims = append([]int{batch}, inputs[i].Dims[1:]...)
			}
		}
		listing, err := torch.List(ctx, l.Python, spec, inputs)
		if err != nil {
			return nil, fmt.Errorf("torch:%s: %w", spec, err)
		}
		from := origin{"torch:" + spec, l.Warn}
		if listing.Volumetric > 0 {
			from.warnf("layers skipped: %d 3-D", listing.Volumetric)
		}
		if l.ForTorchExport {
			for _, layer := range Distinct(listing.Unpatchable) {
				from.warnf("the export cannot patch %v in %.200q: it is not a plain layer with stored weights", layer.Shape, layer.Names)
			}
		}
		for _, text := range listing.Warnings {
			from.warnf("%s", text)
		}
		return Distinct(listing.Layers), modelTally(l.Settings, listing.DTypes).report(from, 1)
	}
}
