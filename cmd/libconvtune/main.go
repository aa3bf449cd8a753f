// Libconvtune is the C library that convtune.h describes. Build it with make lib.
package main

// #include "bridge.h"
import "C"

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/convtune/convtune/onnx"
)

func main() {}

// unavailable marks an error as that of a file or a server. Any other is the caller's.
type unavailable struct{ error }

func (u unavailable) Unwrap() error { return u.error }

var errNull = errors.New("a pointer is null")

// guard does the work of an exported function, and turns its error or its panic into a status.
func guard(work func() error) (status C.convtune_status) {
	defer func() {
		if r := recover(); r != nil {
			status = fail(C.CONVTUNE_INTERNAL, fmt.Errorf("a fault in convtune: %v", r))
		}
	}()
	switch err := work(); {
	case err == nil:
		return C.CONVTUNE_OK
	case errors.As(err, new(unavailable)):
		return fail(C.CONVTUNE_UNAVAILABLE, err)
	case errors.Is(err, context.Canceled):
		return fail(C.CONVTUNE_CANCELLED, err)
	default:
		return fail(C.CONVTUNE_INVALID, err)
	}
}

// fail runs on the caller's thread, as all of a call from C does.
func fail(status C.convtune_status, err error) C.convtune_status {
	message := C.CString(err.Error())
	defer C.free(unsafe.Pointer(message))
	C.set_error(message, cause(err))
	return status
}

func cause(err error) C.convtune_cause {
	switch {
	case errors.Is(err, onnx.ErrMemory):
		return C.CONVTUNE_CAUSE_MEMORY
	case errors.Is(err, onnx.ErrUnsupported):
		return C.CONVTUNE_CAUSE_UNSUPPORTED
	case errors.Is(err, onnx.ErrInput):
		return C.CONVTUNE_CAUSE_INPUT
	}
	return C.CONVTUNE_CAUSE_OTHER
}

// handles holds what C refers to. Unlike a cgo.Handle, an unknown one is an error, and not a panic.
type handles[T any] struct{ byID sync.Map }

var lastID atomic.Uintptr

func (h *handles[T]) add(value *T) C.uintptr_t {
	id := C.uintptr_t(lastID.Add(1))
	h.byID.Store(id, value)
	return id
}

func (h *handles[T]) get(id C.uintptr_t) (*T, error) {
	if value, ok := h.byID.Load(id); ok {
		return value.(*T), nil
	}
	return nil, errors.New("a handle was never made, or has been freed")
}

// remove returns nil for an unknown handle.
func (h *handles[T]) remove(id C.uintptr_t) *T {
	value, _ := h.byID.LoadAndDelete(id)
	removed, _ := value.(*T)
	return removed
}

// elements returns the caller's array as a slice, or nil for a null pointer.
func elements[T any](data unsafe.Pointer, length int) []T {
	if data == nil {
		return nil
	}
	return unsafe.Slice((*T)(data), length)
}

// store writes a result that holds pointers. An assignment would show the garbage collector
// the ones that it replaces, which C may have left uninitialised or stale.
func store[T any](result, value *T) {
	size := int(unsafe.Sizeof(*value))
	copy(elements[byte](unsafe.Pointer(result), size), elements[byte](unsafe.Pointer(value), size))
}

func setName(field *[72]C.char, name string) error {
	if len(name) >= len(field) {
		return fmt.Errorf("the name %q has %d bytes, but at most %d fit; shorten it, or decide with an exported header", name, len(name), len(field)-1)
	}
	*field = [72]C.char{}
	copy(elements[byte](unsafe.Pointer(field), len(field)), name)
	return nil
}
