//go:build integration

package main

import (
	"encoding/json"
	"errors"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/convtune/convtune/internal/decide/resolve"
	"github.com/convtune/convtune/internal/testutil"
	"github.com/convtune/convtune/internal/testutil/servertest"
)

// TestExamplesInAnotherModule proves that the public packages are enough, since
// another module cannot import the internal ones.
func TestExamplesInAnotherModule(t *testing.T) {
	root, module := testutil.Must(filepath.Abs("../..")), t.TempDir()
	write := func(name, text string) {
		path := filepath.Join(module, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o777), os.WriteFile(path, []byte(text), 0o666)); err != nil {
			t.Fatal(err)
		}
	}
	command := func(args ...string) *exec.Cmd {
		cmd := exec.CommandContext(t.Context(), args[0], args[1:]...)
		cmd.Dir, cmd.Env = module, append(os.Environ(), "GOWORK="+filepath.Join(module, "go.work"), "GOFLAGS="+os.Getenv("GOFLAGS")+" -mod=readonly")
		return cmd
	}
	run := func(args ...string) (stdout, stderr string) {
		var out, log strings.Builder
		cmd := command(args...)
		cmd.Stdout, cmd.Stderr = &out, &log
		if err := cmd.Run(); err != nil {
			t.Fatalf("%v: %v\n%s", args, err, &log)
		}
		return out.String(), log.String()
	}
	for _, name := range []string{"tune/main.go", "tune/kernels.go", "serve/main.go"} {
		write(name, string(testutil.Must(os.ReadFile(filepath.Join("..", name)))))
	}
	write("go.mod", "module example.com/runtime\n\ngo 1.26.0\n")
	run("go", "work", "init", ".", root)
	run("go", "build", "-o", "bin/", "./tune", "./serve")

	code, warnings := run(filepath.Join(module, "bin", "tune"), "-samples", "40")
	if strings.Contains(warnings, "failed") || !strings.Contains(code, "func Select(") {
		t.Fatalf("the example warned of %q and printed:\n%s", warnings, code)
	}
	write("dispatch/dispatch.go", code)
	run("go", "vet", "./dispatch")

	free := testutil.Must(net.Listen("tcp", "127.0.0.1:0"))
	address := free.Addr().String()
	server := command(filepath.Join(module, "bin", "serve"), "-db", "kernels.db", "-listen", address)
	if err := errors.Join(free.Close(), server.Start()); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = server.Wait() }) // the test's context has killed it by then
	var d resolve.Decision
	servertest.Eventually(t, "an answer", func() bool {
		reply, err := http.Get("http://" + address + "/convtune/dispatch?shape=" + servertest.Unseen)
		if err != nil {
			return false
		}
		defer reply.Body.Close()
		return json.NewDecoder(reply.Body).Decode(&d) == nil
	})
	if d.Source != resolve.Predicted || d.Backend != "direct" && d.Backend != "im2col" {
		t.Errorf("the server answered %+v, want one of the example's kernels from its model", d)
	}
}
