package tuner

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/decide/operator"
	"github.com/convtune/convtune/internal/decide/snapshot"
	"github.com/convtune/convtune/internal/decide/workload"
	"github.com/convtune/convtune/internal/store"
	"github.com/convtune/convtune/internal/tune/measure"
	"github.com/convtune/convtune/internal/worker/torch"
	"github.com/convtune/convtune/profile"
)

// Plan is the first step of a run: it says which backends to start, and under which
// settings. A stored profile, which may be nil, supplies what c leaves open.
//
// [Tune] and [Refine] call it themselves. It is for the convtune command, whose
// fleets and benchmarks start workers too.
func (c Config) Plan(stored *profile.Profile) (measure.Plan, error) {
	c, err := c.withDefaults()
	if err != nil {
		return measure.Plan{}, err
	}
	plan := measure.Plan{
		Backends: c.Backends, MaxBackends: c.MaxBackends, Workers: c.Workers, Torch: torch.WorkerCommand(c.Python), Device: c.Device,
		Cores: c.Cores, Store: c.Store, Timeout: c.Timeout, MaxMemory: c.MaxMemory, Warn: c.Warn,
	}
	if len(c.Backends) == 0 {
		if plan.Profile = c.Profile; stored != nil {
			plan.Backends = stored.BackendNames()
		}
	}
	if stored != nil {
		plan.MaxBackends = cmp.Or(c.MaxBackends, stored.MaxBackends)
	}
	if plan.Settings, err = c.settings(stored); plan.Settings.Operator != "" {
		plan.Torch = torch.OperatorCommand(c.Python)
	} else if err == nil { // no worker need start for this
		_, err = c.forOperator(operator.Conv)
	}
	return plan, err
}

// settings refuses any that differ from a stored profile's, since their times don't mix.
func (c Config) settings(stored *profile.Profile) (s profile.Settings, err error) {
	if stored != nil {
		s = stored.Settings
	}
	if s = c.workload().Or(workload.Of(s)).In(s); stored == nil && s.DType == workload.Int8 && s.Operator == "" {
		s.Layout = conv.NHWC
	}
	s.Threads, s.Layout, s.IncludeSetup = cmp.Or(c.Threads, s.Threads, 1), *cmp.Or(c.Layout, &s.Layout), *cmp.Or(c.IncludeSetup, &s.IncludeSetup)
	if stored == nil {
		return s, nil
	}
	if err := workload.Of(stored.Settings).Check(); err != nil {
		return s, fmt.Errorf("%w: in profile %s, %w; choose another name to start a profile", snapshot.ErrMismatch, stored.Name, err)
	}
	if was, is := snapshot.FirstDifference(stored.Settings, s); was != is {
		_, value, _ := strings.Cut(is, "=")
		return s, fmt.Errorf("%w: profile %s is for %s, not %s; pass --%[3]s or leave the flag out, or choose another name to start a profile",
			snapshot.ErrMismatch, stored.Name, was, value)
	}
	return s, nil
}

// localPlan is for a run on this machine, which must have a worker for each backend.
func (c Config) localPlan(st *store.Store) (measure.Plan, error) {
	stored, err := st.Lookup(c.Profile)
	if err != nil {
		return measure.Plan{}, err
	}
	plan, err := c.Plan(stored)
	if err != nil {
		return plan, err
	}
	if err := plan.CheckNames(); err != nil {
		return plan, fmt.Errorf("%w: %w", ErrConfig, err)
	}
	return plan, nil
}
