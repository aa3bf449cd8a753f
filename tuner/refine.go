package tuner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/cpu/machine"
	"github.com/convtune/convtune/internal/decide/resolve"
	"github.com/convtune/convtune/internal/decide/snapshot"
	"github.com/convtune/convtune/internal/decide/workload"
	"github.com/convtune/convtune/internal/store"
	"github.com/convtune/convtune/internal/tune/measure"
	"github.com/convtune/convtune/profile"
)

const (
	pollInterval  = time.Second // between looks at the traffic
	retryInterval = 30 * time.Second
	batchSize     = 16 // shapes measured before the traffic is ranked again
	// minLoss is what even a sure answer is taken to lose, so that it is checked at last.
	minLoss = 0.001
)

// RefineOptions say what [Refine] measures, and within which limits.
type RefineOptions struct {
	// Traffic returns how often each shape was asked of a profile, as a server's
	// Traffic method does. It or ShapeTraffic is required.
	Traffic func(profile string) map[conv.Shape]uint64
	// ShapeTraffic is Traffic for a profile of any operator.
	ShapeTraffic func(profile string) map[profile.Shape]uint64
	// MaxMACs leaves shapes with more multiply-adds to the model. The default is 2e10.
	MaxMACs float64
	// PerHour limits measuring and training in each hour. The default is 15 minutes.
	PerHour time.Duration
}

// Refine improves a profile while it is being served, until ctx ends. It measures
// the shapes that clients ask for, retrains, and stores a new model if that does
// no worse on unseen shapes. It reaches the server only through the store, so no
// request waits for it. On Linux it moves this process off the measuring core.
//
// If c gives no profile, backends or settings, it refines the profile that a
// server on this machine answers from. The fields of c that choose shapes, from
// Layers to Shards, are not used.
//
// A mistake in the arguments is returned at once. Any later failure, such as
// finding no free core or a full disk, is a warning, and is tried again.
func Refine(ctx context.Context, c Config, o RefineOptions) error {
	r, err := newRefiner(c, o)
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, r.store.Hurry)()
	for last := ""; ctx.Err() == nil; sleep(ctx, retryInterval) {
		if err := r.refine(ctx); ctx.Err() == nil && err.Error() != last {
			last = err.Error()
			r.config.Warn("not refining, until a later try succeeds: " + strings.ReplaceAll(last, "\n", "; "))
		}
	}
	return nil
}

type refiner struct {
	RefineOptions
	config Config
	store  *store.Store

	follows   bool // config leaves the profile to the server
	seniority snapshot.Seniority

	pool      workerPool
	quota     quota
	backoff   backoff
	untrained []profile.Shape // measured since the last training
}

func newRefiner(c Config, o RefineOptions) (*refiner, error) {
	c, err := c.withDefaults()
	if err != nil {
		return nil, err
	}
	o.MaxMACs, o.PerHour = cmp.Or(o.MaxMACs, 2e10), cmp.Or(o.PerHour, 15*time.Minute)
	if o.Traffic == nil && o.ShapeTraffic == nil || !(o.MaxMACs >= 1) || o.PerHour < 0 {
		return nil, fmt.Errorf("%w: refining needs Traffic, and limits that are positive", ErrConfig)
	}
	r := &refiner{RefineOptions: o, config: c, store: store.New(c.Store), backoff: backoff{}}
	r.follows = c.Profile == "" && len(c.Backends) == 0 && c.Threads == 0 && c.Layout == nil && c.IncludeSetup == nil && c.workload() == (workload.Workload{})
	_, err = r.plan()
	return r, err
}

// follow turns to the profile that a server answers from, unless config has chosen one.
func (r *refiner) follow() error {
	snap, err := r.store.Snapshot()
	if err != nil || !r.follows {
		return err
	}
	r.seniority = r.seniority.After(snap)
	served, err := resolve.Served(snap, resolve.Query{Machine: machine.This(), Seniority: r.seniority})
	if err == nil && !served.Foreign && !resolve.IsTable(served.Profile.Profile) && served.Profile.Name != r.config.Profile {
		r.config.Profile, r.untrained = served.Profile.Name, nil
	}
	return err
}

func (r *refiner) plan() (measure.Plan, error) {
	if err := r.follow(); err != nil {
		return measure.Plan{}, err
	}
	return r.config.localPlan(r.store)
}

// refine works with one pool, and returns why it stopped.
func (r *refiner) refine(ctx context.Context) error {
	plan, err := r.plan()
	if err != nil {
		return err
	}
	// It takes exactly the profile's backends: one more would leave every stored shape incomplete.
	plan.Instances, plan.Profile = 1, ""
	pool, err := measure.Open(ctx, plan)
	if err != nil {
		return err
	}
	defer pool.Close()
	t, err := openTarget(r.store, r.config, pool)
	if err != nil {
		return err
	}
	// A later pool follows the profile, so as not to undo another run's change of backends.
	r.pool, r.config.Profile, r.config.Backends = pool, t.name, nil
	r.config.Note(fmt.Sprintf("refining profile %s on CPUs %v", t.name, pool.Cores()))
	defer avoidCPUs(pool.Cores(), r.config.Warn)()
	for ctx.Err() == nil {
		if err := r.follow(); err != nil {
			return err
		} else if r.config.Profile != t.name {
			return errors.New("the server has changed to profile " + r.config.Profile)
		}
		busy, err := r.step(ctx)
		if err != nil {
			return err
		}
		if !busy {
			sleep(ctx, pollInterval)
		}
	}
	return ctx.Err()
}

// step does one piece of work, if any is due and the quota has room for it.
func (r *refiner) step(ctx context.Context) (busy bool, err error) {
	clock := machine.StartClock() // a suspension must not use up the quota
	defer clock.Stop()
	start := clock.Now()
	left := r.quota.left(start, r.PerHour)
	if left <= 0 {
		return false, nil
	}
	served, err := r.resolver()
	if err != nil {
		return false, err
	}
	p := served.Profile
	if !sameBackends(p.Backends, r.pool.Backends()) { // or its shapes would never be complete
		return false, errors.New("another run has changed the backends of profile " + p.Name)
	}
	wanted := r.wanted(p)
	switch fresh, enough := len(r.untrained), max(minUntrained, p.Measured.Len()/100); {
	case fresh >= enough && len(wanted) == 0, fresh >= 10*enough:
		err = r.retrain(ctx, served)
	case len(wanted) > 0:
		err = r.measureSome(ctx, p, wanted[:min(len(wanted), batchSize)], start.Add(left))
	default:
		return false, nil
	}
	r.quota.spent += clock.Since(start)
	return true, err
}

func (r *refiner) resolver() (*resolve.Resolver, error) {
	snap, err := r.store.Snapshot()
	if err != nil {
		return nil, err
	}
	return resolve.Select(snap, resolve.Query{Machine: machine.This(), Profile: r.config.Profile})
}

// wanted lists the asked-for shapes that are not complete, by the product of
// their traffic and the time that the model is expected to lose.
func (r *refiner) wanted(p *snapshot.Profile) []profile.Shape {
	worth := map[profile.Shape]float64{}
	for shape, hits := range r.traffic(p.Name) {
		shape, err := p.Op().Normalize(shape)
		if err != nil { // it was asked of another operator's fallback, or of other ranges
			continue
		}
		if _, missing := r.lookUp(p, shape); len(missing) == 0 || p.Pins[shape] != "" || p.Op().Work(shape) > r.MaxMACs {
			continue
		}
		loss := 1.0
		if p.Model != nil {
			loss = max(p.Model.PredictShape(shape).ExpectedRegret-1, minLoss)
		}
		worth[shape] = float64(hits) * loss
	}
	return slices.SortedFunc(maps.Keys(worth), func(a, b profile.Shape) int { return cmp.Compare(worth[b], worth[a]) })
}

func (r *refiner) traffic(name string) map[profile.Shape]uint64 {
	if r.ShapeTraffic != nil {
		return r.ShapeTraffic(name)
	}
	hits := map[profile.Shape]uint64{}
	for shape, n := range r.Traffic(name) {
		hits[shape] = n
	}
	return hits
}

// lookUp returns what a profile has of a shape, and the backends that it lacks, or
// else those whose failures are due to be tried again.
func (r *refiner) lookUp(p *snapshot.Profile, shape profile.Shape) (known profile.Sample, missing []string) {
	known, _ = p.Measured.Get(shape)
	known = known.For(shape)
	if missing = measure.Missing(known, p.Backends); missing == nil && r.backoff.due(shape) {
		missing = retryable(r.pool, known)
	}
	return known, missing
}

// measureSome measures shapes in turn until the deadline, and stores each at once.
func (r *refiner) measureSome(ctx context.Context, p *snapshot.Profile, shapes []profile.Shape, deadline time.Time) error {
	for _, shape := range shapes {
		known, missing := r.lookUp(p, shape)
		job := measure.Job{Shape: shape, Count: max(known.Count, 1), Layer: true}
		if len(known.Measurements)+len(known.Stale) > 0 {
			job.Backends = missing
		}
		sample, err := r.pool.Complete(ctx, job, known)
		if err == nil {
			err = r.add(sample)
		}
		if err != nil {
			return err
		}
		r.untrained = append(r.untrained, shape)
		r.backoff.record(sample)
		if time.Now().After(deadline) {
			break
		}
	}
	return nil
}

func (r *refiner) add(samples ...profile.Sample) error {
	return r.store.Update(func(tx *store.Tx) error { return tx.Add(r.config.Profile, samples...) })
}

// quota is the working time spent in the present hour.
type quota struct {
	since time.Time
	spent time.Duration
}

func (q *quota) left(now time.Time, perHour time.Duration) time.Duration {
	if now.Sub(q.since) >= time.Hour {
		q.since, q.spent = now, max(q.spent-perHour, 0) // an overrun is paid back
	}
	return perHour - q.spent
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}
