package netbench

import (
	"cmp"
	"fmt"
	"time"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/bench"
	"github.com/convtune/convtune/internal/decide/resolve"
	"github.com/convtune/convtune/internal/infer/graph"
	"github.com/convtune/convtune/internal/infer/network"
	"github.com/convtune/convtune/profile"
)

const format = 1

// Result is a network's times, with the conditions that it ran under.
type Result struct {
	Format  int             `json:"format"`
	At      time.Time       `json:"at"`
	Machine profile.Machine `json:"machine"`
	System  bench.System    `json:"system"`

	Model     string   `json:"model"`
	Inputs    []Tensor `json:"inputs"`
	Outputs   []Tensor `json:"outputs"`
	Threads   int      `json:"threads"`
	Instances int      `json:"instances"`
	Rate      float64  `json:"rate,omitempty"`
	Profile   string   `json:"profile"` // that decided the backends

	LoadMS          float64 `json:"load_ms"` // planning included
	Runs            int     `json:"runs"`
	Latency         Latency `json:"latency_ms"`
	RunsPerSecond   float64 `json:"runs_per_second"`
	PeakMemoryBytes int     `json:"peak_memory_bytes"` // that the process has taken from the system
	ArenaBytes      int     `json:"arena_bytes"`       // of one instance
	// PeakMACs is the multiply-adds a second that one core reached on operands in L1.
	PeakMACs float64 `json:"peak_macs_per_second"`
	OfPeak   float64 `json:"of_peak"` // as a layer's, for all of them together

	Operators []Operator `json:"operators"` // the slowest first
	Layers    []Layer    `json:"layers"`    // in the order in which they run

	Tuning   *Tuning     `json:"tuning,omitempty"`
	Against  *Comparison `json:"against,omitempty"`
	Warnings []string    `json:"warnings"`
}

// Tensor describes an input or an output.
type Tensor struct {
	Name  string `json:"name"`
	Shape []int  `json:"shape"`
}

func describe(declarations []graph.Declaration, tensors []network.Tensor) []Tensor {
	described := []Tensor{}
	for i, t := range tensors {
		described = append(described, Tensor{declarations[i].Name, append([]int{}, t.Shape...)})
	}
	return described
}

func (t Tensor) String() string { return t.Name + " " + cmp.Or(graph.FormatDims(t.Shape), "scalar") }

// Latency is the times of single runs, in milliseconds.
type Latency struct {
	Min  float64 `json:"min"`
	P50  float64 `json:"p50"`
	P90  float64 `json:"p90"`
	P99  float64 `json:"p99"`
	Max  float64 `json:"max"`
	Mean float64 `json:"mean"`
}

// Operator is all the layers of one kind.
type Operator struct {
	Operator string  `json:"operator"`
	Layers   int     `json:"layers"`
	TimeMS   float64 `json:"time_ms"`
	Share    float64 `json:"share"`
}

// Layer is one step of a run, with all that is fused into it.
type Layer struct {
	Name     string         `json:"name"`
	Operator string         `json:"operator"`
	Output   []int          `json:"output"` // its sizes
	Shape    conv.Shape     `json:"shape,omitzero"`
	Backend  string         `json:"backend,omitempty"`
	Source   resolve.Source `json:"source,omitempty"` // of that choice
	Int8     bool           `json:"int8,omitempty"`   // it reads or writes tensors of 8-bit integers
	TimeMS   float64        `json:"time_ms"`
	Share    float64        `json:"share"`
	// OfPeak is its multiply-adds a second over the peak of its threads. They are counted as
	// the direct algorithm does them, so Winograd can pass 1.
	OfPeak float64 `json:"of_peak,omitempty"`
}

// Size returns a convolution's shape, and the sizes of another layer's output.
func (l Layer) Size() string {
	if l.Backend != "" {
		return l.Shape.String()
	}
	return graph.FormatDims(l.Output)
}

// Tuning is the median latency with the backends from before a tuning, and from after it.
type Tuning struct {
	BeforeMS float64 `json:"before_ms"`
	AfterMS  float64 `json:"after_ms"`
	Changed  int     `json:"changed"` // layers that have another backend
}

// Rows returns the result as a table with one figure in each row, under a header.
func (r *Result) Rows() [][]string {
	rows := [][]string{{"section", "name", "operator", "backend", "size", "value", "unit"}}
	add := func(section, name string, value float64, unit string) {
		rows = append(rows, []string{section, name, "", "", "", fmt.Sprintf("%.6g", value), unit})
	}
	add("summary", "load", r.LoadMS, "ms")
	add("summary", "p50", r.Latency.P50, "ms")
	add("summary", "p90", r.Latency.P90, "ms")
	add("summary", "p99", r.Latency.P99, "ms")
	add("summary", "throughput", r.RunsPerSecond, "runs/s")
	add("summary", "peak_memory", float64(r.PeakMemoryBytes)/(1<<20), "MiB")
	add("summary", "peak", r.PeakMACs/1e9, "GMAC/s")
	add("summary", "of_peak", r.OfPeak, "")
	if t := r.Tuning; t != nil {
		add("tuning", "before", t.BeforeMS, "ms")
		add("tuning", "after", t.AfterMS, "ms")
	}
	if c := r.Against; c != nil {
		add("against", c.Peer, c.PeerMS, "ms")
		add("against", "convtune", c.ConvtuneMS, "ms")
		add("against", "ratio", c.Ratio, "")
		add("against", "error", c.Error, "")
		add("against", "agrees", map[bool]float64{true: 1}[c.Agrees], "")
	}
	for _, o := range r.Operators {
		add("operator", o.Operator, o.TimeMS, "ms")
	}
	for _, l := range r.Layers {
		add("layer", l.Name, l.TimeMS, "ms")
		copy(rows[len(rows)-1][2:], []string{l.Operator, l.Backend, l.Size()})
	}
	for _, l := range r.Layers {
		if l.OfPeak > 0 {
			add("of_peak", l.Name, l.OfPeak, "")
		}
		if l.Int8 {
			add("int8", l.Name, 1, "")
		}
	}
	return rows
}
