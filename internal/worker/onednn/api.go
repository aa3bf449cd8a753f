package onednn

import (
	"fmt"
	"structs"

	"github.com/ebitengine/purego"
)

// handle is one of the C API's opaque pointers.
type handle = uintptr

// dims is dnnl_dims_t.
type dims [12]int64

// Constants of dnnl_types.h and dnnl_common_types.h, fixed within version 3.
const (
	engineCPU           = 1
	streamInOrder       = 1
	typeF16             = 1
	typeBF16            = 2
	typeF32             = 3
	typeS32             = 4
	typeS8              = 5
	typeU8              = 6
	forwardTraining     = 64
	forwardInference    = 96
	convolutionDirect   = 1
	deconvolutionDirect = 10
	scratchpadModeUser  = 1
	runtimeOpenMP       = 2
	runtimeTBB          = 4

	tagAny  = 1
	tagA    = 2
	tagNCHW = 5
	tagNHWC = 22

	queryImplementation = 8
	querySrc            = 129
	queryDiffSrc        = 130
	queryWeights        = 131
	queryDiffWeights    = 132
	queryDst            = 133
	queryDiffDst        = 134
	queryScratchpad     = 136

	argSrc         = 1
	argDst         = 17
	argWeights     = 33
	argBias        = 41
	argScratchpad  = 80
	argDiffSrc     = 129
	argDiffDst     = 145
	argDiffWeights = 161

	memoryNone     = uintptr(0)
	memoryAllocate = ^uintptr(0) // by oneDNN, which aligns it for its own kernels
)

// status is dnnl_status_t.
type status int32

const (
	success status = iota
	outOfMemory
	invalidArguments
	unimplemented
)

func (s status) err(doing string) error {
	switch s {
	case success:
		return nil
	case outOfMemory:
		return fmt.Errorf("oneDNN ran out of memory while %s", doing)
	}
	return fmt.Errorf("oneDNN failed with status %d while %s", s, doing)
}

// versionInfo is the start of dnnl_version_t.
type versionInfo struct {
	_                   structs.HostLayout
	major, minor, patch int32
	_                   *byte // the commit
	cpuRuntime          uint32
}

// argument is dnnl_exec_arg_t.
type argument struct {
	_      structs.HostLayout
	role   int32
	memory handle
}

// describers create the primitive descriptors of convolution, or of deconvolution.
type describers struct {
	forward func(pd *handle, engine handle, propagation, algorithm int32, src, weights, bias, dst handle,
		strides, dilations, padBefore, padAfter *dims, attr handle) status
	backwardData func(pd *handle, engine handle, algorithm int32, diffSrc, weights, diffDst handle,
		strides, dilations, padBefore, padAfter *dims, forward, attr handle) status
	backwardWeights func(pd *handle, engine handle, algorithm int32, src, diffWeights, diffBias, diffDst handle,
		strides, dilations, padBefore, padAfter *dims, forward, attr handle) status
}

// api is the part of dnnl.h that this package calls.
type api struct {
	version      func() *versionInfo
	effectiveISA func() int32
	isaName      func(isa int32) string

	createEngine      func(engine *handle, kind int32, index uintptr) status
	createStream      func(stream *handle, engine handle, flags uint32) status
	createAttr        func(attr *handle) status
	setScratchpadMode func(attr handle, mode int32) status

	descWithTag     func(md *handle, rank int32, sizes *dims, dtype, tag int32) status
	descWithStrides func(md *handle, rank int32, sizes *dims, dtype int32, strides *dims) status
	descEqual       func(a, b handle) int32
	descSize        func(md handle) uintptr
	createMemory    func(memory *handle, md, engine handle, data uintptr) status

	convolution, deconvolution describers

	describeReorder func(pd *handle, from, fromEngine, to, toEngine, attr handle) status
	queryDesc       func(pd handle, what, index int32) handle
	queryText       func(pd handle, what, index int32, text **byte) status
	createPrimitive func(primitive *handle, pd handle) status

	destroyStream, destroyDesc, destroyMemory, destroyPrimitiveDesc, destroyPrimitive func(handle) status

	// The calls of a timed run are bare addresses, to avoid purego's reflection.
	setData, execute, wait uintptr
	setThreads             uintptr // OpenMP's; 0 if oneDNN was built on another runtime
}

// bind looks up every function in a loaded library.
func (a *api) bind(library uintptr) error {
	for name, field := range map[string]any{
		"dnnl_get_effective_cpu_isa":                                &a.effectiveISA,
		"dnnl_cpu_isa2str":                                          &a.isaName,
		"dnnl_engine_create":                                        &a.createEngine,
		"dnnl_stream_create":                                        &a.createStream,
		"dnnl_stream_wait":                                          &a.wait,
		"dnnl_stream_destroy":                                       &a.destroyStream,
		"dnnl_primitive_attr_create":                                &a.createAttr,
		"dnnl_primitive_attr_set_scratchpad_mode":                   &a.setScratchpadMode,
		"dnnl_memory_desc_create_with_tag":                          &a.descWithTag,
		"dnnl_memory_desc_create_with_strides":                      &a.descWithStrides,
		"dnnl_memory_desc_equal":                                    &a.descEqual,
		"dnnl_memory_desc_get_size":                                 &a.descSize,
		"dnnl_memory_desc_destroy":                                  &a.destroyDesc,
		"dnnl_memory_create":                                        &a.createMemory,
		"dnnl_memory_set_data_handle":                               &a.setData,
		"dnnl_memory_destroy":                                       &a.destroyMemory,
		"dnnl_convolution_forward_primitive_desc_create":            &a.convolution.forward,
		"dnnl_convolution_backward_data_primitive_desc_create":      &a.convolution.backwardData,
		"dnnl_convolution_backward_weights_primitive_desc_create":   &a.convolution.backwardWeights,
		"dnnl_deconvolution_forward_primitive_desc_create":          &a.deconvolution.forward,
		"dnnl_deconvolution_backward_data_primitive_desc_create":    &a.deconvolution.backwardData,
		"dnnl_deconvolution_backward_weights_primitive_desc_create": &a.deconvolution.backwardWeights,
		"dnnl_reorder_primitive_desc_create":                        &a.describeReorder,
		"dnnl_primitive_desc_query_md":                              &a.queryDesc,
		"dnnl_primitive_desc_query":                                 &a.queryText,
		"dnnl_primitive_desc_destroy":                               &a.destroyPrimitiveDesc,
		"dnnl_primitive_create":                                     &a.createPrimitive,
		"dnnl_primitive_execute":                                    &a.execute,
		"dnnl_primitive_destroy":                                    &a.destroyPrimitive,
	} {
		if err := bindFunction(library, name, field); err != nil {
			return err
		}
	}
	// The search covers the library's dependencies, so it finds oneDNN's own OpenMP.
	a.setThreads, _ = findSymbol(library, "omp_set_num_threads")
	return nil
}

// bindFunction sets field, which points to a func or to a bare address.
func bindFunction(library uintptr, name string, field any) error {
	address, err := findSymbol(library, name)
	if err != nil {
		return fmt.Errorf("it has no function %s", name)
	}
	if bare, ok := field.(*uintptr); ok {
		*bare = address
	} else {
		purego.RegisterFunc(field, address)
	}
	return nil
}

// call runs a bare function that returns a status.
//
//go:uintptrescapes
func call(function uintptr, args ...uintptr) status {
	result, _, _ := purego.SyscallN(function, args...)
	return status(result)
}
