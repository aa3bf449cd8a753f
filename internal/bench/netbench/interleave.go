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

// interleave returns the median times of b and the others. They take turns, so that a change
// in the machine's speed touches all alike. A turn of short runs starts with one to warm the caches.
func (b *Bench) interleave(ctx context.Context, others ...runner) (medians []float64, err error) {
	const longestTurnMS, fewestRounds = 30, 3
	runners := append([]runner{b.timeRuns}, others...)
	turnMS := min(longestTurnMS, milliseconds(b.Duration)/float64(10*len(runners)))
	times := make([][]float64, len(runners))
	took, err := b.timeRuns(1)
	if err != nil {
		return nil, err
	}
	runs, warmup := 1+int(turnMS/max(took[0], 0.03)), 1
	if took[0] > longestTurnMS {
		warmup = 0
	}
	for round, start := 0, time.Now(); round == 0 || ctx.Err() == nil && (round < fewestRounds || time.Since(start) < b.Duration); round++ {
		for i, run := range runners {
			if took, err = run(warmup + runs); err != nil {
				return nil, err
			}
			times[i] = append(times[i], took[warmup:]...)
		}
	}
	for _, t := range times {
		medians = append(medians, stats.Median(t))
	}
	return medians, nil
}

// Since sets b beside the same network as it was before a tuning.
func (b *Bench) Since(ctx context.Context, before *Bench) (t *Tuning, err error) {
	t = new(Tuning)
	for i, step := range b.first.Steps {
		if step.Backend != before.first.Steps[i].Backend {
			t.Changed++
		}
	}
	medians, err := b.interleave(ctx, before.timeRuns)
	if err != nil {
		return nil, err
	}
	t.AfterMS, t.BeforeMS = medians[0], medians[1]
	return t, nil
}
