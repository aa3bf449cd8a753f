package network

import (
	"slices"
	"testing"
)

func TestOnlyABatchIsFilledIn(t *testing.T) {
	// overTime convolves along the first axis of x, after the given nodes make y of t.
	overTime := func(dims string, parts ...[]byte) []byte {
		if parts == nil {
			parts = [][]byte{op("y = Identity t")}
		}
		return modelOf(input("x", dims), weights("v", 4, 4, 1), op("t = Transpose x", attr("perm", 1, 2, 0)), slices.Concat(parts...), op("c = Conv y v"))
	}
	// frames convolves each frame, and then along all of them.
	frames := func(name string) []byte {
		return modelOf(input("x", name+" 4 1"), weights("v", 4, 4, 1), int64s("s", 1, 4, -1), op("a = Conv x v"), op("y = Reshape a s"), op("c = Conv y v"))
	}
	ask := func(dims string) string { return `input "x" has an open size; give it with --input x=` + dims }
	for _, tt := range []struct {
		name   string
		file   []byte
		inputs map[string][]int
		batch  int
		want   string
	}{
		{"time first", overTime("T 1 4"), nil, 0, ask("{T}x1x4 [c]")},
		{"without a name", overTime("-1 1 4"), nil, 0, ask("{?}x1x4 [c]")},
		{"named as a batch", overTime("batch 1 4"), nil, 0, ask("{batch}x1x4 [c]")},
		{"with --batch", overTime("T 1 4"), nil, 8, ask("{T}x1x4 [c]")},
		{"given", overTime("T 1 4"), map[string][]int{"": {50, 1, 4}}, 0, pointwise("1", "1", "50")},
		{"given, with --batch", overTime("T 1 4"), map[string][]int{"": {50, 1, 4}}, 8,
			pointwise("1", "1", "50") + `|--batch has no effect on input "x", whose axis 0 is no batch`},
		{"divided before the layer", overTime("T 1 4", op("y = MaxPool t", attr("kernel_shape", 1), attr("strides", 160))), nil, 0, ask("{T}x1x4 [c]")},
		{"too short at 1", overTime("T 1 4", op("y = MaxPool t", attr("kernel_shape", 400))), nil, 0, ask("{T}x1x4 [c]")},
		{"one name for every size", modelOf(input("x", "d 4 d d"), weights("p", 4, 4, 1, 1), op("c = Conv x p")), nil, 0, ask("{d}x4x{d}x{d} [c]")},
		{"beside a true batch", overTime("T 1 4", op("y = Relu t"), input("z", "n 4 5"), op("a = Conv z v")), nil, 0,
			"a 1,4,1,5,4,1,1,1,1,0,0,1|" + ask("{T}x1x4 [c]")},
		{"joined with another", overTime("-1 1 4", input("z", "-1 1 4"), op("u = Transpose z", attr("perm", 1, 2, 0)), op("y = Concat t u", attr("axis", 0))), nil, 0,
			ask("{?}x1x4 [c]")},
		{"a batch for only some layers", frames("frames"), nil, 0, ask("{frames}x4x1 [a c]")},
		{"and named as one", frames("batch"), nil, 0, "a," + pointwise("1", "1", "1") +
			"|{batch} is read as the batch, but other sizes of layers depend on it; if it is no batch, give it with --input"},

		{"a batch of any name", modelOf(input("x", "sequence_length 4 5 5"), weights("p", 4, 4, 1, 1), op("c = Conv x p")), nil, 8, pointwise("8", "5", "5")},
		{"a batch after the time", overTime("7 batch 4"), nil, 2, pointwise("2", "1", "7")},
		{"a graph that works only at 1", probed(int64s("s", 1, 4, 20, 5), op("y = Reshape x s")), nil, 0, pointwise("1", "20", "5")},
		{"windows folded into the batch", probed(int64s("s", -1, 4, 5, 5), op("y = Reshape x s")), nil, 0, pointwise("4", "5", "5")},
	} {
		if got := summary(t, tt.file, tt.inputs, tt.batch); got != tt.want {
			t.Errorf("%s:\ngot  %s\nwant %s", tt.name, got, tt.want)
		}
	}
}
