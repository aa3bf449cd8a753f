//go:build integration

package fleet

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/convtune/convtune/internal/testutil"
	"github.com/convtune/convtune/internal/testutil/natstest"
	"github.com/convtune/convtune/internal/tune/measure"
	"github.com/convtune/convtune/profile"
)

// account configures one account with these settings, which every client joins.
func account(settings string) string {
	return fmt.Sprintf("accounts { A { users: [{user: u, password: p}]\n%s\n} }\nno_auth_user: u\n", settings)
}

// quotas is an account with these JetStream limits.
func quotas(limits string) string { return account("jetstream {" + limits + "}") }

func (h *harness) wantError(who string, err error, part string) {
	h.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		h.Errorf("%s ended with %v, want %q", who, err, part)
	}
}

// otherStream creates somebody else's stream.
func (h *harness) otherStream(maxBytes int64) *Conn {
	conn := h.connect()
	testutil.Must(conn.js.CreateStream(h.ctx, jetstream.StreamConfig{Name: "other", MaxBytes: maxBytes}))
	return conn
}

// fillOther publishes to that stream until it has this many bytes, or nothing more fits.
func (h *harness) fillOther(conn *Conn, bytes int) {
	for size := 1000; size > 0 && bytes > 0; {
		if conn.publish(h.ctx, "other", strings.Repeat("x", size)) == nil {
			bytes -= size
		} else {
			size /= 10
		}
	}
}

func TestRunCompletesWithinLimits(t *testing.T) {
	t.Parallel()
	for _, tt := range []struct{ name, config, jetStream string }{
		{"max_request_batch", "", "limits {max_request_batch: 4}"},
		{"server max_ack_pending", "", "limits {max_ack_pending: 2}"},
		{"duplicate_window", "", `limits {duplicate_window: "1s"}`},
		{"max_file_store", "", "max_file_store: 40K"},
		{"no file store", "", "max_file_store: 0, max_memory_store: 40K"},
		{"max_payload", "max_payload: 1200", ""},
		{"account max_payload", account("jetstream: enabled, limits {max_payload: 1200}"), ""},
		{"max_subscriptions", "max_subscriptions: 3", ""},
		{"max_file", quotas("max_file: 40K"), ""},
		{"memory only", quotas("max_file: 0, max_mem: 40K"), ""},
		{"disk_max_stream_bytes", quotas("disk_max_stream_bytes: 40K"), ""},
		{"account max_ack_pending", quotas("max_ack_pending: 2"), ""},
		{"max_streams", quotas("max_streams: 2"), ""},
		{"max_bytes_required", quotas("max_bytes_required: true"), ""},
		{"max_bytes_required and max_file", quotas("max_bytes_required: true, max_file: 160K"), ""},
		{"max_bytes_required and max_file_store", quotas("max_bytes_required: true"), "max_file_store: 100K"},
		{"max_bytes_required in memory", quotas("max_bytes_required: true, max_file: 0, mem_max_stream_bytes: 160K"), ""},
	} {
		t.Run(tt.name, func(t *testing.T) {
			h := newHarness(t, fullBatches, tt.config, tt.jetStream)
			coordinator := h.startCoordinator()
			h.startAgent("one", zen, 2, nil)
			h.startAgent("two", zen, 2, nil)
			h.finish(coordinator, 1)
			if n := h.repeats(); n > fullBatches/4 {
				t.Errorf("%d shapes were measured again", n)
			}
		})
	}
}

func TestCoordinatorNamesTheLimit(t *testing.T) {
	t.Parallel()
	for _, tt := range []struct{ name, config, jetStream, want string }{
		{"one stream", quotas("max_streams: 1"), "", "max_streams"},
		{"no storage", quotas("max_file: 0, max_mem: 0"), "", "max_file"},
		{"no room for a probe", quotas("max_file: 100"), "", "max_file"},
		{"no room to reserve", quotas("max_bytes_required: true, max_file: 1K, max_mem: 0"), "", "max_file"},
		{"no room for a request", "max_payload: 100", "", "max_payload, of 100 bytes"},
		{"two subscriptions", "max_subscriptions: 2", "", "max_subscriptions"},
		{"two subscriptions in the account", account("jetstream: enabled, limits {max_subscriptions: 2}"), "", "max_subscriptions"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			h := newHarness(t, 5, tt.config, tt.jetStream)
			h.wantError("the coordinator", h.startCoordinator().wait(), tt.want)
		})
	}
}

func TestNoConnectionLeft(t *testing.T) {
	t.Parallel()
	for name, config := range map[string]string{
		"server": "max_connections: 1", "account": account("jetstream: enabled, limits {max_connections: 1}"),
	} {
		t.Run(name, func(t *testing.T) {
			h := newHarness(t, 0, config)
			h.connect()
			wantRefusal(t, h.access, "max_connections")
		})
	}
}

func TestKindsTakeTurnsWithOneConsumer(t *testing.T) {
	h := newHarness(t, 20, quotas("max_consumers: 1"))
	pause, paused, resume := pauseAt(1)
	coordinator := h.startCoordinator()
	h.startAgent("first", zen, 1, pause)
	h.await(paused)
	h.startAgent("second", testClass("xeon", "1"), 1, nil)
	h.until(func(s Status) bool {
		return len(s.Agents) == 2 && strings.Contains(s.Agents[1].Problem, "max_consumers")
	})
	resume()
	h.finish(coordinator, 2)
}

func TestKindsShareAQuota(t *testing.T) {
	h := newHarness(t, 400, quotas("max_file: 40K"))
	pause, paused, resume := pauseAt(1)
	coordinator := h.startCoordinator()
	h.startAgent("held-up", zen, 1, pause)
	h.await(paused)
	h.startAgent("other", testClass("xeon", "1"), 4, nil)
	h.until(func(s Status) bool { return len(s.Classes) == 2 && s.Classes[1].Done == 400 })
	resume()
	h.finish(coordinator, 2)
}

func TestReservationBesideAnother(t *testing.T) {
	h := newHarness(t, 50, quotas("max_bytes_required: true, max_file: 1M, max_mem: 0"))
	h.otherStream(900_000)
	h.startAgent("only", zen, 1, nil)
	h.finish(h.startCoordinator(), 1)
}

func TestQuotaFillsDuringTheRun(t *testing.T) {
	t.Parallel()
	start := func(t *testing.T) (h *harness, coordinator, agent *process, other *Conn, resume func()) {
		h = newHarness(t, fullBatches, quotas("max_file: 100K"))
		pause, paused, resume := pauseAt(1)
		other, coordinator, agent = h.otherStream(0), h.startCoordinator(), h.startAgent("only", zen, 1, pause)
		h.await(paused)
		return h, coordinator, agent, other, resume
	}
	t.Run("all that the jobs have left", func(t *testing.T) {
		h, coordinator, _, other, resume := start(t)
		h.fillOther(other, 60_000)
		resume()
		h.finish(coordinator, 1)
	})
	t.Run("all of it", func(t *testing.T) {
		h, coordinator, agent, other, resume := start(t)
		for running := true; running; time.Sleep(testHeartbeat / 10) {
			select {
			case <-coordinator.ended:
				running = false
			default:
			}
			h.fillOther(other, 100_000)
		}
		h.wantError("the coordinator", coordinator.wait(), "max_file")
		resume()
		h.wantError("the agent", agent.wait(), "max_file")
		h.wantError("the next coordinator", h.startCoordinator().wait(), "max_file")
	})
}

// An older coordinator creates streams without max_bytes, and may leave them full.
func TestStreamsOfAnOlderCoordinator(t *testing.T) {
	t.Parallel()
	for _, subject := range []string{jobSubjects + "old", resultSubject} {
		t.Run(subject, func(t *testing.T) {
			h := newHarness(t, 50, quotas("max_file: 40K"))
			old := h.connect()
			for name, subject := range map[string]string{jobStream: jobSubjects + "*", resultStream: resultSubject} {
				testutil.Must(old.js.CreateStream(h.ctx, jetstream.StreamConfig{
					Name: name, Subjects: []string{subject}, Retention: jetstream.WorkQueuePolicy, MaxAge: retention,
				}))
			}
			for old.publish(h.ctx, subject, result{Run: "old", Class: zen}) == nil {
			}
			h.startAgent("only", zen, 1, nil)
			h.finish(h.startCoordinator(), 1)
		})
	}
}

func TestLimitArrivesWithARestart(t *testing.T) {
	h := newHarness(t, fullBatches, "")
	pause, paused, resume := pauseAt(1)
	coordinator := h.startCoordinator()
	h.startAgent("only", zen, 1, pause)
	h.await(paused)
	if err := h.server.Reconfigure(natstest.JetStream(h.dir, "limits {max_request_batch: 16}")); err != nil {
		t.Fatal(err)
	}
	resume()
	h.finish(coordinator, 1)
}

// wordyPool adds a note of this many bytes to each sample, which no coordinator can foresee.
type wordyPool struct {
	fakePool
	bytes int
}

func (p wordyPool) Do(ctx context.Context, job measure.Job) (profile.Sample, error) {
	sample, err := p.fakePool.Do(ctx, job)
	sample.Measurements[0].Note = strings.Repeat("x", p.bytes)
	return sample, err
}

func (h *harness) startWordyAgent(bytes int) *process {
	pool := wordyPool{fakePool{zen, 1, func(context.Context, measure.Job) error { return nil }}, bytes}
	open := func(context.Context, RunSpec) (Pool, error) { return pool, nil }
	return h.start(func(ctx context.Context, p *process) error {
		return Agent{Name: "wordy", Open: open, Once: true, Note: func(string) {}}.Run(ctx, p.conn)
	})
}

func TestLargeResults(t *testing.T) {
	t.Parallel()
	t.Run("are split", func(t *testing.T) {
		h := newHarness(t, 300, "max_payload: 4K")
		h.startWordyAgent(3000)
		h.finish(h.startCoordinator(), 1)
	})
	t.Run("fail the agent, and no shape is blamed", func(t *testing.T) {
		h := newHarness(t, 1, "max_payload: 4K")
		coordinator := h.startCoordinator()
		h.wantError("the agent", h.startWordyAgent(5000).wait(), "max_payload")
		h.until(func(s Status) bool { return strings.Contains(fmt.Sprint(s.Problem), "max_payload") })
		h.startAgent("terse", zen, 1, nil)
		if s := h.finish(coordinator, 1).Classes[0].Added[0]; s.Measurements[0].Status != profile.OK {
			t.Errorf("stored %+v", s)
		}
	})
	t.Run("wait for room, and both ends say so", func(t *testing.T) {
		h := newHarness(t, 1, quotas("max_file: 20K"))
		h.startCoordinator()
		h.startWordyAgent(30_000)
		h.until(func(s Status) bool { return len(s.Agents) == 1 && strings.Contains(s.Agents[0].Problem, "max_file") })
		h.wantWarning("max_file")
	})
	t.Run("fail the coordinator if it foresees them", func(t *testing.T) {
		h, k := newHarness(t, 1, "max_payload: 1K"), zen
		for _, name := range strings.Fields("c d e f g") {
			k = withBackend(k, name)
		}
		h.startAgent("only", k, 1, func(ctx context.Context, _ *process, _ int) error { <-ctx.Done(); return ctx.Err() })
		h.wantError("the coordinator", h.startCoordinator().wait(), "max_payload")
	})
}

func TestStallIsExplained(t *testing.T) {
	h := newHarness(t, 5, "")
	pause, paused, resume := pauseAt(1)
	coordinator := h.startCoordinator()
	h.startAgent("only", zen, 1, pause)
	h.await(paused)
	h.until(func(s Status) bool { return errors.Is(s.Problem, errJobsHeld) })
	h.wantWarning(errJobsHeld.Error())
	h.server.Kill()
	h.until(func(s Status) bool { return strings.Contains(fmt.Sprint(s.Problem), "no connection") })
	if err := h.server.Restart(); err != nil {
		t.Fatal(err)
	}
	resume()
	if problem := h.finish(coordinator, 1).Problem; problem != nil {
		t.Errorf("the finished run has the problem %v", problem)
	}
}

func TestLostReplyDoesNotCostTheBudget(t *testing.T) {
	h := newHarness(t, 0, "")
	conn := h.connect()
	testutil.Must(conn.nc.SubscribeSync(resultSubject)) // and never reply
	ctx, cancel := conn.watch(h.ctx)
	defer cancel()
	if err := conn.probe(ctx, 0); err == nil || h.ctx.Err() != nil {
		t.Errorf("the request ended with %v, and the budget with %v", err, h.ctx.Err())
	}
}
