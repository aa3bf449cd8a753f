package main

// #include "bridge.h"
import "C"

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"sync/atomic"
	"unsafe"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/cpu/parallel"
	"github.com/convtune/convtune/internal/decide/resolve"
	infer "github.com/convtune/convtune/internal/infer/network"
	"github.com/convtune/convtune/model"
)

var parts handles[infer.Network]

//export go_part_parse
func go_part_parse(file *C.const_void, size C.size_t, options *C.const_options, shapes *C.const_shape, backends **C.char, count C.int, result *C.convtune_part) C.convtune_status {
	return guard(func() error {
		list, errOptions := toOptions(options)
		settings, err := resolve.Apply(list)
		answers := map[conv.Shape][]model.Choice{}
		for i, backend := range unsafe.Slice(backends, count) {
			s, errShape := toShape(&unsafe.Slice(shapes, count)[i])
			answers[s], err = []model.Choice{{Backend: C.GoString(backend)}}, cmp.Or(err, errShape)
		}
		if err := cmp.Or(errOptions, err); err != nil {
			return err
		}
		if rank := settings.Rank; rank != nil {
			// A profile of PyTorch's backends alone has no answer for a linear layer, which is compiled in any case.
			settings.Rank = func(s conv.Shape, o resolve.ConvOptions) ([]model.Choice, error) {
				ranking, err := rank(s, o)
				return slices.Concat(answers[s], ranking, resolve.EmbeddedModel(conv.NHWC).Predict(s).Ranking), err
			}
		}
		settings.MaxMemory = math.MaxInt64 / 2 // PyTorch has no limit
		n, err := infer.Read(io.NewSectionReader(bytes.NewReader(elements[byte](unsafe.Pointer(file), int(size))), 0, int64(size)), "", settings)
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
	out := slices.Clone(wanted)
	if err := n.Run(context.Background(), out, in, trace); err != nil {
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
