package netbench

import (
	"cmp"
	"context"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"gonum.org/v1/gonum/stat"

	"github.com/convtune/convtune/internal/cpu/simd"
	"github.com/convtune/convtune/internal/decide/stats"
	"github.com/convtune/convtune/internal/infer/network"
)

// maxRuns bounds the memory that their times take.
const maxRuns = 10_000_000

func (b *Bench) measureLatency(ctx context.Context, r *Result) error {
	if err := b.eachInstance(func(int) (err error) {
		for i := 0; i < b.Warmup && err == nil && ctx.Err() == nil; i++ {
			_, err = b.once(nil)
		}
		return err
	}); err != nil {
		return err
	}
	start, times := time.Now(), make([][]float64, b.Instances)
	ctx, stop := context.WithTimeout(ctx, b.Duration)
	defer stop()
	var issued atomic.Int64
	err := b.eachInstance(func(instance int) error {
		for run := issued.Add(1) - 1; run < maxRuns; run = issued.Add(1) - 1 {
			queued := b.waitFor(ctx, start, run)
			if run > 0 && (ctx.Err() != nil || time.Since(start) >= b.Duration) {
				break
			}
			took, err := b.once(nil)
			if err != nil {
				return err
			}
			times[instance] = append(times[instance], milliseconds(queued+took))
		}
		return nil
	})
	if err != nil {
		return err
	}
	elapsed, all := time.Since(start), slices.Concat(times...)
	slices.Sort(all)
	percentile := func(p float64) float64 { return stat.Quantile(p, stat.Empirical, all, nil) }
	r.Runs, r.RunsPerSecond = len(all), float64(len(all))/elapsed.Seconds()
	r.Latency = Latency{all[0], percentile(0.5), percentile(0.9), percentile(0.99), all[len(all)-1], stat.Mean(all, nil)}
	return nil
}

func (b *Bench) eachInstance(work func(instance int) error) error {
	var instances errgroup.Group
	for i := range b.Instances {
		instances.Go(func() error { return work(i) })
	}
	return instances.Wait()
}

// waitFor waits until a paced run is due. If that has passed, it returns how long ago,
// since a caller would have waited that long too.
func (b *Bench) waitFor(ctx context.Context, start time.Time, run int64) time.Duration {
	if b.Rate == 0 {
		return 0
	}
	due := min(float64(run)/b.Rate, b.Duration.Seconds())
	early := time.Until(start.Add(time.Duration(due * float64(time.Second))))
	if early <= 0 {
		return -early
	}
	select {
	case <-time.After(early):
	case <-ctx.Done():
	}
	return 0
}

// measureSteps takes runs of its own, as reading the clock would add to the latency.
func (b *Bench) measureSteps(ctx context.Context, r *Result) error {
	const fewestRuns, mostRuns = 3, 101
	steps := b.first.Steps
	times, one := make([][]float64, len(steps)), new(network.Trace)
	for run, start := 0, time.Now(); run < mostRuns && (run == 0 || ctx.Err() == nil && (run < fewestRuns || time.Since(start) < b.Duration/4)); run++ {
		if _, err := b.once(one); err != nil {
			return err
		}
		for i, d := range one.Times[:min(len(one.Times), len(steps))] {
			times[i] = append(times[i], milliseconds(d))
		}
	}
	set, err := simd.Active()
	if err != nil {
		return err
	}
	r.PeakMACs = measurePeak(set, min(b.Duration/10, 100*time.Millisecond))
	ofPeak := func(macs, ms float64) float64 {
		return macs / (max(ms, stats.MinTimeUS/1000) / 1000) / r.PeakMACs / float64(b.Threads)
	}
	r.Layers, r.Operators = []Layer{}, []Operator{}
	total, macs := stats.MinTimeUS, 0.0
	for i, s := range steps {
		r.Layers = append(r.Layers, Layer{
			Name: s.Name, Operator: s.Operator, Output: append([]int{}, s.Dims...),
			Shape: s.Shape, Backend: s.Backend, Source: b.decisions[question{s.Shape, s.Int8}].Source, Int8: s.Int8, TimeMS: stats.Median(times[i]),
		})
		r.Layers[i].OfPeak = ofPeak(s.MACs, r.Layers[i].TimeMS)
		total, macs = total+r.Layers[i].TimeMS, macs+s.MACs
	}
	r.OfPeak = ofPeak(macs, total)
	for i, l := range r.Layers {
		at := slices.IndexFunc(r.Operators, func(o Operator) bool { return o.Operator == l.Operator })
		if at < 0 {
			at, r.Operators = len(r.Operators), append(r.Operators, Operator{Operator: l.Operator})
		}
		o := &r.Operators[at]
		o.Layers, o.TimeMS = o.Layers+1, o.TimeMS+l.TimeMS
		r.Layers[i].Share, o.Share = l.TimeMS/total, o.TimeMS/total
	}
	slices.SortStableFunc(r.Operators, func(a, b Operator) int { return cmp.Compare(b.TimeMS, a.TimeMS) })
	return nil
}
