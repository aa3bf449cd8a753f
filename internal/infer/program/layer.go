package program

import (
	"math/bits"
	"slices"
	"sync"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/cpu/vector"
	"github.com/convtune/convtune/internal/decide/resolve"
	"github.com/convtune/convtune/internal/infer/memory"
	"github.com/convtune/convtune/kernels"
	"github.com/convtune/convtune/model"
)

// layer is a convolution's weights as the backends take them and as they have
// packed them. The plans for all sizes of input share it.
type layer struct {
	form    conv.Shape // without what depends on the input's size
	byInput bool
	scale   []float32

	weights  []float32
	isFinite func() bool
	packed   *kernels.Packed // is all that a plan keeps

	mu       sync.Mutex
	latest   prepared // serves again if the layer's size does not follow the input's, as after a global pool
	rankings map[sizeClass][]model.Choice
}

type prepared struct {
	shape   conv.Shape
	fused   kernels.Options
	bias    []float32
	backend string
	plan    *kernels.Plan
}

// sizeClass is the inputs of a layer whose pixels agree within a factor of two, and whose sides do too if they are short.
type sizeClass struct{ bits, height, width int }

// prepare is [resolve.ConvOptions.Prepare]. It asks the embedded model once for each class of sizes: that would
// be a third of planning, and the model tells backends apart no more finely.
func (l *layer) prepare(o resolve.ConvOptions, s conv.Shape, bias []float32) (backend string, plan *kernels.Plan, err error) {
	const short = 8
	class := sizeClass{bits.Len(uint(s.N * s.H * s.W)), bits.Len(uint(min(s.H, short))), bits.Len(uint(min(s.W, short)))}
	l.mu.Lock()
	defer l.mu.Unlock()
	if p := &l.latest; p.plan != nil && p.shape == s && p.fused == o.Fused && slices.Equal(p.bias, bias) {
		return p.backend, p.plan, nil
	}
	if o.Rank == nil {
		if l.rankings[class] == nil {
			l.rankings[class] = resolve.EmbeddedModel(nhwc).Predict(s).Ranking
		}
		o.Rank = func(conv.Shape, resolve.ConvOptions) ([]model.Choice, error) { return l.rankings[class], nil }
	}
	backend, plan, err = o.Prepare(s, l.weights, bias)
	l.latest = prepared{s, o.Fused, bias, backend, plan}
	return backend, plan, err
}

// mostPacked is how many times their size weights can take, with a scaled copy and Winograd's largest tile.
const mostPacked = 8

// maxLayers bounds the layers of one constant, in case their scales depend on a size.
const maxLayers = 8

func (c *convolution) layer(p *planner) *layer {
	form, d := c.shape, c.weights.derived
	if form.N, form.H, form.W = 0, 0, 0; !form.Transposed {
		form.PH, form.PW, form.ExtraB, form.ExtraR = 0, 0, 0, 0
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	i := slices.IndexFunc(d.layers, func(l *layer) bool {
		return l.form == form && l.byInput == c.byInput && slices.Equal(l.scale, c.scale)
	})
	if c.scale != nil || c.byInput {
		p.count(c.weights.Bytes())
	}
	if i < 0 {
		p.check(memory.Check(mostPacked * c.weights.Bytes()))
		l := &layer{form: form, byInput: c.byInput, scale: c.scale, weights: c.arrangedWeights(p), packed: new(kernels.Packed), rankings: map[sizeClass][]model.Choice{}}
		l.isFinite = sync.OnceValue(func() bool { return !slices.ContainsFunc(l.weights, func(w float32) bool { return w-w != 0 }) })
		d.layers, i = slices.Insert(d.layers[:min(len(d.layers), maxLayers-1)], 0, l), 0
	}
	return d.layers[i]
}

// countPacked holds a layer against the limit, once for each program.
func (p *planner) countPacked(l *layer) {
	if !slices.Contains(p.layers, l) {
		p.layers = append(p.layers, l)
		p.count(l.packed.Bytes())
	}
}

// arrangedWeights returns them with the scale applied, and in the backends' order.
func (c *convolution) arrangedWeights(p *planner) []float32 {
	s, weights := c.shape, c.weights.Words
	switch {
	case c.byInput:
		dims := []int{s.M, s.C}
		weights = make([]float32, len(weights))
		p.runNow(vector.Copy(p.set, vector.Dense(0, dims, []int{0, 1}), vector.Dense(1, dims, []int{1, 0})), weights, c.weights.Words)
	case c.scale != nil:
		weights = slices.Clone(weights)
	}
	if c.scale == nil {
		return weights
	}
	run, perGroup := len(weights)/s.M, s.M/s.Groups // adjacent weights of one output channel
	if s.Transposed {
		run = s.KH * s.KW
	}
	for i := range len(weights) / run {
		m := i
		if s.Transposed {
			m = i/(s.C/s.Groups*perGroup)*perGroup + i%perGroup
		}
		part, scale := weights[i*run:][:run], c.scale[m]
		for j := range part {
			part[j] *= scale
		}
	}
	return weights
}
