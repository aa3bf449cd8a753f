package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/convtune/convtune/internal/decide/operator"
	"github.com/convtune/convtune/internal/store"
	"github.com/convtune/convtune/internal/tune/measure"
	"github.com/convtune/convtune/profile"
	"github.com/convtune/convtune/tuner"
)

// defaultSamples is the size of the set when only the budget limits it.
const defaultSamples = 50_000

// Tune is [tuner.Tune] with agents doing the measuring. It returns a result for
// each machine class, in the order of their profiles' names.
//
// The fields of c that belong to one machine, such as Cores, are not used. A Budget
// of 0 is no limit. Store and Warn must be set, and any goroutine may call Warn.
func Tune(ctx context.Context, server Server, c tuner.Config, progress func(Status)) ([]*tuner.Result, error) {
	start := time.Now()
	coordinator := Coordinator{Store: store.New(c.Store), Profile: c.Profile, Progress: progress}
	stored, err := coordinator.Store.Lookup(c.Profile)
	if err != nil {
		return nil, err
	}
	if coordinator.RunSpec, err = newRunSpec(c, stored); err != nil {
		return nil, err
	}
	if coordinator.Bounds = cmp.Or(c.FieldBounds, c.Bounds.String()); stored != nil {
		coordinator.Bounds = cmp.Or(coordinator.Bounds, stored.Bounds)
	}
	conn, err := Connect(ctx, server, c.Warn)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	set := &ShapeSet{c.Layers, *cmp.Or(c.Seed, new(uint64(1))), coordinator.Bounds, c.Samples}
	if coordinator.RunSpec.Settings.Operator != "" {
		coordinator.Set = set
	} else if coordinator.Jobs, err = set.jobs(nil); err != nil { // slow, so a wrong URL is reported first
		return nil, err
	}
	if c.Budget > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, start.Add(c.Budget))
		defer cancel()
	}
	status, err := coordinator.Run(ctx, conn)
	conn.Close()
	if err != nil {
		return nil, err
	}
	return trainAll(c, status, time.Since(start))
}

// newRunSpec plans as a local run does.
func newRunSpec(c tuner.Config, stored *profile.Profile) (RunSpec, error) {
	plan, err := c.Plan(stored)
	if err != nil {
		return RunSpec{}, err
	}
	o := RunSpec{plan.Settings, plan.Backends, plan.Profile, plan.MaxBackends}
	if err := o.check(); err != nil {
		return o, fmt.Errorf("%w: %w", tuner.ErrConfig, err)
	}
	return o, nil
}

// ShapeSet names the shapes that every machine class measures.
type ShapeSet struct {
	Layers  []profile.Layer
	Seed    uint64
	Bounds  string
	Samples *int
}

func (s *ShapeSet) jobs(op *profile.Operator) ([]measure.Job, error) {
	layers, err := operator.Normalize(operator.For(op), s.Layers)
	if err != nil {
		return nil, err
	}
	shapes := measure.ShapeDistribution{Operator: op, Layers: layers, Seed: s.Seed, Bounds: s.Bounds}
	if s.Samples != nil {
		return shapes.SharedSet(*s.Samples)
	}
	jobs, err := shapes.SharedSet(defaultSamples)
	if err != nil {
		return nil, fmt.Errorf("without --samples a fleet draws %d shapes: %w", defaultSamples, err)
	}
	return jobs, nil
}

// trainAll trains the profile of each class that has any times.
func trainAll(c tuner.Config, status Status, elapsed time.Duration) (results []*tuner.Result, err error) {
	byName := func(a, b ClassStatus) int { return cmp.Compare(a.Profile.Name, b.Profile.Name) }
	for _, k := range slices.SortedFunc(slices.Values(status.Classes), byName) {
		if c.Samples != nil && k.Done < k.Total {
			c.Warn(fmt.Sprintf("%s has %d of %d shapes; the same command resumes it", k.Profile.Name, k.Done, k.Total))
		}
		if k.Done == 0 {
			continue
		}
		layers, err := operator.Normalize(operator.For(k.Profile.Operator), c.Layers)
		if err != nil {
			return nil, err
		}
		result, err := tuner.Train(c.Store, k.Profile.Name, tuner.TrainOptions{MaxBackends: c.MaxBackends, Added: k.Added, Layers: layers, Warn: c.Warn})
		if err != nil {
			return nil, err
		}
		result.Renewed, result.Seconds = k.Renewed, elapsed.Seconds()
		results = append(results, result)
	}
	if results == nil {
		return nil, fmt.Errorf("no agent measured anything: %w",
			cmp.Or(status.Problem, errors.New("start `convtune agent --fleet URL` on each machine")))
	}
	return results, nil
}
