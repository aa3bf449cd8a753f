package onednn

import (
	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/protocol"
	"github.com/convtune/convtune/profile"
)

// Backends is the [protocol.Open] of a worker that offers the backend "onednn".
func Backends(layout conv.Layout, threads int) ([]protocol.Backend, error) {
	lib, err := Open(threads)
	if err != nil {
		return nil, err
	}
	if err := lib.warmUp(layout); err != nil {
		return nil, err
	}
	w := &worker{lib: lib, layout: layout}
	return []protocol.Backend{{Backend: profile.Backend{Name: "onednn", Version: lib.Version()}, Prepare: w.prepare}}, nil
}

// warmUp makes the library initialise itself, which would otherwise count as
// the first shape's set-up.
func (l *Library) warmUp(layout conv.Layout) error {
	s := conv.Shape{C: 2, H: 2, W: 2, M: 2, KH: 1, KW: 1}
	plan, err := l.Prepare(s, make([]float32, s.C*s.M), nil, layout)
	if err != nil {
		return err
	}
	return plan.Close()
}

// worker remembers the last shape's route, because the tuner prepares a shape
// again and again to time its set-up.
type worker struct {
	lib    *Library
	layout conv.Layout
	shape  conv.Shape
	route  route
}

func (w *worker) prepare(s conv.Shape, weights, bias []float32) (protocol.Plan, error) {
	pr, err := newProblem(s, weights, bias, w.layout)
	if err != nil {
		return nil, err
	}
	var plan *Plan
	if s == w.shape {
		plan, err = w.lib.build(pr, w.route)
	} else {
		w.shape = s
		plan, w.route, err = w.lib.choose(pr)
	}
	if err != nil {
		return nil, err
	}
	return plan, nil
}
