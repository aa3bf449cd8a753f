package graph

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

func (d Dimension) String() string {
	if d.Size > 0 {
		return strconv.Itoa(d.Size)
	}
	return fmt.Sprintf("{%.40s}", cmp.Or(d.symbol, "?"))
}

// BatchAxis returns the open axis that is the batch, or -1: the one so named,
// else the first.
func (in Declaration) BatchAxis() int {
	axis := slices.IndexFunc(in.Dims, func(d Dimension) bool {
		return d.Size == 0 && strings.Contains(strings.ToLower(d.symbol), "batch")
	})
	if axis < 0 && len(in.Dims) > 1 && in.Dims[0].Size == 0 {
		return 0
	}
	return axis
}

func (e *evaluator) bindInputs(top *scope, sizes map[string][]int, batch int) error {
	inputs := e.model.Graph.Inputs
	given, err := matchInputs(inputs, sizes)
	if err != nil {
		return err
	}
	// Given inputs go first, since others may share their symbols.
	for _, in := range inputs {
		if dims, ok := given[in.Name]; ok {
			if top.values[in.Name], err = e.givenInput(in, dims, batch); err != nil {
				return err
			}
		}
	}
	for _, in := range inputs {
		if top.values[in.Name] == nil {
			top.values[in.Name] = e.declaredInput(in, batch)
		}
	}
	if batch > 0 && len(inputs) > 0 && !slices.ContainsFunc(inputs, func(in Declaration) bool {
		dims := top.values[in.Name].Dims
		return in.BatchAxis() >= 0 || len(dims) > 0 && dims[0] == batch
	}) {
		e.Warnings = append(e.Warnings, fmt.Sprintf("--batch has no effect, as the model fixes input %s at %s; --input overrides that",
			Quote(inputs[0].Name), FormatDims(inputs[0].Dims)))
	}
	return nil
}

// matchInputs checks the names of the given sizes, and resolves the empty one.
func matchInputs(inputs []Declaration, sizes map[string][]int) (map[string][]int, error) {
	var names, open []string
	for _, in := range inputs {
		names = append(names, in.Name)
		if _, named := sizes[in.Name]; !named && (!in.HasShape || len(in.Dims) == len(sizes[""])) {
			open = append(open, in.Name)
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
			return nil, fmt.Errorf("the model has no input %s; its inputs are %.60q", Quote(name), names)
		default:
			given[name] = sizes[name]
		}
	}
	return given, nil
}

func (e *evaluator) givenInput(in Declaration, dims []int, batch int) (*Tensor, error) {
	if in.HasShape && len(dims) != len(in.Dims) {
		return nil, fmt.Errorf("--input gives %d sizes, but input %s is %s", len(dims), Quote(in.Name), FormatDims(in.Dims))
	}
	dims = slices.Clone(dims)
	if axis := in.BatchAxis(); batch > 0 && (axis >= 0 || len(dims) > 2) {
		dims[max(axis, 0)] = batch
	}
	if !ValidDims(dims) {
		return nil, fmt.Errorf("input %s would have more than 2^52 elements or %d axes", Quote(in.Name), maxRank)
	}
	overridden := false
	for axis, d := range in.Dims {
		overridden = overridden || d.Size > 0 && d.Size != dims[axis]
		e.bind(d, dims[axis])
	}
	if overridden {
		e.overridden = true
		e.Warnings = append(e.Warnings, fmt.Sprintf("input %s is fixed at %s; reading the model at %s all the same",
			Quote(in.Name), FormatDims(in.Dims), FormatDims(dims)))
	}
	return &Tensor{Dims: dims, Kind: in.Kind}, nil
}

func (e *evaluator) declaredInput(in Declaration, batch int) *Tensor {
	in.Dims = slices.Clone(in.Dims)
	if axis := in.BatchAxis(); axis >= 0 {
		d := &in.Dims[axis]
		size := cmp.Or(e.symbols[d.symbol], batch, 1)
		e.bind(*d, size)
		d.Size = size
	}
	if t := e.resolve(in); t != nil {
		return t
	}
	return &Tensor{blocker: &blocker{cause: fmt.Sprintf("input %s has an open size; give it with --input %.100s=%s",
		Quote(in.Name), in.Name, cmp.Or(FormatDims(in.Dims), "SIZES"))}}
}

// bind notes the size that an open dimension was given.
func (e *evaluator) bind(d Dimension, size int) {
	if d.Size == 0 && size != 1 {
		e.varied = true
	}
	// Several exporters write ? for any open size.
	if d.Size == 0 && d.symbol != "" && d.symbol != "?" {
		e.symbols[d.symbol] = size
	}
}

// resolve returns a declared value if all its sizes are fixed or bound, else nil.
func (e *evaluator) resolve(value Declaration) *Tensor {
	dims := make([]int, len(value.Dims))
	for axis, d := range value.Dims {
		dims[axis] = cmp.Or(d.Size, e.symbols[d.symbol])
	}
	if !value.HasShape || slices.Contains(dims, 0) || !ValidDims(dims) {
		return nil
	}
	return &Tensor{Dims: dims, Kind: value.Kind}
}

// declaredShape returns the shape that the file gives an inner value, unless it may
// have been written down for other inputs than ours.
func (e *evaluator) declaredShape(value Declaration) *Tensor {
	follows := slices.ContainsFunc(value.Dims, func(d Dimension) bool { return d.Size == 0 })
	if e.overridden || e.varied && !follows {
		return nil
	}
	return e.resolve(value)
}
