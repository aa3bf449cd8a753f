package onnx_test

import (
	"math"
	"slices"
	"testing"

	"github.com/convtune/convtune"
	"github.com/convtune/convtune/internal/testutil"
	"github.com/convtune/convtune/internal/testutil/onnxtest"
	"github.com/convtune/convtune/onnx"
)

const uint8DType, int8DType = 2, 3

func bytesOf(name string, dtype int, elements []byte, dims ...int) []byte {
	return onnxtest.Tensor(name, dtype, dims, onnxtest.Message(9, elements))
}

func TestIntegerSumsNeitherSaturateNorRound(t *testing.T) {
	const depth = 801
	file := model(onnxtest.Declare(11, "x", uint8DType, "1 801 1 1"), output("y"), output("z"), ints("row", 1, depth),
		bytesOf("w", int8DType, slices.Repeat([]byte{127}, depth), 1, depth, 1, 1), bytesOf("v", int8DType, slices.Repeat([]byte{129}, depth), depth, 1),
		op("y = ConvInteger x w"), op("r = Reshape x row"), op("z = MatMulInteger r v"))
	// A backend for float32 leaves the choice for these layers open.
	for _, backend := range []string{"int8direct", "int8wide", "blocked"} {
		m := testutil.Must(onnx.Parse(file, convtune.WithBackend(backend)))
		out := testutil.Must(m.Run(map[string]onnx.Tensor{"x": {Shape: []int{1, depth, 1, 1}, Uint8: slices.Repeat([]byte{255}, depth)}}))
		if y, z := out["y"].Int64[0], out["z"].Int64[0]; y != depth*255*127 || z != -y {
			t.Errorf("with %s, the sums are %d and %d", backend, y, z)
		}
	}
}

func TestSenselessQuantisationNamesItsNode(t *testing.T) {
	scale := func(values ...float32) []byte { return floats("bad", values, len(values)) }
	common := slices.Concat(input("x", "1 2 1 1"), output("y"), floats("s", []float32{1}, 1), bytesOf("z", uint8DType, []byte{0}),
		bytesOf("w", uint8DType, make([]byte, 4), 2, 2, 1, 1), op("q = QuantizeLinear x s z"))
	for _, tt := range []struct {
		node string
		bad  []byte
		want string
	}{
		{"QuantizeLinear x bad z", scale(0), "the scale 0"},
		{"DequantizeLinear q bad z", scale(float32(math.NaN())), "the scale NaN"},
		{"DequantizeLinear w bad", scale(1, -2), "the scale -2"},
		{"DequantizeLinear q bad", scale(1, 1, 1), "needs 2 as input 1"},
		{"DequantizeLinear q bad", ints("bad", 1), "floating-point numbers for a scale"},
		{"DequantizeLinear q s bad", bytesOf("bad", int8DType, []byte{1}), "a zero point of int8"},
		{"DequantizeLinear q s bad", bytesOf("bad", uint8DType, []byte{1, 2}, 2), "1 scales, but 2 zero points"},
		{"QLinearConv q s z w bad z s z", scale(float32(math.Inf(1))), "the scale +Inf"},
		{"QLinearConv q s z w s z bad z", scale(0), "the scale 0"},
		{"QLinearConv q s z w bad z s z", scale(1, 1, 1), "3 scales or zero points in input 4, but needs 2"},
		{"ConvInteger q w bad", bytesOf("bad", uint8DType, []byte{1, 2}, 2), "2 scales or zero points in input 2, but needs 1"},
		{"com.microsoft:MatMulIntegerToFloat q q s bad", scale(-1), "the scale -1"},
		{"com.microsoft:DynamicQuantizeMatMul x q bad", scale(0), "the scale 0"},
		{"com.microsoft:QLinearAdd q s z q s z bad z", scale(-1), "the scale -1"},
		{"ConvInteger q w bad", scale(0.5), "a zero point of float32"},
	} {
		_, err := onnx.Parse(model(common, tt.bad, op("y = "+tt.node)))
		wantError(t, err, `node "y"`, tt.want)
	}
	m := testutil.Must(onnx.Parse(model(input("x", "1"), output("y"), op("y = QuantizeLinear x x"))))
	_, err := m.Run(map[string]onnx.Tensor{"x": {Shape: []int{1}, Float32: []float32{0}}})
	wantError(t, err, `node "y"`, "the scale 0")
}

func TestQuantisingSaturatesAndRoundsTiesToEven(t *testing.T) {
	nan, inf := float32(math.NaN()), float32(math.Inf(1))
	m := testutil.Must(onnx.Parse(model(input("x", "9"), output("y"), floats("s", []float32{3}), bytesOf("z", int8DType, []byte{7}), op("y = QuantizeLinear x s z"))))
	out := testutil.Must(m.Run(map[string]onnx.Tensor{"x": {Shape: []int{9}, Float32: []float32{nan, inf, -inf, 1e20, -1e20, 1.5, 4.5, -7.5, 358}}}))
	if got := out["y"].Int64; !slices.Equal(got, []int64{7, 127, -128, 127, -128, 7, 9, 5, 126}) {
		t.Errorf("got %v", got)
	}
}

func TestAFusedSumRoundsBeforeItAddsTheZeroPoint(t *testing.T) {
	m := testutil.Must(onnx.Parse(model(onnxtest.Declare(11, "q", uint8DType, "1 1 1 4"), output("y"), floats("one", []float32{1}), floats("four", []float32{4}),
		bytesOf("odd", uint8DType, []byte{1}), bytesOf("v", int8DType, []byte{1}, 1, 1, 1, 1),
		op("x = DequantizeLinear q one"), op("w = DequantizeLinear v one"), op("c = Conv x w"), op("d = QuantizeLinear c one"),
		op("e = DequantizeLinear d one"), op("sum = Add e x"), op("y = QuantizeLinear sum four odd"))))
	out := testutil.Must(m.Run(map[string]onnx.Tensor{"q": {Shape: []int{1, 1, 1, 4}, Uint8: []byte{1, 3, 5, 7}}}))
	if got := out["y"].Uint8; !slices.Equal(got, []byte{1, 3, 3, 5}) {
		t.Errorf("got %v", got)
	}
}

func TestABiasDoesNotOverflowTheDeepestSum(t *testing.T) {
	const depth, bias = 1 << 15, 1 << 24
	largest := slices.Repeat([]byte{255}, depth)
	m := testutil.Must(onnx.Parse(model(onnxtest.Declare(11, "q", uint8DType, "1 32768 1 1"), output("y"), floats("one", []float32{1}),
		floats("b", []float32{bias}, 1), bytesOf("v", uint8DType, largest, 1, depth, 1, 1),
		op("x = DequantizeLinear q one"), op("w = DequantizeLinear v one"), op("y = Conv x w b"))))
	out := testutil.Must(m.Run(map[string]onnx.Tensor{"q": {Shape: []int{1, depth, 1, 1}, Uint8: largest}}))
	if got := out["y"].Float32[0]; got != depth*255*255+bias {
		t.Errorf("got %v", got)
	}
}
