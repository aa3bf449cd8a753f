//go:build integration

package cli

import (
	"cmp"
	"encoding/json"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/convtune/convtune/internal/bench/netbench"
	"github.com/convtune/convtune/internal/testutil/onnxtest"
)

func TestRunAgainstEachPeer(t *testing.T) {
	inFolderWithNetwork(t)
	for _, peer := range netbench.Runtimes {
		c := runJSON(t, "--input 2x2x99 --against "+peer).Against
		if c == nil || c.Peer != peer || c.Version == "" || c.Ratio != c.ConvtuneMS/c.PeerMS || c.Error > 1e-6 || !c.Agrees || c.Output != "../y" {
			t.Errorf("the comparison is %+v", c)
		}
	}
}

// faultyPython starts the peer with one operator in place of another, which imitates a fault on either side.
const faultyPython = `#!/bin/sh
exec "$REAL_PYTHON" -c '
import os, sys, onnxruntime as ort
real, (old, new) = ort.InferenceSession, os.environb[b"FAULT"].split()
read = lambda model: model if isinstance(model, bytes) else open(model, "rb").read()
ort.InferenceSession = lambda model, *rest, **named: real(read(model).replace(old, new), *rest, **named)
exec(sys.argv[1])' "$2"
`

func TestRunTellsFaultsFromRounding(t *testing.T) {
	t.Chdir(t.TempDir())
	python, err := exec.LookPath(cmp.Or(os.Getenv("CONVTUNE_PYTHON"), "python3"))
	if err := cmp.Or(err, os.WriteFile("faulty", []byte(faultyPython), 0o700)); err != nil {
		t.Fatal(err)
	}
	t.Setenv("REAL_PYTHON", python)
	typed := func(attribute []byte, kind int) []byte { // ONNX Runtime needs an attribute's type
		return onnxtest.Message(5, attribute, onnxtest.Varints(20, kind))
	}
	attributes := map[string][]byte{
		"ArgMax":  typed(append(onnxtest.Text(1, "axis"), onnxtest.Varints(3, 2)...), 2),
		"MaxPool": typed(append(onnxtest.Text(1, "kernel_shape"), onnxtest.Varints(8, 3)...), 7),
	}
	for _, tt := range []struct {
		name, nodes, fault, note string
		agrees                   bool
		code                     int
	}{
		{"near zero", "a = Sub x big; y = Sigmoid a", "", "", true, exitOK},
		{"ties", "a = Mul x big; b = Sigmoid a; y = ArgMax b", "", "only through rounding and ties", true, exitOK},
		{"cancellation", "a = Mul x big; b = ReduceMean a last; c = Sub a b; y = ReduceSum c last", "", "only through rounding", true, exitOK},
		{"negative noise", "a = Sqrt x; y = MaxPool a", "", "", true, exitOK},
		{"any noise", "a = Sin x; b = Sub a half; c = Log b; y = MaxPool c", "", "outside the model's range", true, exitOK},
		{"a fault", "y = Sin x", "Sin Cos", `output "y" differs`, false, exitOK},
		{"a fault in small values", "a = Sin x; y = Mul a tiny", "Sin Cos", `output "y" differs`, false, exitOK},
		{"a fault before ties", "a = Sin x; y = ArgMax a", "Sin Cos", `to differ is "a"`, false, exitOK},
		{"a fault at ties", "a = Mul x big; b = Sigmoid a; y = ArgMax b", "ArgMax ArgMin", `output "y" differs`, false, exitOK},
		{"a fault after quantising", "a = QuantizeLinear x half; b = DequantizeLinear a half; c = Mul b tiny; d = Sin x; y = Add c d", "Sin Cos", `output "y" differs`, false, exitOK},
		{"a NaN on one side", "y = Exp x", "Exp Log", "NaN in onnxruntime", false, exitFailure},
	} {
		parts := [][]byte{
			onnxtest.Input("x", "1 64 64"), onnxtest.Output("right"), onnxtest.Output("y"), onnxtest.Op("right = Relu x"), onnxtest.Int64s("last", 2),
			onnxtest.Float32s("big", []float32{30}), onnxtest.Float32s("half", []float32{0.5}), onnxtest.Float32s("tiny", []float32{1e-5}),
		}
		for line := range strings.SplitSeq(tt.nodes, "; ") {
			parts = append(parts, onnxtest.Op(line, attributes[strings.Fields(line)[2]]))
		}
		writeFile(t, "net.onnx", onnxtest.Model(parts...))
		t.Setenv("FAULT", cmp.Or(tt.fault, "none none"))
		r := runCLI(t, "", strings.Fields("run net.onnx --duration 1ms --format json --against onnxruntime --python ./faulty")...)
		var result netbench.Result
		if err := json.Unmarshal([]byte(r.stdout), &result); err != nil {
			t.Fatalf("%s: %v, %s", tt.name, err, r.stderr)
		}
		c := result.Against
		if r.code != tt.code || c.Agrees != tt.agrees || c.Agrees != (c.Error < 1e-3) || c.Error > 0 && c.Output != "y" || !strings.Contains(c.Note, tt.note) ||
			strings.Contains(r.stderr, "onnxruntime") == tt.agrees {
			t.Errorf("%s: exit %d, %+v, %s", tt.name, r.code, c, r.stderr)
		}
	}
}
