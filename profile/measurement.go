package profile

import (
	"time"

	"github.com/convtune/convtune/conv"
)

// Status says whether a measurement has a time, and if not, why.
type Status string

// The statuses. A backend whose rule excludes a shape has no measurement for it.
const (
	OK          Status = "ok"            // the time is a median
	LowerBound  Status = "lower_bound"   // stopped early, being far behind; it takes at least this time
	Unsupported Status = "unsupported"   // refused, though its rule allows the shape
	TooLarge    Status = "too_large"     // not tried, because of the shape's size
	Wrong       Status = "wrong"         // its output differs from the reference
	Crashed     Status = "crashed"       // it reported an error, or its process died
	Hung        Status = "hung"          // it did not answer in time
	Garbled     Status = "garbled"       // it broke the worker protocol
	OutOfMemory Status = "out_of_memory" // it needed more memory than it could have
)

// Failed reports whether the backend was tried and could not run the shape.
// The zero Status, that of a missing measurement, is no failure.
func (s Status) Failed() bool { return s != "" && s != OK && s != LowerBound && s != TooLarge }

// Measurement is one backend's result on one shape. Times are in microseconds.
type Measurement struct {
	Backend string `json:"backend"`
	Version string `json:"version,omitempty"` // of the backend when it was measured
	Status  Status `json:"status"`
	// TimeUS is what backends are ranked by: the median of a run, with set-up
	// added if the profile includes it.
	TimeUS       float64 `json:"time_us,omitempty"`
	SpreadUS     float64 `json:"spread_us,omitempty"`     // interquartile range
	SetupUS      float64 `json:"setup_us,omitempty"`      // to prepare the shape, such as by packing the weights
	Runs         int     `json:"runs,omitempty"`          // timings behind the median
	ScratchBytes int     `json:"scratch_bytes,omitempty"` // working memory of a run
	Error        float64 `json:"error,omitempty"`         // difference from the reference, over the largest output
	Note         string  `json:"note,omitempty"`          // the cause of a failure, or a doubt about the time
}

// Sample is the measurements of one shape, at most one for each backend.
type Sample struct {
	Shape        conv.Shape    `json:"shape,omitzero"`
	Fields       Fields        `json:"fields,omitzero"` // in place of Shape, for another operator
	Measurements []Measurement `json:"measurements"`
	Default      string        `json:"default,omitempty"` // the backend that the library's default rule picks
	Network      string        `json:"network,omitempty"` // that the shape is a layer of
	Count        int           `json:"count,omitempty"`   // occurrences in Network; 0 for a fuzzed shape
	// HeldOut marks a shape that was drawn without regard to any model and
	// timed in full, so that it can test one.
	HeldOut bool      `json:"held_out,omitempty"`
	At      time.Time `json:"at,omitzero"` // when it was measured
	// Stale holds the results of backends that have been upgraded since, and not
	// measured again. The store fills it in when a sample is read.
	Stale []Measurement `json:"-"`
}

// Key returns the sample's shape, whatever its operator.
func (s Sample) Key() Shape { return Join(s.Shape, s.Fields) }

// For returns the sample with the given shape.
func (s Sample) For(shape Shape) Sample {
	s.Shape, s.Fields = Split(shape)
	return s
}

// Best returns the fastest measurement, if any has a median. Equal times go to
// the first name in alphabetical order.
func (s Sample) Best() (best Measurement, ok bool) {
	for _, m := range s.Measurements {
		if m.Status == OK && (!ok || m.TimeUS < best.TimeUS || m.TimeUS == best.TimeUS && m.Backend < best.Backend) {
			best, ok = m, true
		}
	}
	return best, ok
}

// Of returns the named backend's measurement, if there is one.
func (s Sample) Of(backend string) (Measurement, bool) {
	for _, m := range s.Measurements {
		if m.Backend == backend {
			return m, true
		}
	}
	return Measurement{}, false
}
