//go:build integration

package python_test

import (
	"cmp"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/convtune/convtune/internal/testutil"
	"github.com/convtune/convtune/internal/testutil/servertest"
	"github.com/convtune/convtune/internal/worker/torch"
)

// TestWheel installs the wheel outside the checkout, and runs the Python tests there with no Go to be found.
func TestWheel(t *testing.T) {
	folder := t.TempDir()
	python := filepath.Join(folder, "bin", "python")
	run := func(dir, path string, args ...string) string {
		t.Helper()
		cmd := exec.CommandContext(t.Context(), args[0], args[1:]...)
		cmd.Dir, cmd.Env = dir, append(os.Environ(), "PATH="+path, "PYTHONPATH=")
		out, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%v: %v\n%s", args, err, out)
		}
		return string(out)
	}
	run("..", os.Getenv("PATH"), "make", "wheel")
	wheel := testutil.Must(filepath.Abs(testutil.Must(filepath.Glob("../dist/convtune-*.whl"))[0]))
	run(folder, os.Getenv("PATH"), cmp.Or(os.Getenv("CONVTUNE_PYTHON"), "python3"), "-m", "venv", "--system-site-packages", "--without-pip", folder)
	run(folder, "", python, "-m", "pip", "install", "--no-index", wheel)
	withoutGo := exec.CommandContext(t.Context(), python, "setup.py", "build_py")
	withoutGo.Dir, withoutGo.Env = "..", append(os.Environ(), "PATH=")
	if out, err := withoutGo.CombinedOutput(); err == nil || !strings.Contains(string(out), "needs Go") {
		t.Errorf("a build without Go gave %v:\n%s", err, out)
	}
	if out := run(folder, "", filepath.Join(folder, "bin", "convtune"), "--version"); !strings.Contains(out, "convtune version") {
		t.Errorf("the command printed %q", out)
	}
	write := func(name string, data []byte) {
		if err := os.WriteFile(filepath.Join(folder, name), data, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for _, backend := range append(torch.Backends, "native") {
		write(backend+".json", testutil.Must(json.Marshal(servertest.Model(t, "theirs", backend, "blocked"))))
	}
	for _, pickle := range testutil.Must(filepath.Glob("../internal/testutil/compat/testdata/*/modules.pt")) {
		write("release-"+filepath.Base(filepath.Dir(pickle))+".pt", testutil.Must(os.ReadFile(pickle)))
	}
	for _, name := range testutil.Must(filepath.Glob("test_*.py")) {
		write(name, testutil.Must(os.ReadFile(name)))
		t.Log(run(folder, "", python, name))
	}
}
