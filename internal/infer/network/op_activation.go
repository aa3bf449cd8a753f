package network

import (
	"math"
	"strings"

	"github.com/convtune/convtune/internal/cpu/vector"
	"github.com/convtune/convtune/internal/infer/graph"
	"github.com/convtune/convtune/internal/infer/program"
)

var activations = withMicrosoft(map[string]*operator{
	"PRelu": elementwise(vector.PReLU), "HardSwish": elementwise(vector.HardSwish),
	"Sigmoid": elementwise(vector.Sigmoid), "Tanh": elementwise(vector.Tanh),
	"Mish": elementwise(vector.Mish), "Softplus": elementwise(vector.Softplus),

	"Relu": {build: func(n node) value {
		if x := n.in(0); x.Type == vector.Int64 {
			return n.combine(maximum, x, scalar(0))
		}
		return n.apply(vector.ReLU, n.in(0))
	}},
	"Clip":      {attributes: "min max", build: clip},
	"LeakyRelu": {attributes: "alpha", build: leakyRelu},
	"HardSigmoid": {attributes: "alpha beta", build: func(n node) value {
		return n.hardSigmoid(n.in(0), n.float("alpha", 0.2), n.float("beta", 0.5))
	}},
	"Gelu": {attributes: "approximate=none|tanh", build: func(n node) value {
		if n.text("approximate", "") == "tanh" {
			return n.apply(vector.TanhGELU, n.in(0))
		}
		return n.apply(vector.GELU, n.in(0))
	}},
	"Swish": swish(1),
	"Elu":   {attributes: "alpha", build: func(n node) value { return n.elu(n.float("alpha", 1), 1) }},
	"Celu":  {attributes: "alpha", build: func(n node) value { return n.elu(n.float("alpha", 1), 1/n.float("alpha", 1)) }},
	"Selu": {attributes: "alpha gamma", build: func(n node) value {
		return n.times(n.elu(n.float("alpha", 1.6732632), 1), n.float("gamma", 1.050701))
	}},
	"Softsign": {build: func(n node) value { return n.div(n.in(0), n.plus(n.abs(n.in(0)), 1)) }},
	"ThresholdedRelu": {attributes: "alpha", build: func(n node) value {
		return n.where(n.apply(vector.Less, scalar(n.float("alpha", 1)), n.in(0)), n.in(0), scalar(0))
	}},
	"Shrink": {attributes: "bias lambd", build: func(n node) value {
		x, bias, bound := n.in(0), n.float("bias", 0), n.float("lambd", 0.5)
		return n.where(n.apply(vector.Less, x, scalar(-bound)), n.plus(x, bias), n.where(n.apply(vector.Less, scalar(bound), x), n.plus(x, -bias), scalar(0)))
	}},

	// These two left the standard, but old files have them.
	"Affine": {attributes: "alpha beta", build: func(n node) value { return n.plus(n.times(n.in(0), n.float("alpha", 1)), n.float("beta", 0)) }},
	"ImageScaler": {attributes: "bias scale", build: func(n node) value {
		x, bias := n.times(n.ranked(0, 2), n.float("scale", 1)), n.floats("bias", noInput)
		if len(bias) == 0 {
			return x
		}
		return n.add(x, n.along(program.Constant(vector.ArrayOf(bias, len(bias))), 1, x.Rank()))
	}},
}, map[string]*operator{
	"Gelu": elementwise(vector.GELU), "BiasGelu": biased(vector.GELU), "FastGelu": biased(vector.TanhGELU), "QuickGelu": swish(1.702),
})

var (
	infinity  = float32(math.Inf(1))
	unitClamp = vector.Clamp(0, 1)
)

func leakyRelu(n node) value { return n.apply(vector.LeakyReLU(n.float("alpha", 0.01)), n.in(0)) }

func (n node) hardSigmoid(x value, alpha, beta float32) value {
	return n.apply(unitClamp, n.plus(n.times(x, alpha), beta))
}

func swish(alpha float32) *operator {
	return &operator{attributes: "alpha", build: func(n node) value {
		return n.mul(n.in(0), n.apply(vector.Sigmoid, n.times(n.in(0), n.float("alpha", alpha))))
	}}
}

func biased(f *vector.Function) *operator {
	return &operator{build: func(n node) value {
		if n.has(1) {
			return n.apply(f, n.add(n.in(0), n.in(1)))
		}
		return n.apply(f, n.in(0))
	}}
}

func clip(n node) value {
	x := n.in(0)
	if x.Type != vector.Int64 {
		return n.clip(x, n.b.Convert(n.parameter("min", 1, -infinity), vector.Float32), n.b.Convert(n.parameter("max", 2, infinity), vector.Float32))
	}
	for i, bound := range []*binary{maximum, minimum} {
		if n.filled(1 + i) {
			x = n.combine(bound, x, n.b.Reshape(n.in(1+i)))
		}
	}
	return x
}

func (n node) clip(x, low, high value) value {
	if low.IsConstant() && high.IsConstant() && low.Words[0] <= high.Words[0] {
		return n.apply(vector.Clamp(low.Words[0], high.Words[0]), x)
	}
	return n.apply(vector.Min, n.apply(vector.Max, x, low), high)
}

// elu returns x where that is positive, and alpha * (exp(rate*x) - 1) elsewhere.
func (n node) elu(alpha, rate float32) value {
	negative := n.times(n.apply(vector.Clamp(-infinity, 0), n.in(0)), rate)
	return n.add(n.times(n.plus(n.apply(vector.Exp, negative), -1), alpha), n.apply(vector.ReLU, n.in(0)))
}

// activation returns one that an attribute names, in any case.
func (n node) activation(name string, alpha, beta float32) *vector.Function {
	switch strings.ToLower(name) {
	case "relu":
		return vector.ReLU
	case "tanh":
		return vector.Tanh
	case "sigmoid":
		return vector.Sigmoid
	case "leakyrelu":
		return vector.LeakyReLU(alpha)
	case "hardsigmoid":
		return vector.Scalar(func(x, _, _ float32) float32 { return min(max(alpha*x+beta, 0), 1) })
	case "affine":
		return vector.Scalar(func(x, _, _ float32) float32 { return alpha*x + beta })
	case "scaledtanh":
		return unary(func(x float64) float64 { return float64(alpha) * math.Tanh(float64(beta)*x) })
	case "elu":
		return unary(func(x float64) float64 { return max(x, 0) + float64(alpha)*math.Expm1(min(x, 0)) })
	case "thresholdedrelu":
		return vector.Scalar(func(x, _, _ float32) float32 { return x * truth(x > alpha) })
	case "softsign":
		return vector.Scalar(func(x, _, _ float32) float32 { return x / (1 + max(x, -x)) })
	case "softplus":
		return vector.Softplus
	}
	n.unsupported("has the activation " + graph.Quote(name))
	return nil
}
