package graph

import (
	"fmt"
	"slices"
	"strings"

	"github.com/convtune/convtune/conv"
)

// An axis is taken for the batch by its name or place, which can mislead: audio
// often has time first. So the model is inferred again at multiples of that size.
// A batch changes only the N of each layer.

// probeFactors are small for graphs that bound a length, and large for those that divide it.
var probeFactors = []int{2, 96, 7680}

const maxProbedAlone = 8 // more axes are probed only together

// batchAxis is an axis that was taken for the batch, with all that share its symbol.
type batchAxis struct{ symbol, input string }

// BatchAxis returns the open axis that looks like the batch, or -1: the one so
// named, else the first.
func (in Declaration) BatchAxis() int {
	axis := slices.IndexFunc(in.Dims, func(d Dimension) bool { return d.Size == 0 && namesBatch(d.symbol) })
	if axis < 0 && len(in.Dims) > 1 && in.Dims[0].Size == 0 {
		return 0
	}
	return axis
}

func namesBatch(symbol string) bool { return strings.Contains(strings.ToLower(symbol), "batch") }

// batchSize returns the size for an input's batch axis, or 0 if that proved to be no batch.
func (e *evaluator) batchSize(in Declaration, size int) int {
	axis := batchAxis{input: in.Name}
	if i := in.BatchAxis(); i >= 0 && in.Dims[i].isNamed() {
		axis = batchAxis{symbol: in.Dims[i].symbol}
	}
	factor, ok := e.factors[axis]
	if !ok {
		factor, e.factors[axis] = 1, 1
		e.batchAxes = append(e.batchAxes, axis)
	}
	size = mulSizes(size, factor)
	e.batched = e.batched || size > 1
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
func (e *evaluator) checkBatches(r request) (wrong []batchAxis) {
	if len(e.batchAxes) == 0 {
		return nil
	}
	listed := map[conv.Shape]int{}
	for _, l := range e.Layers {
		s := l.Shape
		s.N = 0
		listed[s] = max(listed[s], l.Shape.N)
	}
	check := func(axes ...batchAxis) (reshaped bool) {
		p := &probe{listed: listed}
		for _, factor := range probeFactors {
			// A graph that fails at this size shows nothing: many work only at a batch of 1.
			_, _ = e.model.infer(r, axes, factor, p)
		}
		switch {
		case !p.reshaped:
		case !p.scaled || len(axes) > 1 || !namesBatch(axes[0].symbol):
			wrong = append(wrong, axes...)
		case len(r.sizes) == 0 || r.batch > 0: // a Reshape that was exported for a batch of 1 does this
			e.Warnings = append(e.Warnings, fmt.Sprintf("%s is read as the batch, but other sizes of layers depend on it; "+
				"if it is no batch, give it with --input", Dimension{symbol: axes[0].symbol}))
		}
		return p.reshaped
	}
	found := false
	for _, axis := range e.batchAxes {
		found = len(e.batchAxes) <= maxProbedAlone && check(axis) || found
	}
	if !found && len(e.batchAxes) > 1 { // the graph may need them to be equal
		check(e.batchAxes...)
	}
	return wrong
}
