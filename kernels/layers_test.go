//go:build integration

package kernels

import (
	"encoding/json"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"testing"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/fuzzer"
	"github.com/convtune/convtune/internal/cpu/simd"
	"github.com/convtune/convtune/profile"
)

// ReadLayers is set by the external tests, because the readers import this package.
var ReadLayers func(path string) []profile.Layer

// checkLayers checks every backend at full size, and logs its largest error.
func checkLayers(t *testing.T, shapes []conv.Shape, sets []*simd.Set) {
	r := rand.New(rand.NewPCG(5, 6))
	worst := map[string]float64{}
	for i, s := range shapes {
		for _, layout := range layouts {
			e := newExample(r, s, layout)
			for _, b := range backends {
				if b.Rule.Allows(s) {
					worst[b.Name] = max(worst[b.Name], e.check(t, b, plain(sets[i%len(sets)], 1+i/2%2)))
				}
			}
		}
	}
	for _, b := range backends {
		t.Logf("%-10s %.1e", b.Name, worst[b.Name])
	}
}

func TestNetworkLayers(t *testing.T) {
	var shapes []conv.Shape
	for _, name := range fuzzer.Networks() {
		layers, err := fuzzer.Network(name)
		if err != nil {
			t.Fatal(err)
		}
		for _, layer := range layers {
			shapes = append(shapes, layer.Shape)
		}
	}
	sets := simd.Available()
	checkLayers(t, shapes, sets[:max(1, len(sets)-1)]) // the portable kernels would take minutes
}

func TestHardShapes(t *testing.T) {
	var shapes []conv.Shape
	for _, layer := range ReadLayers("testdata/hard-shapes.csv") {
		s := layer.Shape
		if s.MACs() > 1e11 { // hours of work: keep its kernel on a smaller image
			s.H, s.W = s.KH+8, s.KW+70
		}
		shapes = append(shapes, s)
	}
	checkLayers(t, shapes, simd.Available()[:1])
}

// The shapes come from convtune's own ONNX reader, and the tensors from onnx's.
func TestONNXCases(t *testing.T) {
	script := exec.Command(os.Getenv("CONVTUNE_PYTHON"), "testdata/onnx_cases.py", "/usr/share/libonnx-testdata/data")
	script.Stderr = os.Stderr
	out, err := script.Output()
	if err != nil {
		t.Fatalf("this test needs libonnx-testdata, and CONVTUNE_PYTHON with onnx: %v", err)
	}
	var cases []struct {
		Name, Model   string
		Weights, Bias []float32
		Input, Output map[string][]float32 // by layout
	}
	if err := json.Unmarshal(out, &cases); err != nil || len(cases) < 35 {
		t.Fatalf("got %d cases, error %v", len(cases), err)
	}
	for _, c := range cases {
		t.Run(c.Name, func(t *testing.T) {
			s := ReadLayers(c.Model)[0].Shape
			for _, layout := range layouts {
				e := example{shape: s, layout: layout, src: c.Input[layout.String()], weights: c.Weights, bias: c.Bias, want: map[int]float64{}}
				for i, v := range c.Output[layout.String()] {
					e.want[i], e.largest = float64(v), max(e.largest, math.Abs(float64(v)))
				}
				if len(e.want) != s.OutputLen() {
					t.Fatalf("%v has %d outputs, want %d", s, s.OutputLen(), len(e.want))
				}
				for _, b := range backends {
					for _, set := range simd.Available() {
						if b.Rule.Allows(s) {
							e.check(t, b, plain(set, 1))
						}
					}
				}
			}
		})
	}
}
