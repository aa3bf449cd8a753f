package main

// #include "bridge.h"
import "C"

import (
	"cmp"
	"unsafe"

	"github.com/convtune/convtune/kernels"
)

// convolution is a plan, and the lengths of its tensors.
type convolution struct {
	*kernels.Plan
	backend            string
	dst, src, residual int
}

var convolutions handles[convolution]

func floats(data *C.float, length int) []float32 {
	return elements[float32](unsafe.Pointer(data), length)
}

//export go_conv_create
func go_conv_create(shape *C.const_shape, weights, bias *C.const_float, options *C.const_options, result *C.convtune_conv) C.convtune_status {
	return guard(func() error {
		if weights == nil || result == nil {
			return errNull
		}
		s, settings, err := toLayer(shape, options)
		if err != nil {
			return err
		}
		backend, plan, err := settings.Prepare(s, floats(weights, s.WeightLen()), floats(bias, s.M))
		if err != nil {
			return err
		}
		o, pixels := settings.Fused, s.OutputLen()/s.M
		result.id = convolutions.add(&convolution{
			Plan: plan, backend: backend, src: s.InputLen() / s.C * cmp.Or(o.Input.Total, s.C),
			dst: pixels * cmp.Or(o.Output.Total, s.M), residual: pixels * cmp.Or(o.Residual.Total, o.Output.Total, s.M),
		})
		return nil
	})
}

// withTensors runs a convolution in some way. The residual may be nil.
func withTensors(handle C.convtune_conv, dst, src, residual *C.float, run func(p *kernels.Plan, dst, src, residual []float32) error) C.convtune_status {
	return guard(func() error {
		c, err := convolutions.get(handle.id)
		if err != nil || dst == nil || src == nil {
			return cmp.Or(err, errNull)
		}
		return run(c.Plan, floats(dst, c.dst), floats(src, c.src), floats(residual, c.residual))
	})
}

//export go_conv_run
func go_conv_run(handle C.convtune_conv, dst *C.float, src, residual *C.const_float) C.convtune_status {
	return withTensors(handle, dst, src, residual, func(p *kernels.Plan, dst, src, residual []float32) error {
		if residual == nil {
			return p.Run(dst, src)
		}
		return p.RunAdd(dst, src, residual)
	})
}

//export go_conv_run_part
func go_conv_run_part(handle C.convtune_conv, part C.int32_t, dst *C.float, src, residual *C.const_float) C.convtune_status {
	return withTensors(handle, dst, src, residual, func(p *kernels.Plan, dst, src, residual []float32) error {
		return p.RunPart(int(part), dst, src, residual)
	})
}

//export go_conv_describe
func go_conv_describe(handle C.convtune_conv, info *C.convtune_conv_info) C.convtune_status {
	return guard(func() error {
		c, err := convolutions.get(handle.id)
		if err != nil || info == nil {
			return cmp.Or(err, errNull)
		}
		info.parts = C.int32_t(c.Parts())
		return setName(&info.backend, c.backend)
	})
}

//export go_conv_free
func go_conv_free(handle C.convtune_conv) { convolutions.remove(handle.id) }
