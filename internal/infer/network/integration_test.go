//go:build integration

package network

import (
	"cmp"
	"context"
	byteorder "encoding/binary"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"math"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/convtune/convtune/internal/cpu/vector"
	"github.com/convtune/convtune/internal/decide/resolve"
	"github.com/convtune/convtune/internal/testutil"
)

var networks = flag.String("networks", "", "those of zoo.py to check, in place of its own list")

type testCase struct {
	Name, Path      string
	Operators       []string
	Tolerance       float64 // of the largest element, or a number of steps for integers
	Inputs, Outputs []Tensor
	mayDiffer       float64 // the share of an output's elements
}

// UnmarshalJSON reads what cases.py writes.
func (t *Tensor) UnmarshalJSON(text []byte) error {
	var raw struct {
		Shape                       []int
		Float32, Int64, Bool, Uint8 []byte
	}
	err := json.Unmarshal(text, &raw)
	*t = Tensor{raw.Shape, make([]float32, len(raw.Float32)/4), make([]int64, len(raw.Int64)/8), make([]bool, len(raw.Bool)), raw.Uint8}
	testutil.Must(byteorder.Decode(raw.Float32, byteorder.LittleEndian, t.Float32))
	testutil.Must(byteorder.Decode(raw.Int64, byteorder.LittleEndian, t.Int64))
	testutil.Must(byteorder.Decode(raw.Bool, byteorder.LittleEndian, t.Bool))
	return err
}

func runPython(t *testing.T, args ...string) []byte {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), cmp.Or(os.Getenv("CONVTUNE_PYTHON"), "python3"), args...)
	var log strings.Builder
	cmd.Env = append(os.Environ(), "OMP_NUM_THREADS=1") // several run at once, and idle threads spin
	cmd.Stderr = &log
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("python: %v\n%s", err, log.String())
	}
	return out
}

func python(t *testing.T, args ...string) (cases []testCase) {
	t.Helper()
	for line := range strings.Lines(string(runPython(t, args...))) {
		cases = append(cases, testCase{})
		if err := json.Unmarshal([]byte(line), &cases[len(cases)-1]); err != nil {
			t.Fatal(err)
		}
	}
	return cases
}

// run compares each element with the one wanted, given the largest of its output.
func (c testCase) run(threads int, tolerance func(want, largest float64) float64) error {
	n, err := Load(c.Path, resolve.ConvOptions{Threads: threads})
	if err != nil {
		return err
	}
	outputs := make([]Tensor, len(c.Outputs))
	for range 2 { // the second finds its plans made, and its arena dirty
		if err := n.Run(context.Background(), outputs, c.Inputs, nil); err != nil {
			return err
		}
		for i, want := range c.Outputs {
			if err := c.compare(outputs[i], want, tolerance); err != nil {
				return fmt.Errorf("output %d %w", i, err)
			}
		}
	}
	return nil
}

func (c testCase) compare(got, want Tensor, tolerance func(want, largest float64) float64) error {
	layout := func(t Tensor) string {
		return fmt.Sprint(t.Shape, len(t.Float32), len(t.Int64), len(t.Bool), len(t.Uint8))
	}
	if layout(got) != layout(want) {
		return fmt.Errorf("has the shape and the lengths %s, want %s", layout(got), layout(want))
	} else if c.mayDiffer == 0 && c.Tolerance < 1 && !slices.Equal(got.Int64, want.Int64) {
		return fmt.Errorf("is %.200s, want %.200s", fmt.Sprint(got.Int64), fmt.Sprint(want.Int64))
	}
	largest, spare := 0.0, int(c.mayDiffer*float64(vector.Size(want.Shape)))
	for _, x := range want.Float32 {
		if x-x == 0 {
			largest = max(largest, math.Abs(float64(x)))
		}
	}
	for i := range vector.Size(want.Shape) {
		x, y, allowed := got.Element(i), want.Element(i), math.Floor(c.Tolerance)
		if len(want.Float32) > 0 {
			allowed = max(tolerance(y, largest), c.Tolerance*largest)
		}
		if x != y && (!math.IsNaN(x) || !math.IsNaN(y)) && (math.IsInf(y, 0) || !(math.Abs(x-y) <= allowed)) {
			if spare--; spare < 0 {
				return fmt.Errorf("has %g at %d, want %g", x, i, y)
			}
		}
	}
	return nil
}

// Every case on supported operators and dtypes must pass, at the suite's own
// tolerance, unless testdata/skipped.txt says why not. What the suite leaves out must agree with ONNX Runtime.
func TestConformance(t *testing.T) {
	skips := map[string]int{}
	for line := range strings.Lines(string(testutil.Must(os.ReadFile("testdata/skipped.txt")))) {
		if fields := strings.Fields(line); len(fields) > 1 && fields[0] != "#" {
			skips[fields[0]] = 0
		}
	}
	untested, passed, skipped := maps.Clone(operators), 0, 0
	for _, c := range python(t, "testdata/cases.py", "conformance") {
		if slices.ContainsFunc(c.Operators, func(name string) bool { _, ok := operators[name]; return !ok }) {
			continue
		}
		err, listed := c.run(1, func(want, _ float64) float64 { return 1e-7 + 1e-3*math.Abs(want) }), false
		for pattern := range skips {
			if testutil.Must(path.Match(pattern, c.Name)) {
				skips[pattern], listed = skips[pattern]+1, true
			}
		}
		switch {
		case listed && err == nil:
			t.Errorf("%s passes, but is listed as skipped", c.Name)
		case listed:
			skipped++
		case err != nil:
			t.Errorf("%s: %v", c.Name, err)
		default:
			passed++
			maps.DeleteFunc(untested, func(name string, _ *operator) bool { return slices.Contains(c.Operators, name) })
		}
	}
	t.Logf("%d operators: %d cases pass, and %d are skipped", len(operators), passed, skipped)
	for pattern, count := range skips {
		if count == 0 {
			t.Errorf("%s skips no case", pattern)
		}
	}
	for _, c := range python(t, "testdata/cases.py", "operators", t.TempDir()) {
		if err := c.run(2, func(_, largest float64) float64 { return 1e-5 * largest }); err != nil {
			t.Errorf("%s: %v", c.Name, err)
		}
		maps.DeleteFunc(untested, func(name string, _ *operator) bool { return slices.Contains(c.Operators, name) })
	}
	// Package onnx tests these.
	maps.DeleteFunc(untested, func(name string, _ *operator) bool { return strings.HasPrefix(name, "Random") || name == "Bernoulli" })
	if len(untested) > 0 {
		t.Errorf("no case passes for %v", slices.Sorted(maps.Keys(untested)))
	}
}

func agreeWithONNXRuntime(t *testing.T, folder string) {
	files := testutil.Must(filepath.Glob(filepath.Join(folder, "*.onnx")))
	if len(files) == 0 {
		t.Fatal("no models in", folder)
	}
	for i, c := range python(t, append([]string{"testdata/cases.py", "onnxruntime"}, files...)...) {
		if err := c.run(1+i%2, func(_, largest float64) float64 { return 1e-3 * largest }); err != nil {
			t.Errorf("%s: %v", c.Name, err)
		}
	}
}

func TestExportedNetworks(t *testing.T) {
	for name, args := range map[string]string{
		"old exporter": *networks,
		"new exporter": "--dynamo " + *networks,
		"open batch":   "--open " + cmp.Or(*networks, "shufflenet_v2_x1_0 yolo vocoder"),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			folder := t.TempDir()
			python(t, append([]string{"../../../benchmarks/pytorch/zoo.py", folder}, strings.Fields(args)...)...)
			agreeWithONNXRuntime(t, folder)
		})
	}
}

func TestTrainedNetworks(t *testing.T) {
	agreeWithONNXRuntime(t, filepath.Join(testutil.DataDir(t), "trained"))
}

func TestPublicNetworks(t *testing.T) {
	for i, c := range python(t, "testdata/cases.py", "listed", filepath.Join(testutil.DataDir(t), "public", "models.tsv")) {
		if slices.Contains(c.Operators, "TopK") { // nearly equal scores change places
			c.mayDiffer = 0.05
		}
		if err := c.run(1+i%2, func(_, largest float64) float64 { return 1e-3*largest + 1e-6 }); err != nil {
			t.Errorf("%s: %v", c.Name, err)
		}
	}
}
