package formats

import (
	"iter"
	"slices"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/profile"
)

// nameSeparator stands between the names of layers that share a table's cell.
const nameSeparator = "; "

// Distinct merges layers of one shape, in order of first appearance. It adds
// their counts, joins their names, and keeps their network if they share one.
func Distinct(layers []profile.Layer) []profile.Layer {
	set := layerSet{index: shapeIndex{}}
	for _, layer := range layers {
		set.add(layer, "")
	}
	return set.layers
}

// shapeIndex numbers shapes from 0, each with a label or none.
type shapeIndex map[shapeKey]int

// shapeKey has the shape as a literal, which takes a third of the memory.
type shapeKey struct{ shape, label string }

func (x shapeIndex) number(s conv.Shape, label string) (n int, isNew bool) {
	key := shapeKey{s.String(), label}
	if n, ok := x[key]; ok {
		return n, false
	}
	n = len(x)
	x[key] = n
	return n, true
}

type layerSet struct {
	layers []profile.Layer
	index  shapeIndex
}

// add merges the layer with one of the same shape and label.
func (s *layerSet) add(layer profile.Layer, label string) {
	i, isNew := s.index.number(layer.Shape, label)
	if isNew {
		layer.Names = slices.Clip(layer.Names)
		s.layers = append(s.layers, layer)
		return
	}
	merged := &s.layers[i]
	merged.Count += layer.Count
	merged.Names = append(merged.Names, layer.Names...)
	if merged.Network != layer.Network {
		merged.Network = ""
	}
}

// A Source gives an input's layers at a batch size, or at their own if that is 0.
// They can be visited any number of times.
type Source func(batch int) (iter.Seq[profile.Layer], error)

// withBatch returns the layer at a batch size, or at its own if that is 0.
func withBatch(layer profile.Layer, batch int) (_ profile.Layer, err error) {
	if batch > 0 {
		layer.Shape.N = batch
		layer.Shape, err = layer.Shape.Normalize()
	}
	return layer, err
}

// rowSource is the source of layers that stay one to a row, even if some are equal.
func rowSource(rows iter.Seq[profile.Layer]) Source {
	return func(batch int) (iter.Seq[profile.Layer], error) {
		if batch == 0 {
			return rows, nil
		}
		for layer := range rows {
			if _, err := withBatch(layer, batch); err != nil {
				return nil, err
			}
		}
		return func(yield func(profile.Layer) bool) {
			for layer := range rows {
				if layer, _ = withBatch(layer, batch); !yield(layer) {
					return
				}
			}
		}, nil
	}
}

// networkSource is the source of a network's distinct layers.
func networkSource(layers iter.Seq[profile.Layer]) Source {
	return func(batch int) (iter.Seq[profile.Layer], error) {
		batched, err := rowSource(layers)(batch)
		if err != nil || batch == 0 {
			return batched, err
		}
		return slices.Values(Distinct(slices.Collect(batched))), nil
	}
}

// Concat yields the layers of each part in turn.
func Concat(parts []iter.Seq[profile.Layer]) iter.Seq[profile.Layer] {
	return func(yield func(profile.Layer) bool) {
		for _, part := range parts {
			for layer := range part {
				if !yield(layer) {
					return
				}
			}
		}
	}
}
