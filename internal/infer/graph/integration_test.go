//go:build integration

package graph

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func python(t *testing.T, args ...string) []byte {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), cmp.Or(os.Getenv("CONVTUNE_PYTHON"), "python3"), args...)
	var log strings.Builder
	cmd.Stderr = &log
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("python: %v\n%s", err, log.String())
	}
	return out
}

func mustRead(t *testing.T, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func mustDecode(t *testing.T, path string) *Model {
	t.Helper()
	m, err := decode(mustRead(t, path))
	if err != nil {
		t.Fatal(err)
	}
	return m
}

// Exports must agree with PyTorch's own run, and the onnx package's light models
// with its shape inference.
func TestNetworks(t *testing.T) {
	var cases []struct {
		Path   string
		Inputs map[string][]int
		Layers [][5]int // n, c, m, output height, output width
	}
	if err := json.Unmarshal(python(t, "testdata/networks.py", t.TempDir()), &cases); err != nil || len(cases) < 20 {
		t.Fatalf("%d cases: %v", len(cases), err)
	}
	for _, c := range cases {
		listing, err := mustDecode(t, c.Path).List(c.Inputs, 0)
		got, want := map[[5]int]int{}, map[[5]int]int{}
		for _, l := range listing.Layers {
			got[[5]int{l.Shape.N, l.Shape.C, l.Shape.M, l.Shape.OutH(), l.Shape.OutW()}] += l.Count
		}
		for _, sizes := range c.Layers {
			want[sizes]++
		}
		if err != nil || !maps.Equal(got, want) || len(listing.Warnings) > 0 {
			t.Errorf("%s: %v %v %q\ngot  %v\nwant %v", filepath.Base(c.Path), err, listing.Unresolved, listing.Warnings, got, want)
		}
	}
}

// ONNX's conformance cases run with their inputs as constants. A size or value
// may stay unknown, but must never be wrong.
func TestConformance(t *testing.T) {
	root := strings.TrimSpace(string(python(t, "-c", "import onnx; print(onnx.__path__[0])")))
	models, _ := filepath.Glob(filepath.Join(root, "backend/test/data/*/*/model.onnx"))
	known := 0
	for _, path := range models {
		m, name := mustDecode(t, path), filepath.Base(filepath.Dir(path))
		if strings.Contains(name, "sequence") || strings.Contains(name, "opt") { // their files are not tensors
			continue
		}
		load := func(side string, i int) *Tensor {
			source := bytes.NewReader(mustRead(t, filepath.Join(filepath.Dir(path), "test_data_set_0", fmt.Sprintf("%s_%d.pb", side, i))))
			_, value := (&decoder{in: bufio.NewReader(source), source: source, maxNumbers: MaxValues}).tensor(wholeStream)
			return value
		}
		e, top := newEvaluator(m)
		for i, in := range m.Graph.Inputs {
			top.values[in.Name] = load("input", i)
		}
		e.overridden = true // stated shapes would give the answer away
		for i, got := range e.run(m.Graph, top) {
			if got.err != nil || got.isSequence {
				t.Logf("%s: %v", name, got.err)
				continue
			}
			known++
			want := load("output", i)
			if !slices.Equal(got.Dims, want.Dims) || got.Known() && want.Known() && !slices.EqualFunc(got.Values, want.Values, near) {
				t.Errorf("%s: got %v %.4g, want %v %.4g", name, got.Dims, got.Values, want.Dims, want.Values)
			}
		}
	}
	if t.Logf("%d outputs inferred in %d cases", known, len(models)); known < 1500 {
		t.Error("too few")
	}
}

func near(a, b float64) bool { return a == b || math.Abs(a-b) <= 2e-3*(1+math.Abs(b)) || math.IsNaN(a) }
