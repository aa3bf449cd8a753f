package onnx_test

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/convtune/convtune"
	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/testutil"
	"github.com/convtune/convtune/internal/testutil/onnxtest"
	"github.com/convtune/convtune/internal/testutil/servertest"
	"github.com/convtune/convtune/internal/worker/reference"
	"github.com/convtune/convtune/kernels"
	"github.com/convtune/convtune/onnx"
	"github.com/convtune/convtune/server"
)

var (
	model, op, attr, input, output = onnxtest.Model, onnxtest.Op, onnxtest.Attr, onnxtest.Input, onnxtest.Output
	floats, ints                   = onnxtest.Float32s, onnxtest.Int64s
)

func random(seed uint64, n int) []float32 {
	r, values := rand.New(rand.NewPCG(seed, 0)), make([]float32, n)
	for i := range values {
		values[i] = r.Float32() - 0.5
	}
	return values
}

func image(n, h, w int) map[string]onnx.Tensor {
	return map[string]onnx.Tensor{"x": {Shape: []int{n, 3, h, w}, Float32: random(uint64(h), n*3*h*w)}}
}

// The classifier has a stem with BatchNorm, a residual block and a linear head.
var (
	stem, scale, shift, mean = random(1, 8*3*9), random(2, 8), random(3, 8), random(4, 8)
	variance                 = slices.Repeat([]float32{0.25}, 8)
	block, head              = random(5, 8*8*9), random(6, 5*8)
)

func classifier(dims string) []byte {
	return model(input("x", dims), output("y"),
		floats("stem", stem, 8, 3, 3, 3), floats("block", block, 8, 8, 3, 3), floats("head", head, 5, 8),
		floats("scale", scale), floats("shift", shift), floats("mean", mean), floats("variance", variance),
		op("a = Conv x stem", attr("strides", 2, 2)), op("b = BatchNormalization a scale shift mean variance"), op("c = Relu b"),
		op("d = Conv c block", attr("pads", 1, 1, 1, 1)), op("e = Add d c"), op("f = Sigmoid e"), op("g = Mul e f"),
		op("h = GlobalAveragePool g"), op("i = Flatten h"), op("j = Gemm i head", attr("transB", 1)), op("y = Softmax j"))
}

// classify is the classifier in plain loops.
func classify(x onnx.Tensor) (scores []float64) {
	convolve := func(s conv.Shape, x, weights []float32, then func(i, channel int, y float64) float64) (y []float32, out conv.Shape) {
		s = testutil.Must(s.Normalize())
		p := reference.Problem{
			Shape: s, Input: func(i int) float32 { return x[i] }, Weight: func(i int) float32 { return weights[i] }, Bias: func(int) float32 { return 0 },
		}
		for i := range s.OutputLen() {
			y = append(y, float32(then(i, i/(s.OutH()*s.OutW())%s.M, p.At(i))))
		}
		return y, conv.Shape{N: s.N, C: s.M, H: s.OutH(), W: s.OutW(), M: s.M, KH: 3, KW: 3, PH: 1, PW: 1}
	}
	first := conv.Shape{N: x.Shape[0], C: 3, H: x.Shape[2], W: x.Shape[3], M: 8, KH: 3, KW: 3, SH: 2, SW: 2}
	c, s := convolve(first, x.Float32, stem, func(_, m int, y float64) float64 {
		return max((y-float64(mean[m]))/math.Sqrt(float64(variance[m])+1e-5)*float64(scale[m])+float64(shift[m]), 0)
	})
	g, _ := convolve(s, c, block, func(i, _ int, y float64) float64 {
		y += float64(c[i])
		return y / (1 + math.Exp(-y))
	})
	for features := range slices.Chunk(g, len(g)/s.N) {
		var powers [5]float64
		total := 0.0
		for class := range powers {
			for i, v := range features {
				powers[class] += float64(v*head[class*8+i/(s.H*s.W)]) / float64(s.H*s.W)
			}
			powers[class] = math.Exp(powers[class])
			total += powers[class]
		}
		for _, p := range powers {
			scores = append(scores, p/total)
		}
	}
	return scores
}

func checkClassifies(t *testing.T, m *onnx.Model, in map[string]onnx.Tensor) {
	t.Helper()
	out, err := m.Run(in)
	y, want := out["y"], classify(in["x"])
	if err != nil || !slices.Equal(y.Shape, []int{in["x"].Shape[0], 5}) ||
		!slices.EqualFunc(y.Float32, want, func(a float32, b float64) bool { return math.Abs(float64(a)-b) < 1e-5 }) {
		t.Errorf("on %v: got %v, %v; want %v", in["x"].Shape, y, err, want)
	}
}

func TestAClassifierRunsAtAnySizeInManyGoroutines(t *testing.T) {
	m := testutil.Must(onnx.Parse(classifier("batch 3 height -1"), convtune.WithThreads(2)))
	var group sync.WaitGroup
	for first := range 4 {
		group.Go(func() {
			for i := range 18 { // more sizes than plans are kept
				side := 5 + (first+i)%18
				checkClassifies(t, m, image(1+side%3, side, 27-side))
			}
		})
	}
	group.Wait()
	if got := fmt.Sprint(m.Inputs(), m.Outputs()); got != "[{x [-1 3 -1 -1] float32}] [{y [] undefined}]" {
		t.Errorf("the model describes itself as %s", got)
	}
}

func TestSizesShareTheirWeights(t *testing.T) {
	const weights = 512 * 512 * 4 // bytes
	ones := slices.Repeat([]float32{1}, 512)
	m := testutil.Must(onnx.Parse(model(input("x", "n 512"), output("y"), floats("w", random(1, 512*512), 512, 512), floats("s", ones),
		op("a = MatMul x w"), op("y = BatchNormalization a s s s s"))))
	allocated := func(n int) int {
		var before, after runtime.MemStats
		x := map[string]onnx.Tensor{"x": {Shape: []int{n, 512}, Float32: make([]float32, n*512)}}
		runtime.ReadMemStats(&before)
		testutil.Must(m.Run(x))
		runtime.ReadMemStats(&after)
		return int(after.TotalAlloc - before.TotalAlloc)
	}
	total := 0
	for n := 1; n <= 40; n++ {
		total += allocated(n)
	}
	if total > 12*weights {
		t.Errorf("40 sizes allocate %d times the weights", total/weights)
	}
}

func TestRandomOperatorsDrawInEachRun(t *testing.T) {
	const n = 20_000
	for line, want := range map[string][2]float64{ // the mean, and the variance
		"y = RandomNormal": {0, 1}, "y = RandomNormalLike x": {0, 1}, "y = RandomUniform": {0.5, 1.0 / 12}, "y = RandomUniformLike x": {0.5, 1.0 / 12},
		"y = Bernoulli x": {0.25, 0.1875},
	} {
		node := op(line)
		if !strings.HasSuffix(line, " x") {
			node = op(line, attr("shape", n))
		}
		m := testutil.Must(onnx.Parse(model(floats("x", slices.Repeat([]float32{0.25}, n)), output("y"), node)))
		y, mean, square := testutil.Must(m.Run(nil))["y"].Float32, 0.0, 0.0
		for _, v := range y {
			mean, square = mean+float64(v)/n, square+float64(v*v)/n
		}
		if math.Abs(mean-want[0]) > 0.06 || math.Abs((square-mean*mean)/want[1]-1) > 0.1 || slices.Equal(y, testutil.Must(m.Run(nil))["y"].Float32) {
			t.Errorf("%s has the mean %.3f and the mean square %.3f, or repeats itself", line, mean, square)
		}
	}
}

func TestAFlatTensorNormalizesToZero(t *testing.T) {
	for _, line := range []string{"y = InstanceNormalization x one zero", "y = LayerNormalization x one"} {
		m := testutil.Must(onnx.Parse(model(input("x", "1 1 250 250"), output("y"), floats("one", []float32{1}), floats("zero", []float32{0}), op(line))))
		y := testutil.Must(m.Run(map[string]onnx.Tensor{"x": {Shape: []int{1, 1, 250, 250}, Float32: slices.Repeat([]float32{201.7}, 250*250)}}))["y"].Float32
		if slices.Min(y) != 0 || slices.Max(y) != 0 {
			t.Errorf("%s gives %v", line, y[0])
		}
	}
}

func TestARunAllocatesOnlyItsOutputs(t *testing.T) {
	m, in := testutil.Must(onnx.Parse(classifier("1 3 64 64"))), image(1, 64, 64)
	const outputs = 4 // the map in two parts, a shape, and the elements
	if n := testing.AllocsPerRun(20, func() { testutil.Must(m.Run(in)) }); n > outputs {
		t.Errorf("a run allocates %v times", n)
	}
}

// Winograd shows itself by rounding sums of whole numbers.
func TestOptionsSayWhoPicksTheBackends(t *testing.T) {
	file := model(input("x", "1 16 24 24"), output("y"), floats("w", slices.Repeat([]float32{1}, 16*16*9), 16, 16, 3, 3), op("y = Conv x w"))
	x := onnx.Tensor{Shape: []int{1, 16, 24, 24}, Float32: make([]float32, 16*24*24)}
	for i := range x.Float32 {
		x.Float32[i] = float32(30_000 + i*i%20_011)
	}
	sums := make([]float32, 22*22)
	for i := range sums {
		for tap := range 16 * 9 {
			sums[i] += x.Float32[tap/9*24*24+(i/22+tap%9/3)*24+i%22+tap%3]
		}
	}
	path := filepath.Join(t.TempDir(), "model.json")
	if err := os.WriteFile(path, testutil.Must(json.Marshal(servertest.Model(t, "blocked"))), 0o600); err != nil {
		t.Fatal(err)
	}
	url := servertest.Start(t, server.Config{Store: servertest.Store(t).Path()}).URL
	client := testutil.Must(convtune.NewClient(t.Context(), convtune.ClientConfig{URL: url}))
	defer client.Close()
	winograd := convtune.WithModel(servertest.Model(t, "winograd", "blocked"))
	for name, option := range map[string]convtune.Option{
		"winograd": winograd, "a file": convtune.WithModelFile(path), "a server": convtune.WithClient(client), "direct": convtune.WithoutWinograd(),
	} {
		y := testutil.Must(testutil.Must(onnx.Parse(file, winograd, option)).Run(map[string]onnx.Tensor{"x": x}))["y"]
		if rounded := !slices.Equal(y.Float32[:len(sums)], sums); rounded != (name == "winograd") {
			t.Errorf("%s: rounded is %v", name, rounded)
		}
	}
	for _, option := range []convtune.Option{convtune.WithBackend("depthwise"), convtune.WithActivation(kernels.ReLU()), convtune.WithThreads(0)} {
		if _, err := onnx.Parse(file, option); err == nil {
			t.Error("an option that cannot apply was taken")
		}
	}
}

func TestOperatorsThatConformanceLeavesOut(t *testing.T) {
	scalar := func(name string, v int) []byte {
		return onnxtest.Tensor(name, onnxtest.Int64, nil, onnxtest.Varints(7, v))
	}
	body := func(parts ...[]byte) []byte {
		return onnxtest.GraphAttr("body", append(parts, input("i", ""), input("again", ""), input("in", ""), output("more"), output("out"))...)
	}
	for name, tt := range map[string]struct {
		parts [][]byte
		want  onnx.Tensor
	}{
		"a counted loop that fills a sequence": {[][]byte{
			scalar("three", 3), op("none = SequenceEmpty"), op("y = ConcatFromSequence all", attr("axis", 0), attr("new_axis", 1)),
			op("all = Loop three _ none", body(op("more = Identity again"), op("f = CastLike i x"), op("g = Mul x f"), op("out = SequenceInsert in g"))),
		}, onnx.Tensor{Shape: []int{3, 2}, Float32: []float32{0, 0, 3, -1, 6, -2}}},
		"a loop that ends itself": {[][]byte{
			scalar("two", 2), op("yes = Equal two two"), op("y = Loop _ yes x", body(op("more = Less i two"), op("out = Add in in"))),
		}, onnx.Tensor{Shape: []int{2}, Float32: []float32{24, -8}}},
		"sequences": {[][]byte{
			scalar("last", -1), op("parts = SplitToSequence x"), op("end = SequenceAt parts last"),
			op("both = SequenceConstruct end x"), op("y = ConcatFromSequence both", attr("axis", 0)),
		}, onnx.Tensor{Shape: []int{3}, Float32: []float32{-1, 3, -1}}},
		"indices from NonZero": {[][]byte{ints("mask", 0, 1), op("at = NonZero mask"), op("y = Gather x at")},
			onnx.Tensor{Shape: []int{1, 1}, Float32: []float32{-1}}},
		"group normalisation as PyTorch exports it": {[][]byte{
			floats("scale", []float32{2, 4}), floats("bias", []float32{0, 10}), floats("factors", []float32{1, 1, 2, 2}, 1, 4, 1), ints("groups", 1, 2, -1),
			op("a = Mul x factors"), op("b = Reshape a groups"), op("c = InstanceNormalization b scale bias"), op("y = Round c"),
		}, onnx.Tensor{Shape: []int{1, 2, 4}, Float32: []float32{2, -2, 2, -2, 14, 6, 14, 6}}},
		"a bool": {[][]byte{floats("zero", []float32{0}), op("low = Less x zero"), op("y = Not low")},
			onnx.Tensor{Shape: []int{2}, Bool: []bool{true, false}}},
		"a reflection past a crop, as in PyTorch": {[][]byte{ints("pads", -1, 2), op("y = Pad x pads", onnxtest.TextAttr("mode", "reflect"))},
			onnx.Tensor{Shape: []int{3}, Float32: []float32{-1, 3, -1}}},
		"the input itself": {[][]byte{op("y = Identity x")}, onnx.Tensor{Shape: []int{2}, Float32: []float32{3, -1}}},
	} {
		m, err := onnx.Parse(model(append(tt.parts, input("x", "2"), output("y"))...))
		if err != nil {
			t.Errorf("%s: %v", name, err)
			continue
		}
		x := []float32{3, -1}
		out, err := m.Run(map[string]onnx.Tensor{"x": {Shape: []int{2}, Float32: x}})
		if clear(x); err != nil || !reflect.DeepEqual(out["y"], tt.want) {
			t.Errorf("%s: got %v, %v; want %v", name, out, err, tt.want)
		}
	}
}

func TestASizeMayComeFromAnInput(t *testing.T) {
	m := testutil.Must(onnx.Parse(model(input("x", "6"), onnxtest.Declare(11, "shape", onnxtest.Int64, "2"), output("y"), op("y = Reshape x shape"))))
	for _, rows := range []int{2, 3, 2} {
		out, err := m.Run(map[string]onnx.Tensor{"x": {Shape: []int{6}, Float32: random(1, 6)}, "shape": {Shape: []int{2}, Int64: []int64{int64(rows), -1}}})
		if err != nil || !slices.Equal(out["y"].Shape, []int{rows, 6 / rows}) {
			t.Errorf("got %v, %v; want %d rows", out, err, rows)
		}
	}
}

func TestLongSumsStayAccurate(t *testing.T) {
	const n = 1_000_000
	x := slices.Repeat([]float32{1.1}, n)
	for line, want := range map[string]float64{"y = MatMul x x": 1.21 * n, "y = MatMul x w": 1.21 * n, "y = ReduceSum x": 1.1 * n, "y = CumSum x axis": 1.1 * n} {
		m := testutil.Must(onnx.Parse(model(input("x", "n"), output("y"), floats("w", x), ints("axis", 0), op(line))))
		y := testutil.Must(m.Run(map[string]onnx.Tensor{"x": {Shape: []int{n}, Float32: x}}))["y"].Float32
		if got := float64(y[len(y)-1]); math.Abs(got/want-1) > 1e-4 {
			t.Errorf("%s gives %v, want %v", line, got, want)
		}
	}
}
