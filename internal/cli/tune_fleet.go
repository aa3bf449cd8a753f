package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/convtune/convtune/internal/fleet"
	"github.com/convtune/convtune/internal/measure"
	"github.com/convtune/convtune/internal/snapshot"
	"github.com/convtune/convtune/profile"
	"github.com/convtune/convtune/tuner"
)

// fleetSamples is the size of a fleet's set when only the budget limits it.
const fleetSamples = 50_000

// spreadFlags are the ways to spread tune over many machines.
type spreadFlags struct {
	server serverFlags
	shard  fleet.Shard // zero for none
}

func (s *spreadFlags) register(cmd *cobra.Command) {
	s.server.register(cmd)
	cmd.Flags().Func("shard", "measure share `I/K` of the --samples set; I counts from 0", func(text string) (err error) {
		s.shard, err = fleet.ParseShard(text)
		return err
	})
}

func (s *spreadFlags) check(cmd *cobra.Command) error {
	given := cmd.Flags().Changed
	switch {
	case given("shard") && given("fleet"):
		return usagef("--shard and --fleet are two ways to spread a run; choose one")
	case given("shard") && !given("samples"):
		return usagef("--shard needs --samples, which says what set to share")
	case given("fleet") && s.server.URL == "":
		return usagef("--fleet: %w", fleet.ErrURL)
	}
	if i := slices.IndexFunc(agentFlags, given); i >= 0 && given("fleet") {
		return usagef("with --fleet, --%s goes to each convtune agent", agentFlags[i])
	}
	return nil
}

// tuneFleet has agents do the measuring.
func (a *app) tuneFleet(ctx context.Context, f *tuneFlags, config tuner.Config, start time.Time) error {
	coordinator, err := a.coordinator(f)
	if err != nil {
		return err
	}
	view := &fleetView{progress: a.startProgress("measuring"), start: start, budget: config.Budget, states: map[string]fleet.State{}}
	conn, err := f.spread.server.connect(ctx, func(text string) { view.warnf("%s", text) })
	if err != nil {
		return err
	}
	defer conn.Close()
	if coordinator.Jobs, err = fleetSet(config); err != nil { // slow, so a wrong URL is told first
		return err
	}
	if config.Budget > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, start.Add(config.Budget))
		defer cancel()
	}
	coordinator.Progress = view.show
	status, err := coordinator.Run(ctx, conn)
	conn.Close()
	view.listAgents(status)
	if err != nil {
		return err
	}

	elapsed := time.Since(start)
	var results []*tuner.Result
	for _, k := range status.Kinds {
		if config.Samples != nil && k.Done < k.Total {
			a.warnf("%s has %d of %d shapes; the same command resumes it", k.Profile.Name, k.Done, k.Total)
		}
		if k.Done > 0 {
			result, err := tuner.Train(config.Store, k.Profile.Name, tuner.TrainOptions{Added: k.Added, Warn: config.Warn})
			if err != nil {
				return err
			}
			result.Seconds, results = elapsed.Seconds(), append(results, result)
		}
	}
	if len(results) == 0 {
		return errors.New("no agent measured anything: start `convtune agent --fleet URL` on each machine")
	}
	return a.writeTuneResults(*f.format, results...)
}

// coordinator returns one with the order that the flags ask for, if the store can take it.
func (a *app) coordinator(f *tuneFlags) (c fleet.Coordinator, err error) {
	c = fleet.Coordinator{Store: a.store(), Profile: a.profile}
	c.Order = fleet.Order{Settings: f.measure.settings, Backends: f.measure.backends}
	c.Order.Settings.DType = profile.Float32
	if err := c.Order.Check(); err != nil {
		return c, usagef("%w", err)
	}
	if a.profile != "" {
		if err := snapshot.CheckName(a.profile); err != nil {
			return c, usagef("--profile: %w", err)
		}
	}
	_, err = c.Store.Snapshot()
	return c, err
}

// fleetSet returns the jobs for every kind of machine.
func fleetSet(c tuner.Config) ([]measure.Job, error) {
	space := measure.Space{Layers: c.Layers, Seed: *cmp.Or(c.Seed, new(uint64(1))), Bounds: c.Bounds}
	if c.Samples != nil {
		return space.SharedSet(*c.Samples)
	}
	jobs, err := space.SharedSet(fleetSamples)
	if err != nil {
		return nil, fmt.Errorf("without --samples a fleet draws %d shapes: %w", fleetSamples, err)
	}
	return jobs, nil
}

// fleetView shows a fleet's progress: one bar, a line when an agent comes, goes or
// fails, and now and then a line for each.
type fleetView struct {
	*progress
	start  time.Time
	budget time.Duration
	states map[string]fleet.State
	listed time.Time
}

func (v *fleetView) show(s fleet.Status) {
	active := 0
	for _, agent := range s.Agents {
		if agent.State != v.states[agent.Name] && agent.State != fleet.Starting {
			v.states[agent.Name] = agent.State
			v.printAgents(agent)
			v.listed = time.Now()
		}
		if agent.State == fleet.Active {
			active++
		}
	}
	// A large fleet is listed less often, at about a line a second.
	if time.Since(v.listed) > 2*lineInterval+time.Duration(len(s.Agents))*time.Second {
		v.listAgents(s)
	}

	done, total := 0, 0
	for _, k := range s.Kinds {
		done, total = done+k.Done, total+k.Total
	}
	share := float64(done) / float64(max(total, 1))
	if v.budget > 0 {
		share = max(share, float64(time.Since(v.start))/float64(v.budget))
	}
	if active == 0 {
		v.update(share, quantity(done, "shape")+", waiting for agents")
	} else {
		v.update(share, quantity(done, "shape")+", "+quantity(active, "agent"))
	}
}

func (v *fleetView) listAgents(s fleet.Status) {
	v.listed = time.Now()
	v.printAgents(s.Agents...)
}

func (v *fleetView) printAgents(agents ...fleet.AgentStatus) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.clear()
	for _, agent := range agents {
		v.app.notef("  %-24s %-8s %7d shapes  %s", agent.Name, agent.State, agent.Shapes, cmp.Or(agent.Problem, agent.Profile))
	}
}
