package torch

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"strings"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/profile"
)

// Input is the size of one tensor that a model takes. It is passed by keyword
// if the model's forward method has a parameter of that name, else by position.
type Input struct {
	Name string `json:"name"`
	Dims []int  `json:"dims"`
}

// Listing is the convolutions that a model runs.
type Listing struct {
	Layers      []profile.Layer // one for each call, in order
	Unpatchable []profile.Layer // those of them that the torch export leaves to PyTorch
	DTypes      map[string]int  // how many of them compute in each dtype, such as float16 or int8
	Volumetric  int             // 3-D ones, which Layers leaves out
	Warnings    []string        // of what may hide other layers
}

// List builds the model that spec names as MODULE:FUNCTION, and runs it once.
// python is as for [WorkerCommand].
func List(ctx context.Context, python, spec string, inputs []Input) (listing Listing, err error) {
	module, function, _ := strings.Cut(spec, ":")
	if module == "" || function == "" {
		return Listing{}, errors.New("a PyTorch model is named as torch:MODULE:FUNCTION, such as torch:torchvision.models:resnet50")
	}
	if len(inputs) == 0 {
		return Listing{}, errors.New("a PyTorch model needs the size of its input, such as --input 1x3x224x224")
	}
	found, err := runLister(ctx, python, map[string]any{"module": module, "function": function, "inputs": inputs})
	if err != nil {
		return Listing{}, err
	}
	listing = Listing{DTypes: map[string]int{}, Volumetric: found.Skipped, Warnings: found.Warnings}
	for _, l := range found.Layers {
		s, err := conv.FromColumns(l.Shape)
		if err != nil {
			return Listing{}, fmt.Errorf("layer %q: %w", l.Name, err)
		}
		layer := profile.Layer{Shape: s, Network: function, Count: 1}
		listing.DTypes[l.DType]++
		if l.Name != "" {
			layer.Names = []string{l.Name}
		}
		if listing.Layers = append(listing.Layers, layer); !l.Patchable {
			listing.Unpatchable = append(listing.Unpatchable, layer)
		}
	}
	if len(listing.Layers) == 0 {
		return Listing{}, errors.New(cmp.Or(strings.Join(found.Warnings, "\n"), "the model ran no 1-D or 2-D convolution"))
	}
	return listing, nil
}

// listerReply is that of python/_lister.py.
type listerReply struct {
	Error  string
	Layers []struct {
		Name      string
		Shape     map[string]int
		Patchable bool
		DType     string
	}
	Skipped  int
	Warnings []string
}

func runLister(ctx context.Context, python string, request any) (found listerReply, err error) {
	line, err := json.Marshal(request)
	if err != nil {
		return found, err
	}
	args := command(python, "lister")
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	var log strings.Builder
	cmd.Stdin, cmd.Stderr = bytes.NewReader(line), &log
	out, err := cmd.Output()
	switch {
	case ctx.Err() != nil:
		return found, ctx.Err()
	case cmd.ProcessState == nil:
		return found, fmt.Errorf("%w; install Python and PyTorch, or name a Python that has it with --python", err)
	case json.Unmarshal(out, &found) != nil:
		text := strings.TrimSpace(log.String())
		return found, fmt.Errorf("%s ended without listing the layers (%s): %s", args[0], cmd.ProcessState, text[strings.LastIndex(text, "\n")+1:])
	case found.Error != "":
		return found, errors.New(found.Error)
	}
	return found, nil
}
