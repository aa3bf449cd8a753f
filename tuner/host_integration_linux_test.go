//go:build integration

package tuner

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/cpu/machine"
	"github.com/convtune/convtune/internal/testutil"
	"github.com/convtune/convtune/internal/testutil/workertest"
	"github.com/convtune/convtune/internal/worker/protocol"
	"github.com/convtune/convtune/profile"
)

// childRun is a Tune in a process of its own, with a fake worker. It starts on a
// line of input, and prints its notes and warnings.
type childRun struct {
	Store, Backend  string
	Layer           conv.Shape
	Budget, Timeout time.Duration
	MaxMemory       int64
}

var tuneCommand = protocol.Reexec("tune", func([]string) error {
	var r childRun
	if err := json.NewDecoder(os.Stdin).Decode(&r); err != nil {
		return err
	}
	os.Args = os.Args[:1] // or it would be taken for a worker
	syscall.Umask(0o077)
	say := func(text string) { fmt.Println(text) }
	c := Config{
		Store: r.Store, Profile: "p", Backends: []string{"a"}, Workers: [][]string{workertest.Logging(r.Store+".log", "a:1000:"+r.Backend)},
		Layers: layers(layerShape, r.Layer), Bounds: tinyShapes, Budget: r.Budget, Timeout: r.Timeout, MaxMemory: r.MaxMemory, Note: say, Warn: say,
	}
	if r.Budget == 0 {
		c.Samples = new(0)
	}
	_, err := Tune(context.Background(), c)
	return err
})

type child struct {
	*exec.Cmd
	input  io.Writer
	output *bufio.Reader
}

func startChild(t *testing.T, program string, as *syscall.SysProcAttr, wrapper ...string) child {
	t.Helper()
	command := slices.Concat(wrapper, []string{program}, tuneCommand[1:])
	c := child{Cmd: exec.Command(command[0], command[1:]...)}
	c.input, c.output = testutil.Must(c.StdinPipe()), bufio.NewReader(testutil.Must(c.StdoutPipe()))
	c.Stderr, c.SysProcAttr = c.Stdout, as
	if err := c.Start(); err != nil {
		t.Skipf("cannot start such a process here: %v", err)
	}
	t.Cleanup(func() { _, _ = c.Process.Kill(), c.Wait() })
	return c
}

func (c child) begin(r childRun) { testutil.Must(c.input.Write(testutil.Must(json.Marshal(r)))) }

func (c child) finish(t *testing.T) string {
	t.Helper()
	output := string(testutil.Must(io.ReadAll(c.output)))
	if err := c.Wait(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	return output
}

// cgroup makes one of version 1 below this process's own, with the given files and values.
func cgroup(t *testing.T, controller string, settings ...string) string {
	t.Helper()
	_, own, _ := strings.Cut(string(testutil.Must(os.ReadFile("/proc/self/cgroup"))), ":"+controller+":")
	own, _, _ = strings.Cut(own, "\n")
	parent := filepath.Join("/sys/fs/cgroup", controller, own)
	if own == "" {
		t.Skipf("no %s cgroup of version 1", controller)
	}
	folder, err := os.MkdirTemp(parent, "convtune-test")
	if err != nil {
		t.Skipf("cannot make a cgroup: %v", err)
	}
	t.Cleanup(func() {
		await(t, "the cgroup to empty", func() bool { return os.Remove(folder) == nil })
	})
	for setting := range slices.Chunk(settings, 2) {
		write(t, folder, setting[0], setting[1])
	}
	return folder
}

func write(t *testing.T, folder, file, value string) {
	t.Helper()
	if err := os.WriteFile(filepath.Join(folder, file), []byte(value), 0); err != nil {
		t.Fatal(err)
	}
}

func await(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func startIn(t *testing.T, cgroup string) child {
	c := startChild(t, tuneCommand[0], nil)
	write(t, cgroup, "cgroup.procs", strconv.Itoa(c.Process.Pid))
	return c
}

func (f fixture) stored(s conv.Shape) profile.Measurement {
	sample, _ := f.profile("p").Measured.Get(s)
	m, _ := sample.Of("a")
	return m
}

func TestUnderAMemoryLimit(t *testing.T) {
	for _, tt := range []struct {
		name      string
		maxMemory int64
		layer     conv.Shape
		want      profile.Status
		note      string
	}{
		{"the default cap stops a worker first", 0, otherShape, profile.OutOfMemory, "exit status 2"},
		{"a larger cap leaves it to the kernel", 4 << 30, otherShape, profile.OutOfMemory, "the kernel killed it"},
		{"a large shape is skipped", 0, testutil.Must(conv.Parse("c=1,h=5000,w=5000,m=1,k=1")), profile.TooLarge, "256 MiB under the cgroup's"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			f, c := newFixture(t), startIn(t, cgroup(t, "memory", "memory.limit_in_bytes", "512M", "memory.swappiness", "0"))
			c.begin(childRun{Store: f.db, Backend: "swells", Layer: tt.layer, MaxMemory: tt.maxMemory, Timeout: time.Minute})
			c.finish(t)
			if m := f.stored(tt.layer); m.Status != tt.want || !strings.Contains(m.Note, tt.note) || f.stored(layerShape).Status != profile.OK {
				t.Errorf("got %+v, want %s with %q, and the other layer timed", m, tt.want, tt.note)
			}
		})
	}
}

func TestUnderACPUQuota(t *testing.T) {
	c := startIn(t, cgroup(t, "cpu", "cpu.cfs_period_us", "100000", "cpu.cfs_quota_us", "50000"))
	c.begin(childRun{Store: newFixture(t).db, Layer: otherShape})
	if output := c.finish(t); !strings.Contains(output, "CPU quota of 0.5 is below the 1 core") {
		t.Errorf("no warning in %q", output)
	}
}

// The suspension outlasts the timeout, and the budget with its grace.
func TestAcrossASuspension(t *testing.T) {
	for _, how := range []string{"signal", "freezer"} {
		t.Run(how, func(t *testing.T) {
			t.Parallel()
			var c child
			var suspend, resume func()
			if how == "signal" {
				c = startChild(t, tuneCommand[0], nil)
				suspend, resume = func() { _ = c.Process.Signal(syscall.SIGSTOP) }, func() { _ = c.Process.Signal(syscall.SIGCONT) }
			} else {
				group := cgroup(t, "freezer")
				c = startIn(t, group)
				suspend, resume = func() { write(t, group, "freezer.state", "FROZEN") }, func() { write(t, group, "freezer.state", "THAWED") }
			}
			f := newFixture(t)
			c.begin(childRun{Store: f.db, Backend: "sleeps", Layer: otherShape, Budget: 2 * time.Second, Timeout: 2 * time.Second})
			prepared := func() int {
				log, _ := os.ReadFile(f.db + ".log")
				return strings.Count(string(log), otherShape.String())
			}
			await(t, "the slow layer", func() bool { return prepared() > 0 })
			time.Sleep(300 * time.Millisecond) // into its timed runs
			suspend()
			time.Sleep(8 * time.Second)
			resume()
			output := c.finish(t)
			if m := f.stored(otherShape); m.Status != profile.OK || m.Runs < 7 || m.TimeUS+m.SpreadUS > 2e6 || !strings.Contains(output, "suspended for") {
				t.Errorf("got %+v and %q, want a whole measurement and a note", m, output)
			}
		})
	}
}

func TestBesideAnotherUserInAnotherContainer(t *testing.T) {
	if os.Getuid() != 0 || len(slices.Compact(slices.Sorted(maps.Values(machine.Allowed()[0].Cores)))) < 2 {
		t.Skip("it takes root and two cores")
	}
	// The container's /tmp is its own, so these lie elsewhere.
	folder := testutil.Must(os.MkdirTemp("/var/tmp", "convtune-test"))
	t.Cleanup(func() { _ = os.RemoveAll(folder) })
	program := filepath.Join(folder, "test")
	if err := errors.Join(os.Chmod(folder, 0o777), os.WriteFile(program, testutil.Must(os.ReadFile(tuneCommand[0])), 0o700), os.Chmod(program, 0o755)); err != nil {
		t.Fatal(err)
	}
	const nobody = 65534
	runs := []child{
		startChild(t, program, &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}),
		startChild(t, program, &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS | syscall.CLONE_NEWNET | syscall.CLONE_NEWUTS},
			"sh", "-c", `mount -t tmpfs none /tmp && echo other >/proc/sys/kernel/hostname && exec "$@"`, "sh"),
	}
	for i, c := range runs {
		c.begin(childRun{Store: filepath.Join(folder, strconv.Itoa(i)), Layer: otherShape, Budget: time.Hour})
	}
	first, second := testutil.Must(runs[0].output.ReadString('\n')), testutil.Must(runs[1].output.ReadString('\n'))
	if strings.Contains(first+second, "sharing CPU") {
		t.Skip("a third run holds a core")
	}
	if first == second || strings.Count(first+second, "tuning p on CPU") != 2 {
		t.Errorf("the runs began with %q and %q, want a core each", first, second)
	}
}
