package graph

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
)

func (d Dimension) String() string {
	if d.Size > 0 {
		return strconv.Itoa(d.Size)
	}
	return fmt.Sprintf("{%.40s}", cmp.Or(d.symbol, "?"))
}

// isNamed reports whether an open size has a symbol. Several exporters write ? for any.
func (d Dimension) isNamed() bool { return d.Size == 0 && d.symbol != "" && d.symbol != "?" }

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
	batchAxis := -1
	if axis := in.BatchAxis(); axis >= 0 || batch > 0 && len(dims) > 2 {
		axis = max(axis, 0)
		if size := e.batchSize(in, cmp.Or(batch, dims[axis])); size > 0 {
			dims[axis], batchAxis = size, axis
		} else if batch > 0 {
			e.Warnings = append(e.Warnings, fmt.Sprintf("--batch has no effect on input %s, whose axis %d is no batch", Quote(in.Name), axis))
		}
	}
	if !ValidDims(dims) {
		return nil, fmt.Errorf("input %s would have more than 2^52 elements or %d axes", Quote(in.Name), maxRank)
	}
	overridden := false
	for axis, d := range in.Dims {
		overridden = overridden || d.Size > 0 && d.Size != dims[axis]
		e.resized = e.resized || d.Size == 0 && axis != batchAxis && dims[axis] != 1
		e.bind(d, dims[axis])
	}
	if overridden {
		e.overridden = true
		e.Warnings = append(e.Warnings, fmt.Sprintf("input %s is fixed at %s; reading the model at %s all the same",
			Quote(in.Name), FormatDims(in.Dims), FormatDims(dims)))
	}
	return &Tensor{Dims: dims, DType: in.DType}, nil
}

func (e *evaluator) declaredInput(in Declaration, batch int) *Tensor {
	in.Dims = slices.Clone(in.Dims)
	if axis := in.BatchAxis(); axis >= 0 {
		d := &in.Dims[axis]
		size := e.symbols[d.symbol]
		if size == 0 {
			size = e.batchSize(in, cmp.Or(batch, 1))
		}
		e.bind(*d, size)
		d.Size = size
	}
	if t := e.resolve(in); t != nil {
		return t
	}
	if len(in.Dims) > maxRank {
		return &Tensor{err: &unknownShapeError{cause: fmt.Sprintf("input %s has more than %d axes", Quote(in.Name), maxRank)}}
	}
	return &Tensor{err: &unknownShapeError{cause: fmt.Sprintf("input %s has an open size; give it with --input %.100s=%s",
		Quote(in.Name), in.Name, cmp.Or(FormatDims(in.Dims), "SIZES"))}}
}

// bind notes the size that an open dimension was given.
func (e *evaluator) bind(d Dimension, size int) {
	if d.isNamed() {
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
	return &Tensor{Dims: dims, DType: value.DType}
}
