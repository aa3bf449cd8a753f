//go:build integration

package cli

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/convtune/convtune/internal/testutil"
)

// A workspace takes the place of go mod tidy, which would fetch the published module.
func TestTheSortingWalkthrough(t *testing.T) {
	root := testutil.Must(filepath.Abs("../.."))
	page := string(testutil.Must(os.ReadFile(filepath.Join(root, "docs/walkthroughs/sort.md"))))
	parts := regexp.MustCompile("(?s)```go\n(.*?)```.*?```sh\n(.*?)```.*?`(Select.*?)`").FindStringSubmatch(strings.ReplaceAll(page, "\r\n", "\n"))
	t.Chdir(t.TempDir())
	writeText(t, "main.go", strings.Replace(parts[1], "new(500)", "new(100)", 1))
	for _, line := range regexp.MustCompile("\n| && ").Split(strings.TrimSpace(parts[2]), -1) {
		switch words := strings.Fields(line); {
		case words[0] == "convtune":
			mustRun(t, words[1:]...)
		case line == "go mod tidy":
			inWorkspace(t, "go", "work", "init", ".", root)
		default:
			inWorkspace(t, words...)
		}
	}
	if p := soleProfile(t, "convtune.db"); len(p.Samples()) != 100 || p.Samples()[0].Measurements[0].Status.Failed() {
		t.Errorf("the profile has %d shapes, such as %+v", len(p.Samples()), p.Samples()[0])
	}
	writeText(t, "use.go", "package main\n\nfunc main() { print("+parts[3]+") }\n")
	if got := inWorkspace(t, "go", "run", "use.go", "select.go"); got != "quick" && got != "stable" {
		t.Errorf("%s is %q", parts[3], got)
	}
}

func inWorkspace(t *testing.T, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), args[0], args[1:]...)
	cmd.Env = append(os.Environ(), "GOFLAGS="+os.Getenv("GOFLAGS")+" -mod=readonly")
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %v\n%s", args, err, out)
	}
	return string(out)
}
