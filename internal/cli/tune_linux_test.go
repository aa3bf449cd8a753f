package cli

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/convtune/convtune/internal/store"
)

// startLongTune runs tune as a process, and returns once it has saved something.
func startLongTune(t *testing.T, db string) (cmd *exec.Cmd, stdout *strings.Builder, saved int) {
	t.Helper()
	cmd, stdout = exec.CommandContext(t.Context(), os.Args[0], quickTune(db, "--budget", "1h")...), new(strings.Builder)
	cmd.Stdout = stdout
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	awaitTune(t, "a first save", func() bool { saved = shapesStored(t, db); return saved > 0 })
	return cmd, stdout, saved
}

func awaitTune(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func shapesStored(t *testing.T, db string) int {
	t.Helper()
	snap, err := store.New(db).Snapshot()
	if err != nil {
		t.Fatal(err)
	}
	if len(snap.Profiles) == 0 {
		return 0
	}
	return snap.Profiles[0].Measured.Len()
}

// liveProcesses maps the id of each process that has not ended to its parent's.
func liveProcesses() map[int]int {
	parents := map[int]int{}
	files, _ := filepath.Glob("/proc/[0-9]*/stat")
	for _, file := range files {
		var id, parent int
		var name, state string
		stat, _ := os.ReadFile(file)
		if _, err := fmt.Sscan(string(stat), &id, &name, &state, &parent); err == nil && state != "Z" {
			parents[id] = parent
		}
	}
	return parents
}

func TestInterruptedTuneTrains(t *testing.T) {
	db := filepath.Join(t.TempDir(), "db")
	cmd, stdout, _ := startLongTune(t, db)
	if err := cmd.Process.Signal(os.Interrupt); err != nil {
		t.Fatal(err)
	}
	if err := cmd.Wait(); err != nil {
		t.Fatal(err)
	}
	if want := "Measured  " + quantity(shapesStored(t, db), "shape"); !strings.Contains(stdout.String(), want) {
		t.Errorf("no %q in:\n%s", want, stdout)
	}
	if snap, _ := store.New(db).Snapshot(); snap.Profiles[0].Model == nil {
		t.Error("no model was saved")
	}
}

func TestKilledTuneLeavesItsSamplesAndNoWorker(t *testing.T) {
	db := filepath.Join(t.TempDir(), "db")
	cmd, _, saved := startLongTune(t, db)
	locks, _ := filepath.Glob(db + ".cores/*")
	core := locks[0][strings.LastIndex(locks[0], "-")+1:]
	sameCore := quickTune(db, "--samples", "1", "--cores", core)
	if r := runCLI(t, "", sameCore...); r.code != exitFailure || !strings.Contains(r.stderr, "no core is free") {
		t.Errorf("a second run on core %s: exit %d, %s", core, r.code, r.stderr)
	}

	var worker int
	for id, parent := range liveProcesses() {
		if parent == cmd.Process.Pid {
			worker = id
		}
	}
	// A frozen worker cannot notice that its input has ended.
	if worker == 0 || syscall.Kill(worker, syscall.SIGSTOP) != nil || cmd.Process.Kill() != nil {
		t.Fatalf("could not freeze worker %d and kill tune", worker)
	}
	_ = cmd.Wait()
	awaitTune(t, "the worker to end", func() bool { _, alive := liveProcesses()[worker]; return !alive })
	if s := tuneSummary(t, sameCore); s.Shapes <= saved {
		t.Errorf("the profile holds %d shapes, but had %d before the kill and one more run", s.Shapes, saved)
	}
}
