//go:build integration

package fleet

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/convtune/convtune/internal/testutil"
	"github.com/convtune/convtune/internal/testutil/natstest"
	"github.com/convtune/convtune/internal/tune/measure"
	"github.com/convtune/convtune/profile"
)

const testHeartbeat = 200 * time.Millisecond

// harness is a real server, with a coordinator and agents whose pools only pretend.
type harness struct {
	*testing.T
	ctx         context.Context
	dir         string
	server      *natstest.Server
	access      Server
	coordinator Coordinator
	running     sync.WaitGroup

	mu       sync.Mutex
	tries    map[int]int // by the number of the job
	warnings []string
	status   Status
}

func newHarness(t *testing.T, jobs int, config string, jetStream ...string) *harness {
	t.Parallel()
	dir := t.TempDir()
	server, err := natstest.Start(dir, natstest.JetStream(dir, jetStream...)+config)
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	h := &harness{T: t, ctx: ctx, dir: dir, server: server, access: Server{URL: server.URL()}, tries: map[int]int{}}
	h.coordinator = Coordinator{RunSpec: testSpec, Jobs: testJobs(jobs), Store: testStore(t), Progress: func(s Status) {
		h.locked(func() { h.status = s })
	}}
	t.Cleanup(func() { cancel(); h.running.Wait(); server.Kill() })
	return h
}

func (h *harness) locked(f func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	f()
}

func (h *harness) connect() *Conn {
	conn := testutil.Must(Connect(h.ctx, h.access, func(text string) { h.locked(func() { h.warnings = append(h.warnings, text) }) }))
	conn.interval = testHeartbeat
	h.Cleanup(conn.Close)
	return conn
}

// process is a coordinator or an agent at work.
type process struct {
	conn   *Conn
	stop   context.CancelFunc
	ended  chan struct{}
	status Status
	err    error
}

func (h *harness) start(work func(context.Context, *process) error) *process {
	ctx, stop := context.WithCancel(h.ctx)
	p := &process{conn: h.connect(), stop: stop, ended: make(chan struct{})}
	h.running.Go(func() { p.err = work(ctx, p); close(p.ended) })
	return p
}

// kill leaves the process no way to say goodbye.
func (p *process) kill() { p.conn.Close(); p.stop() }

func (p *process) wait() error { <-p.ended; return p.err }

func (h *harness) startCoordinator() *process {
	return h.start(func(ctx context.Context, p *process) (err error) {
		p.status, err = h.coordinator.Run(ctx, p.conn)
		return err
	})
}

// fakePool calls before, and then invents times.
type fakePool struct {
	machineClass
	instances int
	before    func(context.Context, measure.Job) error
}

func (r fakePool) Machine() profile.Machine    { return r.machineClass.Machine }
func (r fakePool) Backends() []profile.Backend { return r.machineClass.Backends }
func (r fakePool) Operator() *profile.Operator { return r.machineClass.Operator }
func (r fakePool) Instances() int              { return r.instances }
func (r fakePool) Warnings() []string          { return nil }
func (r fakePool) Close()                      {}

func (r fakePool) Do(ctx context.Context, job measure.Job) (profile.Sample, error) {
	return r.testSample(job.Shape, float64(number(job)), job.Backends...), r.before(ctx, job)
}

// hook runs as an agent starts on the job with this number.
type hook func(ctx context.Context, self *process, job int) error

func (h *harness) startAgent(name string, k machineClass, instances int, hook hook) *process {
	return h.start(func(ctx context.Context, p *process) error {
		pool := fakePool{k, instances, func(ctx context.Context, job measure.Job) error {
			h.locked(func() { h.tries[number(job)]++ })
			time.Sleep(2 * time.Millisecond)
			if hook == nil {
				return nil
			}
			return hook(ctx, p, number(job))
		}}
		open := func(context.Context, RunSpec) (Pool, error) { return pool, nil }
		return Agent{Name: name, Open: open, Once: true, Note: func(string) {}}.Run(ctx, p.conn)
	})
}

// pauseAt returns a hook that holds its agent on the nth shape, until resume.
func pauseAt(n int) (_ hook, paused <-chan struct{}, resume func()) {
	reached, resumed := make(chan struct{}), make(chan struct{})
	return func(ctx context.Context, _ *process, _ int) error {
		if n--; n == 0 {
			close(reached)
			select {
			case <-resumed:
			case <-ctx.Done():
			}
		}
		return ctx.Err()
	}, reached, func() { close(resumed) }
}

func (h *harness) await(event <-chan struct{}) {
	h.Helper()
	select {
	case <-event:
	case <-h.ctx.Done():
		h.Fatal("timed out")
	}
}

// until waits for the coordinator's progress to meet a condition.
func (h *harness) until(condition func(Status) bool) {
	h.Helper()
	for met := false; !met; time.Sleep(testHeartbeat / 10) {
		if h.locked(func() { met = condition(h.status) }); h.ctx.Err() != nil {
			h.Fatal("timed out")
		}
	}
}

// finish waits for the coordinator, and checks that each class has each shape once.
func (h *harness) finish(coordinator *process, classes int) Status {
	h.Helper()
	if err := coordinator.wait(); err != nil || h.ctx.Err() != nil || len(coordinator.status.Classes) != classes {
		h.Fatalf("the run ended with %v, %v: %+v", err, h.ctx.Err(), coordinator.status)
	}
	added := 0
	for _, k := range coordinator.status.Classes {
		var jobs []measure.Job
		for _, s := range stored(h.T, h.coordinator.Store, k.Profile.Name) {
			jobs = append(jobs, measure.Job{Shape: s.Shape, HeldOut: s.HeldOut})
		}
		slices.SortFunc(jobs, func(a, b measure.Job) int { return number(a) - number(b) })
		if !reflect.DeepEqual(jobs, h.coordinator.Jobs) || k.Done != len(jobs) {
			h.Fatalf("%s has %d shapes and counts %d, want %d", k.Profile.Name, len(jobs), k.Done, len(h.coordinator.Jobs))
		}
		added += len(k.Added)
	}
	for _, a := range coordinator.status.Agents {
		if a.Profile != "" { // else its versions were replaced
			added -= a.Shapes
		}
	}
	if added != 0 {
		h.Errorf("the agents' shapes don't add up: %+v", coordinator.status)
	}
	return coordinator.status
}

func (h *harness) wantWarning(part string) {
	h.Helper()
	h.locked(func() {
		if !strings.Contains(fmt.Sprint(h.warnings), part) {
			h.Errorf("no warning has %q: %q", part, h.warnings)
		}
	})
}

// repeats counts the measurements beyond each job's first.
func (h *harness) repeats() (n int) {
	h.locked(func() {
		for _, tries := range h.tries {
			n += tries - 1
		}
	})
	return n
}
