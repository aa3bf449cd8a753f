//go:build unix

package cli

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/convtune/convtune/internal/decide/resolve"
	"github.com/convtune/convtune/internal/store"
	"github.com/convtune/convtune/internal/testutil/servertest"
)

// serveProcess is a real `convtune serve`.
type serveProcess struct {
	t         *testing.T
	cmd       *exec.Cmd
	stderr    strings.Builder
	curl, url string // the line that it printed, and the address in that
}

func startServe(t *testing.T, db string, args ...string) *serveProcess {
	t.Helper()
	return startServing(t, serveCommand(db, args...))
}

func serveCommand(db string, args ...string) *exec.Cmd {
	return exec.Command(os.Args[0], append([]string{"serve", "--db", db, "--listen", "127.0.0.1:0"}, args...)...)
}

func startServing(t *testing.T, cmd *exec.Cmd) *serveProcess {
	t.Helper()
	p := &serveProcess{t: t, cmd: cmd}
	p.cmd.Stderr = &p.stderr
	stdout, err := p.cmd.StdoutPipe()
	if err == nil {
		err = p.cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if p.end(syscall.SIGKILL); t.Failed() {
			t.Log(p.stderr.String())
		}
	})
	if p.curl, err = bufio.NewReader(stdout).ReadString('\n'); err != nil {
		t.Fatal(err)
	}
	p.url = strings.Split(p.curl, "'")[1]
	return p
}

// end sends a signal and returns the exit code.
func (p *serveProcess) end(signal syscall.Signal) int {
	_ = p.cmd.Process.Signal(signal)
	_ = p.cmd.Wait()
	return p.cmd.ProcessState.ExitCode()
}

func (p *serveProcess) get(url string) (d resolve.Decision, status int) {
	p.t.Helper()
	reply, err := http.Get(url)
	if err != nil {
		p.t.Fatal(err)
	}
	defer reply.Body.Close()
	if err := json.NewDecoder(reply.Body).Decode(&d); err != nil {
		p.t.Fatal(err)
	}
	return d, reply.StatusCode
}

func (p *serveProcess) dispatch(shape string) resolve.Decision {
	p.t.Helper()
	route, _, _ := strings.Cut(p.url, "=")
	d, _ := p.get(route + "=" + shape)
	return d
}

func TestServeRemembersAcrossSignals(t *testing.T) {
	db := filepath.Join(t.TempDir(), "new.db")
	p := startServe(t, db)
	if d, status := p.get(p.url); status != http.StatusOK || d.Cached {
		t.Fatalf("%s gives %d, %+v", p.curl, status, d)
	}
	if code := p.end(syscall.SIGTERM); code != exitOK {
		t.Errorf("exit %d after SIGTERM", code)
	}

	p = startServe(t, db)
	if d, _ := p.get(p.url); !d.Cached {
		t.Error("the decision was lost at SIGTERM")
	}
	p.dispatch(servertest.Unseen)
	servertest.Eventually(t, "the save", func() bool {
		served, _ := store.New(db).LoadServed()
		return len(served) == 2
	})
	p.end(syscall.SIGKILL)
	if !startServe(t, db).dispatch(servertest.Unseen).Cached {
		t.Error("the decision was lost at SIGKILL")
	}
}

func TestServeAnswersFromAReadOnlyStore(t *testing.T) {
	db := servertest.Store(t).Path()
	dir := filepath.Dir(db)
	before := importedBytes(t, db)
	if err := errors.Join(os.Remove(db+".lock"), os.Chmod(db, 0o444), os.Chmod(dir, 0o555)); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.Chmod(dir, 0o700) })
	cmd := serveCommand(db)
	if os.Getuid() == 0 {
		dropRoot(t, cmd, filepath.Dir(dir))
	}
	p := startServing(t, cmd)
	for _, cached := range []bool{false, true} {
		if d := p.dispatch(servertest.Measured); d.Source != resolve.Measured || d.Cached != cached {
			t.Errorf("got %+v, want it measured, with cached %t", d, cached)
		}
	}
	if code := p.end(syscall.SIGTERM); code != exitOK || !strings.Contains(p.stderr.String(), "not saved") {
		t.Errorf("exit %d, want success and a warning", code)
	}
	if !bytes.Equal(importedBytes(t, db), before) {
		t.Error("the store was written to")
	}
}

// dropRoot has cmd run as a user whom permissions bind, from a copy in dir.
func dropRoot(t *testing.T, cmd *exec.Cmd, dir string) {
	const nobody = 65534
	program := filepath.Join(dir, "convtune")
	if err := errors.Join(os.WriteFile(program, importedBytes(t, cmd.Path), 0o755), os.Chmod(dir, 0o755)); err != nil {
		t.Fatal(err)
	}
	cmd.Path, cmd.SysProcAttr = program, &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
}

func TestServeRefinesTheServedProfile(t *testing.T) {
	db := filepath.Join(t.TempDir(), "convtune.db")
	mustRun(t, "tune", "--db", db, "--backends", "native,blocked", "--layout", "nhwc", "--samples", "3", "--bounds", "macs=..1e4")
	p := startServe(t, db, "--refine")
	first := p.dispatch(servertest.Unseen)
	var last resolve.Decision
	servertest.Eventually(t, "a measurement", func() bool { last = p.dispatch(servertest.Unseen); return last.Source == resolve.Measured })
	if first.Source != resolve.Predicted || last.Profile != first.Profile {
		t.Errorf("got %+v, and then %+v", first, last)
	}
	if code := p.end(syscall.SIGTERM); code != exitOK {
		t.Errorf("exit %d after SIGTERM", code)
	}
}

func TestServeRefinesAnotherOperator(t *testing.T) {
	db := filepath.Join(t.TempDir(), "convtune.db")
	mustRun(t, "tune", "--db", db, "--operator=sum", "--worker", sumWorker, "--samples=3", "--bounds=len=..9")
	for i, flags := range [][]string{nil, {"--operator=sum"}} {
		p := startServe(t, db, append(flags, "--refine", "--worker", sumWorker)...)
		base, _, _ := strings.Cut(p.url, "/dispatch")
		servertest.Eventually(t, "a measurement", func() bool {
			return strings.Contains(get(t, fmt.Sprintf("%s/dispatch?operator=sum&shape=len=%d,from=0", base, 100+i)), `"source":"measured"`)
		})
		p.end(syscall.SIGTERM)
	}
}

func TestServeTakesAToken(t *testing.T) {
	dir := t.TempDir()
	file := filepath.Join(dir, "token")
	if err := os.WriteFile(file, []byte("sesame\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, args := range [][]string{{"--token", "sesame"}, {"--token-file", file}, nil} {
		if args == nil {
			t.Setenv(tokenVariable, "sesame")
		}
		p := startServe(t, filepath.Join(dir, "convtune.db"), args...)
		_, without := p.get(p.url)
		_, with := p.get(strings.Replace(p.url, "//", "//:sesame@", 1))
		p.end(syscall.SIGTERM)
		if without != http.StatusUnauthorized || with != http.StatusOK || strings.Contains(p.curl+p.stderr.String(), "sesame") {
			t.Errorf("%v: status %d without the token and %d with it, after %s", args, without, with, p.curl)
		}
	}
}

func TestServeWarnsOfAnOpenAddress(t *testing.T) {
	for _, tt := range []struct {
		ip          net.IP
		token, want bool
	}{{net.IPv4zero, false, true}, {net.IPv4zero, true, false}, {net.IPv6loopback, false, false}} {
		var stdout, stderr strings.Builder
		a := &app{db: filepath.Join(t.TempDir(), "none.db"), stdout: &stdout, stderr: &stderr}
		if err := a.announce(&net.TCPAddr{IP: tt.ip, Port: 8080}, tt.token); err != nil {
			t.Fatal(err)
		}
		if strings.Contains(stderr.String(), "without a token") != tt.want || strings.Contains(stdout.String(), "0.0.0.0") {
			t.Errorf("%+v: printed %s%s", tt, &stderr, &stdout)
		}
	}
}

func TestServeRefusesMistakes(t *testing.T) {
	db := filepath.Join(t.TempDir(), "none.db")
	for _, tt := range []struct {
		args []string
		code int
		want string
	}{
		{[]string{"--listen", "8080"}, exitUsage, "HOST:PORT"},
		{[]string{"--token", ""}, exitUsage, "not empty"},
		{[]string{"--token-file", os.DevNull}, exitUsage, "not empty"},
		{[]string{"--token-file", db}, exitFailure, "--token-file"},
		{[]string{"--profile", "there"}, exitFailure, "no such profile"},
		{[]string{"--threads", "2"}, exitUsage, "--refine"},
		{[]string{"--refine", "--refine-budget", "0s"}, exitUsage, "positive"},
		{[]string{"--refine", "--backends", "cudnn"}, exitUsage, "cudnn"},
	} {
		r := runCLI(t, "", append([]string{"serve", "--db", db, "--listen", "127.0.0.1:0"}, tt.args...)...)
		if r.code != tt.code || !strings.Contains(r.stderr, tt.want) {
			t.Errorf("%v: exit %d, %q; want %d, %q", tt.args, r.code, r.stderr, tt.code, tt.want)
		}
	}
}

func TestServeSuggestsAQueryOfTheStoresOperator(t *testing.T) {
	importOdd(t, 20)
	p := startServe(t, "convtune.db")
	if d, status := p.get(p.url); status != http.StatusOK || d.Profile != "odd" {
		t.Errorf("%s gives %d, %+v", p.curl, status, d)
	}
}
