package netbench

import (
	"context"
	"time"

	"github.com/convtune/convtune/internal/decide/stats"
)

// runner runs a network so many times, and returns the milliseconds of each.
type runner func(runs int) ([]float64, error)

func (b *Bench) timeRuns(runs int) (times []float64, err error) {
	for range runs {
		took, err := b.once(nil)
		if err != nil {
			return nil, err
		}
		times = append(times, milliseconds(took))
	}
	return times, nil
}

// interleave returns the median times of b and another, which a change in the
// machine's speed touches alike. The first run of a round only warms the caches.
func (b *Bench) interleave(ctx context.Context, other runner) (ours, theirs float64, err error) {
	const roundMS, fewestRounds = 30, 5
	var times [2][]float64
	runs := 1
	for round, start := 0, time.Now(); round == 0 || ctx.Err() == nil && (round < fewestRounds || time.Since(start) < b.Duration); round++ {
		for i, run := range []runner{b.timeRuns, other} {
			took, err := run(1 + runs)
			if err != nil {
				return 0, 0, err
			}
			times[i] = append(times[i], took[1:]...)
		}
		runs = 1 + int(roundMS/max(times[0][len(times[0])-1], 0.03))
	}
	return stats.Median(times[0]), stats.Median(times[1]), nil
}

// Since sets b beside the same network as it was before a tuning.
func (b *Bench) Since(ctx context.Context, before *Bench) (t *Tuning, err error) {
	t = new(Tuning)
	for i, step := range b.first.Steps {
		if step.Backend != before.first.Steps[i].Backend {
			t.Changed++
		}
	}
	t.AfterMS, t.BeforeMS, err = b.interleave(ctx, before.timeRuns)
	return t, err
}
