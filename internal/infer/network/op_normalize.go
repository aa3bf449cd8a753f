package network

import (
	"cmp"

	"github.com/convtune/convtune/internal/cpu/vector"
)

const layerNormAttributes = "axis epsilon stash_type"

var normalizations = withMicrosoft(map[string]*operator{
	"BatchNormalization":    {attributes: "epsilon momentum spatial training_mode", build: batchNorm, outputs: 3},
	"InstanceNormalization": {attributes: "epsilon", build: instanceNorm},
	"GroupNormalization": {attributes: "epsilon num_groups stash_type", build: func(n node) value {
		return n.normalizeGroups(n.ranked(0, 2), n.int("num_groups", 0))
	}},
	"LayerNormalization":           {attributes: layerNormAttributes, build: layerNorm, outputs: 3},
	"RMSNormalization":             {attributes: layerNormAttributes, build: rmsNorm},
	"SimplifiedLayerNormalization": {attributes: layerNormAttributes, build: rmsNorm},
	"MeanVarianceNormalization":    {attributes: "axes across_channels normalize_variance", build: meanVarianceNorm},
	"LpNormalization":              {attributes: "axis p=1|2", build: lpNorm},
	"LRN":                          {attributes: "alpha beta bias size", build: localResponseNorm},
	"Softmax":                      {attributes: "axis", build: func(n node) value { return n.softmax(n.in(0), n.softmaxAxes(n.opset)...) }},
	"LogSoftmax":                   {attributes: "axis", build: logSoftmax},
}, map[string]*operator{
	"SkipLayerNormalization":           skipping(4, func(n node) value { return n.normalizeLayer(1e-12) }),
	"SkipSimplifiedLayerNormalization": skipping(3, func(n node) value { return n.normalizeSquares(1e-12) }),
})

// skipping normalises the sum of the first two inputs and a bias. The inputs between them are its parameters.
func skipping(bias int, normalize func(node) value) *operator {
	return &operator{attributes: "epsilon", outputs: 4, build: func(n node) value {
		sum := n.add(n.in(0), n.in(1))
		if n.has(bias) {
			sum = n.add(sum, n.in(bias))
		}
		n.give(3, n.dtype(0), sum)
		return normalize(n.with(sum, n.in(2), n.optional(3)))
	}}
}

// centre returns the mean of x, which it finds with the given function, x less that, and the variance. It goes by the
// differences from a sample of x. Their sum is smaller, and rounds less: that of a flat tensor not at all.
func (n node) centre(x, sample value, average func(value) value) (mean, centred, variance value) {
	mean = n.add(sample, average(n.sub(x, sample)))
	deviation := n.sub(x, mean) // once for each use, so that neither is stored
	return mean, n.sub(x, mean), average(n.mul(deviation, deviation))
}

// moments is centre along some axes.
func (n node) moments(x value, axes ...int) (mean, centred, variance value) {
	return n.centre(x, n.first(x, axes...), func(v value) value { return n.mean(v, axes...) })
}

// isRow reports whether the axes suit a function of rows: there is one, which fills a vector and fits the cache.
func isRow(x value, axes []int) bool {
	return len(axes) == 1 && x.Dims[axes[0]] >= 8 && x.Dims[axes[0]] <= 1<<14
}

// first returns the first place of x along some axes.
func (n node) first(x value, axes ...int) value {
	for _, axis := range axes {
		x = n.b.Slice(x, axis, 0, min(x.Dims[axis], 1), 1)
	}
	return x
}

func (n node) inverseDeviation(variance value, epsilon float32) value {
	return n.reciprocal(n.apply(vector.Sqrt, n.plus(variance, n.float("epsilon", epsilon))))
}

func batchNorm(n node) value {
	x := n.ranked(0, 2)
	// A parameter is a list for the channels, or in old opsets a tensor like one image.
	placed := func(v value) value {
		if v.Rank() != 1 {
			return v
		} else if v.Size() != x.Dims[1] {
			n.fail("has %d parameters for %d channels", v.Size(), x.Dims[1])
		}
		return n.along(v, 1, x.Rank())
	}
	mean, variance := n.in(3), n.in(4)
	// Networks that standardise their weights do so with a BatchNorm in training.
	if n.flag("training_mode") || n.opset < 14 && len(n.results) > 1 {
		momentum := n.float("momentum", 0.9)
		mean, _, variance = n.moments(x, append(axesFrom(x, 2), 0)...)
		mean, variance = n.b.Reshape(mean, x.Dims[1]), n.b.Reshape(variance, x.Dims[1])
		for i, batch := range []value{mean, variance} {
			n.give(1+i, n.dtype(3), n.add(n.times(n.in(3+i), momentum), n.times(batch, 1-momentum)))
		}
	}
	affine := n.b.Once("affine", func() []value {
		scale := n.mul(n.in(1), n.inverseDeviation(variance, 1e-5))
		return []value{scale, n.sub(n.in(2), n.mul(mean, scale))}
	}, n.in(1), n.in(2), mean, variance)
	return n.b.Expand(n.add(n.mul(x, placed(affine[0])), placed(affine[1])), x.Dims)
}

// instanceNorm also finds the group normalisation that PyTorch exports as one of a
// reshaped tensor, whose channels need not then be reordered.
func instanceNorm(n node) value {
	x := n.ranked(0, 2)
	groups := x.Dims[1]
	if whole := x.BeforeReshape(); whole.Rank() > 2 && whole.Dims[0] == x.Dims[0] && whole.Dims[1]%max(groups, 1) == 0 {
		x = whole
	}
	return n.b.Reshape(n.normalizeGroups(x, groups), n.in(0).Dims...)
}

// normalizeGroups gives each channel its group's statistics, so that vectors can run along all the channels.
func (n node) normalizeGroups(x value, groups int) value {
	if groups <= 0 || x.Dims[1]%groups != 0 {
		n.fail("cannot divide %d channels into %d groups", x.Dims[1], groups)
	} else if x.Size() == 0 {
		return x
	}
	grouped, pixels := []int{x.Dims[0], groups, x.Dims[1] / groups}, axesFrom(x, 2)
	spread := func(v value, batch int) value {
		return n.b.Reshape(n.b.Expand(v, vector.With(grouped, 0, batch)), append([]int{batch, x.Dims[1]}, ones(len(pixels))...)...)
	}
	// There is a scale and a bias for each group, or for each channel.
	parameter := func(i int) value { return spread(n.b.Reshape(n.in(i), groups, n.in(i).Size()/groups), 1) }
	sample := spread(n.first(n.b.Reshape(n.first(x, pixels...), grouped...), 2), x.Dims[0])
	_, centred, variance := n.centre(x, sample, func(v value) value {
		return spread(n.mean(n.b.Reshape(n.mean(v, pixels...), grouped...), 2), x.Dims[0])
	})
	return n.add(n.mul(centred, n.mul(parameter(1), n.inverseDeviation(variance, 1e-5))), parameter(2))
}

func layerNorm(n node) value { return n.normalizeLayer(1e-5) }

func (n node) normalizeLayer(epsilon float32) value {
	x := n.in(0)
	axes := axesFrom(x, n.axis(-1, x.Rank()))
	if isRow(x, axes) && !n.wants(1) && !n.wants(2) {
		return n.apply(vector.Normalize(x.Dims[axes[0]], n.float("epsilon", epsilon)), x, n.in(1), cmp.Or(n.optional(2), scalar(0)))
	}
	mean, centred, variance := n.moments(x, axes...)
	inverse := n.inverseDeviation(variance, epsilon)
	n.give(1, n.dtype(0), mean)
	n.give(2, n.dtype(0), inverse)
	y := n.mul(n.mul(centred, inverse), n.in(1))
	if n.has(2) {
		return n.add(y, n.in(2))
	}
	return y
}

func rmsNorm(n node) value { return n.normalizeSquares(1e-5) }

func (n node) normalizeSquares(epsilon float32) value {
	x := n.in(0)
	square := n.mean(n.mul(x, x), axesFrom(x, n.axis(-1, x.Rank()))...)
	return n.mul(n.mul(x, n.inverseDeviation(square, epsilon)), n.in(1))
}

func meanVarianceNorm(n node) value {
	x := n.in(0)
	axes := n.axes(noInput, x.Rank())
	if n.attributes["axes"] == nil && !n.flag("across_channels") {
		axes = without(axes, []int{1})
	}
	_, centred, variance := n.moments(x, axes...)
	if n.int("normalize_variance", 1) == 0 {
		return centred
	}
	return n.div(centred, n.plus(n.apply(vector.Sqrt, variance), 1e-9))
}

func lpNorm(n node) value {
	x, measure := n.in(0), node.l2
	if n.int("p", 2) == 1 {
		measure = node.l1
	}
	norm := measure(n, x, n.axis(-1, x.Rank()))
	return n.div(x, n.where(norm, norm, scalar(infinity))) // which gives zeros
}

func localResponseNorm(n node) value {
	x, size := n.ranked(0, 2), n.int("size", 0)
	n.inRange("the size", []int{size}, 1)
	last, across := x.Rank()-1, window{in: x.Dims[1], out: x.Dims[1], kernel: size, stride: 1, dilation: 1, before: (size - 1) / 2, after: size / 2}
	sums := n.moveAxis(n.pool(n.moveAxis(n.mul(x, x), 1, last), []window{across}, summing), last, 1)
	base := n.plus(n.times(sums, n.float("alpha", 1e-4)/float32(size)), n.float("bias", 1))
	return n.div(x, n.power(base, scalar(n.float("beta", 0.75))))
}

// softmaxAxes run to the end before opset 13.
func (n node) softmaxAxes(opset int) []int {
	x := n.in(0)
	if opset < 13 {
		return axesFrom(x, n.axis(min(1, x.Rank()-1), x.Rank()))
	}
	return []int{n.axis(-1, x.Rank())}
}

func (n node) softmax(x value, axes ...int) value {
	if last := x.Rank() - 1; isRow(x, axes) {
		return n.moveAxis(n.apply(vector.Softmax, n.moveAxis(x, axes[0], last)), last, axes[0])
	}
	powers := n.apply(vector.Exp, n.sub(x, n.b.Max(x, axes...)))
	return n.mul(powers, n.reciprocal(n.b.Sum(powers, axes...)))
}

func logSoftmax(n node) value {
	axes := n.softmaxAxes(n.opset)
	x := n.sub(n.in(0), n.b.Max(n.in(0), axes...))
	return n.sub(x, n.apply(vector.Log, n.b.Sum(n.apply(vector.Exp, x), axes...)))
}
