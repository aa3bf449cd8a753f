package main

// #include "bridge.h"
import "C"

import (
	"errors"
	"fmt"

	"github.com/convtune/convtune"
	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/decide/resolve"
	"github.com/convtune/convtune/kernels"
)

// shapeFields pairs the numbers of the two forms of a shape.
func shapeFields(c *C.convtune_shape, s *conv.Shape) map[*C.int64_t]*int {
	return map[*C.int64_t]*int{
		&c.n: &s.N, &c.c: &s.C, &c.h: &s.H, &c.w: &s.W, &c.m: &s.M, &c.kh: &s.KH, &c.kw: &s.KW,
		&c.sh: &s.SH, &c.sw: &s.SW, &c.ph: &s.PH, &c.pw: &s.PW, &c.groups: &s.Groups, &c.dh: &s.DH, &c.dw: &s.DW,
		&c.extra_b: &s.ExtraB, &c.extra_r: &s.ExtraR, &c.oph: &s.OPH, &c.opw: &s.OPW,
	}
}

func toShape(c *C.convtune_shape) (conv.Shape, error) {
	if c == nil {
		return conv.Shape{}, errNull
	}
	s := conv.Shape{Transposed: c.transposed != 0}
	for from, to := range shapeFields(c, &s) {
		*to = int(*from)
	}
	return s.Normalize()
}

//export go_shape_parse
func go_shape_parse(text *C.const_char, shape *C.convtune_shape) C.convtune_status {
	return guard(func() error {
		if text == nil || shape == nil {
			return errNull
		}
		s, err := conv.Parse(C.GoString(text))
		if err != nil {
			return err
		}
		if shape.transposed = 0; s.Transposed {
			shape.transposed = 1
		}
		for to, from := range shapeFields(shape, &s) {
			*to = C.int64_t(*from)
		}
		return nil
	})
}

//export go_shape_output
func go_shape_output(shape *C.const_shape, height, width *C.int64_t) C.convtune_status {
	return guard(func() error {
		if height == nil || width == nil {
			return errNull
		}
		s, err := toShape(shape)
		if err == nil {
			*height, *width = C.int64_t(s.OutH()), C.int64_t(s.OutW())
		}
		return err
	})
}

func toOptions(c *C.convtune_options) ([]convtune.Option, error) {
	if c == nil {
		c = new(C.convtune_options)
	}
	activation, ok := map[C.int32_t]kernels.Activation{
		C.CONVTUNE_IDENTITY: {}, C.CONVTUNE_RELU: kernels.ReLU(), C.CONVTUNE_CLAMP: kernels.Clamp(float32(c.alpha), float32(c.beta)),
		C.CONVTUNE_LEAKY_RELU: kernels.LeakyReLU(float32(c.alpha)), C.CONVTUNE_HARDSWISH: kernels.HardSwish(),
		C.CONVTUNE_SILU: kernels.SiLU(), C.CONVTUNE_GELU: kernels.GELU(),
	}[c.activation]
	switch {
	case !ok:
		return nil, fmt.Errorf("there is no activation %d", c.activation)
	case c.layout != C.CONVTUNE_NCHW && c.layout != C.CONVTUNE_NHWC:
		return nil, fmt.Errorf("there is no layout %d", c.layout)
	case c.reserved != [len(c.reserved)]C.int64_t{}:
		return nil, errors.New("the options' reserved fields must be zeros")
	}
	options := []convtune.Option{convtune.WithLayout(conv.Layout(c.layout)), convtune.WithThreads(1), convtune.WithActivation(activation)}
	add := func(given bool, option convtune.Option) {
		if given {
			options = append(options, option)
		}
	}
	if c.dispatcher.id != 0 {
		d, err := dispatchers.get(c.dispatcher.id)
		if err != nil {
			return nil, err
		}
		options = append(options, d.option)
	}
	add(c.backend != nil, convtune.WithBackend(C.GoString(c.backend)))
	add(c.available_backends != nil, convtune.WithAvailableBackends(resolve.ParseBackends(C.GoString(c.available_backends))...))
	add(c.pass != nil, convtune.WithPass(C.GoString(c.pass)))
	add(c.dtype != nil, convtune.WithDType(C.GoString(c.dtype)))
	add(c.device != nil, convtune.WithDevice(C.GoString(c.device)))
	add(c.threads != 0, convtune.WithThreads(int(c.threads)))
	add(c.max_memory != 0, convtune.WithMaxMemory(int64(c.max_memory)))
	add(c.without_winograd != 0, convtune.WithoutWinograd())
	add(c.input != C.convtune_channels{}, convtune.WithInputChannels(int(c.input.first), int(c.input.total)))
	add(c.output != C.convtune_channels{}, convtune.WithOutputChannels(int(c.output.first), int(c.output.total)))
	add(c.residual != C.convtune_channels{}, convtune.WithResidualChannels(int(c.residual.first), int(c.residual.total)))
	return options, nil
}
