//go:build integration && cgo

package main

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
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
	run(t, "../..", "make", "lib")
	lib, folder := testutil.Must(filepath.Abs("../../lib")), t.TempDir()
	for name, data := range map[string][]byte{
		"model.json": testutil.Must(json.Marshal(servertest.Model(t, "mine", "winograd2", "blocked"))),
		"long.json":  testutil.Must(json.Marshal(servertest.Model(t, strings.Repeat("g", 66)+":mr=4", strings.Repeat("g", 66)+":mr=48"))),
		"net.onnx": onnxtest.Model(onnxtest.Input("x", "n 2 2"), onnxtest.Output("y"),
			onnxtest.Float32s("w", []float32{10, 1}, 1, 2, 1), onnxtest.Op("y = Conv x w")),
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
