package network

import (
	"fmt"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/infer/graph"
)

// An axis is taken for the batch by its name or place, which can mislead: audio
// often has time first. So the model is inferred again at multiples of that size.
// A batch changes only the N of each layer.

// probeFactors are small for graphs that bound a length, and large for those that divide it.
var probeFactors = []int{2, 96, 7680}

const maxProbedAlone = 8 // more axes are probed only together

// batchAxis is an axis that was taken for the batch, with all that share its symbol.
type batchAxis struct{ symbol, input string }

// batchSize returns the size for an input's batch axis, or 0 if that proved to be no batch.
func (l *lister) batchSize(in graph.Declaration, size int) int {
	axis := batchAxis{input: in.Name}
	if i := in.BatchAxis(); i >= 0 && in.Dims[i].IsNamed() {
		axis = batchAxis{symbol: in.Dims[i].Symbol}
	}
	factor, ok := l.factors[axis]
	if !ok {
		factor, l.factors[axis] = 1, 1
		l.batchAxes = append(l.batchAxes, axis)
	}
	size = graph.MulSizes(size, factor)
	l.batched = l.batched || size > 1
	return size
}

// probe compares the layers at another batch with those that were listed.
type probe struct {
	listed   map[conv.Shape]int // the N of each shape, which is cleared in the key
	scaled   bool               // some N changed
	reshaped bool               // some other size did
}

func (p *probe) compare(s conv.Shape) {
	n := s.N
	s.N = 0
	before, ok := p.listed[s]
	p.scaled, p.reshaped = p.scaled || ok && n > before, p.reshaped || !ok
}

// checkBatches returns the axes that are no batch. It adds a warning of those in doubt.
func (l *lister) checkBatches(r request) (wrong []batchAxis) {
	if len(l.batchAxes) == 0 {
		return nil
	}
	listed := map[conv.Shape]int{}
	for _, layer := range l.Layers {
		s := layer.Shape
		s.N = 0
		listed[s] = max(listed[s], layer.Shape.N)
	}
	check := func(axes ...batchAxis) (reshaped bool) {
		p := &probe{listed: listed}
		for _, factor := range probeFactors {
			// A graph that fails at this size shows nothing: many work only at a batch of 1.
			_, _ = r.infer(axes, factor, p)
		}
		switch {
		case !p.reshaped:
		case !p.scaled || len(axes) > 1 || !(graph.Dimension{Symbol: axes[0].symbol}).NamesBatch():
			wrong = append(wrong, axes...)
		case len(r.sizes) == 0 || r.batch > 0: // a Reshape that was exported for a batch of 1 does this
			l.Warnings = append(l.Warnings, fmt.Sprintf("%s is read as the batch, but other sizes of layers depend on it; "+
				"if it is no batch, give it with --input", graph.Dimension{Symbol: axes[0].symbol}))
		}
		return p.reshaped
	}
	found := false
	for _, axis := range l.batchAxes {
		found = len(l.batchAxes) <= maxProbedAlone && check(axis) || found
	}
	if !found && len(l.batchAxes) > 1 { // the graph may need them to be equal
		check(l.batchAxes...)
	}
	return wrong
}
