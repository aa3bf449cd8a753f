package network

import (
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/convtune/convtune/internal/infer/graph"
	"github.com/convtune/convtune/internal/infer/program"
	"github.com/convtune/convtune/internal/testutil"
	"github.com/convtune/convtune/internal/testutil/onnxtest"
)

// graphOf has an input x of 1x4x10x10, weights w for a 3x3 layer, and p for a pointwise one.
func graphOf(parts ...[]byte) []byte {
	return modelOf(input("x", "n 4 10 10"), weights("w", 4, 4, 3, 3), weights("p", 4, 4, 1, 1), slices.Concat(parts...))
}

// probed ends a graph in a pointwise layer, which shows the size of y.
func probed(parts ...[]byte) []byte { return graphOf(slices.Concat(parts...), op("c = Conv y p")) }

func pointwise(n, h, w string) string { return "c " + n + ",4," + h + "," + w + ",4,1,1,1,1,0,0,1" }

var graphs = []struct {
	name string
	file []byte
	want string
}{
	{"pads are starts, then ends", graphOf(op("c = Conv x w", attr("pads", 0, 1, 2, 3))), "c c=4,h=10,w=10,m=4,kh=3,kw=3,pw=1,pb=2,pr=3"},
	{"SAME_UPPER pads the end", graphOf(op("c = Conv x w", attr("strides", 2, 2), textAttr("auto_pad", "SAME_UPPER"))), "c c=4,h=10,w=10,m=4,kh=3,kw=3,sh=2,sw=2,pb=1,pr=1"},
	{"SAME_LOWER pads the start", graphOf(op("c = Conv x w", attr("strides", 2, 2), textAttr("auto_pad", "SAME_LOWER"))), "c 1,4,10,10,4,3,3,2,2,1,1,1"},
	{"transposed SAME_UPPER", graphOf(op("c = ConvTranspose x w", attr("strides", 2, 2), textAttr("auto_pad", "SAME_UPPER"))), "c c=4,h=10,w=10,m=4,kh=3,kw=3,sh=2,sw=2,pb=1,pr=1,transposed=1"},
	{"transposed to a shape", graphOf(op("c = ConvTranspose x w", attr("strides", 2, 2), attr("output_shape", 20, 22), attr("group", 2))), "c c=4,h=10,w=10,m=8,kh=3,kw=3,sh=2,sw=2,ph=1,groups=2,transposed=1,oph=1,opw=1"},
	{"1-D", graphOf(weights("v", 2, 4, 5), int64s("s", 0, 0, -1), op("y = Reshape x s"), op("c = Conv y v", attr("dilations", 2))), "c c=4,h=1,w=100,m=2,kh=1,kw=5,dw=2"},
	{"quantised", graphOf(weights("s"), onnxtest.Tensor("z", int(graph.Uint8), nil), op("q = QuantizeLinear x s"), op("v = QuantizeLinear p s"),
		op("y = com.microsoft:QLinearAdd q s z q s z s z"), op("c = QLinearConv y s z v s z s z")), pointwise("1", "10", "10")},
	{"weights listed as inputs", probed(input("p", "4 4 1 1"), op("y = Relu x")), pointwise("1", "10", "10")},

	{"ceil_mode, but no window starts in padding", probed(op("y = MaxPool x", attr("kernel_shape", 3, 2), attr("strides", 2, 4), attr("pads", 0, 1, 0, 1), attr("ceil_mode", 1))), pointwise("1", "5", "3")},
	{"ceil_mode holds without padding too", probed(op("y = MaxPool x", attr("kernel_shape", 3, 3), attr("strides", 2, 2), textAttr("auto_pad", "VALID"), attr("ceil_mode", 1))), pointwise("1", "5", "5")},
	{"nodes out of order", graphOf(op("c = Conv y p"), op("y = Relu z"), op("z = Neg x")), pointwise("1", "10", "10")},
	{"nodes out of order in a branch", graphOf(int64s("yes", 1), op("r = If yes", graphAttr("then_branch", op("c = Conv y p"), op("y = Relu z"), output("c"))),
		op("z = Neg x")), pointwise("1", "10", "10")},
	{"nodes out of order in a function", append(graphOf(op("f = my:Block x p")), message(25, str(1, "Block"), str(10, "my"), str(4, "a"), str(4, "b"), str(5, "c"),
		message(7, nodeFields("c = Conv r b")), message(7, nodeFields("r = Relu a")))...), "f/" + pointwise("1", "10", "10")},
	{"a branch's own name, used again after it", probed(int64s("yes", 1), op("r = If yes", graphAttr("then_branch", op("y = Relu x"), output("y"))), op("y = Neg r")), pointwise("1", "10", "10")},
	{"an input's name, used again", graphOf(op("y = Relu x"), op("x = Neg y"), op("c = Conv x p")), pointwise("1", "10", "10")},
	{"scales work in float32", probed(float32s("s", 1, 1, 0.7, 2.5), op("y = Resize x _ s")), pointwise("1", "7", "25")},
	{"Upsample of opset 9", probed(float32s("s", 1, 1, 2, 2), op("y = Upsample x s")), pointwise("1", "20", "20")},
	{"slices clamp and step back", probed(int64s("a", 1, -1), int64s("b", math.MaxInt64, math.MinInt64), int64s("i", 2, -1), int64s("s", 2, -3), op("y = Slice x a b i s")), pointwise("1", "5", "4")},
	{"uneven split", probed(op("a b y = Split x", attr("axis", 2))), pointwise("1", "2", "10")},
	{"sizes computed in integers", probed(int64s("d", 1, 1, 3, 4), op("s = Shape x"), op("q = Div s d"), op("t = Mul q d"), op("y = Resize x _ _ t")), pointwise("1", "9", "8")},
	{"pads as PyTorch rearranges them", probed(int64s("a", 1, 2, 3, 4), int64s("n", 4), int64s("pairs", -1, 2), int64s("last", -1), int64s("end", -99), int64s("zero", 0),
		op("z = ConstantOfShape n"), op("b = Concat a z", attr("axis", 0)), op("r = Reshape b pairs"), op("s = Slice r last end zero last"),
		op("t = Transpose s"), op("u = Reshape t last"), op("y = Pad x u")), pointwise("1", "17", "13")},
	{"through tokens and back", probed(weights("m", 4, 4), int64s("flat", 0, 4, -1), int64s("back", -1, 4, 20, 5), op("a = Reshape x flat"),
		op("b = Transpose a", attr("perm", 0, 2, 1)), op("d = MatMul b m"), op("e = Einsum d", textAttr("equation", "...tc->...ct")), op("y = Reshape e back")), pointwise("1", "20", "5")},
	{"through a sequence", probed(int64s("parts", 3, 7), int64s("i", -1), op("s = SplitToSequence x parts", attr("axis", 3)), op("y = SequenceAt s i")), pointwise("1", "10", "7")},
	{"a known condition takes one branch", graphOf(int64s("no", 0), op("y = If no",
		graphAttr("then_branch", op("a = Conv x w"), output("a")), graphAttr("else_branch", op("c = Conv x p"), output("c")))), pointwise("1", "10", "10")},
	{"the model's own function", append(graphOf(op("f = my:Block x p", attr("step", 2, 2))), message(25, str(1, "Block"), str(10, "my"), str(4, "a"), str(4, "b"), str(5, "c"),
		message(7, nodeFields("c = Conv a b", message(5, str(1, "strides"), str(21, "step")))))...), "f/c 1,4,10,10,4,1,1,2,2,0,0,1"},
	{"a stated shape bridges an unknown operator", probed(op("y = my:Warp x"), declare(13, "y", "n 4 6 6")), pointwise("1", "6", "6")},

	{"an unknown operator leaves what follows unresolved", graphOf(op("c = Conv x p"), op("y = my:Warp c"), op("a = Conv y w"), op("z = Add a x"), op("b = Conv z w")),
		pointwise("1", "10", "10") + `|operator my.Warp (node "y") has outputs whose sizes are not inferred [a b]`},
	{"one that no layer follows is not mentioned", graphOf(op("c = Conv x p"), op("y = NonMaxSuppression c")), pointwise("1", "10", "10")},
	{"a size from the data", probed(input("s", "4"), op("y = Reshape x s")), `operator Reshape (node "y") has a size that depends on the data or on external weights [c]`},
	{"a size from any operator", probed(int64s("a", 1, 0, 1, 1), int64s("axis", 0), op("s = CumSum a axis"), op("y = Tile x s")), pointwise("1", "20", "30")},
	{"layers in a loop", graphOf(op("y = Loop", graphAttr("body", op("c = Conv x w")))), `operator Loop (node "y") has outputs whose sizes are not inferred [c]`},
	{"branches that disagree", probed(input("b", ""), op("y = If b", graphAttr("then_branch", output("x")), graphAttr("else_branch", output("w")))),
		`operator If (node "y") has a size that depends on the data [c]`},
	{"channels that do not fit", graphOf(op("c = Conv x w", attr("group", 2))), `operator Conv (node "c") gets 4 channels, but its weights take 8 [c]`},
	{"a cycle", graphOf(op("c = Conv c w")), `the value "c" is used before any node makes it [c]`},
}

func TestGraphs(t *testing.T) {
	for _, tt := range graphs {
		t.Run(tt.name, func(t *testing.T) {
			if got := summary(t, tt.file, nil, 0); got != tt.want {
				t.Errorf("got  %s\nwant %s", got, tt.want)
			}
		})
	}
}

func TestInputs(t *testing.T) {
	withInput := func(dims string) []byte {
		return modelOf(input("x", dims), weights("p", 4, 4, 1, 1), op("c = Conv x p"))
	}
	open, fixed := withInput("n 4 h -1"), withInput("2 4 5 5")
	decoded := modelOf(input("bytes", "length"), weights("p", 4, 4, 1, 1), op("y = my:Decode bytes"), op("a = Conv y p"), declare(13, "a", "1 4 6 6"), op("c = Conv a p"))
	opened := modelOf(input("x", "1 4 h w"), weights("p", 4, 4, 1, 1), op("r = Relu x"), op("y = my:Warp r"), op("c = Conv y p"),
		declare(13, "r", "1 4 6 6"), declare(13, "y", "1 4 6 6"))
	stale := probed(op("y = my:Warp x"), declare(13, "y", "1 4 6 6"))
	for _, tt := range []struct {
		name   string
		file   []byte
		inputs map[string][]int
		batch  int
		want   string
	}{
		{"open sizes are not guessed", open, nil, 0, `input "x" has an open size; give it with --input x=1x4x{h}x{?} [c]`},
		{"by name", open, map[string][]int{"x": {3, 4, 6, 7}}, 0, pointwise("3", "6", "7")},
		{"the only input, at another batch", open, map[string][]int{"": {3, 4, 6, 7}}, 8, pointwise("8", "6", "7")},
		{"a wrong name", open, map[string][]int{"y": {1}}, 0, `the model has no input "y"; its inputs are ["x"]`},
		{"a wrong rank", open, map[string][]int{"": {4, 6, 7}}, 0, `--input gives 3 sizes, but input "x" is {n}x4x{h}x{?}`},
		{"a fixed batch stays", fixed, nil, 8, pointwise("2", "5", "5") + "|--batch has no effect"},
		{"a fixed size is overridden", fixed, map[string][]int{"": {1, 4, 9, 9}}, 0, pointwise("1", "9", "9") + `|input "x" is fixed at 2x4x5x5`},
		{"a shape stated for another batch is not used", stale, nil, 8, "operator my.Warp"},
		{"a stated shape outlasts --input", decoded, map[string][]int{"": {1000}}, 0, pointwise("1", "6", "6") +
			`|operator my.Decode (node "y") has outputs whose sizes are not inferred [a]|the file states 1x4x6x6 as the output of operator Conv (node "a")`},
		{"unless others were stated for another size", opened, map[string][]int{"": {1, 4, 9, 9}}, 0, "operator my.Warp"},
		{"too many axes", withInput(strings.Repeat("1 ", 40)), nil, 0, `input "x" has more than 16 axes`},
	} {
		if got := summary(t, tt.file, tt.inputs, tt.batch); !strings.HasPrefix(got, tt.want) {
			t.Errorf("%s:\ngot  %s\nwant %s", tt.name, got, tt.want)
		}
	}
}

func checkListing(t *testing.T, file []byte) {
	m, err := decode(file)
	if err != nil {
		return
	}
	listing, _ := List(m, nil, 0)
	for _, l := range listing.Layers {
		if s, err := l.Shape.Normalize(); err != nil || s != l.Shape {
			t.Errorf("listed %+v: %v", l.Shape, err)
		}
	}
	for _, u := range listing.Unresolved {
		if strings.Contains(u.Cause, program.ErrInternal.Error()) {
			t.Error(u.Cause)
		}
	}
}

func FuzzModel(f *testing.F) {
	for _, tt := range graphs {
		f.Add(tt.file)
	}
	f.Fuzz(checkListing)
}

func TestAListingSurvivesAnyOperator(t *testing.T) {
	values := slices.Concat(input("x", "1 4 10 10"), input("s", ""), weights("w", 4, 4, 3, 3), weights("z", 2, 0, 3), weights("m", 4, 4),
		int64s("e"), int64s("a", 0), int64s("b", -1), int64s("c", 2, -2), int64s("d", 1, math.MaxInt64, 0, math.MinInt64), int64s("g", 1<<25, 1<<25),
		float32s("f", float32(math.NaN())), op("k = Squeeze b"), op("t = Unsqueeze c a"), op("q = SequenceConstruct c t k"))
	names := strings.Fields("x s w z m e a b c d g f k t q _ missing")
	attributes := strings.Fields("axis axes perm pads strides kernel_shape split group blocksize to keepdims new_axis output_shape batch_dims ceil_mode start")
	equations := []string{"", "ij,jk", "...,...->...", "é..->a", "a.b.->", "ab->."}
	random := rand.New(rand.NewPCG(7, 8))
	for _, name := range slices.Sorted(maps.Keys(operators)) {
		var nodes []byte
		for range testutil.Trials(60) {
			line := strings.Repeat("y ", random.IntN(3)) + "u = " + strings.Replace(name, "com.microsoft.", "com.microsoft:", 1)
			for range random.IntN(5) {
				line += " " + names[random.IntN(len(names))]
			}
			numbers := []int{random.IntN(7) - 3, random.IntN(3), 1 << 62, -1}[:random.IntN(5)]
			nodes = slices.Concat(nodes, op(line, attr(attributes[random.IntN(len(attributes))], numbers...),
				textAttr("equation", equations[random.IntN(len(equations))])), op("v = Conv u w"), op("r = Neg u"))
		}
		t.Run(name, func(t *testing.T) { checkListing(t, modelOf(values, nodes)) })
	}
}
