//go:build integration

package fleet

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/testutil"
	"github.com/convtune/convtune/internal/tune/measure"
	"github.com/convtune/convtune/profile"
)

const fullBatches = 100 * maxBatch // jobs

var zen = testClass("zen", "1")

func TestEachKindGetsItsOwnProfile(t *testing.T) {
	h := newHarness(t, 200, "")
	pause, paused, resume := pauseAt(1)
	early := h.startAgent("zen-1", zen, 1, pause)
	coordinator := h.startCoordinator()
	h.await(paused)
	h.startAgent("zen-2", zen, 2, nil)
	h.startAgent("xeon-1", testClass("xeon", "1"), 1, nil)
	h.until(func(s Status) bool { return len(s.Classes) == 2 && len(s.Agents) == 3 && s.Agents[2].Shapes > 0 })
	resume()

	agents := h.finish(coordinator, 2).Agents
	if agents[0].Shapes != 200 || agents[1].Shapes == 0 || agents[1].Profile != agents[2].Profile {
		t.Errorf("want all shapes from xeon-1, and shared work from the others: %+v", agents)
	}
	if err := early.wait(); err != nil || h.ctx.Err() != nil {
		t.Errorf("an agent for one run ended with %v, %v", err, h.ctx.Err())
	}
}

func TestKilledAgent(t *testing.T) {
	h := newHarness(t, fullBatches, "")
	pause, paused, _ := pauseAt(maxBatch + 3)
	coordinator, victim := h.startCoordinator(), h.startAgent("victim", zen, 1, pause)
	h.await(paused)
	victim.kill()
	h.startAgent("survivor", zen, 1, nil)

	if agents := h.finish(coordinator, 1).Agents; agents[1].Shapes != maxBatch {
		t.Errorf("want one batch from the victim: %+v", agents)
	}
	if n := h.repeats(); n != 3 {
		t.Errorf("%d shapes were measured again, want the 3 that the victim had begun", n)
	}
}

func TestLeavingAgentHandsBackItsWork(t *testing.T) {
	h := newHarness(t, fullBatches, "")
	pause, paused, _ := pauseAt(3)
	coordinator, leaver := h.startCoordinator(), h.startAgent("leaver", zen, 1, pause)
	h.await(paused)
	leaver.stop()
	if err := leaver.wait(); err != nil {
		t.Fatal(err)
	}
	h.startAgent("stayer", zen, 1, nil)
	if agents := h.finish(coordinator, 1).Agents; agents[0].Shapes != 2 || h.repeats() != 1 {
		t.Errorf("want 2 shapes from the leaver and 1 repeat, have %d: %+v", h.repeats(), agents)
	}
}

func TestSlowShapeIsNotTakenAway(t *testing.T) {
	h := newHarness(t, 2, "")
	coordinator := h.startCoordinator()
	h.startAgent("slow", zen, 3, func(context.Context, *process, int) error {
		time.Sleep(2 * ackWait * testHeartbeat)
		return nil
	})
	if h.finish(coordinator, 1); h.repeats() != 0 {
		t.Errorf("%d shapes were measured again", h.repeats())
	}
}

func TestRestartedServer(t *testing.T) {
	t.Parallel()
	for _, wiped := range []bool{false, true} {
		t.Run(fmt.Sprint("wiped=", wiped), func(t *testing.T) {
			h := newHarness(t, fullBatches, "")
			pause, paused, resume := pauseAt(100)
			coordinator := h.startCoordinator()
			h.startAgent("only", zen, 1, pause)
			h.await(paused)
			h.server.Kill()
			resume()
			if wiped {
				if err := os.RemoveAll(filepath.Join(h.dir, "jetstream")); err != nil {
					t.Fatal(err)
				}
			}
			if err := h.server.Restart(); err != nil {
				t.Fatal(err)
			}
			if added := len(h.finish(coordinator, 1).Classes[0].Added); added != fullBatches {
				t.Errorf("counted %d shapes", added)
			}
			h.wantWarning("lost " + h.server.URL())
		})
	}
}

func TestRestartedCoordinator(t *testing.T) {
	h := newHarness(t, fullBatches, "")
	early, pausedEarly, resumeEarly := pauseAt(100)
	late, pausedLate, resumeLate := pauseAt(300)
	first := h.startCoordinator()
	h.startAgent("only", zen, 1, func(ctx context.Context, p *process, job int) error {
		return errors.Join(early(ctx, p, job), late(ctx, p, job))
	})
	h.await(pausedEarly)
	h.until(func(s Status) bool { return len(s.Classes) > 0 && s.Classes[0].Done > 0 })
	first.kill()
	_ = first.wait()
	resumeEarly()
	h.await(pausedLate) // the agent has worked on alone

	second := h.startCoordinator()
	h.until(func(s Status) bool { return len(s.Classes) > 0 && s.Classes[0].Done >= 300-maxBatch })
	resumeLate()
	if added := len(first.status.Classes[0].Added) + len(h.finish(second, 1).Classes[0].Added); added != fullBatches {
		t.Errorf("the two coordinators counted %d shapes", added)
	}
	if n := h.repeats(); n > maxBatch {
		t.Errorf("%d shapes were measured again, want at most the batch in hand", n)
	}
}

func TestDeadlyShapeIsGivenUp(t *testing.T) {
	t.Parallel()
	const deadly = 43
	for name, die := range map[string]func(*process){"agent dies": (*process).kill, "pool fails": func(*process) {}} {
		t.Run(name, func(t *testing.T) {
			h := newHarness(t, fullBatches, "")
			coordinator := h.startCoordinator()
			for ended := errors.New("not yet"); ended != nil; {
				ended = nil
				_ = h.startAgent("supervised", zen, 2, func(_ context.Context, self *process, job int) error {
					if job != deadly {
						return nil
					}
					ended = errors.New("deadly")
					die(self)
					return ended
				}).wait()
			}
			name := h.finish(coordinator, 1).Classes[0].Profile.Name
			for _, s := range stored(t, h.coordinator.Store, name) {
				if crashed := s.Measurements[0].Status == profile.Crashed; crashed != (s.Shape.C == deadly) {
					t.Errorf("%s has %+v", s.Shape, s.Measurements[0])
				}
			}
			if h.tries[deadly] != 1+maxTries {
				t.Errorf("tried %d times, want once in its batch and %d times alone", h.tries[deadly], maxTries)
			}
			h.wantWarning("gave up on 1,43,")
		})
	}
}

func TestMalformedMessagesAreDropped(t *testing.T) {
	h := newHarness(t, 20, "")
	pause, paused, resume := pauseAt(1)
	coordinator := h.startCoordinator()
	h.startAgent("only", zen, 1, pause)
	h.await(paused)
	conn, id := h.connect(), runID(testSpec, h.coordinator.Jobs, nil)
	stray := result{Run: id, Agent: "stray", Class: zen, Samples: []profile.Sample{zen.testSample(testJobs(21)[20].Shape, 1)}}
	if err := errors.Join(
		conn.publish(h.ctx, resultSubject, "rubbish"),
		conn.publish(h.ctx, resultSubject, stray),
		conn.publish(h.ctx, jobSubjects+zen.queue(id), batch{}),
		conn.nc.Publish(heartbeatSubject, []byte("{")),
	); err != nil {
		t.Fatal(err)
	}
	resume()
	h.finish(coordinator, 1)
	for _, part := range []string{"malformed result", "not in this run", "malformed batch", "malformed heartbeat"} {
		h.wantWarning(part)
	}
}

func TestUselessAgentsEndTheRun(t *testing.T) {
	h := newHarness(t, 1, "")
	h.coordinator.Jobs[0].Shape = conv.Shape{H: 8} // which every agent refuses
	coordinator := h.startCoordinator()
	h.startAgent("only", zen, 1, nil)
	if err := coordinator.wait(); err == nil || !strings.Contains(err.Error(), "nothing usable") {
		t.Errorf("error %v", err)
	}
}

func TestVersionsAreNeverMixed(t *testing.T) {
	h := newHarness(t, 20, "")
	pause, paused, _ := pauseAt(5)
	coordinator, old := h.startCoordinator(), h.startAgent("old", zen, 1, pause)
	h.await(paused)
	h.startAgent("upgraded", testClass("zen", "2"), 1, nil)
	h.until(func(s Status) bool {
		return len(s.Agents) == 2 && strings.Contains(s.Agents[1].Problem, "versions differ")
	})
	old.stop()

	name := h.finish(coordinator, 1).Classes[0].Profile.Name
	if slices.ContainsFunc(stored(t, h.coordinator.Store, name), func(s profile.Sample) bool { return s.Measurements[0].Version != "2" }) {
		t.Error("an old time is still current")
	}
}

func TestNewBackendAloneIsTimed(t *testing.T) {
	h := newHarness(t, 20, "")
	coordinator := h.startCoordinator()
	before := h.startAgent("before", zen, 1, nil)
	name := h.finish(coordinator, 1).Classes[0].Profile.Name
	if err := before.wait(); err != nil {
		t.Fatal(err)
	}

	coordinator = h.startCoordinator()
	h.startAgent("after", withBackend(zen, "c"), 1, nil)
	k := h.finish(coordinator, 1).Classes[0]
	if k.Profile.Name != name || k.Renewed != 20 {
		t.Errorf("renewed %d shapes of %s, want 20 of %s", k.Renewed, k.Profile.Name, name)
	}
	for _, s := range k.Added {
		if len(s.Measurements) != 1 || s.Measurements[0].Backend != "c" {
			t.Fatalf("timed %+v, want only c", s.Measurements)
		}
	}
}

func TestAgentRefusesACoordinatorOfAnotherVersion(t *testing.T) {
	h := newHarness(t, 1, "")
	testutil.Must(h.connect().nc.Subscribe(heartbeatSubject, func(msg *nats.Msg) {
		_ = msg.Respond([]byte(`{"protocol":1,"id":"x","settings":{"threads":1,"dtype":"float32"}}`)) // the agent asks again
	}))
	if err := h.startAgent("new", zen, 1, nil).wait(); err == nil || !strings.Contains(err.Error(), "upgrade") {
		t.Errorf("the agent ended with %v", err)
	}
}

func TestAgentThatCannotMeasureSaysWhy(t *testing.T) {
	h := newHarness(t, 5, "")
	coordinator := h.startCoordinator()
	bare := Agent{Name: "bare", Once: true, Note: func(string) {}, Open: func(context.Context, RunSpec) (Pool, error) {
		return nil, errors.New("no library")
	}}
	if err := bare.Run(h.ctx, h.connect()); err == nil {
		t.Error("the agent did not fail")
	}
	h.startAgent("equipped", zen, 1, nil)
	if got := h.finish(coordinator, 1).Agents[0]; got.State != Failed || got.Problem != "no library" {
		t.Errorf("the coordinator has %+v", got)
	}
}

func TestAgentServesRunAfterRun(t *testing.T) {
	h := newHarness(t, 5, "")
	h.start(func(ctx context.Context, p *process) error {
		return Agent{Name: "daemon", Note: func(string) {}, Open: func(context.Context, RunSpec) (Pool, error) {
			return fakePool{zen, 1, func(context.Context, measure.Job) error { return nil }}, nil
		}}.Run(ctx, p.conn)
	})
	h.finish(h.startCoordinator(), 1)
	h.coordinator.Jobs = testJobs(8)
	if added := len(h.finish(h.startCoordinator(), 1).Classes[0].Added); added != 3 {
		t.Errorf("the second run added %d shapes, want the 3 new ones", added)
	}
}

func TestSecondCoordinatorIsRefused(t *testing.T) {
	h := newHarness(t, 5, "")
	pause, paused, resume := pauseAt(1)
	first := h.startCoordinator()
	h.startAgent("only", zen, 1, pause)
	h.await(paused)
	if err := h.startCoordinator().wait(); err == nil || !strings.Contains(err.Error(), "another tune --fleet") {
		t.Errorf("error %v", err)
	}
	resume()
	h.finish(first, 1)
}
