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
	if columns := columnsOf(length); length/columns <= 128 && length <= 1<<12 && given == length && (!inverse || !onesided) && x.Size() >= 256 {
		return n.b.Reshape(n.fourierByProducts(n.b.Reshape(x, vector.Size(lines), length/columns, columns, parts), count, inverse), slices.Concat(lines, []int{count, 2})...)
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

// columnsOf returns those of a matrix that holds a line: all of a short one, or else the most that leave it no wider than tall.
func columnsOf(length int) int {
	if length <= 64 {
		return length
	}
	columns := int(math.Sqrt(float64(length)))
	for length%columns != 0 {
		columns--
	}
	return columns
}

// fourierByProducts returns the first coefficients of lines that are laid out as matrices. It is one
// step of Cooley and Tukey: it transforms the columns, and then each row, with its twiddle factors.
func (n node) fourierByProducts(x value, count int, inverse bool) value {
	lines, rows, columns, parts := x.Dims[0], x.Dims[1], x.Dims[2], x.Dims[3]
	length, kept, sign, scale := rows*columns, vector.CeilDiv(count, rows), -1.0, float32(1)
	if inverse {
		sign, scale = 1, 1/float32(length)
	}
	roots := make([][2][2]float32, length) // as matrices, from one part of a number to another
	for i := range roots {
		sin, cos := math.Sincos(sign * 2 * math.Pi * float64(i) / float64(length))
		roots[i] = [2][2]float32{{float32(cos), float32(sin)}, {float32(-sin), float32(cos)}}
	}
	down := tabulate(n, []int{2 * rows, rows * parts}, func(i int) float32 {
		k, j := i/(rows*parts), i%(rows*parts)
		return scale * roots[k/2*(j/parts)%rows*columns][j%parts][k%2]
	})
	across := tabulate(n, []int{rows, 2 * columns, 2 * kept}, func(i int) float32 {
		row, j, k := i/(4*columns*kept), i/(2*kept)%(2*columns), i%(2*kept)
		return roots[j%columns*(row+k/2*rows)%length][j/columns][k%2]
	})
	y := n.b.Reshape(n.b.MatMul(down, n.b.Reshape(n.moveAxis(x, 3, 2), lines, rows*parts, columns), false), lines, rows, 2*columns)
	y = n.b.Reshape(n.b.MatMul(n.moveAxis(y, 1, 0), across, false), rows, lines, kept, 2)
	return n.b.Slice(n.b.Reshape(n.moveAxis(y, 0, 2), lines, kept*rows, 2), 1, 0, count, 1)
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
