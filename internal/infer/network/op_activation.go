package network

import (
	"math"

	"github.com/convtune/convtune/internal/cpu/vector"
	"github.com/convtune/convtune/internal/infer/program"
)

var activations = map[string]operator{
	"Relu": elementwise(vector.ReLU), "PRelu": elementwise(vector.PReLU), "HardSwish": elementwise(vector.HardSwish),
	"Sigmoid": elementwise(vector.Sigmoid), "Tanh": elementwise(vector.Tanh),
	"Mish": elementwise(vector.Mish), "Softplus": elementwise(program.Softplus),

	"Clip": {attributes: "min max", translate: clip},
	"LeakyRelu": {attributes: "alpha", translate: func(n node) value {
		return n.apply(vector.LeakyReLU(n.Float("alpha", 0.01)), n.in(0))
	}},
	"HardSigmoid": {attributes: "alpha beta", translate: func(n node) value {
		return n.apply(vector.Clamp(0, 1), n.plus(n.times(n.in(0), n.Float("alpha", 0.2)), n.Float("beta", 0.5)))
	}},
	"Gelu": {attributes: "approximate=none|tanh", translate: func(n node) value {
		if n.Text("approximate") == "tanh" {
			return n.apply(vector.TanhGELU, n.in(0))
		}
		return n.apply(vector.GELU, n.in(0))
	}},
	"Swish": {attributes: "alpha", translate: func(n node) value {
		return n.mul(n.in(0), n.apply(vector.Sigmoid, n.times(n.in(0), n.Float("alpha", 1))))
	}},
	"Elu": {attributes: "alpha", translate: func(n node) value { return n.elu(n.Float("alpha", 1), 1) }},
	"Celu": {attributes: "alpha", translate: func(n node) value {
		return n.elu(n.Float("alpha", 1), 1/n.Float("alpha", 1))
	}},
	"Selu": {attributes: "alpha gamma", translate: func(n node) value {
		return n.times(n.elu(n.Float("alpha", 1.6732632), 1), n.Float("gamma", 1.050701))
	}},
	"Softsign": {translate: func(n node) value { return n.div(n.in(0), n.plus(n.abs(n.in(0)), 1)) }},
	"ThresholdedRelu": {attributes: "alpha", translate: func(n node) value {
		return n.apply(choose, n.apply(greater, n.in(0), n.b.Scalar(n.Float("alpha", 1))), n.in(0), n.b.Scalar(0))
	}},
}

var infinity = float32(math.Inf(1))

func clip(n node) value {
	x, low, high := n.in(0), n.parameter("min", 1, -infinity), n.parameter("max", 2, infinity)
	if l, h := low.Constant(), high.Constant(); l != nil && h != nil && l[0] <= h[0] {
		return n.apply(vector.Clamp(l[0], h[0]), x)
	}
	return n.apply(vector.Min, n.apply(vector.Max, x, low), high)
}

// elu returns x where that is positive, and alpha * (exp(rate*x) - 1) elsewhere.
func (n node) elu(alpha, rate float32) value {
	negative := n.times(n.apply(vector.Clamp(-infinity, 0), n.in(0)), rate)
	return n.add(n.times(n.plus(n.apply(vector.Exp, negative), -1), alpha), n.apply(vector.ReLU, n.in(0)))
}
