//go:build integration && !windows

package onednn

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/ebitengine/purego"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/decide/workload"
	"github.com/convtune/convtune/internal/testutil"
	"github.com/convtune/convtune/internal/worker/protocol"
	"github.com/convtune/convtune/internal/worker/reference"
	"github.com/convtune/convtune/profile"
)

func random(rng *rand.Rand, n int) []float32 {
	values := make([]float32, n)
	for i := range values {
		values[i] = rng.Float32()*2 - 1
	}
	return values
}

func TestBothRoutesMatchTheReference(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for name, text := range map[string]string{
		"dense":               "c=32,h=9,w=11,m=48,k=3,p=1",
		"stem":                "n=2,c=3,h=23,w=23,m=16,k=7,s=2,p=3",
		"pointwise":           "c=17,h=5,w=5,m=19,k=1",
		"depthwise":           "c=24,h=9,w=9,m=24,k=5,p=2,g=24",
		"grouped and dilated": "c=12,h=13,w=10,m=18,k=3,dh=2,dw=3,p=2,g=3",
		"one-dimensional":     "c=8,h=1,w=50,m=8,kh=1,kw=5,sw=2",
		"asymmetric padding":  "c=8,h=8,w=8,m=8,k=3,s=2,pb=1,pr=1",
		"transposed":          "c=16,h=5,w=6,m=24,k=3,s=2,p=1,oph=1,opw=1,transposed=1",
		"transposed groups":   "n=2,c=8,h=5,w=4,m=12,kh=4,kw=2,s=2,g=2,dh=2,transposed=1",
		"transposed, longer":  "c=4,h=3,w=3,m=4,k=2,s=3,oph=2,transposed=1",
	} {
		s := testutil.Must(conv.Parse(text))
		src, weights, bias := random(rng, s.InputLen()), random(rng, s.WeightLen()), random(rng, s.M)
		layer := protocol.Layer{Shape: s, Input: src, Weights: weights, Bias: bias, Gradient: random(rng, s.OutputLen())}
		for _, layout := range []conv.Layout{conv.NCHW, conv.NHWC} {
			checkOtherWorkloads(t, layer, layout)
			if !s.Transposed { // oneDNN lacks some of those
				checkInt8(t, s, layout)
			}
			for r, threads := range map[route]int{preferredLayout: 1, callersLayout: 2} {
				t.Run(fmt.Sprint(name, " ", layout, " route ", r), func(t *testing.T) {
					pr := testutil.Must(newProblem(s, weights, bias, layout))
					check(t, testutil.Must(testutil.Must(Open(threads)).build(pr, r)), pr, src)
				})
			}
			check(t, testutil.Must(testutil.Must(Open(1)).Prepare(s, weights, nil, layout)), testutil.Must(newProblem(s, weights, nil, layout)), src)
		}
	}
}

func check(t *testing.T, plan *Plan, pr problem, src []float32) {
	t.Helper()
	at := func(v []float32) func(int) float32 { return func(i int) float32 { return v[i] } }
	want := reference.Problem{Shape: pr.Shape, Layout: pr.layout, Input: at(src), Weight: at(pr.Weights), Bias: at(pr.Bias)}
	dst := make([]float32, pr.Shape.OutputLen())
	if err := errors.Join(plan.Run(dst, src), plan.Close()); err != nil {
		t.Fatal(err)
	}
	for i, got := range dst {
		if !(math.Abs(float64(got)-want.At(i)) < 1e-4) {
			t.Fatalf("%v on %s: output %d is %g, want %g", pr.Shape, plan.implementation, i, got, want.At(i))
		}
	}
}

func checkInt8(t *testing.T, s conv.Shape, layout conv.Layout) {
	t.Helper()
	settings := profile.Settings{Threads: 1, Layout: layout, DType: workload.Int8}
	want, got := protocol.Reference(s, settings, 1), make([]float32, s.OutputLen())
	all := func(at func(int) float32, n int) (values []float32) {
		for i := range n {
			values = append(values, at(i))
		}
		return values
	}
	l := protocol.Layer{Shape: s, Input: all(want.Input, s.InputLen()), Weights: all(want.Weight, s.WeightLen()), Bias: all(want.Bias, s.M)}
	plan := testutil.Must(testutil.Must(Open(1)).build(problem{l, layout, workload.Of(settings)}, preferredLayout))
	if err := errors.Join(plan.Run(nil, nil), plan.Read(got), plan.Close()); err != nil {
		t.Fatal(err)
	}
	for i, sum := range got {
		if float64(sum) != want.At(i) {
			t.Fatalf("%v in %v, on %s: sum %d is %v, not %v", s, layout, plan.implementation, i, sum, want.At(i))
		}
	}
}

// checkOtherWorkloads checks every element, in each dtype that this processor has.
func checkOtherWorkloads(t *testing.T, l protocol.Layer, layout conv.Layout) {
	t.Helper()
	for _, dtype := range []string{profile.Float32, workload.BFloat16, workload.Float16} {
		for _, pass := range []string{workload.Forward, workload.BackwardData, workload.BackwardWeights} {
			w := workload.Workload{Pass: pass, DType: dtype}
			if _, err := Backends(w.In(profile.Settings{Threads: 1, Layout: layout})); w.IsDefault() || dtype != profile.Float32 && errors.Is(err, errors.ErrUnsupported) {
				continue
			}
			at := func(v []float32) func(int) float32 { return func(i int) float32 { return w.Round(v[i]) } }
			p := reference.Problem{Shape: l.Shape, Layout: layout, Input: at(l.Input), Weight: at(l.Weights), Bias: at(l.Bias), Gradient: at(l.Gradient)}
			want, size := p.Result(pass)
			for _, r := range []route{preferredLayout, callersLayout} {
				plan, err := testutil.Must(Open(1)).build(problem{l, layout, w}, r)
				if dtype != profile.Float32 && errors.Is(err, errors.ErrUnsupported) {
					continue
				}
				got := make([]float32, size)
				if err != nil || errors.Join(plan.Run(nil, nil), plan.Read(got), plan.Close()) != nil {
					t.Fatalf("%v, %s: the plan fails (%v)", l.Shape, w.Describe(), err)
				}
				worst, largest := 0.0, 0.0
				for i := range got {
					worst, largest = max(worst, math.Abs(float64(got[i])-want(i))), max(largest, math.Abs(want(i)))
				}
				if !(worst <= (1e-5+4*w.Roundoff())*largest) {
					t.Errorf("%v in %v, %s, on %s: an error of %g in %g", l.Shape, layout, w.Describe(), plan.implementation, worst, largest)
				}
			}
		}
	}
}

func TestMisuseIsAnError(t *testing.T) {
	lib, s := testutil.Must(Open(1)), testutil.Must(conv.Parse("c=2,h=2,w=2,m=2,k=1"))
	_, err := lib.Prepare(s, make([]float32, 3), nil, conv.NCHW)
	wantError(t, err, "4 weights")

	plan := testutil.Must(lib.Prepare(s, make([]float32, 4), nil, conv.NCHW))
	wantError(t, plan.Run(make([]float32, 7), make([]float32, 8)), "8 outputs")
	if err := errors.Join(plan.Close(), plan.Close()); err != nil {
		t.Fatal(err)
	}
	wantError(t, plan.Run(make([]float32, 8), make([]float32, 8)), "closed")
}

func TestWorkerRefusesWhatOneDNNCannotDo(t *testing.T) {
	s := testutil.Must(conv.Parse("c=2,h=9,w=9,m=2,k=1,pb=-4"))
	_, err := testutil.Must(Backends(profile.Settings{Threads: 1}))[0].Prepare(protocol.Layer{Shape: s, Weights: make([]float32, 4), Bias: make([]float32, 2)})
	if !errors.Is(err, errors.ErrUnsupported) {
		t.Errorf("the error is %v, want unsupported", err)
	}
}

func TestThreadCountReachesOpenMP(t *testing.T) {
	library, _, err := loadFirst(candidates())
	if err != nil {
		t.Fatal(err)
	}
	var maxThreads func() int32
	purego.RegisterLibFunc(&maxThreads, library, "omp_get_max_threads")
	for _, want := range []int{3, 1} {
		lib := testutil.Must(Open(want))
		lib.enter()
		got := int(maxThreads())
		lib.leave()
		if got != want {
			t.Errorf("OpenMP would use %d threads, want %d", got, want)
		}
	}
}

func TestThreadsThatCannotBeSetAreRefused(t *testing.T) {
	const sequential, threadpool, sycl = 1, 8, 512
	t.Setenv("OMP_NUM_THREADS", "1")
	for _, cpuRuntime := range []uint32{sequential, threadpool, sycl, runtimeOpenMP, runtimeTBB} {
		l := Library{threads: runtime.NumCPU() + 1}
		l.version = func() *versionInfo { return &versionInfo{cpuRuntime: cpuRuntime} }
		if l.setsThreads() {
			t.Errorf("runtime %d claims to use %d threads", cpuRuntime, l.threads)
		}
	}
}

// oneDNN reads the limit once, so the test runs again in a new process.
func TestVersionShowsTheInstructionSetLimit(t *testing.T) {
	if runtime.GOARCH != "amd64" {
		t.Skip("the limit names x86 instruction sets")
	}
	if os.Getenv("ONEDNN_MAX_CPU_ISA") == "SSE41" {
		if v := testutil.Must(Open(1)).Version(); !strings.HasPrefix(v, "3.") || !strings.HasSuffix(v, "+sse41") {
			t.Errorf("the version is %q", v)
		}
		return
	}
	t.Setenv("ONEDNN_MAX_CPU_ISA", "SSE41")
	if out, err := exec.CommandContext(t.Context(), os.Args[0], "-test.run", t.Name()).CombinedOutput(); err != nil {
		t.Errorf("%v: %s", err, out)
	}
}

func TestOtherLibrariesAreNamedForWhatTheyAre(t *testing.T) {
	for source, want := range map[string]string{
		"int v[8] = {2, 6, 3}; int *dnnl_version(void) { return v; }": "oneDNN 2.6 is too old",
		"int unrelated;": "it is not oneDNN",
	} {
		path := filepath.Join(t.TempDir(), "library.so")
		cc := exec.CommandContext(t.Context(), "cc", "-shared", "-fPIC", "-o", path, "-x", "c", "-")
		cc.Stdin = strings.NewReader(source)
		if out, err := cc.CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
		t.Setenv(libraryVariable, path)
		_, err := Open(1)
		wantError(t, err, want, "conda-forge onednn")
	}
}
