package protocol

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"reflect"
	"runtime"
	"slices"
	"time"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/decide/operator"
	"github.com/convtune/convtune/internal/decide/workload"
	"github.com/convtune/convtune/profile"
)

// Backend is an implementation that [Serve] offers.
type Backend struct {
	profile.Backend
	Operator *profile.Operator // nil for convolution
	// Prepare does what a runtime would do once a layer. An error that wraps
	// [errors.ErrUnsupported] refuses a shape that the rule allows.
	Prepare func(Layer) (Plan, error)
}

// Layer is a shape with its tensors, which must not be written to.
type Layer struct {
	Shape                conv.Shape
	Input, Weights, Bias []float32
	Gradient             []float32        // of the output, for a backward pass
	Params               map[string]int64 // of the configuration to prepare
	Fields               Shape            // all that a declared operator gets, beside Params
}

// Plan is a prepared convolution. If it is also an [io.Closer], it is closed
// when it is no longer needed. If it has a method SetupTime() time.Duration,
// that is reported in place of the time that Prepare took.
//
// One for another workload than the default keeps its own tensors, in its dtype. Its
// Run ignores the arguments, and a method Read(dst []float32) error gives the result.
// One for a declared operator does too, and has a method Check() error in place of that.
type Plan interface {
	Run(dst, src []float32) error
	ScratchBytes() int
}

// Open returns a worker's backends for the settings. Its error reaches the user, so
// it should say what to install. One that wraps [errors.ErrUnsupported] refuses the workload.
type Open func(profile.Settings) ([]Backend, error)

// DefaultOnly returns the error of a worker that computes nothing but [workload.Default].
func DefaultOnly(s profile.Settings) error {
	if s.Operator = ""; workload.Of(s).IsDefault() { // [Serve] sees to the operator
		return nil
	}
	return Unsupported("it computes only forward float32 on the CPU")
}

// Unsupported is an [errors.ErrUnsupported] that says only why.
type Unsupported string

func (u Unsupported) Error() string { return string(u) }
func (Unsupported) Unwrap() error   { return errors.ErrUnsupported }

// Serve answers requests until the input ends. Meanwhile it collects the
// process's garbage itself, so that no collection falls in a timed run.
//
// If out is standard output, Serve keeps it for the replies, and what backends
// print goes to standard error.
func Serve(in io.Reader, out io.Writer, open Open) error {
	if out == os.Stdout {
		replies, err := takeStdout()
		if err != nil {
			return fmt.Errorf("worker: reserving standard output: %w", err)
		}
		out = rawWriter(replies)
	}
	runtime.LockOSThread() // thread_ns must follow one thread
	defer runtime.UnlockOSThread()
	w := worker{open: open, plans: map[string]Plan{}, collector: newCollector()}
	defer w.collector.release()
	defer w.dropPlans()

	requests, replies := json.NewDecoder(rawReader(in)), json.NewEncoder(out)
	for {
		var request Request
		if err := requests.Decode(&request); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("worker: reading a request: %w", err)
		}
		reply, err := w.answer(request)
		if errors.Is(err, errors.ErrUnsupported) {
			reply = Reply{Unsupported: err.Error()}
		} else if err != nil {
			reply = Reply{Error: err.Error()}
		}
		if err := replies.Encode(reply); err != nil {
			return fmt.Errorf("worker: writing a reply: %w", err)
		}
	}
}

// Command returns the command that starts this program as a worker. In that
// process it serves and exits, as [Reexec] describes.
func Command(name string, open Open) []string {
	return Reexec(name, func([]string) error { return Serve(os.Stdin, os.Stdout, open) })
}

type worker struct {
	open      Open
	backends  []Backend
	collector *collector

	inputs, weights, biases, gradients tensorCache

	declared    bool // the operator is not convolution
	pass, dtype string
	layer       Layer
	dst         []float32
	plans       map[string]Plan
}

func (w *worker) answer(r Request) (Reply, error) {
	switch r.Op {
	case Hello:
		return w.hello(r)
	case Load:
		return Reply{}, w.load(r)
	case Prepare:
		return w.prepare(r.Backend)
	case Run:
		return w.run(r)
	}
	return Reply{}, fmt.Errorf("unknown op %.20q", r.Op)
}

func (w *worker) hello(r Request) (reply Reply, err error) {
	if r.Protocol != Version || r.Layout == nil || r.Threads < 1 {
		return reply, fmt.Errorf("hello needs protocol %d, a layout and a thread count", Version)
	}
	reply.Protocol, reply.Workload = Version, r.Or(workload.Default)
	if err := reply.Check(); err != nil {
		return reply, Unsupported(err.Error())
	}
	w.pass, w.dtype = reply.Pass, reply.DType
	w.backends, err = w.open(reply.In(profile.Settings{Layout: *r.Layout, Threads: r.Threads}))
	if err != nil || len(w.backends) == 0 {
		return reply, err
	}
	offered := operator.Name(w.backends[0].Operator)
	w.backends = slices.DeleteFunc(w.backends, func(b Backend) bool { return operator.Name(b.Operator) != reply.Operator })
	if len(w.backends) == 0 {
		return reply, Unsupported(OtherOperator(offered, reply.Operator))
	}
	for _, b := range w.backends {
		if reply.Backends = append(reply.Backends, b.Backend); !reflect.DeepEqual(b.Operator, w.backends[0].Operator) {
			return reply, fmt.Errorf("backends %s and %s declare their operator differently", w.backends[0].Name, b.Name)
		}
	}
	if w.declared = w.backends[0].Operator != nil; w.declared {
		reply.OperatorDeclaration = declare(w.backends[0].Operator)
	}
	return reply, nil
}

// OtherOperator is why a worker refuses one that it does not offer.
func OtherOperator(offered, asked string) string {
	return fmt.Sprintf("it computes %.40s, not %s; ask for that with --operator %.40s", offered, asked, offered)
}

func (w *worker) load(r Request) error {
	w.dropPlans()
	w.collector.collect()
	if w.declared {
		w.layer, w.dst = Layer{Fields: r.Shape}, []float32{}
		return nil
	}
	s, err := r.Shape.Parse()
	if err != nil {
		return err
	}
	w.layer = Layer{
		Shape: s, Input: w.inputs.take(w.dtype, 0, r.Seed, s.InputLen()),
		Weights: w.weights.take(w.dtype, weightOffset, r.Seed, s.WeightLen()), Bias: w.biases.take(w.dtype, biasOffset, r.Seed, s.M),
	}
	size := s.OutputLen()
	if w.pass == workload.BackwardData || w.pass == workload.BackwardWeights {
		w.layer.Gradient = w.gradients.take(w.dtype, gradientOffset, r.Seed, size)
		size = map[string]int{workload.BackwardData: s.InputLen(), workload.BackwardWeights: s.WeightLen()}[w.pass]
	}
	if size > cap(w.dst) {
		w.dst = make([]float32, bufferLen(size))
	}
	w.dst = w.dst[:size]
	return nil
}

func (w *worker) prepare(name string) (Reply, error) {
	i := slices.IndexFunc(w.backends, func(b Backend) bool { return b.Has(name) })
	if i < 0 || w.dst == nil {
		return Reply{}, fmt.Errorf("prepare needs a loaded shape and a listed backend, not %.100q", name)
	}
	layer := w.layer
	_, layer.Params = profile.SplitName(name)
	w.dropPlan(name)
	w.collector.collect()
	start := time.Now()
	plan, err := w.backends[i].Prepare(layer)
	elapsed := float64(time.Since(start))
	if err != nil {
		return Reply{}, err
	}
	if p, ok := plan.(interface{ SetupTime() time.Duration }); ok {
		elapsed = float64(p.SetupTime())
	}
	w.plans[name] = plan
	return Reply{NS: &elapsed, ScratchBytes: plan.ScratchBytes()}, nil
}

func (w *worker) run(r Request) (Reply, error) {
	plan, ok := w.plans[r.Backend]
	if !ok {
		return Reply{}, fmt.Errorf("backend %.100q is not prepared", r.Backend)
	}
	w.collector.collect() // a backend may allocate as it runs
	for _, i := range r.Sample {
		if i < 0 || i >= len(w.dst) {
			return Reply{}, fmt.Errorf("sample %d is outside the output", i)
		}
		w.dst[i] = float32(math.NaN())
	}

	process, thread := cpuTimes()
	start := time.Now()
	for range r.Count {
		if err := plan.Run(w.dst, w.layer.Input); err != nil {
			return Reply{}, err
		}
	}
	elapsed := float64(time.Since(start))
	processEnd, threadEnd := cpuTimes()

	reply := Reply{NS: &elapsed, CPUNS: float64(processEnd - process), ThreadNS: float64(threadEnd - thread)}
	if own, ok := plan.(interface{ Read([]float32) error }); ok && r.Sample != nil {
		if err := own.Read(w.dst); err != nil {
			return Reply{}, err
		}
	}
	if own, ok := plan.(interface{ Check() error }); ok && r.Check {
		if err := own.Check(); err != nil {
			reply.Wrong = cmp.Or(err.Error(), "its check failed")
		}
	}
	for _, i := range r.Sample {
		reply.Values = append(reply.Values, Value(w.dst[i]))
	}
	return reply, nil
}

func (w *worker) dropPlans() {
	for name := range w.plans {
		w.dropPlan(name)
	}
}

func (w *worker) dropPlan(name string) {
	if closer, ok := w.plans[name].(io.Closer); ok {
		_ = closer.Close() // its measurement is over, and cannot be changed by this
	}
	delete(w.plans, name)
}
