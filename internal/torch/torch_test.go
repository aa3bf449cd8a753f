package torch

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/convtune/convtune/internal/testutil"
)

// An unguarded import would find nothing in a bundle, or a user's file of that name.
func TestFilesImportEachOtherOnlyOutsideABundle(t *testing.T) {
	paths := testutil.Must(filepath.Glob("python/*.py*"))
	if len(paths) == 0 {
		t.Fatal("there are no Python files")
	}
	for _, path := range paths {
		name, _, _ := strings.Cut(filepath.Base(path), ".")
		unguarded := regexp.MustCompile(`(?m)^(from|import) ` + name + `\b`)
		for _, other := range testutil.Must(filepath.Glob("python/*.py")) {
			if unguarded.Match(testutil.Must(os.ReadFile(other))) {
				t.Errorf("%s imports %s unconditionally", other, name)
			}
		}
	}
}

func TestWorkerFitsOnAWindowsCommandLine(t *testing.T) {
	const limit = 32767
	line := strings.Join(WorkerCommand("python"), " ")
	if quoted := len(line) + strings.Count(line, `"`); quoted > limit {
		t.Errorf("the command has %d characters, but Windows allows %d", quoted, limit)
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
		if _, _, err := Layers(t.Context(), python, tt.spec, tt.inputs); err == nil || !strings.Contains(err.Error(), tt.want) {
			t.Errorf("Layers(%q, %v) = %v, want an error about %q", tt.spec, tt.inputs, err, tt.want)
		}
	}
}
