//go:build integration

package network

import (
	"cmp"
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

	"github.com/convtune/convtune/internal/decide/resolve"
	"github.com/convtune/convtune/internal/infer/graph"
	"github.com/convtune/convtune/internal/testutil"
)

var networks = flag.String("networks", "", "those of zoo.py to check, in place of its own list")

type testCase struct {
	Name, Path      string
	Operators       []string
	Inputs, Outputs []struct {
		Shape    []int
		Elements []byte
	}
}

func float64s(raw []byte) []float64 {
	values := make([]float64, len(raw)/8)
	testutil.Must(byteorder.Decode(raw, byteorder.LittleEndian, values))
	return values
}

func python(t *testing.T, args ...string) (cases []testCase) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), cmp.Or(os.Getenv("CONVTUNE_PYTHON"), "python3"), args...)
	var log strings.Builder
	cmd.Env = append(os.Environ(), "OMP_NUM_THREADS=1") // several run at once, and idle threads spin
	cmd.Stderr = &log
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("python: %v\n%s", err, log.String())
	}
	for line := range strings.Lines(string(out)) {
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
	inputs, outputs := make([]Tensor, len(c.Inputs)), make([]Tensor, len(c.Outputs))
	for i, in := range c.Inputs {
		t := &inputs[i]
		t.Shape = in.Shape
		for _, x := range float64s(in.Elements) {
			switch n.Inputs[i].DType {
			case graph.Float32:
				t.Float32 = append(t.Float32, float32(x))
			case graph.Bool:
				t.Bool = append(t.Bool, x != 0)
			default:
				t.Int64 = append(t.Int64, int64(x))
			}
		}
	}
	plan, err := n.Plan(inputs)
	if err != nil {
		return err
	}
	if err := plan.Run(outputs, inputs, nil); err != nil {
		return err
	}
	for i, out := range c.Outputs {
		wanted, largest := float64s(out.Elements), 0.0
		if _, length := outputs[i].field(n.Outputs[i].DType); !slices.Equal(outputs[i].Shape, out.Shape) || length != len(wanted) {
			return fmt.Errorf("output %d has the shape %v and %d elements, want %v", i, outputs[i].Shape, length, out.Shape)
		}
		for _, want := range wanted {
			largest = max(largest, math.Abs(want))
		}
		for j, want := range wanted {
			got := outputs[i].Element(j)
			if got != want && (!math.IsNaN(got) || !math.IsNaN(want)) && !(math.Abs(got-want)/tolerance(want, largest) <= 1) {
				return fmt.Errorf("output %d has %g at %d, want %g", i, got, j, want)
			}
		}
	}
	return nil
}

// Every case on supported operators and dtypes must pass, at the suite's own
// tolerance, unless testdata/skipped.txt says why not.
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
			maps.DeleteFunc(untested, func(name string, _ operator) bool { return slices.Contains(c.Operators, name) })
		}
	}
	t.Logf("%d operators: %d cases pass, and %d are skipped", len(operators), passed, skipped)
	for pattern, count := range skips {
		if count == 0 {
			t.Errorf("%s skips no case", pattern)
		}
	}
	// No case of these is within the limits. Package onnx tests them.
	if got := slices.Sorted(maps.Keys(untested)); !slices.Equal(got, strings.Fields(`ConcatFromSequence Loop NonZero
		SequenceAt SequenceConstruct SequenceEmpty SequenceInsert SplitToSequence`)) {
		t.Errorf("no case passes for %v", got)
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
