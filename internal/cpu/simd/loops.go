package simd

import (
	"math"
	"math/bits"
)

// Loops is the kernels of one instruction set that a network needs beside its convolutions.
type Loops struct {
	Map                      [functions]func(*Map)
	ResampleSum, ResampleMax func(*Resample)
	RowProduct               func(*RowProduct)
	Move                     func(*Move)
	Interleave               map[int]func(*Interleave) // by the number of lines
}

// loops holds them by the name of their set. The generated files add theirs.
var loops = map[string]*Loops{portable.Name: portableLoops()}

// Loops returns the set's other kernels.
func (s *Set) Loops() *Loops { return loops[s.Name] }

// Columns divides a row of n elements, at least one, into vectors.
func (s *Set) Columns(n int) Columns {
	return Columns{(n - 1) >> bits.TrailingZeros(uint(s.Lanes)), (n-1)&(s.Lanes-1) + 1}
}

// SetOperand sets A, B or C.
func (m *Map) SetOperand(i int, data []float32, stride, step int) {
	o := &m.A
	switch i {
	case 1:
		o = &m.B
	case 2:
		o = &m.C
	}
	o.Data, o.Stride, o.Step = data, stride, step
}

// CommonConstants is for [Map.Common].
var CommonConstants = &Common{
	Ones:     [16]float32{1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1},
	Infinity: float32(math.Inf(1)), Sqrt2: math.Sqrt2, Ulp: 0x1p-23, Bias: 127,
}

func init() { splat(CommonConstants.Series[:], 2.0/13, 2.0/11, 2.0/9, 2.0/7, 2.0/5, 2.0/3, 2) }

// These are minimax fits, within 8e-7 of their functions' values.
var (
	// Tanh is the hyperbolic tangent.
	Tanh = Rational{
		-8.18, 8.18,
		1, 0.13680853, 0.0038695044, 2.8031242e-05, 3.0642372e-08, -1.224614e-11,
		0.47014186, 0.027250143, 0.00039407072, 1.2890304e-06,
	}
	// Erf is the error function.
	Erf = Rational{
		-3.7, 3.7,
		1.1283795, 0.38220733, 0.07488243, 0.011000528, 0.0002778485, -1.5734323e-06,
		0.67205083, 0.1904204, 0.029732822, 0.0025915366,
	}
	// Sine is that of an angle of at most a quarter turn.
	Sine = Rational{Low: -math.Pi / 2, High: math.Pi / 2, P0: 1, P1: -1.0 / 6, P2: 1.0 / 120, P3: -1.0 / 5040, P4: 1.0 / 362880, P5: -2.47e-8}
	// Atan is the arctangent, as far as that is from -1 to 1.
	Atan = Rational{
		-1.56, 1.56,
		1, 1.4192569, 0.56478494, 0.061163258, 0.0008164697, 0,
		1.7525903, 0.94898295, 0.16982083, 0.006921176,
	}
	// TanhOfCubic is tanh(√(2/π) * (x + 0.044715x³)), which makes GELU's usual approximation.
	TanhOfCubic = Rational{
		-4.97, 4.97,
		0.7978844, 0.084175825, 0.007715701, 0.00039385763, 6.657674e-06, -2.3392733e-08,
		0.27298692, 0.029829897, 0.001617345, 7.555778e-05,
	}
)
