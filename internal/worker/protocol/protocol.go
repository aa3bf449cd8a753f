// Package protocol is the JSON Lines conversation between the tuner and a
// worker process. docs/workers.md describes it for workers in any language;
// [Serve] is the worker's side for those written in Go.
package protocol

import (
	"encoding/json"
	"maps"
	"math"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/decide/workload"
	"github.com/convtune/convtune/profile"
)

// Version changes only when an older worker would misunderstand a request.
const Version = 1

// Op names a request.
type Op string

// The requests, in the order in which a worker first meets them.
const (
	Hello   Op = "hello"   // agree on settings and list the backends
	Load    Op = "load"    // forget the last shape and make the tensors of a new one
	Prepare Op = "prepare" // set one backend up for the loaded shape
	Run     Op = "run"     // time a prepared backend
)

// Request is one line from the tuner. Each op uses some of the fields.
type Request struct {
	Op Op `json:"op"`

	Protocol int          `json:"protocol,omitempty"` // hello
	Threads  int          `json:"threads,omitempty"`  // hello
	Layout   *conv.Layout `json:"layout,omitempty"`   // hello

	workload.Workload // hello

	Values []int `json:"values,omitempty"` // load: the fields of a declared operator, in their order
	Shape  Shape `json:"shape,omitempty"`  // load
	Seed   int   `json:"seed,omitempty"`   // load

	Backend string           `json:"backend,omitempty"` // prepare, run: a configuration's full name
	Params  map[string]int64 `json:"params,omitempty"`  // prepare: the values in a configuration's name
	Count   int              `json:"count,omitempty"`   // run
	Sample  []int            `json:"sample,omitempty"`  // run: the outputs to set to NaN and then return
	Check   bool             `json:"check,omitempty"`   // run: the worker of a declared operator is to check the result
}

// Reply is the one line that answers a request.
type Reply struct {
	Error       string `json:"error,omitempty"`
	Unsupported string `json:"unsupported,omitempty"` // hello: why the worker refuses the workload; prepare: why the backend refuses the shape

	Protocol int               `json:"protocol,omitempty"` // hello
	Backends []profile.Backend `json:"backends,omitempty"` // hello

	workload.Workload                   // hello: as it was asked for
	DeviceName        string            `json:"device_name,omitempty"` // hello: its model
	DeviceID          string            `json:"device_id,omitempty"`   // hello: the same for any process that uses it
	Unavailable       map[string]string `json:"unavailable,omitempty"` // hello: why each other backend cannot compute the workload

	OperatorDeclaration                   // hello: unless the operator is convolution
	Declared            *profile.Operator `json:"-"` // what [ParseReply] makes of that

	Default string `json:"default,omitempty"` // load: the default rule's choice

	NS            *float64 `json:"ns,omitempty"`             // prepare, run: elapsed time
	ScratchBytes  int      `json:"scratch_bytes,omitempty"`  // prepare
	CPUNS         float64  `json:"cpu_ns,omitempty"`         // run: CPU time of the process
	ThreadNS      float64  `json:"thread_ns,omitempty"`      // run: CPU time of the calling thread
	Values        []Value  `json:"values,omitempty"`         // run: the sampled outputs
	Wrong         string   `json:"wrong,omitempty"`          // run: what a check has found
	RelativeError float64  `json:"relative_error,omitempty"` // run: of a result that passed one
}

// Shape spells out every field of a shape, and a convolution's output size as oh and ow,
// so that a worker needs neither a parser nor defaults.
type Shape map[string]int

// FromShape returns s as a load request carries it.
func FromShape(s profile.Shape) Shape {
	c, other := profile.Split(s)
	fields, names, values := Shape{}, other.Names(), s.Values()
	if names == nil {
		fields, names = Shape{"oh": c.OutH(), "ow": c.OutW()}, conv.Columns()
	}
	for i, name := range names {
		fields[name] = values[i]
	}
	return fields
}

// Parse is the inverse of [FromShape] for a convolution.
func (s Shape) Parse() (conv.Shape, error) {
	columns := maps.Clone(s)
	delete(columns, "oh")
	delete(columns, "ow")
	return conv.FromColumns(columns)
}

// Value is an output element. JSON has no NaN or infinity, so they travel as null.
type Value float32

// MarshalJSON writes a number, or null if v is not finite.
func (v Value) MarshalJSON() ([]byte, error) {
	if f := float64(v); math.IsNaN(f) || math.IsInf(f, 0) {
		return []byte("null"), nil
	}
	return json.Marshal(float32(v))
}

// UnmarshalJSON reads a number, or null as NaN.
func (v *Value) UnmarshalJSON(text []byte) error {
	f := math.NaN() // null leaves it so
	err := json.Unmarshal(text, &f)
	*v = Value(f)
	return err
}
