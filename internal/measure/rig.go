// Package measure times backends in pinned worker processes. A [Pool] measures
// one [Job] on each of its instances, and a [Space] draws the jobs.
package measure

import (
	"cmp"
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/machine"
	"github.com/convtune/convtune/profile"
)

// Config says what a [Pool] measures, and where.
type Config struct {
	// Backends are names, or the families "builtin", "onednn" and "torch". The
	// default is those of the profile that the pool Continues, or else "builtin".
	Backends  []string
	Continues *profile.Profile
	Torch     []string   // the command that serves PyTorch's
	Workers   [][]string // the user's own commands
	Settings  profile.Settings

	// Cores lists the CPUs that may be used. Without Instances, all of them are.
	Cores []int
	// Instances is how many shapes can be measured at once, each on
	// Settings.Threads cores of its own.
	Instances int
	// Store is the path of a store. Rigs that name the same one never share a core.
	Store string

	Timeout   time.Duration // for one reply; by default it grows with the shape
	MaxMemory int64         // bytes for one worker; by default 4 GiB or half of the machine's
	Warn      func(string)  // is told at once of anything that Open had to settle for
}

// Pool is a set of workers on reserved cores.
type Pool struct {
	config   Config
	backends []backend // sorted by name
	claim    *claim
	lanes    []*lane
	idle     chan *lane
	health   health
}

// lane measures one shape at a time on its own cores.
type lane struct {
	cpus  []int
	hosts map[*worker]*host
}

// Open reserves cores and starts the workers. If others hold the cores, the
// error wraps [ErrNoCore].
func Open(ctx context.Context, c Config) (*Pool, error) {
	c.Settings.Threads = cmp.Or(c.Settings.Threads, 1)
	c.Settings.DType = profile.Float32
	if c.Warn == nil {
		c.Warn = func(string) {}
	}
	claim, err := claimCores(c, machine.Allowed())
	if err != nil {
		return nil, err
	}
	c.MaxMemory = cmp.Or(c.MaxMemory, min(4<<30, physicalMemory()/2))
	r := &Pool{config: c, claim: claim, idle: make(chan *lane, len(claim.sets))}
	for _, cpus := range claim.sets {
		l := &lane{cpus: cpus, hosts: map[*worker]*host{}}
		r.lanes = append(r.lanes, l)
		r.idle <- l
	}
	if err := r.findBackends(ctx); err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

// Close stops the workers and frees the cores. No measurement may be under way.
func (r *Pool) Close() {
	for _, l := range r.lanes {
		l.stop()
	}
	r.claim.release()
}

// Backends returns what the rig measures, sorted by name.
func (r *Pool) Backends() []profile.Backend {
	list := make([]profile.Backend, len(r.backends))
	for i, b := range r.backends {
		list[i] = b.Backend
	}
	return list
}

// Settings returns the conditions that the rig's times hold for.
func (r *Pool) Settings() profile.Settings { return r.config.Settings }

// Instances returns how many calls of [Pool.Measure] can proceed at once.
func (r *Pool) Instances() int { return len(r.lanes) }

// Cores returns the reserved CPUs.
func (r *Pool) Cores() []int { return slices.Concat(r.claim.sets...) }

// Measure times every backend that supports s. A backend's failure is part of
// the sample; the error is the context's, or says that a worker no longer starts.
func (r *Pool) Measure(ctx context.Context, s conv.Shape, e Effort) (profile.Sample, error) {
	return r.measure(ctx, s, nil, e)
}

func (r *Pool) measure(ctx context.Context, s conv.Shape, only []string, e Effort) (profile.Sample, error) {
	l, err := r.acquire(ctx)
	if err != nil {
		return profile.Sample{}, err
	}
	t := r.newTrial(l, s, only, e)
	defer t.finish()
	if err := t.race(ctx); err != nil {
		return profile.Sample{}, err
	}
	return t.sample(), nil
}

// MeasureTogether times s in full on every instance at once, and returns a
// sample for each. The instances run the same backend at the same moment, so
// they compete for caches and memory as copies of a service would.
func (r *Pool) MeasureTogether(ctx context.Context, s conv.Shape, e Effort) ([]profile.Sample, error) {
	e.Full = true
	var trials []*trial
	for range r.lanes {
		l, err := r.acquire(ctx)
		if err != nil {
			return nil, err
		}
		t := r.newTrial(l, s, nil, e)
		defer t.finish()
		if len(r.lanes) > 1 {
			t.batch = overlappingBatch
		}
		trials = append(trials, t)
	}
	if err := raceTogether(ctx, trials); err != nil {
		return nil, err
	}
	samples := make([]profile.Sample, len(trials))
	for i, t := range trials {
		samples[i] = t.sample()
	}
	return samples, nil
}

func raceTogether(ctx context.Context, trials []*trial) error {
	for round := 0; slices.ContainsFunc(trials, func(t *trial) bool { return t.undecided(round) }); round++ {
		for i := range trials[0].candidates {
			var group errgroup.Group
			for _, t := range trials {
				group.Go(func() error { return t.turn(ctx, t.candidates[i], round) })
			}
			if err := group.Wait(); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *Pool) acquire(ctx context.Context) (*lane, error) {
	select {
	case l := <-r.idle:
		return l, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// host returns the lane's process for w.
func (r *Pool) host(l *lane, w *worker) *host {
	if l.hosts[w] == nil {
		l.hosts[w] = &host{worker: w, cpus: l.cpus, config: &r.config}
	}
	return l.hosts[w]
}

func (l *lane) stop() {
	for _, h := range l.hosts {
		h.stop()
	}
}
