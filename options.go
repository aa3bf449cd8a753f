package convtune

import (
	"cmp"
	"errors"
	"fmt"
	"sync"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/decide/resolve"
	"github.com/convtune/convtune/internal/decide/workload"
	"github.com/convtune/convtune/kernels"
	"github.com/convtune/convtune/model"
	"github.com/convtune/convtune/profile"
)

// Option changes how a convolution runs, or who picks its backend. Of
// [WithBackend], [WithModel], [WithModelFile] and [WithClient], the last one
// given counts.
type Option func(*settings) error

type settings struct{ resolve.ConvOptions }

// WithLayout sets the order of the input and the output. The default is NCHW.
func WithLayout(layout conv.Layout) Option {
	return func(o *settings) error {
		if layout != conv.NCHW && layout != conv.NHWC {
			return fmt.Errorf("the layout is %v, but must be NCHW or NHWC", layout)
		}
		o.Layout = &layout
		return nil
	}
}

// WithThreads lets each run use up to n threads, though never more than there
// are processors. The default is one.
func WithThreads(n int) Option {
	return func(o *settings) error {
		if n < 1 {
			return fmt.Errorf("threads is %d, but must be at least 1", n)
		}
		o.Threads = n
		return nil
	}
}

// WithActivation applies a function, such as [kernels.ReLU], to each output as it
// is stored. That costs far less than a pass of its own.
func WithActivation(a kernels.Activation) Option {
	return func(o *settings) error {
		o.Fused.Activation = a
		return nil
	}
}

// WithInputChannels reads the input from a wider NHWC tensor, whose pixels have
// total channels, from channel first on. Run then takes all of that tensor.
func WithInputChannels(first, total int) Option {
	return func(o *settings) error { return setChannels(&o.Fused.Input, first, total) }
}

// WithOutputChannels is [WithInputChannels] for the output, and leaves the other
// channels as they are. Layers that write side by side need no concatenation.
// The input may be other channels of the same tensor.
func WithOutputChannels(first, total int) Option {
	return func(o *settings) error { return setChannels(&o.Fused.Output, first, total) }
}

// WithResidualChannels is [WithInputChannels] for the residual of [Conv.RunAdd],
// which is otherwise laid out as the output is.
func WithResidualChannels(first, total int) Option {
	return func(o *settings) error { return setChannels(&o.Fused.Residual, first, total) }
}

func setChannels(c *kernels.Channels, first, total int) error {
	if total < 1 {
		return fmt.Errorf("the wider tensor has %d channels, but must have at least 1", total)
	}
	*c = kernels.Channels{First: first, Total: total}
	return nil
}

// WithoutWinograd keeps to the direct algorithms. Winograd's are often faster, but
// round more, and their packed weights are larger.
func WithoutWinograd() Option {
	return func(o *settings) error {
		o.DirectOnly = true
		return nil
	}
}

// WithAvailableBackends says that the caller has only these backends, or families
// such as "builtin". [Client.Decide] then names no other, and chooses the profile
// accordingly. [NewConv] takes the built-in ones among them, and by default all.
func WithAvailableBackends(names ...string) Option {
	return func(o *settings) error {
		o.Backends = append([]string{}, names...)
		return o.Backends.Check()
	}
}

// WithMaxWorkspace limits the working memory of one run, over all its threads. Packed
// weights do not count, and 0 is a limit too. [Client.Decide] then ranks only what fits.
// [NewConv] passes over a backend that needs more, and wraps [kernels.ErrMemory] if all do.
func WithMaxWorkspace(bytes int64) Option {
	return func(o *settings) error {
		if bytes < 0 {
			return fmt.Errorf("the workspace is %d bytes, but must be at least 0", bytes)
		}
		o.MaxWorkspace = &bytes
		return nil
	}
}

// WithMaxMemory limits what a network of package onnx holds: its weights, their
// packed copies, and the tensors of one run. The default is 4 GiB plus three times the weights.
func WithMaxMemory(bytes int64) Option {
	return func(o *settings) error {
		if bytes < 1 {
			return fmt.Errorf("the memory limit is %d bytes, but must be at least 1", bytes)
		}
		o.MaxMemory = bytes
		return nil
	}
}

// WithPass has [Client.Decide] answer for "forward", "backward-data" or
// "backward-weights". The default is forward, or the pass of a profile that is named.
func WithPass(pass string) Option {
	return func(o *settings) error {
		o.Workload.Pass = pass
		return workload.CheckPass(pass)
	}
}

// WithDType is [WithPass] for the dtype, such as "bfloat16". The default is float32.
func WithDType(dtype string) Option {
	return func(o *settings) error {
		o.Workload.DType = dtype
		return nil
	}
}

// WithDevice is [WithPass] for the device: a kind such as "cuda", or its model's
// name. The default is "cpu".
func WithDevice(device string) Option {
	return func(o *settings) error {
		o.Workload.Device = device
		return nil
	}
}

// WithBackend forces a built-in backend, which must support the shape.
func WithBackend(name string) Option {
	return func(o *settings) error {
		o.Rank = func(conv.Shape, resolve.ConvOptions) ([]model.Choice, error) {
			return []model.Choice{{Backend: name}}, nil
		}
		return nil
	}
}

// WithModel decides by m, which may come from training or from a model file
// that is embedded in the program.
func WithModel(m *model.Model) Option {
	return func(o *settings) error {
		if m == nil {
			return errors.New("the model is nil")
		}
		o.Rank = rankBy(func() (*model.Model, error) { return m, nil })
		return nil
	}
}

// WithModelFile decides by a file from `convtune export --format json`. The
// option reads it on first use only, so give the same option to every layer.
func WithModelFile(path string) Option {
	load := sync.OnceValues(func() (*model.Model, error) { return model.Load(path) })
	return func(o *settings) error {
		o.Rank = rankBy(load)
		return nil
	}
}

func rankBy(load func() (*model.Model, error)) resolve.Ranker {
	return func(s conv.Shape, o resolve.ConvOptions) ([]model.Choice, error) {
		m, err := load()
		if err != nil {
			return nil, err
		}
		has := workload.Of(m.Info().Settings)
		o.Workload.Operator = workload.Conv
		if asked := o.Workload.Or(has); asked.Operator != has.Operator || asked.Pass != has.Pass || workload.Kind(asked.Device) != has.Device {
			return nil, fmt.Errorf("the model is for %s, not for %s", has.Describe(), asked.Describe())
		}
		if has.DType == workload.Int8 && o.Workload.DType == profile.Float32 { // a quantised network may have such layers
			m = resolve.EmbeddedModel(*cmp.Or(o.Layout, new(conv.NCHW)))
		}
		return m.Predict(s).Ranking, nil
	}
}

// WithClient decides by what a server knows: its pins, measurements and models.
func WithClient(c *Client) Option {
	return func(o *settings) error {
		if c == nil {
			return errors.New("the client is nil")
		}
		o.Rank = func(s conv.Shape, o resolve.ConvOptions) ([]model.Choice, error) {
			d, err := c.decide(s, o)
			return d.Ranking, err
		}
		return nil
	}
}
