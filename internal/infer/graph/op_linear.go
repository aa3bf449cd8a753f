package graph

import (
	"maps"
	"slices"
	"strings"

	"github.com/convtune/convtune/internal/cpu/vector"
)

// matMul is the rule of a product whose right side is the given input.
func matMul(right int) func(*Call) *Tensor {
	return func(c *Call) *Tensor {
		a, b := c.ranked(0, 1), c.ranked(right, 1)
		stackA, stackB := max(len(a)-2, 0), max(len(b)-2, 0)
		c.Require(a[len(a)-1] == b[stackB], "cannot multiply %s by %s", FormatDims(a), FormatDims(b))
		return shaped(slices.Concat(c.broadcast(a[:stackA], b[:stackB]), a[stackA:len(a)-1], b[stackB+1:])...)
	}
}

func gemm(c *Call) *Tensor {
	a, b := c.ranked(0, 2), c.ranked(1, 2)
	if c.Int("transA", 0) != 0 {
		slices.Reverse(a)
	}
	if c.Int("transB", 0) != 0 {
		slices.Reverse(b)
	}
	c.Require(len(a) == 2 && len(b) == 2 && a[1] == b[0], "cannot multiply %s by %s", FormatDims(a), FormatDims(b))
	return shaped(a[0], b[1])
}

func einsum(c *Call) *Tensor {
	equation := strings.NewReplacer(" ", "", "...", ".").Replace(c.Text("equation"))
	left, result, explicit := strings.Cut(equation, "->")
	sizes, uses := map[rune][]int{}, map[rune]int{} // a letter has one size, and the dot any number
	for i, term := range strings.Split(left, ",") {
		dims := c.ranked(i, len(strings.Replace(term, ".", "", 1)))
		spare := len(dims) - len(term) + 1
		for _, letter := range term {
			n := 1
			if letter == '.' {
				n, spare = spare, 1
			}
			sizes[letter], dims = c.broadcast(sizes[letter], dims[:n]), dims[n:]
			uses[letter]++
		}
		c.Require(len(dims) == 0, "has more axes than letters in input %d", i)
	}
	if !explicit {
		letters := slices.DeleteFunc(slices.Sorted(maps.Keys(uses)), func(r rune) bool { return r != '.' && uses[r] > 1 })
		result = string(letters)
	}
	var dims []int
	for _, letter := range result {
		c.Require(uses[letter] > 0 || letter == '.', "has the letter %q only in its result", letter)
		dims = append(dims, sizes[letter]...)
	}
	return shaped(dims...)
}

// attention takes its heads on an axis of their own, or joined in the last.
func attention(c *Call) *Tensor {
	query, value := c.ranked(0, 3), c.ranked(2, 3)
	width := value[len(value)-1]
	if len(query) == 3 {
		heads := c.Int("kv_num_heads", 0)
		c.Require(heads > 0, "has no kv_num_heads")
		width = mulSizes(width/heads, c.Int("q_num_heads", 0))
	}
	return shaped(vector.With(query, len(query)-1, width)...)
}

func recurrent(c *Call) []*Tensor {
	x, weights := c.ranked(0, 3), c.ranked(2, 3)
	directions, hidden := weights[0], weights[2]
	if batchFirst := c.Int("layout", 0) != 0; batchFirst {
		state := shaped(x[0], directions, hidden)
		return []*Tensor{shaped(x[0], x[1], directions, hidden), state, state}
	}
	state := shaped(directions, x[1], hidden)
	return []*Tensor{shaped(x[0], directions, x[1], hidden), state, state}
}

func stft(c *Call) *Tensor {
	x, step := c.ranked(0, 2), toInt(c.scalar(1))
	var frame int
	if c.Has(3) {
		frame = toInt(c.scalar(3))
	} else {
		frame = c.In(2).Size()
	}
	c.Require(step > 0 && frame > 0 && frame <= x[1], "has frames of %d at steps of %d, on a signal of %d", frame, step, x[1])
	bins := frame
	if c.Int("onesided", 1) != 0 {
		bins = frame/2 + 1
	}
	return shaped(x[0], (x[1]-frame)/step+1, bins, 2)
}
