package onednn

import (
	"errors"
	"fmt"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/decide/workload"
	"github.com/convtune/convtune/internal/worker/protocol"
	"github.com/convtune/convtune/profile"
)

// Backends is the [protocol.Open] of a worker that offers the backend "onednn".
func Backends(s profile.Settings) ([]protocol.Backend, error) {
	if s.Device != "" {
		return nil, protocol.Unsupported("it runs only on the CPU")
	}
	if s.DType == workload.TF32 {
		return nil, protocol.Unsupported("it does not time tf32")
	}
	if s.DType == workload.Int8 && s.Pass != "" {
		return nil, protocol.Unsupported("it times int8 only forward")
	}
	lib, err := Open(s.Threads)
	if err != nil {
		return nil, err
	}
	w := &worker{lib: lib, layout: s.Layout, workload: workload.Of(s)}
	if err := w.warmUp(); errors.Is(err, errors.ErrUnsupported) {
		return nil, protocol.Unsupported(fmt.Sprintf("oneDNN %s cannot run %s %s on this processor", lib.Version(), w.workload.Pass, w.workload.DType))
	} else if err != nil {
		return nil, err
	}
	return []protocol.Backend{{Backend: profile.Backend{Name: "onednn", Version: lib.Version()}, Prepare: w.prepare}}, nil
}

// worker remembers the last shape's route, because the tuner prepares a shape
// again and again to time its set-up.
type worker struct {
	lib      *Library
	layout   conv.Layout
	workload workload.Workload
	shape    conv.Shape
	route    route
}

// warmUp makes the library initialise itself, which would otherwise count as the
// first shape's set-up. If it refuses so plain a layer, it lacks the workload.
func (w *worker) warmUp() error {
	s, err := conv.Shape{C: 16, H: 2, W: 2, M: 16, KH: 1, KW: 1}.Normalize()
	if err != nil {
		return err
	}
	zeros := make([]float32, s.WeightLen())
	plan, _, err := w.lib.choose(problem{protocol.Layer{Shape: s, Input: zeros, Weights: zeros, Bias: zeros, Gradient: zeros}, w.layout, w.workload})
	if err != nil {
		return err
	}
	return plan.Close()
}

func (w *worker) prepare(l protocol.Layer) (_ protocol.Plan, err error) {
	pr := problem{l, w.layout, w.workload}
	var plan *Plan
	if l.Shape == w.shape {
		plan, err = w.lib.build(pr, w.route)
	} else {
		w.shape = l.Shape
		plan, w.route, err = w.lib.choose(pr)
	}
	if err != nil {
		return nil, err
	}
	return plan, nil
}
