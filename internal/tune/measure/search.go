package measure

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/convtune/convtune/profile"
)

const (
	// searchBatch is shorter than the usual one, since a search only has to find what is worth timing well.
	searchBatch = 120 * time.Microsecond
	// searchLimit bounds the search on a fuzzed shape. A user's layer gets its whole effort.
	searchLimit = 400 * time.Millisecond

	randomStarts = 6   // configurations of each backend that are drawn from anywhere
	randomJumps  = 4   // and that differ from the best in two parameters, since those interact
	maxSteps     = 3   // places in a parameter's list that one move may go
	hopeless     = 1.6 // a backend that is this far behind on a shape is not improved there
	finalists    = 3   // that a search adds to those that are timed well
)

// search looks for one backend's fastest configuration on a trial's shape, by
// coordinate descent from the best of the shortlist and of some random ones.
type search struct {
	*trial
	backend  backend
	random   *rand.Rand
	deadline time.Time
	best     *candidate
	values   []int64 // of best
}

// search improves on the configurations that have been entered. It leaves those and
// the finalists ready to be timed in turn. The others keep the one timing that they had.
func (t *trial) search(ctx context.Context, backends []backend) error {
	entered, limit := len(t.candidates), searchLimit
	if t.effort.MinRuns >= layerRuns {
		limit = t.effort.Limit
	}
	batch := t.batch
	t.batch = searchBatch
	for _, c := range t.candidates {
		if err := t.timeOnce(ctx, c); err != nil {
			return err
		}
	}
	inFull := map[*candidate]bool{}
	for _, b := range backends {
		s := search{trial: t, backend: b, random: t.pool.shortlist.random(), deadline: t.pool.clock.Now().Add(limit / time.Duration(len(backends)))}
		if err := s.run(ctx); err != nil {
			return err
		}
		inFull[s.best] = t.effort.EachBackend
	}
	t.batch = batch

	found := filter(t.candidates[entered:], (*candidate).running)
	slices.SortStableFunc(found, byMedian)
	toBeat := t.leader(t.candidates[:entered])
	for i, c := range found {
		if !inFull[c] && (i >= finalists || toBeat != nil && c.median() > toBeat.median()) {
			c.result.Status = profile.OK
		}
	}
	for _, c := range filter(t.candidates, (*candidate).running) {
		c.times = nil // the luckiest of many timings would flatter it
	}
	return nil
}

func byMedian(a, b *candidate) int { return cmp.Compare(a.median(), b.median()) }

// leader returns the fastest of the candidates that are still running, or nil.
func (t *trial) leader(among []*candidate) *candidate {
	if running := filter(among, (*candidate).running); len(running) > 0 {
		return slices.MinFunc(running, byMedian)
	}
	return nil
}

func (t *trial) timeOnce(ctx context.Context, c *candidate) error {
	// A worker keeps what it has prepared until the shape is loaded again.
	if sup := c.supervisor; sup.loaded == t && int64(len(sup.prepared))*(t.pool.op.Bytes(t.shape)+int64(c.result.ScratchBytes)) > t.pool.plan.workerMemory()/4 {
		sup.loaded = nil
	}
	return t.step(ctx, c, 1)
}

func (s *search) run(ctx context.Context) error {
	params := s.backend.Params
	if s.best = s.leader(filter(s.candidates, func(c *candidate) bool { return s.backend.Has(c.result.Backend) })); s.best != nil {
		_, values := profile.SplitName(s.best.result.Backend)
		for _, param := range params {
			s.values = append(s.values, values[param.Name])
		}
	}
	for range randomStarts {
		if err := s.try(ctx, randomConfiguration(s.backend.Backend, s.shape, s.random)); err != nil {
			return err
		}
	}
	for from := (*candidate)(nil); s.best != from && (s.effort.EachBackend || s.best.median() < hopeless*s.leader(s.candidates).median()); {
		from = s.best
		for _, i := range s.random.Perm(len(params)) {
			at := slices.Index(params[i].Values, s.values[i])
			for _, v := range params[i].Values[max(at-maxSteps, 0):min(at+maxSteps+1, len(params[i].Values))] {
				values := slices.Clone(s.values)
				values[i] = v
				if err := s.try(ctx, values); err != nil {
					return err
				}
			}
		}
		for range randomJumps {
			if err := s.try(ctx, s.jump()); err != nil {
				return err
			}
		}
	}
	return nil
}

// jump moves two of the best configuration's parameters, each to a value beside its own.
func (s *search) jump() []int64 {
	values := slices.Clone(s.values)
	for _, i := range s.random.Perm(len(values))[:min(2, len(values))] {
		list := s.backend.Params[i].Values
		at := slices.Index(list, values[i]) + 2*s.random.IntN(2) - 1
		values[i] = list[min(max(at, 0), len(list)-1)]
	}
	return values
}

// try times a configuration, unless it has been tried or can't run, or the time is up.
func (s *search) try(ctx context.Context, values []int64) error {
	if values == nil || s.best != nil && s.pool.clock.Now().After(s.deadline) {
		return nil
	}
	b, valid := s.backend.Configure(values)
	if !valid || !profile.Allows(b.Rule, s.shape) || s.has(b.Name) || s.pool.statistics.hasEverFailed(b.Name) {
		return nil
	}
	c := s.enter(b, s.backend.worker)
	err := s.timeOnce(ctx, c)
	if err == nil && c.running() && (s.best == nil || c.median() < s.best.median()) {
		s.best, s.values = c, values
	}
	return err
}
