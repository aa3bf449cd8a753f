//go:build integration && unix

package cli

import (
	"context"
	"fmt"
	"sync"
	"testing"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/cpu/machine"
	"github.com/convtune/convtune/internal/store"
	"github.com/convtune/convtune/internal/testutil/servertest"
	"github.com/convtune/convtune/internal/tune/fleet"
	"github.com/convtune/convtune/internal/tune/measure"
	"github.com/convtune/convtune/profile"
)

// partialPool invents times on which one backend always wins.
type partialPool struct {
	machine profile.Machine
	winner  string
	begin   func()
}

func (partialPool) Backends() []profile.Backend {
	return []profile.Backend{{Name: "blocked"}, {Name: "native"}}
}
func (r partialPool) Machine() profile.Machine  { return r.machine }
func (partialPool) Operator() *profile.Operator { return nil }
func (partialPool) Instances() int              { return 1 }
func (partialPool) Warnings() []string          { return nil }
func (partialPool) Close()                      {}

func (r partialPool) Do(_ context.Context, job measure.Job) (profile.Sample, error) {
	r.begin()
	if r.winner == "blocked" {
		return servertest.Sample(job.Shape.(conv.Shape), 10, 20), nil
	}
	return servertest.Sample(job.Shape.(conv.Shape), 20, 10), nil
}

func TestOneServerAnswersForEachKindOfAFleet(t *testing.T) {
	const layer = servertest.Measured
	f := newRealFleet(t)
	kinds := map[string]profile.Machine{"blocked": machine.This(), "native": {CPU: "other", Arch: "riscv64"}}
	var begun sync.WaitGroup // so that the run cannot end before both have joined
	for winner, m := range kinds {
		conn, err := fleet.Connect(f.ctx, fleet.Server{URL: f.server.URL(), User: "u", Password: "secret"}, func(string) {})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(conn.Close)
		begun.Add(1)
		pool := partialPool{m, winner, sync.OnceFunc(func() { begun.Done(); begun.Wait() })}
		agent := fleet.Agent{Name: winner, Once: true, Note: func(string) {}}
		agent.Open = func(context.Context, fleet.RunSpec) (fleet.Pool, error) { return pool, nil }
		go func() { _ = agent.Run(f.ctx, conn) }() // a failure shows in the coordinator
	}
	if err := f.start("tune", layer, "--db", f.db, "--samples=30", "--backends=native,blocked", tinyBounds).Wait(); err != nil {
		t.Fatal(err)
	}

	snap, err := store.New(f.db).Snapshot()
	if err != nil || len(snap.Profiles) != len(kinds) {
		t.Fatalf("the store has %+v (%v), want a profile for each kind", snap, err)
	}
	server := startServe(t, f.db)
	wantAnswer := func(query, source, backend string) {
		t.Helper()
		if d := server.dispatch(query); fmt.Sprint(d.Source) != source || d.Backend != backend || len(d.Warnings) > 0 {
			t.Errorf("%s: got %+v, want %s by %s", query, d, backend, source)
		}
	}
	wantAnswer(layer, "measured", "blocked")
	for _, p := range snap.Profiles {
		winner := "blocked"
		if p.Machine.CPU == "other" {
			winner = "native"
		}
		wantAnswer(layer+"&profile="+p.Name, "measured", winner)
		wantAnswer("c=64,h=56,w=56,m=64,k=3&profile="+p.Name, "model", winner)
	}
}
