package graph

import (
	"cmp"
	"errors"
	"slices"
)

// Visitor is given each operator that a run of the model would apply, once its
// results are inferred. It may give up as an operator does, through the call.
type Visitor func(c *Call, results []*Tensor)

// Walk infers the whole model from a tensor for each input. It expands functions,
// follows the branch that an If takes, unrolls loops, and stops at the first size
// that is unknown.
func (m *Model) Walk(inputs []*Tensor, visit Visitor) ([]*Tensor, error) {
	e, top := newEvaluator(m)
	e.visit = visit
	for i, in := range m.Graph.Inputs {
		if !inputs[i].Known() {
			inputs[i].sources = sourceBit(i)
		}
		top.values[in.Name] = inputs[i]
	}
	outputs := e.run(m.Graph, top)
	for _, t := range outputs {
		e.failure = cmp.Or(e.failure, t.err)
	}
	if e.failure != nil {
		return nil, e.failure
	}
	return outputs, e.checkSteps()
}

func sourceBit(input int) uint64 { return 1 << min(input, 63) }

// Needs reports whether a walk failed for want of the elements of the given input.
func Needs(err error, input int) bool {
	unknown, ok := errors.AsType[*unknownShapeError](err)
	return ok && unknown.sources&sourceBit(input) != 0
}

// Learn gives a small tensor the elements that a visitor has computed.
func (t *Tensor) Learn(elements []float32) {
	if len(elements) <= MaxValues {
		t.Values = convert(elements, func(v float32) float64 { return float64(v) })
	}
}

// Elements returns those of a tensor that has them: a stored one, or one that is known.
func (t *Tensor) Elements() (elements []float32, ok bool) {
	if t.Data == nil && t.Known() {
		return toFloat32s(t.Values), true
	}
	return slices.Clip(t.Data), t.Data != nil
}
