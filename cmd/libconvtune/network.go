package main

// #include "bridge.h"
import "C"

import (
	"cmp"
	"fmt"
	"slices"
	"unsafe"

	"github.com/convtune/convtune"
	"github.com/convtune/convtune/internal/cpu/vector"
	"github.com/convtune/convtune/internal/infer/graph"
	"github.com/convtune/convtune/onnx"
)

// network is a model, and the descriptions of its tensors in C's memory.
type network struct {
	*onnx.Model
	all, inputs, outputs []C.convtune_tensor
}

var networks handles[network]

var dtypes = map[string]C.int32_t{"int64": C.CONVTUNE_INT64, "int32": C.CONVTUNE_INT64, "bool": C.CONVTUNE_BOOL}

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
		infos := slices.Concat(m.Inputs(), m.Outputs())
		all := elements[C.convtune_tensor](C.calloc(C.size_t(len(infos)+1), C.sizeof_convtune_tensor), len(infos))
		for i, info := range infos {
			all[i] = newTensor(C.CString(info.Name), dtypes[info.DType], info.Shape)
		}
		result.id = networks.add(&network{m, all, all[:len(m.Inputs())], all[len(m.Inputs()):]})
		return nil
	})
}

func newTensor(name *C.char, dtype C.int32_t, shape []int) C.convtune_tensor {
	t := C.convtune_tensor{name: name, dtype: dtype, rank: C.int32_t(min(len(shape), C.CONVTUNE_MAX_RANK))}
	for axis := range t.rank {
		t.shape[axis] = C.int64_t(shape[axis])
	}
	return t
}

//export convtune_network_load
func convtune_network_load(path *C.const_char, options *C.const_options, result *C.convtune_network) C.convtune_status {
	return addNetwork(result, unsafe.Pointer(path), options, func(o ...convtune.Option) (*onnx.Model, error) {
		return onnx.Load(C.GoString(path), o...)
	})
}

//export convtune_network_parse
func convtune_network_parse(file *C.const_void, size C.size_t, options *C.const_options, result *C.convtune_network) C.convtune_status {
	return addNetwork(result, unsafe.Pointer(file), options, func(o ...convtune.Option) (*onnx.Model, error) {
		return onnx.Parse(elements[byte](unsafe.Pointer(file), int(size)), o...)
	})
}

//export convtune_network_describe
func convtune_network_describe(handle C.convtune_network, info *C.convtune_network_info) C.convtune_status {
	return guard(func() error {
		n, err := networks.get(handle.id)
		if err != nil || info == nil {
			return cmp.Or(err, errNull)
		}
		*info = C.convtune_network_info{
			inputs: unsafe.SliceData(n.inputs), input_count: C.size_t(len(n.inputs)),
			outputs: unsafe.SliceData(n.outputs), output_count: C.size_t(len(n.outputs)),
		}
		return nil
	})
}

//export convtune_network_run
func convtune_network_run(handle C.convtune_network, inputs *C.const_tensor, inputCount C.size_t, outputs *C.convtune_tensor, outputCount C.size_t) C.convtune_status {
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
			if byName[name], err = fromC(in); err != nil {
				return fmt.Errorf("input %s: %w", graph.Quote(name), err)
			}
		}
		results, err := n.Run(byName)
		if err != nil {
			return err
		}
		for i, out := range n.outputs {
			unsafe.Slice(outputs, outputCount)[i] = toC(out.name, results[C.GoString(out.name)])
		}
		return nil
	})
}

// fromC shares the caller's elements.
func fromC(c C.convtune_tensor) (t onnx.Tensor, err error) {
	if c.rank < 0 || c.rank > C.CONVTUNE_MAX_RANK {
		return t, fmt.Errorf("its rank is %d, but must be from 0 to %d", c.rank, C.CONVTUNE_MAX_RANK)
	}
	for _, size := range c.shape[:c.rank] {
		t.Shape = append(t.Shape, int(size))
	}
	switch size := vector.Size(t.Shape); {
	case !graph.ValidDims(t.Shape):
		err = fmt.Errorf("its shape %v is impossible", t.Shape)
	case c.data == nil && size > 0:
		err = errNull
	case c.dtype == C.CONVTUNE_FLOAT32:
		t.Float32 = elements[float32](c.data, size)
	case c.dtype == C.CONVTUNE_INT64:
		t.Int64 = elements[int64](c.data, size)
	case c.dtype == C.CONVTUNE_BOOL:
		t.Bool = elements[bool](c.data, size)
	default:
		err = fmt.Errorf("there is no dtype %d", c.dtype)
	}
	return t, err
}

// toC copies the elements, since C may not keep Go's memory.
func toC(name *C.char, t onnx.Tensor) C.convtune_tensor {
	c := newTensor(name, C.CONVTUNE_FLOAT32, t.Shape)
	switch {
	case t.Int64 != nil:
		c.dtype, c.data = C.CONVTUNE_INT64, copyToC(t.Int64)
	case t.Bool != nil:
		c.dtype, c.data = C.CONVTUNE_BOOL, copyToC(t.Bool)
	default:
		c.data = copyToC(t.Float32)
	}
	return c
}

func copyToC[T any](values []T) unsafe.Pointer {
	return C.CBytes(elements[byte](unsafe.Pointer(unsafe.SliceData(values)), len(values)*int(unsafe.Sizeof(values[0]))))
}

//export convtune_network_free
func convtune_network_free(handle C.convtune_network) {
	if n := networks.remove(handle.id); n != nil {
		for _, t := range n.all {
			C.free(unsafe.Pointer(t.name))
		}
		C.free(unsafe.Pointer(unsafe.SliceData(n.all)))
	}
}
