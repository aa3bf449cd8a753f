package measure

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/profile"
)

// Duel times the backends of two workers in turn, on the same cores.
type Duel struct {
	*Pool
	workers [2]*worker
}

// OpenDuel is [Open] for two workers, whose backends may have the same names. It ignores c's backends and workers.
func OpenDuel(ctx context.Context, c Config, commands [2][]string) (*Duel, error) {
	c.Instances = 1
	p, err := reserve(c)
	if err != nil {
		return nil, err
	}
	d := &Duel{Pool: p}
	for side, command := range commands {
		offered, err := p.startWorker(ctx, &worker{label: strings.Join(command, " "), command: command})
		if err != nil {
			p.Close()
			if why, ok := errors.AsType[unfit](err); ok {
				err = fmt.Errorf("worker %q: %w", strings.Join(command, " "), why)
			}
			return nil, err
		}
		d.workers[side] = offered[0].worker
	}
	p.shareMemory(p.limits.Memory)
	return d, nil
}

// Offers returns the backends of the first worker, or of the second.
func (d *Duel) Offers(side int) []profile.Backend { return d.workers[side].offers }

// Restart has the next timings taken in new processes. A process's luck, such as
// where its memory lies, then counts as noise and not as a difference.
func (d *Duel) Restart() { d.instances[0].stop() }

// Side is one worker's part in some pairs of timings.
type Side struct {
	profile.Measurement           // has no status if the worker has no such backend for the shape
	TimesUS             []float64 // in the order in which they were taken
}

// Time takes so many pairs of timings of a backend, or none if it fails on either side.
func (d *Duel) Time(ctx context.Context, s conv.Shape, backend string, pairs int) (sides [2]Side, err error) {
	in, err := d.acquire(ctx)
	if err != nil {
		return sides, err
	}
	r := d.newRace(in, s, nil, Effort{Full: true, Warmup: 2})
	defer r.finish()
	var candidates [2]*candidate
	for side, w := range d.workers {
		if i := slices.IndexFunc(w.offers, func(b profile.Backend) bool { return b.Name == backend && b.Rule.Allows(s) }); i >= 0 {
			candidates[side] = r.enter(w.offers[i], w)
		}
	}
	for round := range 1 + pairs {
		for i := range 2 {
			side := (i + round) % 2 // so that neither always goes first
			if c := candidates[side]; c != nil && c.running() {
				if err := r.turn(ctx, c, round); err != nil {
					return sides, err
				}
				if round > 0 && c.running() {
					sides[side].TimesUS = append(sides[side].TimesUS, c.latest/1e3)
				}
			}
		}
	}
	for side, c := range candidates {
		if c != nil {
			sides[side].Measurement = c.measurement()
		}
	}
	return sides, nil
}
