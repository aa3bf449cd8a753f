package network

import (
	"math"
	"slices"
	"sync"

	"gonum.org/v1/gonum/dsp/fourier"

	"github.com/convtune/convtune/internal/cpu/vector"
	"github.com/convtune/convtune/internal/infer/graph"
	"github.com/convtune/convtune/internal/infer/program"
)

var signals = map[string]*operator{
	"DFT":             {attributes: "axis inverse onesided", build: dft},
	"STFT":            {attributes: "onesided", build: stft},
	"HannWindow":      cosineWindow(0.5, 0.5, 0),
	"HammingWindow":   cosineWindow(25.0/46, 21.0/46, 0),
	"BlackmanWindow":  cosineWindow(0.42, 0.5, 0.08),
	"MelWeightMatrix": {attributes: "output_datatype=1|10|11", build: melWeights},
}

func dft(n node) value {
	x, axis := n.ranked(0, 2), n.int("axis", 1)
	if n.opset >= 20 {
		axis = n.list("axis", 2, 1, -2)[0]
	}
	if axis = n.index(axis, x.Rank()); axis == x.Rank()-1 {
		n.fail("cannot transform its last axis")
	}
	inverse, onesided, length := n.flag("inverse"), n.flag("onesided"), x.Dims[axis]
	if inverse && onesided {
		length = 2 * (length - 1)
	}
	last := x.Rank() - 2
	return n.moveAxis(n.fourier(n.moveAxis(n.real(0), axis, last), n.list("dft_length", 1, 1, length)[0], inverse, onesided), last, axis)
}

// fourier transforms the last axis but one, cut or padded to a length. The last has one part of each number, or both.
// Onesided leaves out the half of a real signal's spectrum that mirrors the other.
func (n node) fourier(x value, length int, inverse, onesided bool) value {
	lines, given, parts := x.Dims[:x.Rank()-2], x.Dims[x.Rank()-2], x.Dims[x.Rank()-1]
	n.require(length > 0 && length <= maxWindow && (parts == 1 || parts == 2), "cannot transform %d numbers of %d parts", length, parts)
	count, outParts := length, 2
	if onesided && inverse {
		outParts = 1
	} else if onesided {
		count = length/2 + 1
	}
	n.b.Reserve(n.b.Threads, length, 8*8)
	transforms := &sync.Pool{New: func() any { return fourier.NewCmplxFFT(length) }}
	return n.b.Custom(vector.Float32, slices.Concat(lines, []int{count, outParts}), program.Loop{Items: vector.Size(lines), Cost: 8 * length, Run: func(t vector.Task) {
		fft, line := transforms.Get().(*fourier.CmplxFFT), vector.Scratch[complex128](t.Thread, length)
		defer transforms.Put(fft)
		for i := range t.Items() {
			src, dst, scale := vector.In[float32](t, 0)[i*given*parts:], vector.Out[float32](t)[i*count*outParts:], 1.0
			clear(line)
			for j := range min(given, length) {
				line[j] = complex(float64(src[j*parts]), float64(src[j*parts+parts-1])*float64(parts-1))
			}
			for j := 1; outParts == 1 && 2*j < length; j++ {
				line[length-j] = complex(real(line[j]), -imag(line[j]))
			}
			if inverse {
				fft.Sequence(line, line)
				scale /= float64(length)
			} else {
				fft.Coefficients(line, line)
			}
			for j, z := range line[:count] {
				dst[j*outParts+outParts-1], dst[j*outParts] = float32(scale*imag(z)), float32(scale*real(z))
			}
		}
	}}, x)
}

func stft(n node) value {
	x, step, frame := n.ranked(0, 2), n.count("frame_step", 1), 0
	if x.Rank() == 2 {
		x = n.insertAxis(x, 2)
	}
	if n.has(3) {
		frame = n.count("frame_length", 3)
	} else {
		frame = n.in(2).Size()
	}
	n.require(x.Rank() == 3 && step > 0 && frame > 0 && frame <= x.Dims[1], "has frames of %d at steps of %d, on a signal of %v", frame, step, x.Dims)
	frames := n.b.Unfold(n.b.Convert(x, vector.Float32), 1, (x.Dims[1]-frame)/step+1, step, frame, 1)
	if n.has(2) {
		frames = n.mul(frames, n.shaped(2, frame))
	}
	return n.fourier(n.moveAxis(frames, 3, 2), frame, false, n.int("onesided", 1) != 0)
}

func cosineWindow(a0, a1, a2 float64) *operator {
	return &operator{attributes: "output_datatype=1|10|11 periodic", build: func(n node) value {
		size := n.count("size", 0)
		step := 2 * math.Pi / float64(size-1+min(n.int("periodic", 1), 1))
		return n.give(0, graph.DType(n.int("output_datatype", 1)), tabulate(n, []int{size}, func(i int) float32 {
			return float32(a0 - a1*math.Cos(step*float64(i)) + a2*math.Cos(2*step*float64(i)))
		}))
	}}
}

// melWeights returns triangles whose corners are rounded down to the spectrum's bins.
func melWeights(n node) value {
	bands, length, rate := n.count("num_mel_bins", 0), n.count("dft_length", 1), float64(n.count("sample_rate", 2))
	mel := func(i int) float64 { return 2595 * math.Log10(1+append(n.floats("", i), 0)[0]/700) }
	low, step := mel(3), (mel(4)-mel(3))/float64(bands+2)
	corner := func(i int) float64 {
		return math.Floor(float64(length+1) * 700 * (math.Pow(10, (low+step*float64(i))/2595) - 1) / rate)
	}
	return n.give(0, graph.DType(n.int("output_datatype", 1)), tabulate(n, []int{length/2 + 1, bands}, func(i int) float32 {
		bin, left, centre, right := float64(i/bands), corner(i%bands), corner(i%bands+1), corner(i%bands+2)
		switch {
		case bin == centre:
			return 1
		case bin > left && bin < centre:
			return float32((bin - left) / (centre - left))
		case bin > centre && bin < right:
			return float32((right - bin) / (right - centre))
		}
		return 0
	}))
}
