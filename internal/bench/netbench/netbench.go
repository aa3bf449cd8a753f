// Package netbench times whole networks: their latency and throughput, each of
// their layers, and other runtimes beside them.
package netbench

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/bench"
	"github.com/convtune/convtune/internal/cpu/machine"
	"github.com/convtune/convtune/internal/decide/resolve"
	"github.com/convtune/convtune/internal/decide/workload"
	"github.com/convtune/convtune/internal/formats"
	"github.com/convtune/convtune/internal/infer/memory"
	"github.com/convtune/convtune/internal/infer/network"
	"github.com/convtune/convtune/model"
	"github.com/convtune/convtune/profile"
)

// Config says what to run, and how.
type Config struct {
	Model   string // the file
	Inputs  []Input
	Batch   int // fills an open batch size; 0 is not given, and means 1
	Seed    uint64
	Threads int

	MaxMemory int64 // 0 is the default

	Instances int // that run at once
	Warmup    int // untimed runs of each
	Duration  time.Duration
	Rate      float64 // of runs a second, over all instances; 0 is as fast as they go
}

// Bench is a network that is ready to be timed.
type Bench struct {
	Config
	network         *network.Network
	first           network.Trace
	inputs, outputs []network.Tensor
	loadTime        time.Duration
	guess           guess
	guessed         string // a warning, if sizes were

	resolvers Resolvers
	mu        sync.Mutex // guards decisions, which a convolution with computed weights makes as it runs
	decisions map[question]resolve.Decision
}

// Resolvers decide for the layers in float32, and for those in int8.
type Resolvers struct{ Float32, Int8 *resolve.Resolver }

type question struct {
	shape conv.Shape
	int8  bool
}

// Open loads the network, with the backends that the resolvers decide on, and runs it once.
// Without any, it loads as package onnx does, and only for comparisons.
func Open(ctx context.Context, c Config, resolvers Resolvers) (b *Bench, err error) {
	b = &Bench{Config: c, resolvers: resolvers, decisions: map[question]resolve.Decision{}}
	start := time.Now()
	if b.network, err = network.Load(c.Model, b.options()); err != nil {
		return nil, err
	}
	b.loadTime = time.Since(start)
	err = b.firstRun(ctx)
	b.loadTime += b.first.Planning
	return b, err
}

func (b *Bench) options() resolve.ConvOptions {
	o := resolve.ConvOptions{Threads: b.Threads, MaxMemory: b.MaxMemory}
	if b.resolvers.Float32 != nil {
		o.Rank = b.rank
	}
	return o
}

// prepare makes the inputs, and times their first run, which plans for them.
func (b *Bench) prepare(ctx context.Context) (took time.Duration, err error) {
	if b.inputs, err = b.makeInputs(); err != nil {
		return 0, err
	}
	return b.runInputs(ctx, nil)
}

func (b *Bench) runInputs(ctx context.Context, trace *network.Trace) (took time.Duration, err error) {
	b.outputs = make([]network.Tensor, len(b.network.Outputs))
	start := time.Now()
	err = b.network.Run(ctx, b.outputs, b.inputs, trace)
	return time.Since(start), err
}

// Sizes returns the inputs as the model declares them, with [network.Open] for an open size, and as they run.
func (b *Bench) Sizes() (declared, actual []Tensor) {
	for _, in := range b.network.Inputs {
		declared = append(declared, Tensor{in.Name, network.Sizes(in)})
	}
	return declared, describe(b.network.Inputs, b.inputs)
}

func (b *Bench) rank(s conv.Shape, o resolve.ConvOptions) (ranking []model.Choice, err error) {
	q, resolver := question{s, o.Workload.DType == workload.Int8}, b.resolvers.Float32
	if q.int8 {
		resolver = b.resolvers.Int8
	}
	d, err := resolver.Decide(s, resolve.Options{})
	b.mu.Lock()
	defer b.mu.Unlock()
	b.decisions[q] = d
	for _, c := range d.Ranking {
		ranking = append(ranking, model.Choice{Backend: c.Name})
	}
	return ranking, err
}

// Layers returns the distinct convolutions that the network runs, its matrix products among them, in int8 or else in float32.
func (b *Bench) Layers(int8 bool) (layers []profile.Layer) {
	for _, step := range b.first.Steps {
		if step.Backend != "" && step.Int8 == int8 {
			layers = append(layers, profile.Layer{Shape: step.Shape, Network: formats.Stem(b.Model), Names: []string{step.Name}, Count: 1})
		}
	}
	return formats.Distinct(layers)
}

// once runs the network, and returns the time that that took.
func (b *Bench) once(trace *network.Trace) (time.Duration, error) {
	outputs, start := make([]network.Tensor, len(b.outputs)), time.Now()
	err := b.network.Run(context.Background(), outputs, b.inputs, trace)
	return time.Since(start), err
}

// Run times the network. If ctx ends, it reports on the runs so far.
func (b *Bench) Run(ctx context.Context, version string) (*Result, error) {
	r := &Result{
		Format: format, At: time.Now().UTC().Truncate(time.Second), Machine: machine.This(), System: bench.ThisSystem(version),
		Model: b.Model, Inputs: describe(b.network.Inputs, b.inputs), Outputs: describe(b.network.Outputs, b.outputs),
		Threads: b.Threads, Instances: b.Instances, Rate: b.Rate,
		Profile: b.profiles(), LoadMS: milliseconds(b.loadTime), ArenaBytes: b.first.ArenaBytes,
	}
	if err := b.measureLatency(ctx, r); err != nil {
		return nil, err
	}
	var heap runtime.MemStats
	runtime.ReadMemStats(&heap)
	r.PeakMemoryBytes = int(heap.Sys) + memory.Mapped()
	r.Warnings = b.warnings(r)
	return r, b.measureSteps(ctx, r)
}

// profiles names those that have decided.
func (b *Bench) profiles() string {
	name, inInt8 := b.resolvers.Float32.Profile.Name, b.resolvers.Int8.Profile.Name
	switch {
	case len(b.Layers(true)) == 0 || name == inInt8:
		return name
	case len(b.Layers(false)) == 0:
		return inInt8
	}
	return name + ", " + inInt8
}

func (b *Bench) warnings(r *Result) []string {
	warnings := []string{}
	if b.guessed != "" {
		warnings = append(warnings, b.guessed)
	}
	for _, d := range b.decisions {
		warnings = append(warnings, d.Warnings...)
	}
	if cpus := runtime.GOMAXPROCS(0); b.Threads*b.Instances > cpus {
		warnings = append(warnings, fmt.Sprintf("%d threads in all are asked for, but there are only %d processors", b.Threads*b.Instances, cpus))
	}
	if r.RunsPerSecond < 0.95*b.Rate {
		warnings = append(warnings, fmt.Sprintf("the network cannot keep up with %g runs a second, so its latency grows for as long as it runs", b.Rate))
	}
	for i, t := range b.outputs {
		if hasNaN(t) {
			warnings = append(warnings, fmt.Sprintf("output %.100q has NaNs", b.network.Outputs[i].Name))
		}
	}
	slices.Sort(warnings)
	return slices.Compact(warnings)
}

func milliseconds(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }
