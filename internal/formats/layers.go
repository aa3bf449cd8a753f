package formats

import (
	"slices"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/profile"
)

// nameSeparator stands between the names of layers that share a table's cell.
const nameSeparator = "; "

// Distinct merges layers of one shape, in order of first appearance. It adds
// their counts, joins their names, and keeps their network if they share one.
func Distinct(layers []profile.Layer) []profile.Layer {
	var set layerSet
	for _, layer := range layers {
		set.add(layer)
	}
	return set.layers
}

type layerSet struct {
	layers []profile.Layer
	index  map[conv.Shape]int
}

func (s *layerSet) add(layer profile.Layer) {
	i, seen := s.index[layer.Shape]
	if !seen {
		if s.index == nil {
			s.index = map[conv.Shape]int{}
		}
		s.index[layer.Shape] = len(s.layers)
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
type Source func(batch int) ([]profile.Layer, error)

// rowSource is the source of layers that stay one to a row, even if some are equal.
func rowSource(layers ...profile.Layer) Source {
	return func(batch int) ([]profile.Layer, error) {
		if batch == 0 {
			return layers, nil
		}
		batched := slices.Clone(layers)
		for i := range batched {
			s := &batched[i].Shape
			s.N = batch
			var err error
			if *s, err = s.Normalize(); err != nil {
				return nil, err
			}
		}
		return batched, nil
	}
}

// networkSource is the source of a network's distinct layers.
func networkSource(layers []profile.Layer) Source {
	return func(batch int) ([]profile.Layer, error) {
		batched, err := rowSource(layers...)(batch)
		return Distinct(batched), err
	}
}
