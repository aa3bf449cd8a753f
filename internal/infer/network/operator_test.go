package network

import (
	"bytes"
	"context"
	"errors"
	"io"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/convtune/convtune/internal/decide/resolve"
	"github.com/convtune/convtune/internal/infer/graph"
	"github.com/convtune/convtune/internal/infer/program"
	"github.com/convtune/convtune/internal/testutil"
	"github.com/convtune/convtune/internal/testutil/onnxtest"
)

func parse(file []byte) (*Network, error) {
	return Read(io.NewSectionReader(bytes.NewReader(file), 0, int64(len(file))), "", resolve.ConvOptions{MaxMemory: 1 << 24})
}

// Byte-wise fuzzing seldom reaches an operator, so this gives each one awkward inputs.
func TestOperatorsRunOrRefuseAnyInputs(t *testing.T) {
	values := slices.Concat(input("x", "1 2 3 3"), input("v", "2"), onnxtest.Declare(11, "i", onnxtest.Int64, "2"),
		onnxtest.Float32s("w", make([]float32, 16), 2, 2, 2, 2), onnxtest.Float32s("m", make([]float32, 9), 3, 3), onnxtest.Float32s("z", nil, 2, 0, 3),
		int64s("e"), int64s("a", 0), int64s("b", -1), int64s("c", 2, -2), int64s("d", 1, math.MaxInt64, 0, math.MinInt64), int64s("g", 1<<25, 1<<25),
		float32s("f", float32(math.NaN())), op("k = Squeeze b"), op("t = Unsqueeze c a"), op("q = SequenceConstruct c t k"), op("u = Cast x", attr("to", int(graph.Uint8))))
	inputs := []Tensor{{Shape: []int{1, 2, 3, 3}, Float32: make([]float32, 18)}, {Shape: []int{2}, Float32: []float32{1e30, -1}}, {Shape: []int{2}, Int64: []int64{1, 3}}}
	names, random, ran := strings.Fields("x x x v i w m z e a b c d g f k t q u _"), rand.New(rand.NewPCG(7, 8)), 0
	for _, name := range slices.Sorted(maps.Keys(operators)) {
		for range testutil.Trials(25) {
			line := "y" + strings.Repeat(" o", random.IntN(2)) + " = " + strings.Replace(name, "com.microsoft.", "com.microsoft:", 1)
			for range 1 + random.IntN(4) {
				line += " " + names[random.IntN(len(names))]
			}
			var attributes []byte
			for spec := range strings.FieldsSeq(operators[name].attributes) {
				if random.IntN(3) == 0 && !strings.Contains(spec, "=") {
					attributes = append(attributes, attr(spec, []int{random.IntN(7) - 3, random.IntN(3), 1 << 62, -1}[:1+random.IntN(4)]...)...)
				}
			}
			n, err := parse(modelOf(values, op(line, attributes), output("y")))
			if err == nil {
				ctx, stop := context.WithTimeout(t.Context(), time.Second)
				err = n.Run(ctx, make([]Tensor, 1), inputs, nil)
				stop()
			}
			if err == nil {
				ran++
			} else if errors.Is(err, program.ErrInternal) {
				t.Errorf("%s: %v", line, err)
			}
		}
	}
	if ran < len(operators)/2 {
		t.Errorf("only %d nodes ran", ran)
	}
}

func TestASegmentEndsOnlyWhereDataDecidesASize(t *testing.T) {
	n := testutil.Must(parse(modelOf(input("x", "n"), onnxtest.Declare(11, "rows", onnxtest.Int64, "1"), int64s("rest", -1), output("y"),
		op("s = Concat rows rest", attr("axis", 0)), op("a = Relu x"), op("b = Reshape a s"), op("c = Neg b"), op("at = NonZero c"), op("y = Transpose at"))))
	for i, x := range [][]float32{{1, -1, 2, 3}, {4, 5, -6, 7}, {0, 0, 0, 1}} {
		outputs, trace := make([]Tensor, 1), new(Trace)
		err := n.Run(t.Context(), outputs, []Tensor{{Shape: []int{4}, Float32: x}, {Shape: []int{1}, Int64: []int64{2}}}, trace)
		if want := [][]int64{{0, 0, 1, 0, 1, 1}, {0, 0, 0, 1, 1, 1}, {1, 1}}[i]; err != nil || !slices.Equal(outputs[0].Int64, want) {
			t.Errorf("got %v, %v; want %v", outputs[0], err, want)
		}
		if planned := trace.Planning > 0; i == 1 && planned || len(n.plans) != 3 || len(n.plans[0]) != 1 {
			t.Errorf("run %d planned: %v, and left the plans %v", i, planned, n.plans)
		}
	}
}

func TestALoopKeepsItsConstantsAfterTheFirstPlan(t *testing.T) {
	n := testutil.Must(parse(modelOf(input("x", "1"), int64s("count", 3), output("y"), op("y = Loop count _ x", graphAttr("body",
		input("i", ""), input("again", ""), input("in", "1"), float32s("two", 2), op("step = Neg two"), op("sum = Add in step"),
		op("out = Compress sum sum"), output("again"), output("out"))))))
	outputs := make([]Tensor, 1)
	if err := n.Run(t.Context(), outputs, []Tensor{{Shape: []int{1}, Float32: []float32{1}}}, nil); err != nil || outputs[0].Float32[0] != -5 {
		t.Errorf("got %v, %v", outputs, err)
	}
}

func TestRunInWritesTheOutputsThatFit(t *testing.T) {
	n := testutil.Must(parse(modelOf(input("x", "n"), output("y"), output("z"), op("y = Neg x"), op("z = Abs y"))))
	fits, long := []float32{9, 9}, []float32{9, 9, 9}
	outputs := []Tensor{{Float32: fits}, {Float32: long}}
	err := n.RunIn(t.Context(), new(program.Workspace), outputs, []Tensor{{Shape: []int{2}, Float32: []float32{1, -2}}}, nil)
	if got := slices.Concat(fits, long, outputs[0].Float32, outputs[1].Float32); err != nil || !slices.Equal(got, []float32{-1, 2, 9, 9, 9, -1, 2, 1, 2}) {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestAModelMayHaveNoOutputs(t *testing.T) {
	if err := testutil.Must(parse(modelOf(float32s("c", 1), op("d = Neg c")))).Run(t.Context(), nil, nil, nil); err != nil {
		t.Error(err)
	}
}
