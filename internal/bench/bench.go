// Package bench times every backend on given layers, and adds the times up by
// network.
package bench

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/convtune/convtune/internal/decide/resolve"
	"github.com/convtune/convtune/internal/formats"
	"github.com/convtune/convtune/internal/tune/measure"
	"github.com/convtune/convtune/profile"
)

// Pool is the part of [measure.Pool] that a benchmark needs.
type Pool interface {
	Backends() []profile.Backend
	Settings() profile.Settings
	Operator() *profile.Operator
	Instances() int
	Warnings() []string
	Machine() profile.Machine
	Measure(context.Context, profile.Shape, measure.Effort) (profile.Sample, error)
	MeasureTogether(context.Context, profile.Shape, measure.Effort) ([]profile.Sample, error)
}

// Bench is a benchmark that is ready to run.
type Bench struct {
	Pool     Pool
	Effort   measure.Effort
	Resolver *resolve.Resolver // whose choices are set beside the best ones; may be nil
	Version  string            // of convtune, for the record
	Progress func(done, total int)
}

// Run times the lists of layers, one list to a batch size. After an error, such
// as an interrupt, it still returns the layers that it finished.
func (b Bench) Run(ctx context.Context, lists [][]profile.Layer) (*Result, error) {
	r := &Result{
		Format: format, At: time.Now().UTC().Truncate(time.Second), Machine: b.Pool.Machine(),
		System:   ThisSystem(b.Version),
		Settings: b.Pool.Settings(), Operator: b.Pool.Operator(), Instances: b.Pool.Instances(), Backends: b.Pool.Backends(),
		Networks: []Network{}, Warnings: []string{},
	}
	if b.Resolver != nil {
		r.Profile, r.Warnings = b.Resolver.Profile.Name, append(r.Warnings, b.Resolver.Warnings...)
	}
	groups := byNetwork(lists)
	samples, err := b.measureAll(ctx, slices.Concat(groups...))
	for _, group := range groups {
		network := Network{Name: group[0].Network, Batch: commonBatch(group)}
		for _, l := range group {
			if sample, ok := samples[l.Key()]; ok {
				network.Layers = append(network.Layers, b.layer(l, sample))
			}
		}
		if len(network.Layers) > 0 {
			network.addUp(r, group)
			r.Networks = append(r.Networks, network)
		}
	}
	r.Warnings = append(r.Warnings, b.Pool.Warnings()...)
	return r, err
}

// byNetwork splits each list into its networks' distinct layers.
func byNetwork(lists [][]profile.Layer) (groups [][]profile.Layer) {
	for _, list := range lists {
		index := map[string]int{}
		for _, l := range list {
			if _, seen := index[l.Network]; !seen {
				index[l.Network], groups = len(groups), append(groups, nil)
			}
			groups[index[l.Network]] = append(groups[index[l.Network]], l)
		}
	}
	for i, group := range groups {
		groups[i] = formats.Distinct(group)
	}
	return groups
}

func commonBatch(layers []profile.Layer) int {
	if slices.ContainsFunc(layers, func(l profile.Layer) bool { return l.Shape.N != layers[0].Shape.N }) {
		return 0
	}
	return layers[0].Shape.N
}

// measureAll times each shape once, however many networks have it.
func (b Bench) measureAll(ctx context.Context, layers []profile.Layer) (map[profile.Shape]profile.Sample, error) {
	samples := map[profile.Shape]profile.Sample{}
	distinct := formats.Distinct(layers)
	for done, l := range distinct {
		b.Progress(done, len(distinct))
		sample, err := b.measure(ctx, l.Key())
		if err != nil {
			return samples, err
		}
		samples[l.Key()] = sample
	}
	return samples, nil
}

func (b Bench) measure(ctx context.Context, s profile.Shape) (profile.Sample, error) {
	effort := b.Effort
	effort.Full, effort.EachBackend = true, true
	if pool := (profile.Profile{Backends: b.Pool.Backends()}); b.Resolver != nil {
		// A search might pass by the configuration that is dispatched.
		decision, _ := b.Resolver.Decide(s, resolve.Options{})
		for _, choice := range decision.Ranking {
			if _, ok := pool.Backend(choice.Name); ok {
				effort.Only = append(pool.BackendNames(), choice.Name)
				break
			}
		}
	}
	if b.Pool.Instances() == 1 {
		return b.Pool.Measure(ctx, s, effort)
	}
	copies, err := b.Pool.MeasureTogether(ctx, s, effort)
	if err != nil {
		return profile.Sample{}, err
	}
	merged := profile.Sample{Default: copies[0].Default}.For(s)
	for _, m := range copies[0].Measurements {
		merged.Measurements = append(merged.Measurements, mergeInstances(m, copies))
	}
	return merged, nil
}

// mergeInstances merges one backend's results on all instances, or returns a failure if
// any has one. The time is their harmonic mean, which keeps their joint throughput.
func mergeInstances(merged profile.Measurement, copies []profile.Sample) profile.Measurement {
	var rate float64
	for _, sample := range copies {
		m, _ := sample.Of(merged.Backend)
		if m.Status != profile.OK {
			return m
		}
		rate += 1 / m.TimeUS
		merged.SpreadUS, merged.SetupUS = max(merged.SpreadUS, m.SpreadUS), max(merged.SetupUS, m.SetupUS)
		merged.Error, merged.Note = max(merged.Error, m.Error), cmp.Or(merged.Note, m.Note)
	}
	merged.TimeUS = float64(len(copies)) / rate
	return merged
}

func (b Bench) layer(l profile.Layer, sample profile.Sample) Layer {
	layer := Layer{Shape: l.Shape, Fields: l.Fields, Names: l.Names, Count: max(l.Count, 1), Default: sample.Default, Timings: []Timing{}}
	for _, m := range sample.Measurements {
		layer.Timings = append(layer.Timings, Timing{m, gflops(layer.macs(), m.TimeUS)})
	}
	layer.Best = layer.fastest(layer.Timings)
	if b.Resolver == nil {
		return layer
	}
	// Without a decision the ranking is empty, and so is Dispatched.
	decision, _ := b.Resolver.Decide(l.Key(), resolve.Options{})
	for _, choice := range decision.Ranking {
		if _, ok := layer.timing(choice.Name); ok {
			layer.Dispatched, layer.Source = choice.Name, decision.Source
			break
		}
	}
	return layer
}

// gflops counts the direct algorithm's work, whatever a backend really does.
func gflops(macs, us float64) float64 {
	if us == 0 {
		return 0
	}
	return 2 * macs / us / 1e3
}
