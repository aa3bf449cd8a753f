package torch

import (
	"bytes"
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

// Layers builds the model that spec names as MODULE:FUNCTION, runs it once, and
// returns a layer for each convolution in the order of the calls. It also counts
// the 3-D ones, which it skips. python is as for [WorkerCommand].
func Layers(ctx context.Context, python, spec string, inputs []Input) (layers []profile.Layer, skipped int, err error) {
	module, function, _ := strings.Cut(spec, ":")
	if module == "" || function == "" {
		return nil, 0, errors.New("a PyTorch model is named as torch:MODULE:FUNCTION, such as torch:torchvision.models:resnet50")
	}
	if len(inputs) == 0 {
		return nil, 0, errors.New("a PyTorch model needs the size of its input, such as --input 1x3x224x224")
	}
	found, err := runLister(ctx, python, map[string]any{"module": module, "function": function, "inputs": inputs})
	if err != nil {
		return nil, 0, err
	}
	for _, l := range found.Layers {
		s, err := conv.FromColumns(l.Shape)
		if err != nil {
			return nil, 0, fmt.Errorf("layer %q: %w", l.Name, err)
		}
		layer := profile.Layer{Shape: s, Network: function, Count: 1}
		if l.Name != "" {
			layer.Names = []string{l.Name}
		}
		layers = append(layers, layer)
	}
	if len(layers) == 0 {
		return nil, 0, errors.New("the model ran no 1-D or 2-D convolution")
	}
	return layers, found.Skipped, nil
}

// listing is the reply of python/layers.py.
type listing struct {
	Error  string
	Layers []struct {
		Name  string
		Shape map[string]int
	}
	Skipped int
}

func runLister(ctx context.Context, python string, request any) (found listing, err error) {
	line, err := json.Marshal(request)
	if err != nil {
		return found, err
	}
	args := command(python, "shape", "arguments", "layers")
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
