package bench

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/decide/resolve"
	"github.com/convtune/convtune/internal/formats"
	"github.com/convtune/convtune/internal/text"
	"github.com/convtune/convtune/profile"
)

const (
	format       = 1
	maxFileBytes = 256 << 20
)

// Result is a benchmark with the conditions that it ran under. Its JSON form is
// a file format.
type Result struct {
	Format    int               `json:"format"`
	At        time.Time         `json:"at"`
	Machine   profile.Machine   `json:"machine"`
	System    System            `json:"system"`
	Settings  profile.Settings  `json:"settings"`
	Operator  *profile.Operator `json:"operator,omitempty"`
	Instances int               `json:"instances"`
	Backends  []profile.Backend `json:"backends"`
	Profile   string            `json:"profile"` // that made the dispatched choices
	Networks  []Network         `json:"networks"`
	Warnings  []string          `json:"warnings"`
}

// System is what surrounds the hardware.
type System struct {
	OS       string `json:"os"`
	CPUs     int    `json:"cpus"`
	Go       string `json:"go"`
	Convtune string `json:"convtune"`
}

// ThisSystem describes the one that runs the given version of convtune.
func ThisSystem(version string) System {
	return System{OS: runtime.GOOS, CPUs: runtime.NumCPU(), Go: runtime.Version(), Convtune: version}
}

// Network is one network at one batch size, or the shapes that belong to none.
type Network struct {
	Name   string  `json:"name,omitempty"`
	Batch  int     `json:"batch,omitempty"` // 0 if its layers differ
	Count  int     `json:"count"`           // its convolutions, repeats included
	Layers []Layer `json:"layers"`

	Totals     []Total `json:"totals"` // one for each backend, in its fastest configuration on each layer
	Dispatched Total   `json:"dispatched"`
	Best       Total   `json:"best"`
}

// Layer is what the backends did on one shape.
type Layer struct {
	Shape      conv.Shape     `json:"shape,omitzero"`
	Fields     profile.Fields `json:"fields,omitzero"` // in place of Shape, for another operator
	Names      []string       `json:"names,omitempty"`
	Count      int            `json:"count"`
	Timings    []Timing       `json:"measurements"`
	Best       string         `json:"best,omitempty"`
	Dispatched string         `json:"dispatched,omitempty"` // the first ranked backend that has a time
	Source     resolve.Source `json:"source,omitempty"`     // of that ranking
	Default    string         `json:"default,omitempty"`    // the default rule's choice
}

// Timing is a measurement with its speed.
type Timing struct {
	profile.Measurement
	GFLOPS float64 `json:"gflops,omitempty"`
}

// Total is a sum over the layers that a backend, or a way to choose one, ran.
type Total struct {
	Backend      string  `json:"backend,omitempty"`
	Count        int     `json:"count"` // convolutions that it covers
	TimeUS       float64 `json:"time_us"`
	SpreadUS     float64 `json:"spread_us"`
	SetupUS      float64 `json:"setup_us"`
	ScratchBytes int     `json:"scratch_bytes"` // the largest
	GFLOPS       float64 `json:"gflops"`
	Error        float64 `json:"error"` // the largest
	// ImagesPerSecond is over all instances, and 0 unless every layer is covered.
	ImagesPerSecond float64 `json:"images_per_second,omitempty"`
}

// Key returns the layer's shape, whatever its operator.
func (l Layer) Key() profile.Shape { return profile.Join(l.Shape, l.Fields) }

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

// macs is 0 for another operator, whose work has no known unit.
func (l Layer) macs() float64 {
	if s, ok := l.Key().(conv.Shape); ok {
		return s.MACs()
	}
	return 0
}

// timing returns a backend's result, if it has a median.
func (l Layer) timing(backend string) (Timing, bool) {
	for _, t := range l.Timings {
		if t.Backend == backend && t.Status == profile.OK {
			return t, true
		}
	}
	return Timing{}, false
}

// Of returns the results of a backend's configurations, and names the fastest if any has a time.
func (l Layer) Of(b profile.Backend) (timings []Timing, fastest string) {
	timings = slices.DeleteFunc(slices.Clone(l.Timings), func(t Timing) bool { return !b.Has(t.Backend) })
	return timings, l.fastest(timings)
}

// fastest prefers what was timed in full, since the luckiest of a search's many timings flatters it.
func (l Layer) fastest(among []Timing) string {
	repeated := slices.ContainsFunc(l.Timings, func(t Timing) bool { return t.Runs > 1 })
	var all, full profile.Sample
	for _, t := range among {
		if all.Measurements = append(all.Measurements, t.Measurement); !repeated || !IsRough(t.Measurement) {
			full.Measurements = append(full.Measurements, t.Measurement)
		}
	}
	best, ok := full.Best()
	if !ok {
		best, _ = all.Best()
	}
	return best.Backend
}

// IsRough reports whether m is the single timing that a search takes of a configuration.
func IsRough(m profile.Measurement) bool { return m.Runs == 1 && strings.Contains(m.Backend, ":") }

// addUp fills in the totals. Of all the network's layers, some may be unmeasured.
func (n *Network) addUp(r *Result, all []profile.Layer) {
	for _, l := range all {
		n.Count += max(l.Count, 1)
	}
	for _, b := range r.Backends {
		total := n.total(r.Instances, func(l Layer) string {
			_, fastest := l.Of(b)
			return fastest
		})
		total.Backend = b.Name
		n.Totals = append(n.Totals, total)
	}
	n.Dispatched = n.total(r.Instances, func(l Layer) string { return l.Dispatched })
	n.Best = n.total(r.Instances, func(l Layer) string { return l.Best })
}

func (n *Network) total(instances int, choose func(Layer) string) (sum Total) {
	var macs float64
	for _, l := range n.Layers {
		t, ok := l.timing(choose(l))
		if !ok {
			continue
		}
		count := float64(l.Count)
		sum.Count += l.Count
		sum.TimeUS += count * t.TimeUS
		sum.SpreadUS += count * t.SpreadUS
		sum.SetupUS += count * t.SetupUS
		sum.ScratchBytes, sum.Error = max(sum.ScratchBytes, t.ScratchBytes), max(sum.Error, t.Error)
		macs += count * l.macs()
	}
	sum.GFLOPS = gflops(macs, sum.TimeUS)
	if sum.Count == n.Count && sum.TimeUS > 0 {
		sum.ImagesPerSecond = float64(instances*n.Batch) / sum.TimeUS * 1e6
	}
	return sum
}

// Err reports a benchmark in which nothing could be timed.
func (r *Result) Err() error {
	for _, n := range r.Networks {
		if n.Best.Count > 0 {
			return nil
		}
	}
	return errors.New("no backend has a time for any layer")
}

// Samples returns the result as the rows of a timing table.
func (r *Result) Samples() (samples []profile.Sample) {
	for _, n := range r.Networks {
		for _, l := range n.Layers {
			sample := profile.Sample{Shape: l.Shape, Fields: l.Fields, Network: n.Name, Count: l.Count, Default: l.Default}
			for _, t := range l.Timings {
				sample.Measurements = append(sample.Measurements, t.Measurement)
			}
			samples = append(samples, sample)
		}
	}
	return samples
}

// WriteCSV writes the result as a timing table, with a column for each configuration that was tried.
func (r *Result) WriteCSV(w io.Writer) error {
	samples, tried := r.Samples(), map[string]bool{}
	for _, s := range samples {
		for _, m := range s.Measurements {
			tried[m.Backend] = true
		}
	}
	p := profile.Profile{Settings: r.Settings, Operator: r.Operator}
	for _, b := range r.Backends {
		for c := range b.Configurations() {
			if tried[c.Name] || len(b.Params) == 0 {
				p.Backends = append(p.Backends, c)
			}
		}
	}
	return formats.WriteTable(w, p, samples)
}

// Read reads a result's JSON form.
func Read(in io.Reader) (*Result, error) {
	text, err := text.Decode(in)
	if err != nil {
		return nil, err
	}
	var r Result
	limited := &io.LimitedReader{R: text, N: maxFileBytes}
	err = json.NewDecoder(limited).Decode(&r)
	switch {
	case err != nil && limited.N == 0:
		return nil, fmt.Errorf("it is larger than %d MiB", maxFileBytes>>20)
	case r.Format > format:
		return nil, fmt.Errorf("it has format %d, from a newer convtune", r.Format)
	case err != nil:
		return nil, fmt.Errorf("it is not what bench --format json writes: %w", err)
	case r.Format != format || r.Networks == nil:
		return nil, errors.New("it is not what bench --format json writes")
	}
	for _, sample := range r.Samples() {
		if sample.Key() == (conv.Shape{}) {
			return nil, errors.New("a layer has no shape")
		}
		for _, m := range sample.Measurements {
			if m.Status == profile.OK && m.TimeUS <= 0 {
				return nil, fmt.Errorf("the time of %.64q on %v is %g, but must be above 0", m.Backend, sample.Key(), m.TimeUS)
			}
		}
	}
	return &r, nil
}
