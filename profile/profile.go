// Package profile holds the plain data that tuning produces and training reads.
//
// A [Profile] says what was tuned: on which [Machine], under which [Settings]
// and with which backends. A [Sample] is one shape, with a [Measurement] for each
// backend that was tried on it.
//
// To train on times of your own, fill in a profile's Backends and each sample's
// Shape and Measurements; for another operator than convolution, give Operator
// too, and Fields in place of Shape. The other fields are optional. Later versions may add
// fields, so name the fields in literals.
package profile

import (
	"slices"
	"strings"
	"time"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/text"
)

// Float32 is the default dtype, and the only one of the built-in backends.
const Float32 = "float32"

// Profile is a named tuning context. It owns measurements, pins and a model.
type Profile struct {
	Name     string    `json:"name"`
	Machine  Machine   `json:"machine"`
	Settings Settings  `json:"settings"`
	Backends []Backend `json:"backends"` // sorted by name
	// Operator declares the one that the settings name. It is nil for convolution.
	Operator *Operator `json:"operator,omitempty"`
	Updated  time.Time `json:"updated"` // when it was last tuned or imported into
	// NoiseFloor is the regret that timing noise alone causes: the geomean regret
	// of one run's winners by a second run's times. It is 0 if not measured.
	NoiseFloor float64 `json:"noise_floor,omitempty"`
	// MaxLeaves is the limit on leaves that its model was trained under, which
	// later trainings keep. It is 0 if there is no model.
	MaxLeaves int `json:"-"`
	// MaxBackends is likewise the limit on the backends and configurations that its model
	// names. Until there is a model, as after a merge of shards, it is that of the last run.
	MaxBackends int `json:"max_backends,omitempty"`
	// Bounds are those of the fuzzed shapes, as fuzzer.ParseBounds reads them. They hold until a run gives others.
	Bounds string `json:"bounds,omitempty"`
	// Doubts are the reasons that runs have found to distrust its times, such as a busy machine.
	Doubts []string `json:"doubts,omitempty"`
}

// Settings are the conditions that times hold for.
type Settings struct {
	Threads      int         `json:"threads"`       // that one run may use
	Layout       conv.Layout `json:"layout"`        // of the input and the output
	DType        string      `json:"dtype"`         // such as [Float32]
	IncludeSetup bool        `json:"include_setup"` // times include set-up, such as packing the weights
	// Pass is "backward-data" or "backward-weights", and empty for the forward pass.
	Pass string `json:"pass,omitempty"`
	// Device is a kind such as "cuda", and empty for the CPU. The machine names its model.
	Device string `json:"device,omitempty"`
	// Operator names what is computed, such as "matmul". It is empty for convolution.
	Operator string `json:"operator,omitempty"`
}

// Layer is a shape as it occurs in a network or a file.
type Layer struct {
	Shape   conv.Shape `json:"shape,omitzero"`
	Fields  Fields     `json:"fields,omitzero"` // in place of Shape, for another operator
	Network string     `json:"network,omitempty"`
	Names   []string   `json:"names,omitempty"` // of the layers that have this shape, where known
	Count   int        `json:"count"`           // how often it occurs
}

// Key returns the layer's shape, whatever its operator.
func (l Layer) Key() Shape { return Join(l.Shape, l.Fields) }

// MarshalJSON writes the shape of any operator under "shape".
func (l Layer) MarshalJSON() ([]byte, error) {
	type plain Layer
	return text.MarshalWithShape(plain(l), l.Fields)
}

// UnmarshalJSON is the inverse of [Layer.MarshalJSON].
func (l *Layer) UnmarshalJSON(data []byte) error {
	type plain Layer
	return text.UnmarshalWithShape(data, (*plain)(l))
}

// For returns the layer with the given shape.
func (l Layer) For(s Shape) Layer {
	l.Shape, l.Fields = Split(s)
	return l
}

// Backend returns the profile's backend or configuration of the given name, if it has one.
func (p Profile) Backend(name string) (Backend, bool) {
	// A table may have thousands. The loop finds them in any order.
	if i, ok := slices.BinarySearchFunc(p.Backends, name, func(b Backend, name string) int { return strings.Compare(b.Name, name) }); ok {
		return p.Backends[i], true
	}
	for _, b := range p.Backends {
		if b.Name == name {
			return b, true
		} else if c, ok := b.Configuration(name); ok {
			return c, true
		}
	}
	return Backend{}, false
}

// BackendNames returns the names of the profile's backends.
func (p Profile) BackendNames() []string {
	names := make([]string, len(p.Backends))
	for i, b := range p.Backends {
		names[i] = b.Name
	}
	return names
}
