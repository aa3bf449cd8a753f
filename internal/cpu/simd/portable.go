package simd

import "math"

const portableLanes = 8

// The portable tile is one vector, which eight scalar registers hold.
var portable = &Set{
	Name: "portable", Lanes: portableLanes, Vectors: 1,
	Dense:     Microkernels{{func(t *Tile) { t.multiplyDense(portableLanes) }}},
	Strided:   []func(*Tile){func(t *Tile) { t.multiplyDense(t.DepthStep) }},
	Depthwise: map[int]Microkernels{1: portableDepthwise(1), 4: portableDepthwise(4)},
	Windows:   portableWindows(),
	Unfold: [2]func(*Unfold){
		func(u *Unfold) { u.Portable(portableLanes, 1) },
		func(u *Unfold) { u.Portable(portableLanes, 2) },
	},
	Peaks:    (*Peaks).portable,
	Winograd: portableTransforms(),
}

type vector = [portableLanes]float32

func (a *Activation) apply(x float32) float32 {
	switch a.Kind {
	case ReLU:
		return max(x, 0)
	case Clamp:
		return min(max(x, a.P), a.Q)
	case LeakyReLU:
		return max(x, 0) + a.P*min(x, 0)
	case HardSwish:
		return x * min(max(x/6+0.5, 0), 1)
	case GELU:
		return x * (0.5 + 0.5*a.Sigmoidal.at(x))
	}
	return x / (1 + float32(math.Exp(float64(-x))))
}

func (r *Rational) at(x float32) float32 {
	if x <= r.Low || x >= r.High {
		return min(max(x, -1), 1)
	}
	u := x * x
	p := r.P0 + u*(r.P1+u*(r.P2+u*(r.P3+u*(r.P4+u*r.P5))))
	return min(max(x*p/(1+u*(r.Q1+u*(r.Q2+u*(r.Q3+u*r.Q4)))), -1), 1)
}

// store writes sums to a row of the output, from the given element on.
func (o *Output) store(row, first int, sums []float32) {
	dst := o.C.Data[row*o.C.Stride+first:][:len(sums)]
	for x, sum := range sums {
		if o.Residual.Data != nil {
			sum += o.Residual.Data[row*o.Residual.Stride+first+x]
		}
		if o.Activation != nil {
			sum = o.Activation.apply(sum)
		}
		dst[x] = sum
	}
}

func (t *Tile) multiply(addTerm func(sum vector, a, b int) vector) {
	for _, r := range t.Rows[:t.Tiles] {
		for q := range t.Blocks.Count {
			var sum vector
			for x := range t.Tail {
				switch t.Start {
				case FromColumnBias:
					sum[x] = t.Bias[q*t.BlockC+x]
				case FromOutput:
					sum[x] = t.C.Data[r.C*t.C.Stride+q*t.BlockC+x]
				case FromRowBias:
					sum[x] = t.Bias[r.C]
				}
			}
			for i := range t.Outer.Count {
				for j := range t.Inner.Count {
					sum = addTerm(sum, r.A+q*t.Blocks.A+i*t.Outer.A+j*t.Inner.A, q*t.Blocks.B+i*t.Outer.B+j*t.Inner.B)
				}
			}
			t.store(r.C, q*t.BlockC, sum[:t.Tail])
		}
	}
}

func (t *Tile) multiplyDense(step int) {
	t.multiply(func(sum vector, a, b int) vector {
		s0, s1, s2, s3, s4, s5, s6, s7 := sum[0], sum[1], sum[2], sum[3], sum[4], sum[5], sum[6], sum[7]
		all := t.B
		for _, v := range t.A[a : a+t.Depth] {
			w := (*vector)(all[b : b+portableLanes])
			s0, s1, s2, s3 = s0+v*w[0], s1+v*w[1], s2+v*w[2], s3+v*w[3]
			s4, s5, s6, s7 = s4+v*w[4], s5+v*w[5], s6+v*w[6], s7+v*w[7]
			b += step
		}
		return vector{s0, s1, s2, s3, s4, s5, s6, s7}
	})
}

func portableDepthwise(group int) Microkernels {
	return Microkernels{{func(t *Tile) {
		t.multiply(func(sum vector, a, b int) vector {
			for k := range group {
				w := (*vector)(t.B[b+k*portableLanes:])
				for x, v := range t.A[a : a+t.Tail] {
					sum[x^k] += v * w[x]
				}
			}
			return sum
		})
	}}}
}

func portableWindows() map[WindowSize]func(*Window) {
	kernels := map[WindowSize]func(*Window){}
	for _, size := range windowSizes {
		kernels[size] = func(w *Window) { w.portable(size) }
	}
	return kernels
}

func (w *Window) portable(size WindowSize) {
	for i := range w.Pixels {
		first := i*size.Stride - w.Pad
		for q := 0; q*portableLanes < w.Channels; q++ {
			c := min(q*portableLanes, w.Channels-portableLanes)
			sum := vector(w.Bias[c:])
			for y := range w.Taps {
				for k := max(-first, 0); k < min(size.Width, w.Columns-first); k++ {
					weights := (*vector)(w.Weights[q*w.WeightBlock+(y*size.Width+k)*portableLanes:])
					for x, v := range (*vector)(w.Src[y*w.SrcRow+(first+k)*w.SrcPixel+c:]) {
						sum[x] += v * weights[x]
					}
				}
			}
			w.store(i, c, sum[:])
		}
	}
}

func (p *Peaks) portable() {
	for i := range p.Rows {
		p.Dst[i] = 0
		for _, x := range p.Src.Data[i*p.Src.Stride:][:p.Columns.Vectors*portableLanes+p.Columns.Tail] {
			p.Dst[i] = max(p.Dst[i], math.Float32bits(x)<<1)
		}
	}
}

func portableTransforms() map[F]Transforms {
	kernels := map[F]Transforms{}
	for f := range Winograd {
		kernels[f] = Transforms{
			In:  func(t *Transform) { t.portable(f.N(), f.N(), t.First, t.End) },
			Out: func(t *Transform) { t.portable(t.End, f.N(), 0, f.N()) },
		}
	}
	return kernels
}

// portable multiplies by the given rows of the matrix, and its columns from first up to end.
func (t *Transform) portable(rows, cols, first, end int) {
	for outer := range t.Outer {
		for inner := range t.Inner {
			line := func(l *Lines) Matrix {
				if l.Data == nil {
					return Matrix{}
				}
				return Matrix{l.Data[outer*l.Outer+inner*l.Inner:], l.Step}
			}
			src, out := line(&t.Src), Output{line(&t.Dst), line(&t.Residual), t.Activation}
			for v := range t.Vectors {
				for i := range rows {
					sum := src.combine(t.Matrix[i*cols+first:i*cols+end], v*portableLanes)
					out.store(i, v*portableLanes, sum[:])
				}
			}
		}
	}
}

// combine sums the vectors at one place in m's rows, each times its factor.
func (m Matrix) combine(factors []float32, at int) (sum vector) {
	for j, factor := range factors {
		if factor == 0 {
			continue // as in the assembly, where a NaN must not spread through a zero
		}
		for x, v := range (*vector)(m.Data[j*m.Stride+at:]) {
			sum[x] += factor * v
		}
	}
	return sum
}
