//go:build integration && cgo

package main

import (
	"encoding/json"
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
	"github.com/convtune/convtune/internal/testutil"
	"github.com/convtune/convtune/internal/testutil/onnxtest"
	"github.com/convtune/convtune/internal/testutil/servertest"
	"github.com/convtune/convtune/internal/tune/measure"
	"github.com/convtune/convtune/profile"
)

func run(t *testing.T, dir string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), args[0], args[1:]...)
	cmd.Dir = dir
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %v\n%s", args, err, out)
	}
	return string(out)
}

// compile also checks that the source's header is good C++.
func compile(t *testing.T, source, header string, flags ...string) string {
	t.Helper()
	program, strict := filepath.Join(t.TempDir(), "program"), strings.Fields("-Wall -Wextra -Werror -Wshadow -Wconversion -pedantic")
	run(t, ".", append([]string{"c++", "-fsyntax-only", "-x", "c++", header}, strict...)...)
	run(t, ".", append(append([]string{"cc", "-std=c99", "-O2", "-I", filepath.Dir(header), source, "-o", program}, strict...), flags...)...)
	return program
}

func TestLibrary(t *testing.T) {
	const int32DType = 6
	run(t, "../..", "make", "lib")
	lib, folder := testutil.Must(filepath.Abs("../../lib")), t.TempDir()
	for name, data := range map[string][]byte{
		"model.json": testutil.Must(json.Marshal(servertest.Model(t, "mine", "winograd2", "blocked"))),
		"long.json":  testutil.Must(json.Marshal(servertest.Model(t, strings.Repeat("g", 66)+":mr=4", strings.Repeat("g", 66)+":mr=48"))),
		"net.onnx": onnxtest.Model(onnxtest.Input("x", "n 2 2"), onnxtest.Output("y"),
			onnxtest.Float32s("w", []float32{10, 1}, 1, 2, 1), onnxtest.Op("y = Conv x w")),
		"magic.onnx": onnxtest.Model(onnxtest.Input("x", "1"), onnxtest.Output("y"), onnxtest.Op("y = Magic x")),
		"int32.onnx": append(onnxtest.Model(onnxtest.Declare(11, "x", int32DType, "n"), onnxtest.Declare(12, "y", int32DType, "n"), onnxtest.Op("y = Neg x")),
			onnxtest.Message(14, onnxtest.Text(1, "labels"), onnxtest.Text(2, "cat"))...),
	} {
		if err := os.WriteFile(filepath.Join(folder, name), data, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for source, want := range map[string]string{
		"testdata/check.c":       "done\n",
		"../../examples/c/run.c": "winograd2 gives 6.00 in the middle, and 5.00 in the last corner\ny has 3 axes, and begins with 11\n",
	} {
		program := compile(t, source, filepath.Join(lib, "convtune.h"), "-fopenmp", "-L", lib, "-lconvtune", "-Wl,-rpath,"+lib)
		if got := run(t, folder, program, "net.onnx", "model.json"); got != want {
			t.Errorf("%s printed\n%s", source, got)
		}
	}
}

// The tuner checks each backend's values against its float64 reference.
func TestWorker(t *testing.T) {
	worker := compile(t, "../../examples/c/worker.c", "convtune_worker.h", "-fsanitize=undefined", "-fno-sanitize-recover")
	for layout, want := range map[conv.Layout]profile.Status{conv.NCHW: profile.OK, conv.NHWC: profile.Unsupported} {
		pool := testutil.Must(measure.Open(t.Context(), measure.Plan{
			Backends: []string{"dots", "rows"}, Workers: [][]string{{worker}},
			Settings: profile.Settings{Threads: 1, Layout: layout, DType: profile.Float32},
		}))
		count := 0
		for _, s := range testutil.Must(fuzzer.Shapes(1, 100, testutil.Must(fuzzer.ParseBounds("macs=..1e6")))) {
			for _, m := range testutil.Must(pool.Measure(t.Context(), s, measure.Effort{})).Measurements {
				if count++; m.Status != want && m.Status != profile.LowerBound {
					t.Errorf("%s in %s on %s: %s: %s", m.Backend, layout, s, m.Status, m.Note)
				}
			}
		}
		if pool.Close(); count < 20 {
			t.Errorf("%s: only %d measurements", layout, count)
		}
	}
}

func TestWorkerParameters(t *testing.T) {
	worker := compile(t, "testdata/params.c", "convtune_worker.h", "-fsanitize=undefined", "-fno-sanitize-recover")
	open := func(args ...string) (*measure.Pool, error) {
		return measure.Open(t.Context(), measure.Plan{Backends: []string{"sum"}, Workers: [][]string{append([]string{worker}, args...)}})
	}
	pool := testutil.Must(open("min(a, c)>0, b<0 || max(a, b)>9"))
	defer pool.Close()
	notes := map[string]string{"sum:a=1:ab=7:b=-1": "ok 12 ", "sum:a=2:ab=7:b=-1": "ok 24 ", "sum:a=3:ab=7:b=-1": `"ba" is not in`, "sum:a=1:ab=7:b=5": " 0 "}
	names := slices.Sorted(maps.Keys(notes))
	for _, only := range [][]string{names[:3], names} { // the second load releases what the first prepared
		sample := testutil.Must(pool.Measure(t.Context(), testutil.Must(conv.Parse("c=3,h=1,w=1,m=1,k=1")), measure.Effort{Full: true, Only: only}))
		for _, name := range only {
			want := notes[name]
			if m, _ := sample.Of(name); !strings.Contains(fmt.Sprintf("%s %d %s", m.Status, m.ScratchBytes, m.Note), want) {
				t.Errorf("%s gave %+v, want %q", name, m, want)
			}
		}
	}
	if _, err := open("kh==1,a \"\\ 2"); err == nil || !strings.Contains(err.Error(), `backend "sum": rule "a \"\\ 2", column 3`) {
		t.Errorf("a bad rule gave %v", err)
	}
}

func TestWorkerOfAnOperator(t *testing.T) {
	worker := compile(t, "testdata/operator.c", "convtune_worker.h", "-fsanitize=undefined", "-fno-sanitize-recover")
	open := func(operator string) (*measure.Pool, error) {
		return measure.Open(t.Context(), measure.Plan{Workers: [][]string{{worker}}, Settings: profile.Settings{Operator: operator}})
	}
	pool := testutil.Must(open("line"))
	defer pool.Close()
	if got := fmt.Sprint(*pool.Operator()); got != "{line [values=0..9 op=-99..99 check=0..1] values+1 [max(op,check)!=50 op!=51]}" {
		t.Errorf("it declares %s", got)
	}
	for text, want := range map[string]string{
		"values=3,op=-6,check=0": "ok ", "values=3,op=-7,check=0": `wrong it is "negative"`, "values=9,op=0,check=0": "unsupported nine",
	} {
		m, _ := testutil.Must(pool.Measure(t.Context(), testutil.Must(profile.ParseFields(text)), measure.Effort{})).Of("f:by=2")
		if got := fmt.Sprint(m.Status, " ", m.Note); got != want {
			t.Errorf("%s gave %q, want %q", text, got, want)
		}
	}
	if _, err := open(""); err == nil || !strings.Contains(err.Error(), "--operator other") {
		t.Errorf("convolution gave %v", err)
	}
}
