package formats

import (
	"slices"

	"github.com/convtune/convtune/profile"
)

// nameSeparator stands between the names of layers that share a table's cell.
const nameSeparator = "; "

// Distinct merges layers of one shape, in order of first appearance. It adds
// their counts, joins their names, and keeps their network if they share one.
func Distinct(layers []profile.Layer) []profile.Layer { return mergeLayers(layers, false) }

// mergeLayers is [Distinct], but can keep the layers of different networks apart.
func mergeLayers(layers []profile.Layer, byNetwork bool) (merged []profile.Layer) {
	index := shapeIndex{}
	for _, layer := range layers {
		label := ""
		if byNetwork {
			label = layer.Network
		}
		i, isNew := index.number(layer.Key(), label)
		if isNew {
			layer.Names = slices.Clip(layer.Names)
			merged = append(merged, layer)
			continue
		}
		merged[i].Count += layer.Count
		merged[i].Names = append(merged[i].Names, layer.Names...)
		if merged[i].Network != layer.Network {
			merged[i].Network = ""
		}
	}
	return merged
}

// shapeIndex numbers shapes from 0, each with a label or none.
type shapeIndex map[shapeKey]int

// shapeKey has the shape as a literal, which takes a third of the memory.
type shapeKey struct{ shape, label string }

func (x shapeIndex) number(s profile.Shape, label string) (n int, isNew bool) {
	key := shapeKey{s.String(), label}
	n, known := x[key]
	if !known {
		n, x[key] = len(x), len(x)
	}
	return n, !known
}

// A Source gives an input's layers at a batch size, or at their own if that is 0.
type Source func(batch int) ([]profile.Layer, error)

// withBatch returns the layer at a batch size, or at its own if that is 0.
func withBatch(layer profile.Layer, batch int) (_ profile.Layer, err error) {
	if batch > 0 {
		layer.Shape.N = batch
		layer.Shape, err = layer.Shape.Normalize()
	}
	return layer, err
}

// rowSource is the source of layers that stay one to a row, even if some are equal.
func rowSource(rows []profile.Layer) Source {
	return func(batch int) (layers []profile.Layer, err error) {
		layers = make([]profile.Layer, len(rows))
		for i, layer := range rows {
			if layers[i], err = withBatch(layer, batch); err != nil {
				return nil, err
			}
		}
		return layers, nil
	}
}

// networkSource is the source of a network's distinct layers.
func networkSource(layers []profile.Layer) Source {
	return func(batch int) ([]profile.Layer, error) {
		batched, err := rowSource(layers)(batch)
		return Distinct(batched), err
	}
}
