// Package measure times backends in pinned worker processes. A [Pool] measures
// one [Job] on each of its instances, and a [ShapeDistribution] draws the jobs.
package measure

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/convtune/convtune/internal/cpu/machine"
	"github.com/convtune/convtune/internal/decide/operator"
	"github.com/convtune/convtune/internal/decide/workload"
	"github.com/convtune/convtune/internal/worker/protocol"
	"github.com/convtune/convtune/profile"
)

// Plan says what a [Pool] measures, and where. It comes from a tuner.Config.
type Plan struct {
	// Backends are names, or the families "builtin", "onednn" and "torch". The default is "builtin".
	Backends []string
	// Profile is set if the user named a profile and no backends. Backends are then
	// the profile's, if it exists, and the pool follows what their workers offer today.
	Profile  string
	Torch    []string   // the command that serves PyTorch's
	Workers  [][]string // the user's own commands
	Settings profile.Settings
	// MaxBackends is how many configurations the model will keep, if that is limited.
	MaxBackends int
	// Device is the one to use among those of the settings' kind, such as "cuda:1".
	Device string

	// Cores lists the CPUs that may be used. Without Instances, all of them are.
	Cores []int
	// Instances is how many shapes can be measured at once, each on
	// Settings.Threads cores of its own.
	Instances int
	// Store is the path of a store. Pools that name the same one never share a core,
	// and others only when none is free.
	Store string

	Timeout   time.Duration // for one reply; by default it grows with the shape
	MaxMemory int64         // bytes for one worker; by default 4 GiB, or less to fit the machine and the cgroup
	Warn      func(string)  // is told at once of anything that Open had to settle for

	memoryShare int64 // a worker's part of the cgroup's limit, if that is its cap
}

// usualTimeout by default waits for a backend hundreds of times slower than a good one.
func (p *Pool) usualTimeout(s profile.Shape, _ protocol.Request) time.Duration {
	return cmp.Or(p.plan.Timeout, 5*time.Second+time.Duration(10*p.op.Work(s)+20*float64(p.op.Bytes(s))))
}

// Pool is a set of workers on reserved cores.
type Pool struct {
	plan        Plan
	backends    []backend // sorted by name
	declarer    *worker   // of the operator
	op          operator.Operator
	reservation *reservation
	limits      machine.Limits
	clock       *machine.Clock
	instances   []*instance
	idle        chan *instance
	timeout     func(profile.Shape, protocol.Request) time.Duration // for one reply
	statistics  statistics
	shortlist   shortlist
}

// instance measures one shape at a time on its own cores.
type instance struct {
	cpus        []int
	supervisors map[*worker]*supervisor
}

// Open reserves cores and starts the workers. If others hold the cores, the
// error wraps [ErrNoCore].
func Open(ctx context.Context, c Plan) (*Pool, error) {
	p, err := reserve(c)
	if err != nil {
		return nil, err
	}
	if err := p.findBackends(ctx); err != nil {
		p.Close()
		return nil, err
	}
	p.shareMemory(p.limits.Memory)
	return p, nil
}

// reserve returns a pool that has its cores, but no workers yet.
func reserve(c Plan) (*Pool, error) {
	c.Settings.Threads = cmp.Or(c.Settings.Threads, 1)
	c.Settings = workload.Of(c.Settings).In(c.Settings)
	if c.onDevice() && c.Instances > 1 {
		return nil, errors.New("instances would share the device, and time each other's work; use one")
	} else if c.onDevice() {
		c.Instances = 1
	}
	if c.Warn == nil {
		c.Warn = func(string) {}
	}
	if protocol.InChild() { // or each worker would start another
		return nil, errors.New("this program was started as a worker, but went on to tune: call tuner.Worker before that")
	}
	h := thisHost()
	reservation, err := reserveCores(c, h)
	if err != nil {
		return nil, err
	}
	p := &Pool{plan: c, reservation: reservation, limits: h.limits, clock: machine.StartClock(), idle: make(chan *instance, len(reservation.sets))}
	p.timeout = p.usualTimeout
	for _, cpus := range reservation.sets {
		in := &instance{cpus: cpus, supervisors: map[*worker]*supervisor{}}
		p.instances = append(p.instances, in)
		p.idle <- in
	}
	return p, nil
}

// Close stops the workers and frees the cores. No measurement may be under way.
func (p *Pool) Close() {
	for _, in := range p.instances {
		in.stop()
	}
	p.reservation.release()
	p.clock.Stop()
}

// Backends returns what the pool measures, sorted by name.
func (p *Pool) Backends() []profile.Backend {
	list := make([]profile.Backend, len(p.backends))
	for i, b := range p.backends {
		list[i] = b.Backend
	}
	return list
}

// Operator returns the workers' declaration, which is nil for convolution.
func (p *Pool) Operator() *profile.Operator { return p.declarer.declared }

// Settings returns the conditions that the pool's times hold for.
func (p *Pool) Settings() profile.Settings { return p.plan.Settings }

// Instances returns how many calls of [Pool.Measure] can proceed at once.
func (p *Pool) Instances() int { return len(p.instances) }

// Cores returns the reserved CPUs.
func (p *Pool) Cores() []int { return slices.Concat(p.reservation.sets...) }

// Measure times every backend that supports s, and searches the configurations of any
// that has parameters. A backend's failure is part of
// the sample; the error is the context's, or says that a worker no longer starts.
func (p *Pool) Measure(ctx context.Context, s profile.Shape, e Effort) (profile.Sample, error) {
	e.search = true
	return p.measure(ctx, s, e, profile.Sample{})
}

func (p *Pool) measure(ctx context.Context, s profile.Shape, e Effort, known profile.Sample) (profile.Sample, error) {
	in, err := p.acquire(ctx)
	if err != nil {
		return profile.Sample{}, err
	}
	t := p.newTrial(in, s, e)
	t.known = known
	defer t.finish()
	if err := t.enterAll(ctx); err != nil {
		return profile.Sample{}, err
	}
	if err := t.run(ctx); err != nil {
		return profile.Sample{}, err
	}
	sample := t.sample()
	if len(e.Only) == 0 || slices.ContainsFunc(p.backends, func(b backend) bool { return b.hasParams() && slices.Contains(e.Only, b.Name) }) {
		p.remember(Overlay(known, sample))
	}
	return sample, nil
}

// MeasureTogether times s in full on every instance at once, and returns a
// sample for each. The instances run the same backend at the same moment, so
// they compete for caches and memory as copies of a service would.
func (p *Pool) MeasureTogether(ctx context.Context, s profile.Shape, e Effort) ([]profile.Sample, error) {
	e.Full, e.search = true, true
	var trials []*trial
	for range p.instances {
		in, err := p.acquire(ctx)
		if err != nil {
			return nil, err
		}
		t := p.newTrial(in, s, e)
		defer t.finish()
		if len(p.instances) > 1 {
			t.batch = overlappingBatch
		}
		trials = append(trials, t)
	}
	// One instance searches for all, since they must have the same candidates.
	if err := trials[0].enterAll(ctx); err != nil {
		return nil, err
	}
	trials[0].candidates = filter(trials[0].candidates, func(c *candidate) bool { return c.result.Status != profile.OK || c.isolated })
	for _, t := range trials[1:] {
		for _, c := range trials[0].candidates {
			t.enter(c.backend, c.supervisor.worker)
		}
	}
	if err := runTogether(ctx, trials); err != nil {
		return nil, err
	}
	samples := make([]profile.Sample, len(trials))
	for i, t := range trials {
		samples[i] = t.sample()
	}
	return samples, nil
}

func (p *Pool) acquire(ctx context.Context) (*instance, error) {
	select {
	case in := <-p.idle:
		return in, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// supervisor returns the one that runs w on the instance.
func (p *Pool) supervisor(in *instance, w *worker) *supervisor {
	if in.supervisors[w] == nil {
		in.supervisors[w] = &supervisor{worker: w, cpus: in.cpus, plan: &p.plan, clock: p.clock}
	}
	return in.supervisors[w]
}

func (in *instance) stop() {
	for _, sup := range in.supervisors {
		sup.stop()
	}
}
