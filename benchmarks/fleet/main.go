// Fleet measures how tuning scales from one agent to two, and how fast a
// coordinator can take results from many simulated agents. It needs nats-server.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/convtune/convtune/internal/cpu/machine"
	"github.com/convtune/convtune/internal/store"
	"github.com/convtune/convtune/internal/testutil/natstest"
	"github.com/convtune/convtune/internal/tune/fleet"
	"github.com/convtune/convtune/internal/tune/measure"
	"github.com/convtune/convtune/profile"
)

var (
	window    = flag.Duration("time", 15*time.Second, "how long real agents measure in each round")
	rounds    = flag.Int("rounds", 3, "how often to alternate one agent and two")
	simulated = flag.Int("simulated", 200, "the number of simulated agents")
	shapes    = flag.Int("shapes", 200_000, "the number of shapes in the set")

	spec = fleet.RunSpec{Settings: profile.Settings{Threads: 1, DType: profile.Float32}}
)

func main() {
	log.SetFlags(0)
	flag.Parse()
	if err := benchmark(); err != nil {
		log.Fatal(err)
	}
}

func benchmark() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	// Without a bound, a few huge shapes decide how many fit in a round.
	jobs, err := measure.ShapeDistribution{Seed: 1, Bounds: "macs=..5e7"}.SampleSet(*shapes, nil)
	if err != nil {
		return err
	}
	fmt.Println(machine.Name(machine.This()))

	var measured [2]int
	for round := range 2 * *rounds {
		agents := 1 + round%2
		// Shapes differ widely in cost, so each pair of runs has a set of its own.
		set := slices.Collect(slices.Chunk(jobs, len(jobs) / *rounds))[round/2]
		n, _, err := runFleet(ctx, set, agents, realPool, *window)
		if err != nil {
			return err
		}
		fmt.Printf("%d agent(s): %d shapes in %v\n", agents, n, *window)
		measured[agents-1] += n
	}
	if *rounds > 0 {
		fmt.Printf("two agents measure %.2f times as many shapes as one\n", float64(measured[1])/float64(measured[0]))
	}

	n, took, err := runFleet(ctx, jobs, *simulated, simulatedPool, 10*time.Minute)
	if err != nil {
		return err
	}
	fmt.Printf("%d simulated agents: %d shapes in %.1f s, %.0f a second\n", *simulated, n, took.Seconds(), float64(n)/took.Seconds())
	return nil
}

// runFleet runs a fleet on a new server and store. It returns the shapes stored, and
// the time from the coordinator's start to its end.
func runFleet(ctx context.Context, jobs []measure.Job, agents int, open opener, limit time.Duration) (int, time.Duration, error) {
	dir, err := os.MkdirTemp("", "fleet")
	if err != nil {
		return 0, 0, err
	}
	defer os.RemoveAll(dir)
	server, err := natstest.Start(dir, natstest.JetStream(dir))
	if err != nil {
		return 0, 0, err
	}
	defer server.Kill()
	conns := make([]*fleet.Conn, 1+agents)
	for i := range conns {
		if conns[i], err = fleet.Connect(ctx, fleet.Server{URL: server.URL()}, func(text string) { log.Print(text) }); err != nil {
			return 0, 0, err
		}
		defer conns[i].Close()
	}

	st := store.New(filepath.Join(dir, "fleet.db"))
	limited, stop := context.WithTimeout(ctx, limit)
	defer stop()
	working, limited := errgroup.WithContext(limited)
	for i, conn := range conns[1:] {
		agent := fleet.Agent{Name: fmt.Sprint(i), Once: true, Note: func(string) {}}
		agent.Open = func(ctx context.Context, _ fleet.RunSpec) (fleet.Pool, error) { return open(ctx, st.Path()) }
		working.Go(func() error { return agent.Run(limited, conn) })
	}
	start := time.Now()
	status, err := fleet.Coordinator{RunSpec: spec, Jobs: jobs, Store: st}.Run(limited, conns[0])
	took := time.Since(start)
	stop()
	if err := errors.Join(err, working.Wait(), ctx.Err()); err != nil {
		return 0, 0, err
	}
	if len(status.Classes) == 0 {
		return 0, 0, errors.New("no agent started in time")
	}
	return len(status.Classes[0].Added), took, nil
}

// opener makes an agent's pool. Pools that name one store never share a core.
type opener func(ctx context.Context, store string) (fleet.Pool, error)

func realPool(ctx context.Context, store string) (fleet.Pool, error) {
	return measure.Open(ctx, measure.Plan{Settings: spec.Settings, Store: store})
}

func simulatedPool(context.Context, string) (fleet.Pool, error) {
	return fakePool{{Name: "a"}, {Name: "b"}, {Name: "c"}, {Name: "d"}}, nil
}

// fakePool is a pool that invents its backends' times.
type fakePool []profile.Backend

func (r fakePool) Backends() []profile.Backend { return r }
func (r fakePool) Machine() profile.Machine    { return machine.This() }
func (r fakePool) Operator() *profile.Operator { return nil }
func (r fakePool) Instances() int              { return 1 }
func (r fakePool) Warnings() []string          { return nil }
func (r fakePool) Close()                      {}

func (r fakePool) Do(_ context.Context, job measure.Job) (profile.Sample, error) {
	sample := profile.Sample{}.For(job.Shape)
	for i, b := range r {
		us := sample.Shape.MACs() / float64(7001+i)
		sample.Measurements = append(sample.Measurements, profile.Measurement{
			Backend: b.Name, Status: profile.OK, TimeUS: us, SpreadUS: us / 97, SetupUS: us / 3, Runs: 5,
		})
	}
	return sample, nil
}
