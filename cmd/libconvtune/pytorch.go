package main

// #include "bridge.h"
import "C"

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strconv"
	"sync/atomic"
	"unsafe"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/cpu/parallel"
	"github.com/convtune/convtune/internal/cpu/vector"
	"github.com/convtune/convtune/internal/decide/resolve"
	"github.com/convtune/convtune/internal/infer/graph"
	infer "github.com/convtune/convtune/internal/infer/network"
	"github.com/convtune/convtune/internal/infer/program"
	"github.com/convtune/convtune/model"
)

const opset = 23 // of the operators that python/convtune/_aten.py writes

var (
	parts      handles[infer.Network]
	workspaces parallel.Pool[program.Workspace] // shared, so that each part finds the last one's memory in the cache
)

//export go_part_new
func go_part_new(description *C.const_char, constants *C.const_tensor, options *C.const_options, result *C.convtune_part) C.convtune_status {
	return guard(func() error {
		var part struct {
			Graph     graph.Graph
			Constants []string
			Answers   map[conv.Shape]string
		}
		errPart := json.Unmarshal([]byte(C.GoString(description)), &part)
		tensors, errTensors := tensorsOf(constants, len(part.Constants))
		list, errOptions := toOptions(options)
		settings, err := resolve.Apply(list)
		if err := cmp.Or(errPart, errTensors, errOptions, err); err != nil {
			return err
		}
		part.Graph.Constants = map[string]*graph.Tensor{}
		for i, t := range tensors {
			stored := &graph.Tensor{Array: vector.ArrayOf(slices.Clone(t.Float32), t.Shape...), DType: graph.Float32}
			if unsafe.Slice(constants, i+1)[i].dtype == C.CONVTUNE_INT64 {
				stored = &graph.Tensor{Array: vector.ArrayOf(slices.Clone(t.Int64), t.Shape...), DType: graph.Int64}
			}
			part.Graph.Constants[part.Constants[i]] = stored
		}
		if rank := settings.Rank; rank != nil {
			// A profile of PyTorch's backends alone has no answer for a linear layer, which is compiled in any case.
			settings.Rank = func(s conv.Shape, o resolve.ConvOptions) ([]model.Choice, error) {
				ranking, err := rank(s, o)
				if backend, ok := part.Answers[s]; ok {
					ranking = slices.Concat([]model.Choice{{Backend: backend}}, ranking)
				}
				return slices.Concat(ranking, resolve.EmbeddedModel(conv.NHWC).Predict(s).Ranking), err
			}
		}
		settings.MaxMemory = math.MaxInt64 / 2 // PyTorch has no limit
		n, err := infer.New(&graph.Model{Graph: &part.Graph, Opset: opset}, nil, "", settings)
		if err == nil {
			result.id = parts.add(n)
		}
		return err
	})
}

//export go_part_run
func go_part_run(handle C.convtune_part, inputs, outputs *C.const_tensor, layers *C.convtune_layer, hasTeam C.int) C.convtune_status {
	run := func() error { return runPart(handle, inputs, outputs, layers) }
	if hasTeam != 0 {
		return guard(func() error { return parallel.Lead(run) })
	}
	return guard(run)
}

//export go_part_help
func go_part_help(done unsafe.Pointer) { parallel.Help((*atomic.Bool)(done)) }

func runPart(handle C.convtune_part, inputs, outputs *C.convtune_tensor, layers *C.convtune_layer) error {
	n, err := parts.get(handle.id)
	if err != nil {
		return err
	}
	in, errIn := tensorsOf(inputs, len(n.Inputs))
	wanted, errOut := tensorsOf(outputs, len(n.Outputs))
	if err := cmp.Or(errIn, errOut); err != nil {
		return err
	}
	var trace *infer.Trace
	if layers != nil {
		trace = new(infer.Trace)
	}
	out, w := slices.Clone(wanted), workspaces.Get()
	defer workspaces.Put(w)
	if err := n.RunIn(context.Background(), w, out, in, trace); err != nil {
		return err
	}
	for i, t := range out {
		if !slices.Equal(t.Shape, wanted[i].Shape) {
			return fmt.Errorf("an output has the shape %v, where PyTorch has %v", t.Shape, wanted[i].Shape)
		}
		copy(wanted[i].Float32, t.Float32)
	}
	if layers == nil {
		return nil
	}
	return describeLayers(layers, trace)
}

func tensorsOf(tensors *C.convtune_tensor, count int) (all []infer.Tensor, err error) {
	for i := range count {
		t, err := fromC(&unsafe.Slice(tensors, count)[i])
		if err != nil {
			return nil, err
		}
		all = append(all, infer.Tensor(t))
	}
	return all, nil
}

func describeLayers(layers *C.convtune_layer, trace *infer.Trace) (err error) {
	for _, step := range trace.Steps {
		if i, notLayer := strconv.Atoi(step.Name); notLayer == nil && step.Backend != "" {
			layer := &unsafe.Slice(layers, i+1)[i]
			setShape(&layer.shape, step.Shape)
			err = cmp.Or(err, setName(&layer.backend, step.Backend))
		}
	}
	return err
}

//export go_part_free
func go_part_free(handle C.convtune_part) {
	if parts.remove(handle.id) != nil {
		releaseMemory()
	}
}
