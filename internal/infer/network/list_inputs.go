package network

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/convtune/convtune/internal/infer/graph"
)

func (l *lister) bindInputs(inputs []graph.Declaration, sizes map[string][]int, batch int) error {
	given, err := matchInputs(inputs, sizes)
	if err != nil {
		return err
	}
	// Given inputs go first, since others may share their symbols.
	for i, in := range inputs {
		if dims, ok := given[in.Name]; ok {
			if l.values[l.inputs[i]], err = l.givenInput(in, dims, batch); err != nil {
				return err
			}
		}
	}
	batched := false
	for i, in := range inputs {
		t := &l.values[l.inputs[i]]
		if !t.exists() {
			*t = l.declaredInput(in, batch)
		}
		batched = batched || in.BatchAxis() >= 0 || t.exists() && t.Rank() > 0 && t.Dims[0] == batch
	}
	if batch > 0 && len(inputs) > 0 && !batched {
		l.Warnings = append(l.Warnings, fmt.Sprintf("--batch has no effect, as the model fixes input %s at %s; --input overrides that",
			graph.Quote(inputs[0].Name), graph.FormatDims(inputs[0].Dims)))
	}
	return nil
}

// matchInputs checks the names of the given sizes, and resolves the empty one.
func matchInputs(inputs []graph.Declaration, sizes map[string][]int) (map[string][]int, error) {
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
			return nil, fmt.Errorf("the model has no input %s; its inputs are %.60q", graph.Quote(name), names)
		default:
			given[name] = sizes[name]
		}
	}
	return given, nil
}

func (l *lister) givenInput(in graph.Declaration, dims []int, batch int) (listed, error) {
	if in.HasShape && len(dims) != len(in.Dims) {
		return listed{}, fmt.Errorf("--input gives %d sizes, but input %s is %s", len(dims), graph.Quote(in.Name), graph.FormatDims(in.Dims))
	}
	dims = slices.Clone(dims)
	batchAxis := -1
	if axis := in.BatchAxis(); axis >= 0 || batch > 0 && len(dims) > 2 {
		axis = max(axis, 0)
		if size := l.batchSize(in, cmp.Or(batch, dims[axis])); size > 0 {
			dims[axis], batchAxis = size, axis
		} else if batch > 0 {
			l.Warnings = append(l.Warnings, fmt.Sprintf("--batch has no effect on input %s, whose axis %d is no batch", graph.Quote(in.Name), axis))
		}
	}
	if !graph.ValidDims(dims) {
		return listed{}, fmt.Errorf("input %s would have more than 2^52 elements or %d axes", graph.Quote(in.Name), graph.MaxRank)
	}
	overridden := false
	for axis, d := range in.Dims {
		overridden = overridden || d.Size > 0 && d.Size != dims[axis]
		l.resized = l.resized || d.Size == 0 && axis != batchAxis && dims[axis] != 1
		l.bind(d, dims[axis])
	}
	if overridden {
		l.overridden = true
		l.Warnings = append(l.Warnings, fmt.Sprintf("input %s is fixed at %s; reading the model at %s all the same",
			graph.Quote(in.Name), graph.FormatDims(in.Dims), graph.FormatDims(dims)))
	}
	return l.unknown(in.DType, dims), nil
}

func (l *lister) declaredInput(in graph.Declaration, batch int) listed {
	in.Dims = slices.Clone(in.Dims)
	if axis := in.BatchAxis(); axis >= 0 {
		d := &in.Dims[axis]
		size := l.symbols[d.Symbol]
		if size == 0 {
			size = l.batchSize(in, cmp.Or(batch, 1))
		}
		l.bind(*d, size)
		d.Size = size
	}
	if t := l.resolve(in); t.exists() {
		return t
	}
	if len(in.Dims) > graph.MaxRank {
		return listed{err: fmt.Errorf("input %s has more than %d axes", graph.Quote(in.Name), graph.MaxRank)}
	}
	return listed{err: fmt.Errorf("input %s has an open size; give it with --input %.100s=%s",
		graph.Quote(in.Name), in.Name, cmp.Or(graph.FormatDims(in.Dims), "SIZES"))}
}

// bind notes the size that an open dimension was given.
func (l *lister) bind(d graph.Dimension, size int) {
	if d.IsNamed() {
		l.symbols[d.Symbol] = size
	}
}

// resolve returns a declared value if all its sizes are fixed or bound.
func (l *lister) resolve(value graph.Declaration) listed {
	dims := make([]int, len(value.Dims))
	for axis, d := range value.Dims {
		dims[axis] = cmp.Or(d.Size, l.symbols[d.Symbol])
	}
	if !value.HasShape || slices.Contains(dims, 0) || !graph.ValidDims(dims) {
		return listed{}
	}
	return l.unknown(value.DType, dims)
}

// statedShape returns the shape that the file gives an output that is not inferred,
// unless it was written down for other inputs than ours. Exports whose inputs were
// opened afterwards keep such shapes.
func (l *lister) statedShape(in *instruction, value graph.Declaration) listed {
	fixed := !slices.ContainsFunc(value.Dims, func(d graph.Dimension) bool { return d.Size == 0 })
	if l.overridden || fixed && (l.batched || l.contradicted) {
		return listed{}
	}
	t := l.resolve(value)
	if t.exists() && fixed && l.resized {
		l.statedWarning = cmp.Or(l.statedWarning, fmt.Sprintf("the file states %s as the output of %v; the layers after it follow that, not --input",
			graph.FormatDims(t.Dims), in.named()))
	}
	return t
}

// compareStated notes whether the file states another size than --input has led to.
func (l *lister) compareStated(value graph.Declaration, t listed) {
	agrees := func(d graph.Dimension, size int) bool { return d.Size == 0 || d.Size == size }
	if l.resized && t.Value != nil && len(value.Dims) == t.Rank() && !slices.EqualFunc(value.Dims, t.Dims, agrees) {
		l.contradicted = true
	}
}
