package main

// #include "bridge.h"
import "C"

import (
	"cmp"
	"context"
	"unsafe"

	"github.com/convtune/convtune"
	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/decide/resolve"
	"github.com/convtune/convtune/model"
)

type dispatcher struct {
	option convtune.Option
	client *convtune.Client // if it follows a server
}

var dispatchers handles[dispatcher]

func addModel(result *C.convtune_dispatcher, source unsafe.Pointer, read func() (*model.Model, error)) C.convtune_status {
	return guard(func() error {
		if source == nil || result == nil {
			return errNull
		}
		m, err := read()
		if err != nil {
			return unavailable{err}
		}
		result.id = dispatchers.add(&dispatcher{option: convtune.WithModel(m)})
		return nil
	})
}

//export go_dispatcher_load
func go_dispatcher_load(path *C.const_char, result *C.convtune_dispatcher) C.convtune_status {
	return addModel(result, unsafe.Pointer(path), func() (*model.Model, error) { return model.Load(C.GoString(path)) })
}

//export go_dispatcher_parse
func go_dispatcher_parse(file *C.const_void, size C.size_t, result *C.convtune_dispatcher) C.convtune_status {
	data := unsafe.Pointer(file)
	return addModel(result, data, func() (*model.Model, error) { return model.Parse(elements[byte](data, int(size))) })
}

//export go_dispatcher_connect
func go_dispatcher_connect(url, token *C.const_char, result *C.convtune_dispatcher) C.convtune_status {
	return guard(func() error {
		if url == nil || result == nil {
			return errNull
		}
		client, err := convtune.NewClient(context.Background(), convtune.ClientConfig{URL: C.GoString(url), Token: C.GoString(token)})
		if err != nil {
			return unavailable{err}
		}
		if err := client.Err(); err != nil { // C has no way to hear of a fallback
			client.Close()
			return unavailable{err}
		}
		result.id = dispatchers.add(&dispatcher{convtune.WithClient(client), client})
		return nil
	})
}

//export go_dispatcher_free
func go_dispatcher_free(handle C.convtune_dispatcher) {
	if d := dispatchers.remove(handle.id); d != nil && d.client != nil {
		d.client.Close()
	}
}

func toLayer(shape *C.convtune_shape, options *C.convtune_options) (conv.Shape, resolve.ConvOptions, error) {
	s, errShape := toShape(shape)
	list, errOptions := toOptions(options)
	settings, err := resolve.Apply(list)
	return s, settings, cmp.Or(errShape, errOptions, err)
}

//export go_decide
func go_decide(shape *C.const_shape, options *C.const_options, ranking *C.convtune_choice, capacity C.size_t, count *C.size_t) C.convtune_status {
	return guard(func() error {
		if ranking == nil || count == nil {
			return errNull
		}
		s, settings, err := toLayer(shape, options)
		if err != nil {
			return err
		}
		choices, err := settings.Ranking(s)
		if err != nil {
			return err
		}
		results := make([]C.convtune_choice, min(capacity, C.size_t(len(choices))))
		for i := range results {
			results[i].time_us = C.double(choices[i].TimeUS)
			if err := setName(&results[i].backend, choices[i].Backend); err != nil {
				return err
			}
		}
		*count = C.size_t(copy(unsafe.Slice(ranking, len(results)), results))
		return nil
	})
}
