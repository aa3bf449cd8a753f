//go:build linux || darwin

package store

import (
	"bufio"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/convtune/convtune/internal/testutil"
	"github.com/convtune/convtune/internal/worker/protocol"
)

const (
	writerPath  = "STORE_TEST_WRITER"
	writerLimit = "STORE_TEST_FILE_LIMIT"
	batchShapes = 25
)

func TestMain(m *testing.M) {
	if path := os.Getenv(writerPath); path != "" {
		fmt.Fprintln(os.Stderr, writeUntilStopped(New(path)))
		os.Exit(1)
	}
	os.Exit(m.Run())
}

// writeUntilStopped prints the number of shapes stored after each batch.
func writeUntilStopped(s *Store) error {
	if limit, err := strconv.ParseUint(os.Getenv(writerLimit), 10, 64); err == nil {
		if err := syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: limit, Max: limit}); err != nil {
			return err
		}
	}
	for n := storedShapes(s); ; n += batchShapes {
		if err := s.Update(adding(testProfile("1"), testSamples(n, n+batchShapes)...)); err != nil {
			return err
		}
		fmt.Println(n + batchShapes)
		if n%(4*batchShapes) == 0 {
			_ = s.compact()
		}
	}
}

func storedShapes(s *Store) (n int) {
	for _, p := range testutil.Must(s.Snapshot()).Profiles {
		n += len(p.Samples())
	}
	return n
}

func writerProcess(t *testing.T, s *Store, env ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), os.Args[0])
	cmd.Env = append(append(os.Environ(), writerPath+"="+s.path), env...)
	return cmd
}

func TestAKilledWriterLosesNoAcknowledgedBatch(t *testing.T) {
	s := newStore(t)
	r := rand.New(rand.NewPCG(3, 4))
	for range 20 {
		cmd := writerProcess(t, s)
		lines := bufio.NewScanner(testutil.Must(cmd.StdoutPipe()))
		if err := cmd.Start(); err != nil || !lines.Scan() {
			t.Fatalf("the writer does not write (%v)", err)
		}
		time.Sleep(time.Duration(r.IntN(8000)) * time.Microsecond)
		_ = cmd.Process.Kill()
		acknowledged := lines.Text()
		for lines.Scan() {
			acknowledged = lines.Text()
		}
		_ = cmd.Wait()
		// One more batch may have landed without a word, but never part of one.
		if extra := storedShapes(New(s.path)) - testutil.Must(strconv.Atoi(acknowledged)); extra != 0 && extra != batchShapes {
			t.Fatalf("%s shapes were acknowledged, and the store has %+d", acknowledged, extra)
		}
	}
}

// pinning says when it is about to pin testShape(77), and when it has.
var pinning = protocol.Reexec("pin", func(args []string) error {
	s := New(args[0])
	err := s.Update(func(tx *Tx) error {
		fmt.Println("pinning")
		return tx.Pin(args[1], testShape(77), args[2])
	})
	if err == nil {
		fmt.Println("pinned")
	}
	return err
})

func TestAKilledMigrationLosesNothing(t *testing.T) {
	const moments = 20
	for _, fixture := range format1Fixtures {
		// migrate kills the process after the delay, or if that is negative when it has finished.
		migrate := func(delay time.Duration) (s *Store, acknowledged bool, took time.Duration) {
			s = copyOf(t, fixture.path)
			cmd := exec.CommandContext(t.Context(), pinning[0], pinning[1], s.path, fixture.profile, fixture.backend)
			lines := bufio.NewScanner(testutil.Must(cmd.StdoutPipe()))
			if err := cmd.Start(); err != nil || !lines.Scan() {
				t.Fatalf("the writer does not write (%v)", err)
			}
			start := time.Now()
			if delay >= 0 {
				time.Sleep(delay)
				_ = cmd.Process.Kill()
			}
			acknowledged, took = lines.Scan(), time.Since(start)
			_, _ = cmd.Process.Kill(), cmd.Wait()
			return s, acknowledged, took
		}
		finished, _, took := migrate(-1)
		want := map[int]string{1: reread(copyOf(t, fixture.path)), 2: reread(finished)}
		if want[1] == want[2] {
			t.Fatal("the pin was not stored")
		}
		for i := range moments {
			s, acknowledged, _ := migrate(time.Duration(int(took) * i / moments))
			if format := storedFormat(t, s); reread(s) != want[format] || acknowledged && format != 2 {
				t.Fatalf("%s, moment %d: format %d holds %s", fixture.path, i, format, reread(s))
			}
			update(t, s, func(tx *Tx) error { return tx.Pin(fixture.profile, testShape(77), fixture.backend) })
			if got := reread(s); got != want[2] {
				t.Fatalf("%s, moment %d: a second try leaves %s", fixture.path, i, got)
			}
		}
	}
}

// A limit on the size of files stands in for a full disk.
func TestAFullDiskLosesNothing(t *testing.T) {
	s := newStore(t)
	fill := func(pages int) (acknowledged []string) {
		out, err := writerProcess(t, s, fmt.Sprint(writerLimit, "=", pages*os.Getpagesize())).Output()
		if exit, ok := errors.AsType[*exec.ExitError](err); !ok || !strings.Contains(string(exit.Stderr), "file too large") {
			t.Fatalf("the writer ended with %#v", err)
		}
		return strings.Fields(string(out))
	}
	fill(1)
	if files := testutil.Must(os.ReadDir(filepath.Dir(s.path))); len(files) > 0 {
		t.Errorf("a store that could not be created left %v", files)
	}
	if want := batchShapes * len(fill(24)); want == 0 || storedShapes(s) != want {
		t.Errorf("the store has %d shapes, want %d", storedShapes(s), want)
	}
	update(t, s, adding(testProfile("1"), testSample(0, 1, 2)))
}

func TestAReadOnlyFolderCanBeRead(t *testing.T) {
	current := soundStore(t)
	if err := os.Remove(current.path + ".lock"); err != nil {
		t.Fatal(err)
	}
	checkReadOnly(t, current)
	checkReadOnly(t, copyOf(t, "testdata/v1.db"))
}

func checkReadOnly(t *testing.T, s *Store) {
	t.Helper()
	want, dir := reread(s), filepath.Dir(s.path)
	if err := errors.Join(os.Chmod(s.path, 0o400), os.Chmod(dir, 0o500)); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.Chmod(dir, 0o700) })
	if os.Getuid() != 0 { // root may write anywhere
		if err := s.Update(adding(testProfile("2"))); !errors.Is(err, os.ErrPermission) {
			t.Errorf("writing: %v", err)
		}
	}
	if reread(s) != want || dump(testutil.Must(s.Snapshot())) != want || len(testutil.Must(os.ReadDir(dir))) != 1 {
		t.Error("reading failed, or made a file")
	}
}
