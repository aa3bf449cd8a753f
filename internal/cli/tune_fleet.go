package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/convtune/convtune/internal/tune/fleet"
	"github.com/convtune/convtune/tuner"
)

// spreadFlags are the ways to spread tune over many machines.
type spreadFlags struct {
	server        serverFlags
	shard, shards int // 0 and 0 for none
}

func (s *spreadFlags) register(cmd *cobra.Command) {
	s.server.register(cmd)
	cmd.Flags().Func("shard", "measure share `I/K` of the --samples set; I counts from 0", func(text string) (err error) {
		s.shard, s.shards, err = parseShard(text)
		return err
	})
}

// parseShard reads I/K.
func parseShard(text string) (index, count int, err error) {
	i, k, _ := strings.Cut(text, "/")
	index, errI := strconv.Atoi(i)
	count, errK := strconv.Atoi(k)
	switch {
	case errI != nil || errK != nil || count < 1:
		return 0, 0, errors.New("must be I/K, such as 0/8 for the first of eight")
	case index < 0 || index >= count:
		return 0, 0, fmt.Errorf("shards count from 0, so I must be from 0 to %d", count-1)
	}
	return index, count, nil
}

func (s *spreadFlags) check(cmd *cobra.Command) error {
	given := cmd.Flags().Changed
	switch {
	case given("shard") && given("fleet"):
		return usagef("--shard and --fleet are two ways to spread a run; choose one")
	case given("shard") && !given("samples"):
		return usagef("--shard needs --samples, which says what set to share")
	case given("fleet") && s.server.URL == "":
		return fleet.ErrURL
	}
	if i := slices.IndexFunc(agentFlags, given); i >= 0 && given("fleet") {
		return usagef("with --fleet, --%s goes to each convtune agent", agentFlags[i])
	}
	return nil
}

// tuneFleet has agents do the measuring.
func (a *app) tuneFleet(ctx context.Context, f *tuneFlags, config tuner.Config) error {
	if strings.Contains(config.Device, ":") {
		return usagef("with --fleet, --device names only the kind; give an index to each convtune agent")
	}
	view := &fleetView{progress: a.startProgress("measuring"), states: map[string]fleet.State{}}
	config.Warn = view.warn
	results, err := fleet.Tune(ctx, f.spread.server.withSecrets(), config, view.show)
	if err != nil {
		return err
	}
	return a.writeTuneResults(*f.format, f.shapes.words, results...)
}

// fleetView shows a fleet's progress: one bar, a line when an agent comes, goes or
// fails, and now and then a line for each.
type fleetView struct {
	*progress
	states map[string]fleet.State
	listed time.Time
}

func (v *fleetView) show(s fleet.Status) {
	if s.Final {
		v.printAgents(s.Agents...)
		return
	}
	active := 0
	for _, agent := range s.Agents {
		if agent.State != v.states[agent.Name] && agent.State != fleet.Starting {
			v.states[agent.Name] = agent.State
			v.printAgents(agent)
		}
		if agent.State == fleet.Active {
			active++
		}
	}
	// A large fleet is listed less often, at about a line a second.
	if time.Since(v.listed) > 2*lineInterval+time.Duration(len(s.Agents))*time.Second {
		v.printAgents(s.Agents...)
	}

	done, _ := s.Shapes()
	switch {
	case s.Problem != nil: // the coordinator has warned of it
		v.update(s.Share, quantity(done, "shape")+", stalled")
	case active == 0:
		v.update(s.Share, quantity(done, "shape")+", waiting for agents")
	default:
		v.update(s.Share, quantity(done, "shape")+", "+quantity(active, "agent"))
	}
}

func (v *fleetView) printAgents(agents ...fleet.AgentStatus) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.clear()
	v.listed = time.Now()
	for _, agent := range agents {
		v.app.notef("  %-24s %-8s %7d shapes  %s", agent.Name, agent.State, agent.Shapes, cmp.Or(agent.Problem, agent.Profile))
	}
}
