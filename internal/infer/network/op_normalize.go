package network

import (
	"slices"

	"github.com/convtune/convtune/internal/cpu/vector"
)

var normalizations = map[string]operator{
	"BatchNormalization":    {attributes: "epsilon momentum spatial=1 training_mode", translate: batchNorm, outputs: 3},
	"InstanceNormalization": {attributes: "epsilon", translate: instanceNorm},
	"GroupNormalization":    {attributes: "epsilon num_groups stash_type", translate: groupNorm},
	"LayerNormalization":    {attributes: "axis epsilon stash_type", translate: layerNorm, outputs: 3},
	"RMSNormalization":      {attributes: "axis epsilon stash_type", translate: rmsNorm},
	"LpNormalization":       {attributes: "axis p=1|2", translate: lpNorm},
	"LRN":                   {attributes: "alpha beta bias size", translate: localResponseNorm},
	"Softmax":               {attributes: "axis", translate: softmax},
	"LogSoftmax":            {attributes: "axis", translate: logSoftmax},
}

// perChannel lays input i, a list, along axis 1 of x.
func (n node) perChannel(i int, x value) value {
	n.Require(len(x.Dims) >= 2, "needs a batch and channels")
	return n.b.Reshape(n.in(i), append([]int{x.Dims[1]}, slices.Repeat([]int{1}, len(x.Dims)-2)...)...)
}

// moments returns the mean of x along some axes, x less that, and the variance.
func (n node) moments(x value, axes ...int) (mean, centred, variance value) {
	mean = n.mean(x, axes...)
	centred = n.sub(x, mean)
	return mean, centred, n.mean(n.mul(centred, centred), axes...)
}

func (n node) inverseDeviation(variance value) value {
	return n.reciprocal(n.apply(vector.Sqrt, n.plus(variance, n.Float("epsilon", 1e-5))))
}

func batchNorm(n node) value {
	x := n.in(0)
	mean, variance := n.perChannel(3, x), n.perChannel(4, x)
	// Networks that standardise their weights do so with a BatchNorm in training.
	if n.Int("training_mode", 0) != 0 || n.Opset() < 14 && len(n.Outputs) > 1 {
		momentum, running := n.Float("momentum", 0.9), []value{mean, variance}
		mean, _, variance = n.moments(x, append(axesFrom(x, 2), 0)...)
		for i, batch := range []value{mean, variance} {
			n.set(n.results[1+i], n.b.Reshape(n.add(n.times(running[i], momentum), n.times(batch, 1-momentum)), x.Dims[1]))
		}
	}
	scale := n.mul(n.perChannel(1, x), n.inverseDeviation(variance))
	return n.add(n.mul(x, scale), n.sub(n.perChannel(2, x), n.mul(mean, scale)))
}

// instanceNorm also finds the group normalisation that PyTorch exports as one of a
// reshaped tensor, whose channels need not then be reordered.
func instanceNorm(n node) value {
	x := n.in(0)
	n.Require(len(x.Dims) >= 2, "needs a batch and channels")
	groups := x.Dims[1]
	if whole := x.BeforeReshape(); len(whole.Dims) > 2 && whole.Dims[0] == x.Dims[0] && whole.Dims[1]%max(groups, 1) == 0 {
		x = whole
	}
	return n.b.Reshape(n.normalizeGroups(x, groups), n.dims()...)
}

func groupNorm(n node) value { return n.normalizeGroups(n.in(0), n.Int("num_groups", 0)) }

// normalizeGroups gives each channel its group's statistics, so that vectors can run along all the channels.
func (n node) normalizeGroups(x value, groups int) value {
	n.Require(len(x.Dims) >= 2 && groups > 0 && x.Dims[1]%groups == 0, "cannot divide its channels into %d groups", groups)
	grouped, pixels := []int{x.Dims[0], groups, x.Dims[1] / groups}, axesFrom(x, 2)
	spread := func(v value, batch int) value {
		return n.b.Reshape(n.b.Expand(v, append([]int{batch}, grouped[1:]...)), slices.Concat([]int{batch, x.Dims[1]}, slices.Repeat([]int{1}, len(pixels)))...)
	}
	mean := func(v value) value {
		return spread(n.mean(n.b.Reshape(n.mean(v, pixels...), grouped...), 2), x.Dims[0])
	}
	// There is a scale and a bias for each group, or for each channel.
	parameter := func(i int) value { return spread(n.b.Reshape(n.in(i), groups, n.in(i).Size()/groups), 1) }
	centred := n.sub(x, mean(x))
	return n.add(n.mul(centred, n.mul(parameter(1), n.inverseDeviation(mean(n.mul(centred, centred))))), parameter(2))
}

func layerNorm(n node) value {
	x := n.in(0)
	mean, centred, variance := n.moments(x, axesFrom(x, n.Axis(-1, len(x.Dims)))...)
	inverse := n.inverseDeviation(variance)
	n.set(n.results[1], mean)
	n.set(n.results[2], inverse)
	y := n.mul(n.mul(centred, inverse), n.in(1))
	if n.Has(2) {
		return n.add(y, n.in(2))
	}
	return y
}

func rmsNorm(n node) value {
	x := n.in(0)
	square := n.mean(n.mul(x, x), axesFrom(x, n.Axis(-1, len(x.Dims)))...)
	return n.mul(n.mul(x, n.inverseDeviation(square)), n.in(1))
}

func lpNorm(n node) value {
	x, norm := n.in(0), node.l2
	if n.Int("p", 2) == 1 {
		norm = node.l1
	}
	const smallest = 0x1p-126 // so that zeros stay zeros
	return n.div(x, n.apply(vector.Max, norm(n, x, n.Axis(-1, len(x.Dims))), n.b.Scalar(smallest)))
}

func localResponseNorm(n node) value {
	x, size := n.in(0), n.Int("size", 0)
	n.Require(len(x.Dims) >= 2 && size > 0, "needs channels and a size")
	channels, weight := x.Dims[1], n.Float("alpha", 1e-4)/float32(size)
	sums := n.b.Resample(n.mul(x, x), false, n.b.Table(1, channels, min(size, channels), func(t *vector.Table, c int) {
		for i := max(c-(size-1)/2, 0); i <= min(c+size/2, channels-1); i++ {
			t.Add(i, weight)
		}
	}))
	return n.div(x, n.power(n.plus(sums, n.Float("bias", 1)), n.b.Scalar(n.Float("beta", 0.75))))
}

// lessMaximum returns a softmax's input less its maximum, and its axes. Before opset 13, those run to the end.
func (n node) lessMaximum() (value, []int) {
	x := n.in(0)
	var axes []int
	if n.Opset() < 13 {
		axes = axesFrom(x, n.Axis(min(1, len(x.Dims)-1), len(x.Dims)))
	} else {
		axes = []int{n.Axis(-1, len(x.Dims))}
	}
	return n.sub(x, n.b.Max(x, axes...)), axes
}

func softmax(n node) value {
	x, axes := n.lessMaximum()
	powers := n.apply(vector.Exp, x)
	return n.mul(powers, n.reciprocal(n.b.Sum(powers, axes...)))
}

func logSoftmax(n node) value {
	x, axes := n.lessMaximum()
	return n.sub(x, n.apply(logarithm, n.b.Sum(n.apply(vector.Exp, x), axes...)))
}
