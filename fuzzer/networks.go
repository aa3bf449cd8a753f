package fuzzer

import (
	_ "embed"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/convtune/convtune/conv"
)

// Layer is a shape and how often a network has it.
type Layer struct {
	Shape conv.Shape
	Count int
}

// Networks returns the names of the embedded networks, sorted. They are models
// of torchvision and timm, at batch 1.
func Networks() []string { return slices.Sorted(maps.Keys(networks())) }

// Network returns the distinct convolution layers of an embedded network.
func Network(name string) ([]Layer, error) {
	layers, ok := networks()[name]
	if !ok {
		return nil, fmt.Errorf("unknown network %.40q; the networks are %s", name, strings.Join(Networks(), ", "))
	}
	return slices.Clone(layers), nil
}

//go:embed networks.csv
var networksCSV string

// networks reads the rows under the header: a name, a count and a shape's list form.
var networks = sync.OnceValue(func() map[string][]Layer {
	all := map[string][]Layer{}
	for _, row := range strings.Fields(networksCSV)[1:] {
		cells := strings.SplitN(row, ",", 3)
		count, errCount := strconv.Atoi(cells[1])
		shape, errShape := conv.Parse(cells[2])
		if errCount != nil || errShape != nil {
			panic("fuzzer: bad row in networks.csv: " + row)
		}
		all[cells[0]] = append(all[cells[0]], Layer{shape, count})
	}
	return all
})
