package main

// #include "bridge.h"
import "C"

import (
	"fmt"
	"runtime"
	"sync"
	"unsafe"

	"github.com/x448/float16"

	"github.com/convtune/convtune/internal/cpu/vector"
	"github.com/convtune/convtune/internal/infer/graph"
	"github.com/convtune/convtune/onnx"
)

// dtype converts between C's elements and those of an [onnx.Tensor]. It copies them only if their widths differ.
type dtype struct {
	name  string
	wide  C.int32_t // stands for it, unless the options ask for the file's dtypes
	read  func(t *onnx.Tensor, data unsafe.Pointer, length int)
	write func(t *onnx.Tensor) unsafe.Pointer
}

var dtypes = [...]dtype{
	C.CONVTUNE_FLOAT32: shared("float32", C.CONVTUNE_FLOAT32, floatsOf),
	C.CONVTUNE_INT64:   shared("int64", C.CONVTUNE_INT64, integersOf),
	C.CONVTUNE_BOOL:    shared("bool", C.CONVTUNE_BOOL, func(t *onnx.Tensor) *[]bool { return &t.Bool }),
	C.CONVTUNE_UINT8:   shared("uint8", C.CONVTUNE_UINT8, func(t *onnx.Tensor) *[]uint8 { return &t.Uint8 }),
	C.CONVTUNE_FLOAT16: converted("float16", C.CONVTUNE_FLOAT32, floatsOf, float16.Float16.Float32, float16.Fromfloat32),
	C.CONVTUNE_FLOAT64: converted("float64", C.CONVTUNE_FLOAT32, floatsOf, cast[float64, float32], cast[float32, float64]),
	C.CONVTUNE_INT8:    integer[int8]("int8"),
	C.CONVTUNE_INT16:   integer[int16]("int16"),
	C.CONVTUNE_INT32:   integer[int32]("int32"),
	C.CONVTUNE_UINT16:  integer[uint16]("uint16"),
	C.CONVTUNE_UINT32:  integer[uint32]("uint32"),
	C.CONVTUNE_UINT64:  integer[uint64]("uint64"),
}

type number interface {
	int8 | int16 | int32 | int64 | uint16 | uint32 | uint64 | float32 | float64
}

func cast[From, To number](x From) To { return To(x) }

func floatsOf(t *onnx.Tensor) *[]float32 { return &t.Float32 }
func integersOf(t *onnx.Tensor) *[]int64 { return &t.Int64 }

func integer[T number](name string) dtype {
	return converted(name, C.CONVTUNE_INT64, integersOf, cast[T, int64], cast[int64, T])
}

func shared[T any](name string, wide C.int32_t, field func(*onnx.Tensor) *[]T) dtype {
	return dtype{
		name, wide,
		func(t *onnx.Tensor, data unsafe.Pointer, length int) { *field(t) = elements[T](data, length) },
		func(t *onnx.Tensor) unsafe.Pointer { return lend(*field(t)) },
	}
}

func converted[InC, InGo any](name string, wide C.int32_t, field func(*onnx.Tensor) *[]InGo, toGo func(InC) InGo, toC func(InGo) InC) dtype {
	return dtype{
		name, wide,
		func(t *onnx.Tensor, data unsafe.Pointer, length int) {
			*field(t) = convert(elements[InC](data, length), toGo)
		},
		func(t *onnx.Tensor) unsafe.Pointer { return lend(convert(*field(t), toC)) },
	}
}

func convert[From, To any](values []From, f func(From) To) []To {
	results := make([]To, len(values))
	for i, x := range values {
		results[i] = f(x)
	}
	return results
}

// lent has a *runtime.Pinner for the address of each output that C holds.
var lent sync.Map

// lend lets C keep the elements until it frees them, which saves a copy.
func lend[T any](values []T) unsafe.Pointer {
	if len(values) == 0 {
		values = make([]T, 1) // each output needs an address of its own
	}
	data, pinner := unsafe.Pointer(&values[0]), new(runtime.Pinner)
	pinner.Pin(data)
	lent.Store(data, pinner)
	return data
}

//export go_elements_free
func go_elements_free(data unsafe.Pointer) {
	if pinner, ok := lent.LoadAndDelete(data); ok {
		pinner.(*runtime.Pinner).Unpin()
	}
}

func newTensor(name *C.char, dtype C.int32_t, shape []int) C.convtune_tensor {
	t := C.convtune_tensor{name: name, dtype: dtype, rank: C.int32_t(min(len(shape), C.CONVTUNE_MAX_RANK))}
	for axis := range t.rank {
		t.shape[axis] = C.int64_t(shape[axis])
	}
	return t
}

func fromC(c *C.convtune_tensor) (t onnx.Tensor, err error) {
	if c.rank < 0 || c.rank > C.CONVTUNE_MAX_RANK {
		return t, fmt.Errorf("its rank is %d, but must be from 0 to %d", c.rank, C.CONVTUNE_MAX_RANK)
	}
	t.Shape = convert(c.shape[:c.rank], func(size C.int64_t) int { return int(size) })
	switch size := vector.Size(t.Shape); {
	case !graph.ValidDims(t.Shape):
		err = fmt.Errorf("its shape %v is impossible", t.Shape)
	case c.data == nil && size > 0:
		err = errNull
	case c.dtype < 0 || int(c.dtype) >= len(dtypes):
		err = fmt.Errorf("there is no dtype %d", c.dtype)
	default:
		dtypes[c.dtype].read(&t, c.data, size)
	}
	return t, err
}

// toC gives an output its declared dtype. If the file states none, the elements decide.
func toC(declared *C.convtune_tensor, t onnx.Tensor) C.convtune_tensor {
	c := newTensor(declared.name, C.CONVTUNE_FLOAT32, t.Shape)
	switch {
	case t.Int64 != nil:
		c.dtype = C.CONVTUNE_INT64
	case t.Bool != nil:
		c.dtype = C.CONVTUNE_BOOL
	case t.Uint8 != nil:
		c.dtype = C.CONVTUNE_UINT8
	case t.Float32 == nil:
		c.dtype = declared.dtype
	}
	if dtypes[declared.dtype].wide == c.dtype {
		c.dtype = declared.dtype
	}
	c.data = dtypes[c.dtype].write(&t)
	return c
}
