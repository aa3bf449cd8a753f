//go:build integration

package torch_test

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/fuzzer"
	"github.com/convtune/convtune/internal/decide/workload"
	"github.com/convtune/convtune/internal/testutil"
	"github.com/convtune/convtune/internal/tune/measure"
	"github.com/convtune/convtune/internal/worker/torch"
	"github.com/convtune/convtune/profile"
)

var image = []torch.Input{{Dims: []int{1, 3, 224, 224}}}

// The tuner checks each backend's values against its float64 reference.
func TestWorkerIsRightInBothLayouts(t *testing.T) {
	shapes := testutil.Must(fuzzer.Shapes(1, 150, testutil.Must(fuzzer.ParseBounds("macs=..3e6"))))
	for _, text := range []string{"c=4,h=9,w=9,m=4,k=3,p=2,pb=0,pr=-1", "c=4,h=9,w=9,m=4,k=3,p=1,pb=4", "c=8,h=1,w=1,m=8,k=1"} {
		shapes = append(shapes, testutil.Must(conv.Parse(text)))
	}
	for _, layout := range []conv.Layout{conv.NCHW, conv.NHWC} {
		pool := testutil.Must(measure.Open(t.Context(), measure.Plan{
			Backends: []string{"torch"}, Torch: torch.WorkerCommand(""),
			Settings: profile.Settings{Threads: 1, Layout: layout, DType: profile.Float32},
		}))
		timed, defaults := map[string]int{}, map[string]int{}
		for _, s := range shapes {
			sample := testutil.Must(pool.Measure(t.Context(), s, measure.Effort{}))
			defaults[sample.Default]++
			for _, m := range sample.Measurements {
				if m.Status == profile.OK || m.Status == profile.LowerBound {
					timed[m.Backend]++
				} else if m.Status != profile.Unsupported || !s.Transposed {
					t.Errorf("%s in %s on %s: %s: %s", m.Backend, layout, s, m.Status, m.Note)
				}
			}
		}
		pool.Close()
		if got := slices.Sorted(maps.Keys(timed)); !slices.Equal(got, torch.Backends) {
			t.Errorf("%s: timed %v, want %v", layout, got, torch.Backends)
		}
		if defaults["torch.mkldnn"] == 0 || defaults["torch.native"] == 0 || defaults[""] > 0 {
			t.Errorf("%s: PyTorch's own choices are %v", layout, defaults)
		}
	}
}

// measureAll fails on any result but a time or a refusal, and counts the times and PyTorch's own choices.
func measureAll(t *testing.T, c measure.Plan, shapes int) (timed, defaults map[string]int) {
	t.Helper()
	c.Backends, c.Warn = []string{"torch"}, func(text string) { t.Log(text) }
	pool := testutil.Must(measure.Open(t.Context(), c))
	defer pool.Close()
	timed, defaults = map[string]int{}, map[string]int{}
	all := testutil.Must(fuzzer.Shapes(2, shapes, testutil.Must(fuzzer.ParseBounds("macs=..1e6"))))
	for _, text := range []string{
		"c=4,h=9,w=9,m=4,k=3,p=2,pb=0,pr=-1", "c=8,h=5,w=4,m=12,k=3,s=2,p=1,oph=1,g=2,transposed=1", "c=8,h=1,w=1,m=8,k=1",
		"c=32,h=64,w=64,m=32,k=31,p=15,g=32", // whose input's gradient is rounded after each of 961 taps
	} {
		all = append(all, testutil.Must(conv.Parse(text)))
	}
	for _, s := range all {
		sample := testutil.Must(pool.Measure(t.Context(), s, measure.Effort{MinRuns: 1}))
		defaults[sample.Default]++
		for _, m := range sample.Measurements {
			if m.TimeUS > 0 {
				timed[m.Backend]++
			} else if m.Status != profile.Unsupported {
				t.Errorf("%s on %s with %+v: %s: %s", m.Backend, s, c.Settings, m.Status, m.Note)
			}
		}
	}
	return timed, defaults
}

func TestWorkerIsRightInEveryPassAndDType(t *testing.T) {
	for i, pass := range []string{workload.Forward, workload.BackwardData, workload.BackwardWeights} {
		for j, dtype := range []string{profile.Float32, workload.BFloat16, workload.Float16} {
			w := workload.Workload{Pass: pass, DType: dtype}
			if w.IsDefault() {
				continue
			}
			timed, defaults := measureAll(t, measure.Plan{Torch: torch.WorkerCommand(""), Settings: w.In(profile.Settings{Layout: conv.Layout((i + j) % 2)})}, 60)
			if timed["torch.native"] < 55 || dtype == profile.Float32 && (timed["torch.mkldnn"] < 55 || len(defaults) != 2 || defaults[""] > 0) {
				t.Errorf("%s: timed %v, and PyTorch's own choices are %v", w.Describe(), timed, defaults)
			}
		}
	}
}

// The stand-in runs all of the GPU's code on the CPU, and fails on a wrong switch or thread.
func TestTheCUDABackendsOnAStandIn(t *testing.T) {
	command := torch.WorkerCommand("")
	command[2] = string(testutil.Must(os.ReadFile("testdata/fake_cuda.py"))) + command[2]
	for i, pass := range []string{workload.Forward, workload.BackwardData, workload.BackwardWeights} {
		dtype, library := []string{workload.TF32, profile.Float32, profile.Float32}[i], []string{"Cudnn", "Miopen", "Cudnn"}[i]
		t.Setenv("STAND_IN_DTYPE", dtype)
		t.Setenv("STAND_IN_LIBRARY", library)
		settings := profile.Settings{Pass: pass, DType: dtype, Device: "cuda", Layout: conv.Layout(i % 2)}
		timed, defaults := measureAll(t, measure.Plan{Torch: command, Settings: settings, Device: "cuda:1"}, 15)
		if len(timed) != 5 || defaults["torch."+strings.ToLower(library)+"_"+settings.Layout.String()] == 0 || defaults[""] > 0 {
			t.Errorf("%s: timed %v, and PyTorch's own choices are %v", pass, timed, defaults)
		}
	}
	c := measure.Plan{Backends: []string{"torch"}, Torch: command, Settings: profile.Settings{Device: "cuda"}}
	pool := testutil.Must(measure.Open(t.Context(), c))
	sample := testutil.Must(pool.Measure(t.Context(), testutil.Must(conv.Parse("c=8,h=9,w=9,m=8,k=3,d=2,transposed=1,oph=1,opw=1")), measure.Effort{}))
	pool.Close()
	for _, m := range sample.Measurements {
		if (m.Status == profile.OK) != (m.Backend == "torch.native") || m.Status != profile.OK && m.Status != profile.Unsupported {
			t.Errorf("%s is %s on a layer that the rule keeps from cuDNN: %s", m.Backend, m.Status, m.Note)
		}
	}
	c.Device = "cuda:2"
	if _, err := measure.Open(t.Context(), c); err == nil || !strings.Contains(err.Error(), "finds 2 CUDA device(s)") {
		t.Errorf("a device that is not there gives %v", err)
	}
}

func TestPythonWithoutPyTorch(t *testing.T) {
	dir := t.TempDir()
	testutil.Must(exec.Command(torch.WorkerCommand("")[0], "-m", "venv", "--without-pip", dir).Output())
	python := filepath.Join(dir, "bin", "python")
	_, listing := torch.List(t.Context(), python, "torchvision.models:resnet50", image)
	_, tuning := measure.Open(t.Context(), measure.Plan{
		Backends: []string{"torch"}, Torch: torch.WorkerCommand(python), Settings: profile.Settings{Threads: 1},
	})
	for _, err := range []error{listing, tuning} {
		if err == nil || !strings.Contains(err.Error(), "pip install torch") || len(err.Error()) > 500 {
			t.Errorf("got %v, want a short error that says what to install", err)
		}
	}
}

func TestOperatorsAreRight(t *testing.T) {
	for _, tt := range []struct {
		settings       profile.Settings
		timed, chooses string
	}{
		{profile.Settings{Operator: "matmul"}, "[torch.mkldnn torch.mm torch.mv torch.packed]", "[torch.mm]"},
		{profile.Settings{Operator: "conv3d", Layout: conv.NHWC}, "[torch.mkldnn torch.native torch.packed]", "[torch.mkldnn torch.native]"},
	} {
		tt.settings.Threads = 1
		pool := testutil.Must(measure.Open(t.Context(), measure.Plan{Backends: []string{"torch"}, Torch: torch.OperatorCommand(""), Settings: tt.settings}))
		timed, defaults := map[string]bool{}, map[string]bool{}
		for _, job := range testutil.Must(measure.ShapeDistribution{Operator: pool.Operator(), Bounds: "work=..3e6"}.SampleSet(50, nil)) {
			sample := testutil.Must(pool.Measure(t.Context(), job.Shape, measure.Effort{MinRuns: 1}))
			defaults[sample.Default] = true
			for _, m := range sample.Measurements {
				if timed[m.Backend] = true; m.Status != profile.OK && m.Status != profile.LowerBound || m.Error > 1e-4 {
					t.Errorf("%v: %+v", job.Shape, m)
				}
			}
		}
		pool.Close()
		if got, chosen := fmt.Sprint(slices.Sorted(maps.Keys(timed))), fmt.Sprint(slices.Sorted(maps.Keys(defaults))); got != tt.timed || chosen != tt.chooses {
			t.Errorf("%s: timed %s, and PyTorch chooses %s", tt.settings.Operator, got, chosen)
		}
	}
}

func TestAWrongProductIsCaught(t *testing.T) {
	command := torch.OperatorCommand("")
	command[2] = "import torch\ntorch.mm = lambda a, b: a[:, 1:] @ b[1:]\n" + command[2]
	pool := testutil.Must(measure.Open(t.Context(), measure.Plan{Backends: []string{"torch.mm"}, Torch: command, Settings: profile.Settings{Operator: "matmul", Threads: 1}}))
	defer pool.Close()
	sample := testutil.Must(pool.Measure(t.Context(), testutil.Must(profile.ParseFields("M=9,N=9,K=500,transa=0,transb=1")), measure.Effort{}))
	if m, _ := sample.Of("torch.mm"); m.Status != profile.Wrong {
		t.Errorf("a product that lacks a term is %+v", m)
	}
}
