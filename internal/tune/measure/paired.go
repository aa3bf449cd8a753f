package measure

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/convtune/convtune/internal/decide/operator"
	"github.com/convtune/convtune/profile"
)

// PairedBenchmark times the backends of two workers in turn, on the same cores.
type PairedBenchmark struct {
	*Pool
	workers [2]*worker
}

// OpenPaired is [Open] for two workers, whose backends may have the same names. It ignores c's backends and workers.
func OpenPaired(ctx context.Context, c Plan, commands [2][]string) (*PairedBenchmark, error) {
	c.Instances = 1
	p, err := reserve(c)
	if err != nil {
		return nil, err
	}
	d := &PairedBenchmark{Pool: p}
	for arm, command := range commands {
		p.declarer = nil // the newer may take other ranges, and its declaration counts
		offered, err := p.startWorker(ctx, &worker{label: strings.Join(command, " "), command: command})
		if err != nil {
			p.Close()
			if why, ok := errors.AsType[unsupportedError](err); ok {
				err = fmt.Errorf("worker %q: %w", strings.Join(command, " "), why)
			}
			return nil, err
		}
		d.workers[arm] = offered[0].worker
	}
	if was := d.workers[0].declared; !operator.Same(was, p.Operator()) {
		p.Close()
		return nil, fmt.Errorf("one worker computes %s, and the other %s", operator.Describe(was), operator.Describe(p.Operator()))
	}
	p.shareMemory(p.limits.Memory)
	return d, nil
}

// Offers returns the backends of the first worker, or of the second.
func (d *PairedBenchmark) Offers(arm int) []profile.Backend { return d.workers[arm].offers }

// Restart has the next timings taken in new processes. A process's luck, such as
// where its memory lies, then counts as noise and not as a difference.
func (d *PairedBenchmark) Restart() { d.instances[0].stop() }

// Arm is one worker's part in some pairs of timings.
type Arm struct {
	profile.Measurement           // has no status if the worker has no such backend for the shape
	TimesUS             []float64 // in the order in which they were taken
}

// Fastest searches one worker's backend, and names its fastest configuration on s.
// With nothing to search, it returns the backend's own name.
func (d *PairedBenchmark) Fastest(ctx context.Context, arm int, s profile.Shape, name string) (string, error) {
	offer, _ := profile.Profile{Backends: d.Offers(arm)}.Backend(name)
	b := backend{offer, d.workers[arm]}
	if !b.hasParams() || !b.Supports(s) {
		return name, nil
	}
	d.backends, d.shortlist = []backend{b}, shortlist{}
	sample, err := d.Measure(ctx, s, Effort{})
	if d.backends = nil; err != nil {
		return "", err
	} else if best, ok := sample.Best(); ok {
		return best.Backend, nil
	}
	return sample.Measurements[0].Backend, nil // whose failure is then compared
}

// Time takes so many pairs of timings of each arm's backend or configuration, or none if either fails.
func (d *PairedBenchmark) Time(ctx context.Context, s profile.Shape, backends [2]string, pairs int) (arms [2]Arm, err error) {
	in, err := d.acquire(ctx)
	if err != nil {
		return arms, err
	}
	r := d.newTrial(in, s, Effort{Full: true, Warmup: 2})
	defer r.finish()
	var candidates [2]*candidate
	for arm, w := range d.workers {
		if b, ok := (profile.Profile{Backends: w.offers}).Backend(backends[arm]); ok && len(b.Params) == 0 && profile.Allows(b.Rule, s) {
			candidates[arm] = r.enter(b, w)
		}
	}
	for round := range 1 + pairs {
		for i := range 2 {
			arm := (i + round) % 2 // so that neither always goes first
			if c := candidates[arm]; c != nil && c.running() {
				if err := r.step(ctx, c, round); err != nil {
					return arms, err
				}
				if round > 0 && c.running() {
					arms[arm].TimesUS = append(arms[arm].TimesUS, c.latest/1e3)
				}
			}
		}
	}
	for arm, c := range candidates {
		if c != nil {
			arms[arm].Measurement = c.measurement()
		}
	}
	return arms, nil
}
