// Package refine improves a profile while it is being served: it measures the
// shapes that clients ask for, and retrains the model on them.
//
// It reaches the server only through the store, so no request waits for it.
package refine

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/machine"
	"github.com/convtune/convtune/internal/measure"
	"github.com/convtune/convtune/internal/resolve"
	"github.com/convtune/convtune/internal/snapshot"
	"github.com/convtune/convtune/internal/store"
	"github.com/convtune/convtune/profile"
)

const (
	idle       = time.Second // between looks at the traffic
	retryAfter = 30 * time.Second
	batchSize  = 16 // shapes measured before the traffic is ranked again
	// leastLoss is what even a sure answer is taken to lose, so that it is checked at last.
	leastLoss = 0.001
)

// Config says what is refined, and within which limits.
type Config struct {
	Store   *store.Store
	Profile string // may be empty, as for tune
	Pool    measure.Config
	// Traffic returns how often each shape was asked of a profile.
	Traffic func(profile string) map[conv.Shape]uint64

	MaxMACs float64       // larger shapes are left to the model
	PerHour time.Duration // of measuring and training

	Note, Warn func(string)
}

// Run refines until ctx ends. Whatever fails, such as finding a free core or
// writing the store, is a warning and is tried again later.
func Run(ctx context.Context, c Config) {
	c.Pool.Instances = 1
	r := &refiner{Config: c}
	for last := ""; ctx.Err() == nil; sleep(ctx, retryAfter) {
		if err := r.session(ctx); ctx.Err() == nil && err.Error() != last {
			last = err.Error()
			c.Warn(fmt.Sprintf("not refining, until a later try succeeds: %v", err))
		}
	}
}

type refiner struct {
	Config
	measure   func(context.Context, measure.Job) (profile.Sample, error)
	allowance allowance
	unlearned []conv.Shape // measured since the last training
}

// session refines with one rig, and returns why it stopped.
func (r *refiner) session(ctx context.Context) error {
	rig, err := measure.Open(ctx, r.Pool)
	if err != nil {
		return err
	}
	defer rig.Close()
	target, err := rig.Target(r.Store, r.Profile)
	if err != nil {
		return err
	}
	r.measure = rig.Do
	r.Note(fmt.Sprintf("refining profile %s on CPUs %v", target.Name, rig.Cores()))
	defer vacate(rig.Cores(), r.Warn)()
	for name := target.Name; ctx.Err() == nil; {
		busy, err := r.step(ctx, name)
		if err != nil {
			return err
		}
		if !busy {
			sleep(ctx, idle)
		}
	}
	return ctx.Err()
}

// step does one piece of work, if any is due and the allowance has room for it.
func (r *refiner) step(ctx context.Context, name string) (busy bool, err error) {
	start := time.Now()
	left := r.allowance.left(start, r.PerHour)
	if left <= 0 {
		return false, nil
	}
	from, err := r.resolver(name)
	if err != nil {
		return false, err
	}
	wanted := r.wanted(from)
	switch fresh, enough := len(r.unlearned), max(minFresh, from.Profile.Measured.Len()/100); {
	case fresh >= enough && len(wanted) == 0, fresh >= 10*enough:
		err = r.retrain(ctx, from)
	case len(wanted) > 0:
		err = r.measureSome(ctx, from.Profile, wanted[:min(len(wanted), batchSize)], start.Add(left))
	default:
		return false, nil
	}
	r.allowance.spent += time.Since(start)
	return true, err
}

func (r *refiner) resolver(name string) (*resolve.Resolver, error) {
	snap, err := r.Store.Snapshot()
	if err != nil {
		return nil, err
	}
	return resolve.Select(snap, resolve.Query{Machine: machine.This(), Profile: name})
}

// wanted lists the asked-for shapes that lack a current measurement, by the
// product of their traffic and the time that the model is expected to lose.
func (r *refiner) wanted(from *resolve.Resolver) []conv.Shape {
	worth := map[conv.Shape]float64{}
	for shape, hits := range r.Traffic(from.Profile.Name) {
		sample, measured := from.Profile.Measured.Get(shape)
		if measured && len(sample.Stale) == 0 || from.Profile.Pins[shape] != "" || shape.MACs() > r.MaxMACs {
			continue
		}
		loss := 1.0
		if m := from.Profile.Model; m != nil {
			loss = max(m.Predict(shape).ExpectedRegret-1, leastLoss)
		}
		worth[shape] = float64(hits) * loss
	}
	return slices.SortedFunc(maps.Keys(worth), func(a, b conv.Shape) int { return cmp.Compare(worth[b], worth[a]) })
}

// measureSome measures shapes in turn until the deadline, and stores each at once.
func (r *refiner) measureSome(ctx context.Context, p *snapshot.Profile, shapes []conv.Shape, deadline time.Time) error {
	for _, shape := range shapes {
		sample, err := r.measure(ctx, measure.Job{Shape: shape, Count: 1, Layer: true})
		if err == nil {
			err = r.add(p, sample)
		}
		if err != nil {
			return err
		}
		r.unlearned = append(r.unlearned, shape)
		if time.Now().After(deadline) {
			break
		}
	}
	return nil
}

// add refuses times of a backend that another process has upgraded since the
// workers started. They would be stale at once, and be measured again for ever.
func (r *refiner) add(p *snapshot.Profile, samples ...profile.Sample) error {
	for _, s := range samples {
		for _, m := range s.Measurements {
			if b, _ := p.Backend(m.Backend); b.Version != m.Version {
				return fmt.Errorf("profile %s now has another version of %s", p.Name, m.Backend)
			}
		}
	}
	return r.Store.Update(func(tx *store.Tx) error { return tx.Add(p.Name, samples...) })
}

// allowance is the working time spent in the present hour.
type allowance struct {
	since time.Time
	spent time.Duration
}

func (a *allowance) left(now time.Time, perHour time.Duration) time.Duration {
	if now.Sub(a.since) >= time.Hour {
		a.since, a.spent = now, max(a.spent-perHour, 0) // an overrun is paid back
	}
	return perHour - a.spent
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}
