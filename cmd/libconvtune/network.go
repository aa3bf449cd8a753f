package main

// #include "bridge.h"
import "C"

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"runtime"
	"runtime/debug"
	"slices"
	"unsafe"

	"github.com/convtune/convtune"
	"github.com/convtune/convtune/internal/infer/graph"
	infer "github.com/convtune/convtune/internal/infer/network"
	"github.com/convtune/convtune/onnx"
)

// network is a model, and its description in C's terms.
type network struct {
	*onnx.Model
	inputs, outputs []C.convtune_tensor
	metadata        []C.convtune_property
	pinner          runtime.Pinner // of those, and of their strings
}

var networks handles[network]

func addNetwork(result *C.convtune_network, source unsafe.Pointer, options *C.convtune_options, read func(...convtune.Option) (*onnx.Model, error)) C.convtune_status {
	return guard(func() error {
		list, err := toOptions(options)
		if err != nil || source == nil || result == nil {
			return cmp.Or(err, errNull)
		}
		m, err := read(list...)
		if err != nil {
			return unavailable{err}
		}
		n, fileDTypes, metadata := &network{Model: m}, options != nil && options.file_dtypes != 0, m.Metadata()
		n.inputs, n.outputs = n.describe(m.Inputs(), fileDTypes), n.describe(m.Outputs(), fileDTypes)
		for _, key := range slices.Sorted(maps.Keys(metadata)) {
			n.metadata = append(n.metadata, C.convtune_property{key: n.text(key), value: n.text(metadata[key])})
		}
		n.pinner.Pin(unsafe.SliceData(n.metadata))
		result.id = networks.add(n)
		return nil
	})
}

func (n *network) describe(infos []onnx.Info, fileDTypes bool) (tensors []C.convtune_tensor) {
	for _, info := range infos {
		number := C.int32_t(max(slices.IndexFunc(dtypes[:], func(d dtype) bool { return d.name == info.DType }), C.CONVTUNE_FLOAT32))
		if !fileDTypes {
			number = dtypes[number].wide
		}
		tensors = append(tensors, newTensor(n.text(info.Name), number, info.Shape))
	}
	n.pinner.Pin(unsafe.SliceData(tensors))
	return tensors
}

// text returns a C string that holds until the network is freed.
func (n *network) text(s string) *C.char {
	bytes := append([]byte(s), 0)
	n.pinner.Pin(&bytes[0])
	return (*C.char)(unsafe.Pointer(&bytes[0]))
}

//export go_network_load
func go_network_load(path *C.const_char, options *C.const_options, result *C.convtune_network) C.convtune_status {
	return addNetwork(result, unsafe.Pointer(path), options, func(o ...convtune.Option) (*onnx.Model, error) {
		return onnx.Load(C.GoString(path), o...)
	})
}

//export go_network_parse
func go_network_parse(file *C.const_void, size C.size_t, options *C.const_options, result *C.convtune_network) C.convtune_status {
	return addNetwork(result, unsafe.Pointer(file), options, func(o ...convtune.Option) (*onnx.Model, error) {
		return onnx.Parse(elements[byte](unsafe.Pointer(file), int(size)), o...)
	})
}

//export go_network_describe
func go_network_describe(handle C.convtune_network, info *C.convtune_network_info) C.convtune_status {
	return guard(func() error {
		n, err := networks.get(handle.id)
		if err != nil || info == nil {
			return cmp.Or(err, errNull)
		}
		store(info, &C.convtune_network_info{
			inputs: unsafe.SliceData(n.inputs), input_count: C.size_t(len(n.inputs)),
			outputs: unsafe.SliceData(n.outputs), output_count: C.size_t(len(n.outputs)),
		})
		return nil
	})
}

//export go_network_metadata
func go_network_metadata(handle C.convtune_network, properties **C.const_property, count *C.size_t) C.convtune_status {
	return guard(func() error {
		n, err := networks.get(handle.id)
		if err != nil || properties == nil || count == nil {
			return cmp.Or(err, errNull)
		}
		store(properties, new(unsafe.SliceData(n.metadata)))
		*count = C.size_t(len(n.metadata))
		return nil
	})
}

//export go_network_run_until
func go_network_run_until(handle C.convtune_network, inputs *C.const_tensor, inputCount C.size_t, outputs *C.convtune_tensor, outputCount C.size_t, stop C.convtune_stop, argument C.uintptr_t) C.convtune_status {
	return guard(func() error {
		n, err := networks.get(handle.id)
		if err != nil || inputs == nil && inputCount > 0 || outputs == nil {
			return cmp.Or(err, errNull)
		}
		if outputCount != C.size_t(len(n.outputs)) {
			return fmt.Errorf("there is room for %d outputs, but the network has %d", outputCount, len(n.outputs))
		}
		byName := map[string]onnx.Tensor{}
		for _, in := range unsafe.Slice(inputs, inputCount) {
			if in.name == nil && len(n.inputs) == 1 {
				in.name = n.inputs[0].name
			}
			name := C.GoString(in.name)
			if byName[name], err = fromC(&in); err != nil {
				return infer.WrongInput(fmt.Errorf("input %s: %w", graph.Quote(name), err))
			}
		}
		results, err := n.RunContext(untilStopped(stop, argument), byName)
		if errors.Is(err, onnx.ErrUnsupported) {
			return unavailable{err}
		} else if err != nil {
			return err
		}
		for i, out := range n.outputs {
			result := toC(&out, results[C.GoString(out.name)])
			store(&unsafe.Slice(outputs, outputCount)[i], &result)
		}
		return nil
	})
}

//export go_network_free
func go_network_free(handle C.convtune_network) {
	if n := networks.remove(handle.id); n != nil {
		n.pinner.Unpin()
		// A host that makes no more calls would not see another collection for minutes. Pools take two to empty.
		runtime.GC()
		debug.FreeOSMemory()
	}
}
