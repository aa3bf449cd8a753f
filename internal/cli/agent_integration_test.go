//go:build integration

package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/convtune/convtune/internal/store"
	"github.com/convtune/convtune/internal/testutil/natstest"
	"github.com/convtune/convtune/profile"
)

// realFleet runs convtune as processes, around a real server with a password.
type realFleet struct {
	*testing.T
	ctx     context.Context
	server  *natstest.Server
	dir, db string
}

func newRealFleet(t *testing.T) *realFleet {
	dir := t.TempDir()
	server, err := natstest.Start(dir, natstest.JetStream(dir)+"authorization { user: u, password: secret }")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.Kill)
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	t.Cleanup(cancel)
	return &realFleet{t, ctx, server, dir, filepath.Join(dir, "fleet.db")}
}

func (f *realFleet) start(args ...string) *exec.Cmd {
	f.Helper()
	cmd := exec.CommandContext(f.ctx, os.Args[0], append(args, "--fleet", "nats://u:secret@"+f.server.Address())...)
	cmd.Stdout, cmd.Stderr = new(strings.Builder), new(strings.Builder)
	if err := cmd.Start(); err != nil {
		f.Fatal(err)
	}
	f.Cleanup(func() {
		f.kill(cmd)
		if log := fmt.Sprint(cmd.Stdout, cmd.Stderr); strings.Contains(log, "secret") {
			f.Errorf("the password was printed:\n%s", log)
		} else if f.Failed() {
			f.Logf("%v:\n%s", args, log)
		}
	})
	return cmd
}

// startAgent starts an agent that locks its core apart from the others', so that one core is enough.
func (f *realFleet) startAgent(name string, args ...string) *exec.Cmd {
	return f.start(append([]string{"agent", "--once", "--name", name, "--db", filepath.Join(f.dir, name)}, args...)...)
}

func (f *realFleet) kill(cmd *exec.Cmd) {
	_ = cmd.Process.Kill() // it may have ended
	_ = cmd.Wait()
}

// advance waits until the store has grown.
func (f *realFleet) advance() {
	f.Helper()
	for before := f.shapes(); f.shapes() == before; time.Sleep(20 * time.Millisecond) {
		if f.ctx.Err() != nil {
			f.Fatalf("stuck at %d shapes", before)
		}
	}
}

func (f *realFleet) shapes() (n int) {
	snap, err := store.New(f.db).Snapshot()
	if err != nil {
		f.Fatal(err)
	}
	for _, p := range snap.Profiles {
		n += p.Measured.Len()
	}
	return n
}

func TestFleetSurvivesEveryKill(t *testing.T) {
	t.Parallel()
	const samples = 400
	f := newRealFleet(t)
	tune := []string{"tune", "--db", f.db, fmt.Sprint("--samples=", samples), "--backends=native,blocked", tinyBounds}
	coordinator, victim := f.start(tune...), f.startAgent("victim")
	f.advance()
	f.kill(victim)
	if err := f.server.Restart(); err != nil {
		t.Fatal(err)
	}
	survivor := f.startAgent("survivor")
	f.advance()
	f.kill(coordinator)
	before := f.shapes()
	if before == samples {
		t.Fatal("the run was over before the last kill")
	}

	coordinator = f.start(tune...)
	if err := errors.Join(coordinator.Wait(), survivor.Wait()); err != nil {
		t.Fatal(err)
	}
	wantSet(t, f.db, samples)
	if want := fmt.Sprintf(" %d shapes in ", samples-before); !strings.Contains(fmt.Sprint(coordinator.Stdout), want) {
		t.Errorf("the summary lacks %q", want)
	}
	if !strings.Contains(fmt.Sprint(coordinator.Stderr), "survivor") {
		t.Error("the progress doesn't show the agent")
	}
	if answer := mustRun(t, "dispatch", "c=64,h=56,w=56,m=64,k=3", "--db", f.db, "--format=json"); !strings.Contains(answer, `"source": "model"`) {
		t.Errorf("no model was trained for this machine: %s", answer)
	}
}

// deadlyWorker crashes on 13 channels, and on 17 takes its agent with it.
const deadlyWorker = `
import json, os, sys
for line in sys.stdin:
    request = json.loads(line)
    channels = request.get("shape", {}).get("c")
    if channels == 17:
        os.kill(os.getppid(), 9)
    if channels in (13, 17):
        sys.exit(1)
    replies = {"hello": {"protocol": 1, "backends": [{"name": "deadly"}]}, "prepare": {"unsupported": "idle"}}
    print(json.dumps(replies.get(request["op"], {})), flush=True)
`

func TestFleetGivesUpOnDeadlyShapes(t *testing.T) {
	t.Parallel()
	f := newRealFleet(t)
	script := filepath.Join(f.dir, "worker.py")
	if err := os.WriteFile(script, []byte(deadlyWorker), 0o600); err != nil {
		t.Fatal(err)
	}
	coordinator := f.start("tune", "--db", f.db, "--samples=0", "--backends=native,deadly",
		"c=13,h=8,w=8,m=4,k=3", "c=17,h=8,w=8,m=4,k=3", "c=19,h=8,w=8,m=4,k=3")
	deaths := 0
	for deaths < 10 && f.startAgent("supervised", "--worker", "python3 '"+script+"'").Wait() != nil {
		deaths++
	}
	if deaths != 4 {
		t.Fatalf("%d agents died, want 1 on the batch and 3 on the shape alone", deaths)
	}
	if err := coordinator.Wait(); err != nil {
		t.Fatal(err)
	}
	got := map[int][]profile.Status{}
	for _, s := range soleProfile(t, f.db).Samples() {
		for _, m := range s.Measurements {
			got[s.Shape.C] = append(got[s.Shape.C], m.Status)
		}
	}
	if want := "map[13:[crashed ok] 17:[crashed crashed] 19:[unsupported ok]]"; fmt.Sprint(got) != want {
		t.Errorf("deadly and native have %v, want %s", got, want)
	}
}

func TestFleetFailsClearly(t *testing.T) {
	f := newRealFleet(t)
	t.Setenv("CONVTUNE_FLEET_USER", "u")
	t.Setenv("CONVTUNE_FLEET_PASSWORD", "secret")
	fails := func(want string, args ...string) {
		t.Helper()
		r := runCLI(t, "", append(args, "--db", f.db)...)
		if r.code != exitFailure || !strings.Contains(r.stderr, want) || strings.Contains(r.stderr, "secret") {
			t.Errorf("%s: exit %d, %q; want %q", args[0], r.code, r.stderr, want)
		}
	}
	fails("no agent measured anything", "tune", "--samples=5", "--budget=2s", "--fleet", f.server.URL())
	wrong := "--fleet=nats://u:wrong-secret@" + f.server.Address()
	fails("Authorization Violation", "tune", wrong)
	fails("Authorization Violation", "agent", wrong)
	f.server.Kill()
	fails("no NATS server is listening", "tune", wrong)
	fails("no NATS server is listening", "agent", wrong)
}
