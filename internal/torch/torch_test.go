package torch

import (
	"path/filepath"
	"strings"
	"testing"
)

func TestBundle(t *testing.T) {
	got := Bundle(
		"\"\"\"One.\n\nMore.\n\"\"\"\n\nimport sys\nfrom typing import Any\n\nA = 1\n",
		"import gc\nimport sys\nfrom shape import Shape\nfrom tree import select\nfrom typing import Any, Self\n\n\ndef f():\n    \"\"\"Stays.\"\"\"\n",
	)
	want := "import gc\nimport sys\nfrom typing import Any, Self\n\n\nA = 1\n\n\ndef f():\n    \"\"\"Stays.\"\"\"\n"
	if got != want {
		t.Errorf("Bundle = %q, want %q", got, want)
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
