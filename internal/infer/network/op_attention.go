package network

import (
	"cmp"
	"math"
	"slices"

	"github.com/convtune/convtune/internal/cpu/vector"
	"github.com/convtune/convtune/internal/infer/graph"
	"github.com/convtune/convtune/internal/infer/program"
)

const headAttributes = "mask_filter_value num_heads scale unidirectional"

var attentions = withMicrosoft(map[string]*operator{
	"Attention":       {attributes: "is_causal kv_num_heads q_num_heads qk_matmul_output_mode scale softcap softmax_precision", outputs: 4, build: attention},
	"RotaryEmbedding": {attributes: "interleaved num_heads rotary_embedding_dim", build: rotaryEmbedding},
}, map[string]*operator{
	"Attention": {attributes: headAttributes + " do_rotary=0 past_present_share_buffer=0 qkv_hidden_sizes rotary_embedding_dim", build: func(n node) value {
		all := n.b.MatMul(n.shaped(0, -1, -1, -1), n.shaped(1, -1, -1), false)
		if n.has(2) {
			all = n.add(all, n.in(2))
		}
		parts := n.with(all).split(2, n.list("qkv_hidden_sizes", noInput, 3, all.Dims[2]/3))
		return n.attendByHeads(n.with(parts[0].Value, parts[1].Value, parts[2].Value), 3, 4)
	}},
	"MultiHeadAttention": {attributes: headAttributes, build: func(n node) value {
		if !n.has(2) || n.in(0).Rank() != 3 {
			n.unsupported("has packed inputs")
		}
		parts, first := []value{n.in(0), n.ranked(1, 3), n.ranked(2, 3)}, 0
		for i, part := range parts {
			if width := part.Dims[2]; n.has(3) && part.Rank() == 3 {
				n.require(first+width <= n.shaped(3, -1).Size(), "has too short a bias")
				parts[i], first = n.add(part, n.b.Slice(n.in(3), 0, first, width, 1)), first+width
			}
		}
		return n.attendByHeads(n.with(parts...), 4, 6)
	}},
})

// attendByHeads is the rest of ONNX Runtime's operators, given the queries, keys and values. The node's
// own inputs have a mask of the keys, a bias of the scores as input 5, and no past.
func (n node) attendByHeads(given node, mask, past int) value {
	if n.has(past) {
		n.unsupported("has a past")
	}
	query, keys, values := given.heads(0, "num_heads"), given.heads(1, "num_heads"), given.heads(2, "num_heads")
	scale := cmp.Or(n.float("scale", 0), float32(1/math.Sqrt(float64(query.Dims[3]))))
	scores, hidden := n.b.MatMul(n.times(query, scale), keys, true), n.float("mask_filter_value", -10000)
	d := scores.Dims
	if n.has(5) {
		scores = n.add(scores, n.in(5))
	}
	if n.has(mask) {
		visible := n.in(mask)
		switch {
		case slices.Equal(visible.Dims, d[:1]): // it has lengths
			visible = program.Each(n.b, below.integers, n.counting(d[3]), n.along(visible, 0, 4))
		case visible.Rank() == 2 || visible.Rank() == 3:
			visible = n.b.Reshape(n.real(mask), visible.Dims[0], 1, vector.Size(visible.Dims[1:visible.Rank()-1]), d[3])
		default:
			n.unsupported("has a mask of " + graph.FormatDims(visible.Dims))
		}
		scores = n.add(scores, n.times(n.not(visible), hidden))
	}
	if n.flag("unidirectional") {
		scores = n.where(program.Each(n.b, atMost.integers, n.diagonals(d[2], d[3]), program.Scalar[int64](0)), scores, scalar(-infinity))
	}
	return given.joinHeads(n.b.MatMul(n.softmax(scores, 3), values, false))
}

// heads returns input i as batch, heads, sequence and width. An attribute counts the heads if they are joined in its last axis.
func (n node) heads(i int, attribute string) value {
	x := n.in(i)
	if x.Rank() != 3 {
		return n.shaped(i, -1, -1, -1, -1)
	}
	heads := n.int(attribute, 0)
	n.require(heads > 0 && x.Dims[2]%heads == 0, "cannot divide %d among %d heads", x.Dims[2], heads)
	return n.moveAxis(n.b.Reshape(x, x.Dims[0], x.Dims[1], heads, x.Dims[2]/heads), 2, 1)
}

// joinHeads undoes heads, if the first input needed that.
func (n node) joinHeads(y value) value {
	if n.in(0).Rank() != 3 {
		return y
	}
	return n.b.Reshape(n.moveAxis(y, 1, 2), y.Dims[0], y.Dims[2], y.Dims[1]*y.Dims[3])
}

func attention(n node) value {
	query, keys, values := n.heads(0, "q_num_heads"), n.heads(1, "kv_num_heads"), n.heads(2, "kv_num_heads")
	past := keys.Dims[2]
	if n.has(4) {
		keys, values = n.b.Concat(2, n.shaped(4, -1, -1, -1, -1), keys), n.b.Concat(2, n.shaped(5, -1, -1, -1, -1), values)
	}
	n.give(1, n.dtype(1), keys)
	n.give(2, n.dtype(2), values)
	d, shared, length := query.Dims, keys.Dims[1], keys.Dims[2]
	n.require(shared > 0 && d[1]%shared == 0, "cannot share %d heads among %d", shared, d[1])
	// The heads that share their keys are one longer sequence.
	multiply := func(x, y value, transposed bool) value {
		z := n.b.MatMul(n.b.Reshape(x, d[0], shared, d[1]/shared*d[2], x.Dims[3]), y, transposed)
		return n.b.Reshape(z, d[0], d[1], d[2], z.Dims[3])
	}
	scores := multiply(n.times(query, n.float("scale", float32(1/math.Sqrt(float64(d[3]))))), keys, true)
	stages := []value{scores, n.masked(scores, length-past)}
	if scores = stages[1]; n.float("softcap", 0) > 0 {
		scores = n.times(n.apply(vector.Tanh, n.times(scores, 1/n.float("softcap", 0))), n.float("softcap", 0))
	}
	stages = append(stages, scores, n.softmax(scores, 3))
	n.give(3, n.dtype(0), stages[n.index(n.int("qk_matmul_output_mode", 0), len(stages))])
	return n.joinHeads(multiply(stages[3], values, false))
}

// masked applies an Attention's masks to its scores, whose keys start with so many from the past.
func (n node) masked(scores value, past int) value {
	queries, keys := scores.Dims[2], scores.Dims[3]
	hide := func(visible value) { scores = n.where(visible, scores, scalar(-infinity)) }
	if n.has(3) {
		mask, fill := n.ranked(3, 1), -infinity
		if n.dtype(3) == graph.Bool {
			fill = 0
		}
		if last, none := mask.Rank()-1, make([]int, mask.Rank()); mask.Dims[last] > 1 {
			mask = n.padWith(mask, none, vector.With(none, last, keys-mask.Dims[last]), scalar(fill))
		}
		if n.dtype(3) == graph.Bool {
			hide(mask)
		} else {
			scores = n.add(scores, mask)
		}
	}
	if n.flag("is_causal") {
		hide(program.Each(n.b, atMost.integers, n.diagonals(queries, keys), program.Scalar(int64(past))))
	}
	if n.has(6) {
		hide(program.Each(n.b, below.integers, n.counting(keys), n.along(n.in(6), 0, 4)))
	}
	return scores
}

func rotaryEmbedding(n node) value {
	x := n.heads(0, "num_heads")
	width := n.int("rotary_embedding_dim", 0)
	if width == 0 {
		width = x.Dims[3]
	}
	n.require(width > 0 && width%2 == 0 && width <= x.Dims[3], "cannot rotate %d of %d channels", width, x.Dims[3])
	angles := func(i int) value {
		table := n.ranked(i, 2)
		if n.has(3) {
			table = n.b.Gather(table, n.in(3), 0)
		}
		n.require(table.Rank() == 3 && table.Dims[2] >= width/2, "has angles of %v", table.Dims)
		return n.insertAxis(n.b.Slice(table, 2, 0, width/2, 1), 1)
	}
	second, step, axis := width/2, 1, 3 // where the pairs' second parts are, and how they are put back
	if n.flag("interleaved") {
		second, step, axis = 1, 2, 4
	}
	a, b, cos, sin := n.b.Slice(x, 3, 0, width/2, step), n.b.Slice(x, 3, second, width/2, step), angles(1), angles(2)
	pairs := n.b.Concat(axis, n.insertAxis(n.sub(n.mul(a, cos), n.mul(b, sin)), axis), n.insertAxis(n.add(n.mul(a, sin), n.mul(b, cos)), axis))
	rotated := n.b.Reshape(pairs, append(slices.Clone(x.Dims[:3]), width)...)
	return n.joinHeads(n.b.Concat(3, rotated, n.b.Slice(x, 3, width, x.Dims[3]-width, 1)))
}
