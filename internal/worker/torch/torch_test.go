package torch

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// Python would not find them, or would find another version in the package.
func TestBundlesImportNoneOfOurModules(t *testing.T) {
	for _, code := range []string{WorkerCommand("")[2], OperatorCommand("")[2], command("", "lister")[2], Export("")} {
		if line := regexp.MustCompile(`(?m)^\s*(from|import) ([._]|convtune).*`).FindString(code); line != "" {
			t.Errorf("a bundle has %q", line)
		}
	}
}

func TestWorkerFitsOnAWindowsCommandLine(t *testing.T) {
	const limit = 32767
	for _, command := range [][]string{WorkerCommand("python"), OperatorCommand("python")} {
		line := strings.Join(command, " ")
		if quoted := len(line) + strings.Count(line, `"`); quoted > limit {
			t.Errorf("the command has %d characters, but Windows allows %d", quoted, limit)
		}
	}
}

func TestChoiceOfPython(t *testing.T) {
	t.Setenv("CONVTUNE_PYTHON", "from-environment")
	for given, want := range map[string]string{"": "from-environment", "from-flag": "from-flag"} {
		if got := WorkerCommand(given)[0]; got != want {
			t.Errorf("WorkerCommand(%q) runs %q, want %q", given, got, want)
		}
	}
}

func TestLayersSaysWhatIsMissing(t *testing.T) {
	image, python := []Input{{Dims: []int{1, 3, 8, 8}}}, filepath.Join(t.TempDir(), "python")
	for _, tt := range []struct {
		spec   string
		inputs []Input
		want   string
	}{
		{"resnet50", image, "torch:MODULE:FUNCTION"},
		{"models:resnet50", nil, "--input"},
		{"models:resnet50", image, "install Python and PyTorch"},
	} {
		if _, err := List(t.Context(), python, tt.spec, tt.inputs); err == nil || !strings.Contains(err.Error(), tt.want) {
			t.Errorf("List(%q, %v) = %v, want an error about %q", tt.spec, tt.inputs, err, tt.want)
		}
	}
}
