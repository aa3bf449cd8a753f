package kernels

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/cpu/simd"
)

// ErrWeights is wrapped by the error of an [Int8Backend] that takes only weights that fit an int8. Another backend takes them.
var ErrWeights = errors.New("the weights do not fit 8 bits")

// Int8Backend is one algorithm for a convolution of 8-bit integers, in NHWC. All give
// the same sums, which are exact unless they overflow an int32.
type Int8Backend struct {
	Name string
	Rule conv.Rule // the shapes that it takes

	algorithm int8Algorithm
}

type int8Algorithm int

const (
	int8Depthwise int8Algorithm = iota + 1
	int8Direct                  // keeps the weights in 8 bits, and takes a dot product of bytes if the processor has one
	int8Wide                    // widens inputs and weights to 16 bits
	int8Winograd
)

var int8Backends = []Int8Backend{
	{"int8depthwise", rule("transposed==0", "cin==1", "cout==1"), int8Depthwise},
	{"int8direct", rule("transposed==0"), int8Direct},
	{"int8wide", rule("transposed==0"), int8Wide},
	// Its sums are four times too large until the end, and must still fit.
	{"int8winograd", rule("transposed==0", "groups==1", "cin<=900", "kh==3", "kw==3", "sh==1", "sw==1", "dh==1", "dw==1"), int8Winograd},
}

// Int8Backends returns the built-in backends for 8-bit integers, sorted by name.
func Int8Backends() []Int8Backend {
	all := slices.Clone(int8Backends)
	for i := range all {
		all[i].Rule = slices.Clone(all[i].Rule)
	}
	return all
}

// Int8Options say how an [Int8Plan] runs, and what it makes of each sum. The zero value
// takes uint8s on one thread, and gives the sums themselves.
type Int8Options struct {
	Threads                 int
	Input, Output, Residual Channels // as in [Options]
	Packed                  *Packed  // may be nil
	Signed                  bool     // the bytes of all tensors are int8s
	// Rectified says that few inputs are in the upper half of their range, as after a ReLU. That
	// changes no result. Without a dot product it makes int8direct faster if true, and slower if not.
	Rectified bool

	// Each of these is nil, or has an element for each output channel. Bias is added to the
	// sums. With a Scale, the results are the float32s sum*Scale + Offset.
	Bias          []int32
	Scale, Offset []float32
	// Requantize needs a Scale, and makes bytes of those results.
	Requantize *Requantization
}

// Requantization rounds a result, with ties to the even number, adds a zero point, and saturates. Then it
// applies any activation, which is asked once for each byte, and then any residual sum.
type Requantization struct {
	Zero       int
	Activation func(int) int
	Sum        *Int8Sum
}

// Int8Sum makes a byte of x*Scale + residual*ResidualScale + Offset, as a [Requantization] does.
type Int8Sum struct {
	Scale, ResidualScale, Offset float32
	Zero                         int
	Activation                   func(int) int
}

// Int8Tensors are those of one run. Of Sums, Floats and Bytes, it writes the one that the options call for.
// That must overlap neither the input nor the residual, unless it is other channels of the same tensor.
type Int8Tensors struct {
	// Vectors read beyond the end of a slice of bytes, so a run may copy one that has not 64 bytes of spare capacity.
	Input, Residual []byte
	// Zero is the input's zero point: it is subtracted from the input, and stands for the padding.
	Zero int

	Sums   []int32
	Floats []float32
	Bytes  []byte

	// Cancelled, if set, is asked now and then by the goroutine that called Run, which ends early once it reports true.
	Cancelled func() bool
}

// Prepare packs the weights for s, and keeps no reference to them. They are [M, C/Groups, KH, KW],
// less their zero points, and so from -255 to 255.
func (b Int8Backend) Prepare(s conv.Shape, weights []int16, o Int8Options) (*Int8Plan, error) {
	t, err := thisProcessor(&o.Threads)
	if err != nil {
		return nil, err
	}
	return b.prepare(simd.ActiveInt8(), t.caches, s, weights, o)
}

func (b Int8Backend) prepare(set *simd.Int8Set, c caches, s conv.Shape, weights []int16, o Int8Options) (*Int8Plan, error) {
	s, err := s.Normalize()
	switch {
	case err != nil:
		return nil, err
	case b.algorithm == 0:
		return nil, fmt.Errorf("backend %q did not come from Int8Backends", b.Name)
	case !int8Backends[b.algorithm-1].Rule.Allows(s): // the caller's copy may have been edited
		return nil, fmt.Errorf("backend %s does not support %v: it needs %v", b.Name, s, int8Backends[b.algorithm-1].Rule)
	case len(weights) != s.WeightLen():
		return nil, fmt.Errorf("got %d weights, but the shape needs %d", len(weights), s.WeightLen())
	}
	shared := cmp.Or(o.Packed, new(Packed))
	p := &Int8Plan{problem: newProblem(target{caches: c}, s, nil, Options{Layout: conv.NHWC, Threads: o.Threads, Packed: shared}), set: set, algorithm: b.algorithm}
	var errs [4]error
	p.src, errs[0] = newOperand("input", conv.NHWC, o.Input, s.N, s.C, s.H, s.W, false)
	p.dst, errs[1] = newOperand("output", conv.NHWC, o.Output, s.N, s.M, s.OutH(), s.OutW(), false)
	p.residual, errs[2] = newOperand("residual", conv.NHWC, cmp.Or(o.Residual, o.Output), s.N, s.M, s.OutH(), s.OutW(), false)
	p.epilogue, errs[3] = newEpilogue(s.M, o)
	if err := cmp.Or(errs[:]...); err != nil {
		return nil, err
	}
	shared.use(b.Name, func() { err = p.layOut(weights, o.Rectified) })
	if err != nil {
		return nil, fmt.Errorf("backend %s, for %v: %w", b.Name, s, err)
	}
	return p, nil
}

// epilogue is what becomes of the sums. Its bytes are unsigned: an int8 counts from -128.
type epilogue struct {
	form, outputSize int
	shift            int // from the caller's bytes to these
	start            []int32
	scale, offset    []float32

	first, second byteActivation // before and after the residual sum
	sum           *Int8Sum
}

// byteActivation is a rounding, and a table unless the activation only clamps.
type byteActivation struct {
	rounding simd.Rounding
	table    *simd.ByteTable
}

func newEpilogue(channels int, o Int8Options) (e epilogue, err error) {
	for _, n := range []int{len(o.Bias), len(o.Scale), len(o.Offset)} {
		if n != 0 && n != channels {
			return e, fmt.Errorf("a bias, scale or offset has %d elements, but the shape needs %d", n, channels)
		}
	}
	e = epilogue{form: simd.AsSums, outputSize: 4, start: make([]int32, channels)}
	if copy(e.start, o.Bias); o.Signed {
		e.shift = 128
	}
	numbers := slices.Concat(o.Scale, o.Offset)
	if len(o.Scale) > 0 {
		e.form, e.scale, e.offset = simd.AsFloats, make([]float32, channels+simd.Slack), make([]float32, channels+simd.Slack)
		copy(e.scale, o.Scale)
		copy(e.offset, o.Offset)
	} else if o.Offset != nil || o.Requantize != nil {
		return e, errors.New("an offset or a requantisation needs a scale")
	}
	if r := o.Requantize; r != nil {
		e.form, e.outputSize, e.first, err = simd.AsBytes, 1, e.activation(r.Zero+e.shift, r.Activation), e.checkZero(r.Zero)
		if r.Sum != nil {
			e.sum, e.second, err = new(*r.Sum), e.activation(r.Sum.Zero+e.shift, r.Sum.Activation), cmp.Or(err, e.checkZero(r.Sum.Zero))
			e.sum.Offset -= float32(e.shift) * (e.sum.Scale + e.sum.ResidualScale)
			numbers = append(numbers, e.sum.Scale, e.sum.ResidualScale, e.sum.Offset)
		}
	}
	if r := e.first.rounding; r == simd.NewRounding(int(r.Zero[0]), 0, math.MaxUint8) &&
		!slices.ContainsFunc(slices.Concat(o.Scale, o.Offset), func(x float32) bool { return x*x > 0.25 }) {
		e.first.rounding.Unbounded = 1
	}
	if slices.ContainsFunc(numbers, func(x float32) bool { return x-x != 0 }) {
		return e, errors.New("a scale or an offset is not finite")
	}
	return e, err
}

func (e *epilogue) checkZero(zero int) error {
	if uint(zero+e.shift) > math.MaxUint8 {
		return fmt.Errorf("the zero point is %d, but must be from %d to %d", zero, -e.shift, math.MaxUint8-e.shift)
	}
	return nil
}

func (e *epilogue) activation(zero int, f func(int) int) byteActivation {
	var values [256]byte
	for i := range values {
		if values[i] = byte(i); f != nil {
			values[i] = byte(clamp(f(i-e.shift)+e.shift, 0, math.MaxUint8))
		}
	}
	low, high := values[0], values[math.MaxUint8]
	for i, v := range values {
		if v != min(max(byte(i), low), high) {
			return byteActivation{simd.NewRounding(zero, 0, math.MaxUint8), simd.NewByteTable(&values)}
		}
	}
	return byteActivation{rounding: simd.NewRounding(zero, low, high)}
}
