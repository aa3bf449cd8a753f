package onnx

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

func (d dimension) String() string {
	if d.size > 0 {
		return strconv.Itoa(d.size)
	}
	return fmt.Sprintf("{%.40s}", cmp.Or(d.symbol, "?"))
}

// batchAxis returns the open axis that is the batch, or -1: the one so named,
// else the first.
func (in declaration) batchAxis() int {
	axis := slices.IndexFunc(in.dims, func(d dimension) bool {
		return d.size == 0 && strings.Contains(strings.ToLower(d.symbol), "batch")
	})
	if axis < 0 && len(in.dims) > 1 && in.dims[0].size == 0 {
		return 0
	}
	return axis
}

func (e *evaluator) bindInputs(top *scope, sizes map[string][]int, batch int) error {
	inputs := e.model.graph.inputs
	given, err := matchInputs(inputs, sizes)
	if err != nil {
		return err
	}
	// Given inputs go first, since others may share their symbols.
	for _, in := range inputs {
		if dims, ok := given[in.name]; ok {
			if top.values[in.name], err = e.givenInput(in, dims, batch); err != nil {
				return err
			}
		}
	}
	for _, in := range inputs {
		if top.values[in.name] == nil {
			top.values[in.name] = e.declaredInput(in, batch)
		}
	}
	if batch > 0 && len(inputs) > 0 && !slices.ContainsFunc(inputs, func(in declaration) bool {
		dims := top.values[in.name].dims
		return in.batchAxis() >= 0 || len(dims) > 0 && dims[0] == batch
	}) {
		e.Warnings = append(e.Warnings, fmt.Sprintf("--batch has no effect, as the model fixes input %s at %s; --input overrides that",
			quote(inputs[0].name), formatDims(inputs[0].dims)))
	}
	return nil
}

// matchInputs checks the names of the given sizes, and resolves the empty one.
func matchInputs(inputs []declaration, sizes map[string][]int) (map[string][]int, error) {
	var names, open []string
	for _, in := range inputs {
		names = append(names, in.name)
		if _, named := sizes[in.name]; !named && (!in.hasShape || len(in.dims) == len(sizes[""])) {
			open = append(open, in.name)
		}
	}
	if len(names) == 1 {
		open = names
	}
	given := map[string][]int{}
	for _, name := range slices.Sorted(maps.Keys(sizes)) {
		switch {
		case name == "" && len(open) == 1:
			given[open[0]] = sizes[name]
		case name == "":
			return nil, fmt.Errorf("--input needs a NAME=, as the model's inputs are %.60q", names)
		case !slices.Contains(names, name):
			return nil, fmt.Errorf("the model has no input %s; its inputs are %.60q", quote(name), names)
		default:
			given[name] = sizes[name]
		}
	}
	return given, nil
}

func (e *evaluator) givenInput(in declaration, dims []int, batch int) (*tensor, error) {
	if in.hasShape && len(dims) != len(in.dims) {
		return nil, fmt.Errorf("--input gives %d sizes, but input %s is %s", len(dims), quote(in.name), formatDims(in.dims))
	}
	dims = slices.Clone(dims)
	if axis := in.batchAxis(); batch > 0 && (axis >= 0 || len(dims) > 2) {
		dims[max(axis, 0)] = batch
	}
	if !validDims(dims) {
		return nil, fmt.Errorf("input %s would have more than 2^52 elements or %d axes", quote(in.name), maxRank)
	}
	overridden := false
	for axis, d := range in.dims {
		overridden = overridden || d.size > 0 && d.size != dims[axis]
		e.bind(d, dims[axis])
	}
	if overridden {
		e.overridden = true
		e.Warnings = append(e.Warnings, fmt.Sprintf("input %s is fixed at %s; reading the model at %s all the same",
			quote(in.name), formatDims(in.dims), formatDims(dims)))
	}
	return shaped(dims...), nil
}

func (e *evaluator) declaredInput(in declaration, batch int) *tensor {
	in.dims = slices.Clone(in.dims)
	if axis := in.batchAxis(); axis >= 0 {
		d := &in.dims[axis]
		size := cmp.Or(e.symbols[d.symbol], batch, 1)
		e.bind(*d, size)
		d.size = size
	}
	if t := e.resolve(in); t != nil {
		return t
	}
	return &tensor{blocker: &blocker{fmt.Sprintf("input %s has an open size; give it with --input %.100s=%s",
		quote(in.name), in.name, cmp.Or(formatDims(in.dims), "SIZES"))}}
}

// bind notes the size that an open dimension was given.
func (e *evaluator) bind(d dimension, size int) {
	if d.size == 0 && size != 1 {
		e.varied = true
	}
	// Several exporters write ? for any open size.
	if d.size == 0 && d.symbol != "" && d.symbol != "?" {
		e.symbols[d.symbol] = size
	}
}

// resolve returns a declared value if all its sizes are fixed or bound, else nil.
func (e *evaluator) resolve(value declaration) *tensor {
	dims := make([]int, len(value.dims))
	for axis, d := range value.dims {
		dims[axis] = cmp.Or(d.size, e.symbols[d.symbol])
	}
	if !value.hasShape || slices.Contains(dims, 0) || !validDims(dims) {
		return nil
	}
	return shaped(dims...)
}

// declaredShape returns the shape that the file gives an inner value, unless it may
// have been written down for other inputs than ours.
func (e *evaluator) declaredShape(value declaration) *tensor {
	follows := slices.ContainsFunc(value.dims, func(d dimension) bool { return d.size == 0 })
	if e.overridden || e.varied && !follows {
		return nil
	}
	return e.resolve(value)
}
