package compare

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/stat/distuv"

	"github.com/convtune/convtune/internal/decide/stats"
	"github.com/convtune/convtune/internal/tune/measure"
	"github.com/convtune/convtune/profile"
)

const (
	pairsPerRound = 10
	// A suspect is timed again in at least minRounds pairs of new processes, and at most maxRounds.
	minRounds, maxRounds = 3, 10
	// alpha is the chance that one comparison's interval misses on one side, where it clears a backend and where it blames one.
	clearingAlpha, blamingAlpha = 0.02, 0.0005
)

// PairedBenchmark is the part of [measure.PairedBenchmark] that a live comparison needs.
type PairedBenchmark interface {
	Offers(side int) []profile.Backend
	Restart()
	Fastest(ctx context.Context, side int, s profile.Shape, backend string) (string, error)
	Time(ctx context.Context, s profile.Shape, backends [2]string, pairs int) ([2]measure.Arm, error)
	Warnings() []string
}

// trial is one backend on one shape.
type trial struct {
	Place
	backend string
	names   [2]string // of the configuration that each worker runs
	last    [2]measure.Arm
	times   [2][]float64
	diffs   []float64 // the log of each pair's ratio, sorted
}

// Live times an old and a new worker in turn, and judges each pair's ratio by the
// sign test. It measures suspects again, and forgets the timings that made them so.
// A backend with parameters runs the configuration that is fastest in the old worker.
func Live(ctx context.Context, d PairedBenchmark, layers []profile.Layer, threshold float64, progress func(done, total int)) (*Result, error) {
	before, after := Run{Backends: d.Offers(0)}, Run{Backends: d.Offers(1)}
	if len(sharedBackends(before, after)) == 0 {
		return nil, errors.New("the two workers have no backend in common")
	}
	var trials []*trial
	for _, l := range layers {
		for _, b := range before.Backends {
			trials = append(trials, &trial{Place: Place{l.Key(), l.Network}, backend: b.Name})
		}
	}
	open, limit := slices.Clone(trials), math.Log(threshold)
	for round := 0; round <= maxRounds && len(open) > 0; round++ {
		if round > 0 {
			d.Restart()
		}
		for i, t := range open {
			if progress(i, len(open)); round == 1 {
				t.times, t.diffs = [2][]float64{}, nil
			}
			if round == 0 {
				if err := t.configure(ctx, d, after.backend(t.backend)); err != nil {
					return nil, err
				}
			}
			if err := t.measure(ctx, d); err != nil {
				return nil, err
			}
		}
		open = slices.DeleteFunc(open, func(t *trial) bool { return t.isSettled(round, limit) })
	}
	if !slices.ContainsFunc(trials, func(t *trial) bool { return stats.HasTime(t.last[0].Measurement) }) {
		return nil, errors.New("the old worker has no time for any of the shapes")
	}
	r := newResult(len(layers), threshold, append(mismatches(before, after), d.Warnings()...))
	for _, b := range before.Backends {
		if len(b.Params) > 0 {
			r.Warnings = append(r.Warnings, fmt.Sprintf("of backend %s, only the fastest configuration on each shape is compared", b.Name))
		}
	}
	for _, t := range trials {
		r.judge(t)
	}
	for _, backend := range sharedBackends(before, after) {
		r.summariseTrials(trials, before.backend(backend), after.backend(backend))
	}
	r.sort()
	return r, nil
}

// configure searches the old worker, and the new one too if that does not offer the result.
func (t *trial) configure(ctx context.Context, d PairedBenchmark, now profile.Backend) (err error) {
	t.names[0], err = d.Fastest(ctx, 0, t.Shape, t.backend)
	if t.names[1] = t.names[0]; err == nil && !offers(now, t.names[0], t.Shape) {
		t.names[1], err = d.Fastest(ctx, 1, t.Shape, t.backend)
	}
	return err
}

func (t *trial) measure(ctx context.Context, d PairedBenchmark) (err error) {
	if t.last, err = d.Time(ctx, t.Shape, t.names, pairsPerRound); err != nil || !t.isTimed() {
		return err
	}
	for i, was := range t.last[0].TimesUS {
		now := t.last[1].TimesUS[i]
		t.times, t.diffs = [2][]float64{append(t.times[0], was), append(t.times[1], now)}, append(t.diffs, math.Log(now/was))
	}
	slices.Sort(t.diffs)
	return nil
}

func (t *trial) isTimed() bool {
	return t.last[0].Status == profile.OK && t.last[1].Status == profile.OK && len(t.last[0].TimesUS) == len(t.last[1].TimesUS)
}

// interval bounds the true median of the differences, whatever their distribution.
func (t *trial) interval(alpha float64) (low, high float64) {
	n, signs, k := len(t.diffs), distuv.Binomial{N: float64(len(t.diffs)), P: 0.5}, -1
	for signs.CDF(float64(k+1)) <= alpha {
		k++
	}
	if k < 0 {
		return math.Inf(-1), math.Inf(1)
	}
	return t.diffs[k], t.diffs[n-1-k]
}

// isSettled gives a fault of either worker a second chance, as it may be a passing one.
func (t *trial) isSettled(round int, limit float64) bool {
	if !t.isTimed() {
		return round > 0 || !t.last[0].Status.Failed() && !t.last[1].Status.Failed()
	}
	_, high := t.interval(clearingAlpha)
	low, _ := t.interval(blamingAlpha)
	return high <= limit || round >= minRounds && low > limit
}

func (r *Result) judge(t *trial) {
	was, now := t.last[0].Measurement, t.last[1].Measurement
	switch {
	case stats.HasTime(was) && now.Status == "":
		r.addFailure(t.Place, was, "the new worker does not offer it for this shape")
	case stats.HasTime(was) && now.Status.Failed():
		r.addFailure(t.Place, was, cause(now))
	case was.Status.Failed() && stats.HasTime(now):
		r.Fixes = append(r.Fixes, Failure{t.Place, now.Backend, now.TimeUS, cause(was)})
	case t.isTimed():
		median := stats.Median(t.diffs)
		low, high := t.interval(max(blamingAlpha, math.Pow(0.5, float64(len(t.diffs)))*1.01))
		c := Change{Place: t.Place, Backend: was.Backend, OldUS: stats.Median(t.times[0]), NewUS: stats.Median(t.times[1]), Ratio: math.Exp(median)}
		noise := max(median-low, minNoise)
		if median < 0 {
			noise = max(high-median, minNoise)
		}
		c.Noise = math.Exp(noise)
		r.add(c.to(now.Backend), math.Abs(median) <= noise)
	}
}

// summariseTrials only describes: a backend is past the threshold overall only if it is on some shape.
func (r *Result) summariseTrials(trials []*trial, was, now profile.Backend) {
	var count, sum, variance float64
	for _, t := range trials {
		if t.backend == was.Name && t.isTimed() {
			low, high := t.interval(clearingAlpha)
			count, sum, variance = count+1, sum+stats.Median(t.diffs), variance+(high-low)*(high-low)/4
		}
	}
	if count > 0 {
		r.Backends = append(r.Backends, newOverall(was, now, count, sum, variance))
	}
}
