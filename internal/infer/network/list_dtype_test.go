package network

import (
	"fmt"
	"slices"
	"testing"

	"github.com/convtune/convtune/internal/infer/graph"
	"github.com/convtune/convtune/internal/testutil"
	"github.com/convtune/convtune/internal/testutil/onnxtest"
)

func TestDTypes(t *testing.T) {
	const bfloat16 = 16
	typed := func(name string, dtype graph.DType, dims ...int) []byte {
		return onnxtest.Tensor(name, int(dtype), dims)
	}
	to := func(dtype graph.DType) []byte { return attr("to", int(dtype)) }
	stored := slices.Concat(typed("i", graph.Int8, 4, 4, 1, 1), typed("scale", graph.Float32), typed("zero", graph.Uint8))
	qdq := slices.Concat(stored, op("q = QuantizeLinear x scale zero"), op("y = DequantizeLinear q scale"), op("v = DequantizeLinear i scale"))
	for _, tt := range []struct {
		name string
		file []byte
		want string
	}{
		{"an unresolved layer is not counted", graphOf(op("c = Conv x p"), op("d = Conv missing p")), "float32:1"},
		{"mixed by casts", graphOf(op("c = Conv x p"), op("y = Cast c", to(graph.Float16)), op("v = Cast p", to(graph.Float16)),
			op("d = Conv y v"), op("e = ConvTranspose d v")), "float16:2 float32:1"},
		{"stored narrow, but cast back", graphOf(typed("h", graph.Float16, 4, 4, 1, 1), op("v = CastLike h x"), op("c = Conv x v")), "float32:1"},
		{"weights that are an input", graphOf(onnxtest.Declare(11, "v", bfloat16, "4 4 1 1"), op("y = Cast x", to(bfloat16)), op("c = Conv y v")), "bfloat16:1"},
		{"float64", graphOf(typed("v", graph.Float64, 4, 4, 1, 1), op("y = Cast x", to(graph.Float64)), op("c = Conv y v")), "float64:1"},
		{"integer operators", graphOf(qdq, op("c = ConvInteger q i"), op("d = QLinearConv q scale zero i scale zero scale zero")), "int8:2"},
		{"both dequantized", graphOf(qdq, op("c = Conv y v")), "int8:1"},
		{"dequantized, then moved", graphOf(qdq, op("z = Identity y"), op("u = Transpose v", attr("perm", 1, 0, 2, 3)), op("c = Conv z u")), "int8:1"},
		{"dequantized to a stated size", graphOf(stored, op("q = my:Warp x"), op("y = DequantizeLinear q scale"), declare(13, "y", "1 4 6 6"),
			op("v = DequantizeLinear i scale"), op("c = Conv y v")), "int8:1"},
		{"only the weights dequantized", graphOf(qdq, op("c = Conv x v")), "float32:1"},
		{"only the input dequantized", graphOf(qdq, op("c = Conv y p")), "float32:1"},
		{"dequantized from 16 bits", graphOf(qdq, typed("wide", graph.Uint16), op("r = QuantizeLinear x scale wide"), op("z = DequantizeLinear r scale"), op("c = Conv z v")), "int16:1"},
	} {
		listing := testutil.Must(List(testutil.Must(decode(tt.file)), nil, 0))
		if got := fmt.Sprint(listing.DTypes); got != "map["+tt.want+"]" {
			t.Errorf("%s: got %s, want %s", tt.name, got, tt.want)
		}
	}
}
