package trial

import (
	"os"

	"github.com/convtune/convtune/fuzzer"
	"github.com/convtune/convtune/internal/formats"
	"github.com/convtune/convtune/profile"
)

// Layers returns the layers of an embedded network, or else of a file.
func Layers(name string, o formats.Options) (layers []profile.Layer, err error) {
	if embedded, err := fuzzer.Network(name); err == nil {
		for _, layer := range embedded {
			layers = append(layers, profile.Layer{Shape: layer.Shape, Count: layer.Count})
		}
		return layers, nil
	}
	f, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	source, err := formats.ReadShapes(name, f, o)
	if err != nil {
		return nil, err
	}
	return source(0)
}
