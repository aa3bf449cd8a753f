package onnx_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/convtune/convtune"
	"github.com/convtune/convtune/internal/testutil"
	"github.com/convtune/convtune/internal/testutil/onnxtest"
	"github.com/convtune/convtune/onnx"
)

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got the error %v, want one with %q", err, part)
		}
	}
}

func TestAllThatIsUnsupportedIsNamedAtOnce(t *testing.T) {
	const complex64 = 14
	_, err := onnx.Parse(model(
		onnxtest.Declare(11, "x", complex64, "1 3 8 8"), output("y"), op("a = Multinomial x"), op("b = Multinomial a"), op("c = com.example:Magic b"),
		op("d = Relu c", attr("leak", 1)), op("e f = Neg d"), op("y = Resize e f", onnxtest.TextAttr("mode", "area")),
	))
	wantError(t, err, `complex64, in input "x"`, `Multinomial, in node "a" and 1 more`, "com.example.Magic", "Relu with the attribute leak", "output 2 of Neg", "mode=area")
	wantKind(t, err, onnx.ErrUnsupported)
	_, err = onnx.Parse(append(classifier("1 3 8 8"), onnxtest.Message(8, onnxtest.Varints(2, 99))...))
	wantError(t, err, "opset 99")
}

// wantKind takes nil for an error of no kind.
func wantKind(t *testing.T, err, want error) {
	t.Helper()
	for _, kind := range []error{onnx.ErrInput, onnx.ErrUnsupported, onnx.ErrMemory, context.DeadlineExceeded} {
		if is := errors.Is(want, kind); err == nil || errors.Is(err, kind) != is {
			t.Errorf("got the error %v, want one of the kind %v", err, want)
		}
	}
}

func TestARunCanBeCancelled(t *testing.T) {
	for name, parts := range map[string][][]byte{
		"an endless loop": {ints("count", 1<<50), op("y = Loop count _ x",
			onnxtest.GraphAttr("body", input("i", ""), input("again", ""), input("in", ""), output("again"), output("in")))},
		"a long convolution":     {ints("size", 1, 64, 400, 400), floats("w", make([]float32, 64*64*81), 64, 64, 9, 9), op("a = Expand x size"), op("y = Conv a w")},
		"a product of constants": {ints("size", 1<<13, 1<<13), op("a = ConstantOfShape size"), op("y = MatMul a a")},
	} {
		m := testutil.Must(onnx.Parse(model(append(parts, input("x", "1"), output("y"))...)))
		ctx, stop := context.WithTimeout(t.Context(), 20*time.Millisecond)
		_, err := m.RunContext(ctx, map[string]onnx.Tensor{"x": {Shape: []int{1}, Float32: []float32{1}}})
		t.Run(name, func(t *testing.T) { wantKind(t, err, context.DeadlineExceeded) })
		stop()
	}
}

func TestTheCallerSetsTheMemoryLimit(t *testing.T) {
	limit := convtune.WithMaxMemory(1 << 20)
	m := testutil.Must(onnx.Parse(classifier("1 3 h w"), limit))
	_, err := m.Run(image(1, 400, 400))
	wantKind(t, err, onnx.ErrMemory)
	checkClassifies(t, m, image(1, 20, 20))
	_, err = onnx.Parse(classifier("1 3 400 400"), limit)
	wantKind(t, err, onnx.ErrMemory)

	m = testutil.Must(onnx.Parse(model(input("x", "n"), output("y"), ints("count", 1<<50), op("y = Loop count _",
		onnxtest.GraphAttr("body", input("i", ""), input("again", ""), op("z = Neg x"), output("again"), output("z")))), limit))
	_, err = m.Run(map[string]onnx.Tensor{"x": {Shape: []int{1}, Float32: []float32{1}}})
	wantKind(t, err, onnx.ErrMemory)
}

func TestAnIntegerMustFitItsDType(t *testing.T) {
	const int32s = 6
	m := testutil.Must(onnx.Parse(model(onnxtest.Declare(11, "x", int32s, "1"), output("y"), op("y = Div x x"))))
	for want, x := range map[string]int64{"2147483648, which is no int32": 1 << 31, "by zero": 0} {
		_, err := m.Run(map[string]onnx.Tensor{"x": {Shape: []int{1}, Int64: []int64{x}}})
		wantError(t, err, want)
		wantKind(t, err, onnx.ErrInput)
	}
}

func TestAWrongInputIsNamedWithTheSizeExpected(t *testing.T) {
	m := testutil.Must(onnx.Parse(classifier("batch 3 h 8")))
	good := image(1, 8, 8)["x"]
	for want, inputs := range map[string]map[string]onnx.Tensor{
		`"x" is missing, and must be float32 of {batch}x3x{h}x8`: {"X": good},
		`no input "z"`: {"x": good, "z": good},
		`"x" has the shape [1 3 8 9], but must be float32 of {batch}x3x{h}x8`: image(1, 8, 9),
		`"x" has the shape [3 8 8]`:                                          {"x": {Shape: good.Shape[1:], Float32: good.Float32}},
		`"x" has the shape [-1 3 8 8]`:                                       {"x": {Shape: []int{-1, 3, 8, 8}, Float32: good.Float32}},
		`"x" has 191 elements in Float32, but its shape [1 3 8 8] needs 192`: {"x": {Shape: good.Shape, Float32: good.Float32[1:]}},
		`"x" has 0 elements in Float32`:                                      {"x": {Shape: good.Shape, Int64: make([]int64, 192)}},
		`operator Conv (node "a")`:                                           image(1, 2, 8),
	} {
		_, err := m.Run(inputs)
		wantError(t, err, want)
		wantKind(t, err, onnx.ErrInput)
	}
	checkClassifies(t, m, image(1, 8, 8))
}

func TestAnIndexOutOfRangeFailsOnlyItsRun(t *testing.T) {
	m := testutil.Must(onnx.Parse(model(onnxtest.Declare(11, "i", onnxtest.Int64, "1"), output("y"), floats("table", []float32{5, 6}), op("y = Gather table i"))))
	_, err := m.Run(map[string]onnx.Tensor{"i": {Shape: []int{1}, Int64: []int64{2}}})
	wantError(t, err, "index 2")
	if out, err := m.Run(map[string]onnx.Tensor{"i": {Shape: []int{1}, Int64: []int64{-1}}}); err != nil || out["y"].Float32[0] != 6 {
		t.Errorf("the next run gives %v, %v", out, err)
	}
}

func TestWhatPassesALimitIsRefused(t *testing.T) {
	const limit = "limit of 4"
	for want, parts := range map[string][][]byte{
		"weights would take more than the " + limit: {onnxtest.Tensor("y", onnxtest.Float32, []int{1 << 20, 1 << 20})},
		`Expand (node "y"): the tensors would take`: {ints("size", 1<<20, 1<<20), op("y = Expand x size")},
		`ConstantOfShape (node "y"): the tensors`:   {ints("size", 1<<31), op("y = ConstantOfShape size")},
		`Pad (node "y"): the tensors`:               {ints("pads", 1<<29, 0), op("y = Pad x pads", onnxtest.TextAttr("mode", "edge"))},
	} {
		_, err := onnx.Parse(model(append(parts, input("x", "1"), output("y"))...))
		wantError(t, err, want)
		wantKind(t, err, onnx.ErrMemory)
	}
}

func TestExternalWeightsMustBeInTheModelsFolder(t *testing.T) {
	outside := t.TempDir()
	folder, secret := filepath.Join(outside, "model"), filepath.Join(outside, "secret.bin")
	write := func(path string, data []byte) {
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil || os.WriteFile(path, data, 0o600) != nil {
			t.Fatal("cannot write", path)
		}
	}
	weights := onnxtest.Raw([]float32{9, 1, 2})
	write(secret, weights)
	write(filepath.Join(folder, "data", "w.bin"), weights)
	file := func(location string, offset int) []byte {
		entry := func(key, value string) []byte {
			return onnxtest.Message(13, onnxtest.Text(1, key), onnxtest.Text(2, value))
		}
		return model(input("x", "2"), output("y"), op("y = Add x w"),
			onnxtest.Tensor("w", onnxtest.Float32, []int{2}, entry("location", location), entry("offset", strconv.Itoa(offset)), onnxtest.Varints(14, 1)))
	}
	load := func(location string, offset int) (*onnx.Model, error) {
		write(filepath.Join(folder, "m.onnx"), file(location, offset))
		return onnx.Load(filepath.Join(folder, "m.onnx"))
	}
	out, err := testutil.Must(load("data/w.bin", 4)).Run(map[string]onnx.Tensor{"x": {Shape: []int{2}, Float32: []float32{10, 20}}})
	if err != nil || !slices.Equal(out["y"].Float32, []float32{11, 22}) {
		t.Errorf("got %v, %v", out, err)
	}
	locations := []string{"../secret.bin", secret, "missing.bin"}
	if os.Symlink(secret, filepath.Join(folder, "link.bin")) == nil {
		locations = append(locations, "link.bin")
	}
	for _, location := range locations {
		_, err := load(location, 0)
		wantError(t, err, "inside the model's folder")
	}
	_, err = load("data/w.bin", 8)
	wantError(t, err, "beyond the end")
	_, err = onnx.Parse(file("data/w.bin", 0))
	wantError(t, err, "loaded from its path")
}

// runZeros reports whether a file loads and runs.
func runZeros(file []byte) bool {
	m, err := onnx.Parse(file)
	if err != nil {
		return false
	}
	inputs := map[string]onnx.Tensor{}
	for _, in := range m.Inputs() {
		size := 1
		for axis, d := range in.Shape {
			in.Shape[axis] = min(max(d, -4*d), 16)
			size = min(size*in.Shape[axis], 1<<16)
		}
		inputs[in.Name] = onnx.Tensor{Shape: in.Shape, Float32: make([]float32, size)}
	}
	_, err = m.Run(inputs)
	return err == nil
}

func TestADamagedFileNeverPanics(t *testing.T) {
	whole, r, ran := classifier("1 3 8 8"), rand.New(rand.NewPCG(1, 1)), 0
	for length := 0; length < len(whole); length += 7 {
		if runZeros(whole[:length]) {
			t.Errorf("the first %d bytes of %d ran", length, len(whole))
		}
	}
	trials := testutil.Trials(3000)
	for range trials {
		file := slices.Clone(whole)
		for range 1 + r.IntN(2) { // the nodes and declarations are at the ends
			file[(len(file)-350+r.IntN(450))%len(file)] = byte(r.IntN(1 << (1 + r.IntN(8))))
		}
		if runZeros(file) {
			ran++
		}
	}
	if ran == 0 || ran > trials/2 {
		t.Errorf("%d of %d damaged files ran", ran, trials)
	}
}

func FuzzRun(f *testing.F) {
	f.Add(classifier("n 3 8 8"))
	f.Fuzz(func(_ *testing.T, file []byte) { runZeros(file) })
}
