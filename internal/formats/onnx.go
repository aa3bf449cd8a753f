package formats

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/convtune/convtune/internal/infer/graph"
	"github.com/convtune/convtune/internal/infer/network"
	"github.com/convtune/convtune/profile"
)

// A model can have thousands of unresolved layers, so messages name only so many causes, and layers of each.
const maxCauses, maxUnresolvedNames = 10, 20

// modelSource lists an ONNX model's distinct layers. Layers of unknown size are
// a warning, or an error if there are no others.
func modelSource(o origin, model *graph.Model, opts Options) Source {
	return func(batch int) ([]profile.Layer, error) {
		listing, err := network.List(model, opts.Inputs, batch)
		if err != nil {
			return nil, err
		}
		unresolved := describeUnresolved(listing.Unresolved)
		if len(listing.Layers) == 0 && unresolved != nil {
			return nil, errors.New(strings.Join(unresolved, "\n"))
		}
		for _, text := range append(listing.Warnings, unresolved...) {
			o.warnf("%s", text)
		}
		counted := modelTally(opts.Settings, listing.DTypes)
		for range listing.Volumetric {
			counted.skip(skipVolumetric)
		}
		for i := range listing.Layers {
			listing.Layers[i].Network = o.stem()
		}
		return listing.Layers, counted.report(o, len(listing.Layers))
	}
}

// modelTally notes the dtypes of a model's layers.
func modelTally(wanted Settings, dtypes map[string]int) *tally {
	t := &tally{wanted: wanted}
	for _, dtype := range slices.Sorted(maps.Keys(dtypes)) {
		t.note(Settings{DType: dtype}, dtypes[dtype])
	}
	return t
}

func describeUnresolved(all []network.Unresolved) (lines []string) {
	for i, u := range all {
		if i == maxCauses {
			return append(lines, fmt.Sprintf("%d more causes leave further layers unresolved", len(all)-i))
		}
		names := fmt.Sprintf("%.100q", u.Layers[:min(len(u.Layers), maxUnresolvedNames)])
		if len(u.Layers) > maxUnresolvedNames {
			names += " and more"
		}
		lines = append(lines, fmt.Sprintf("%s; unresolved layers: %d %s", u.Cause, len(u.Layers), names))
	}
	return lines
}
