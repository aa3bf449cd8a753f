package simd

const portableLanes = 8

// The portable tile is one vector, which eight scalar registers hold.
var portable = Set{
	Name: "portable", Lanes: portableLanes, Vectors: 1, Cache: 512 << 10 / 4,
	Dense:     Microkernels{{func(t *Tile) { t.multiply(t.dense) }}},
	Depthwise: map[int]Microkernels{1: portableDepthwise(1), 4: portableDepthwise(4)},
	Unfold: [2]func(*Unfold){
		func(u *Unfold) { u.Portable(portableLanes, 1) },
		func(u *Unfold) { u.Portable(portableLanes, 2) },
	},
	Winograd: map[int]Transforms{2: portableTransforms(2), 4: portableTransforms(4), 6: portableTransforms(6)},
}

type vector = [portableLanes]float32

func (t *Tile) multiply(addTerm func(sum vector, a, b int) vector) {
	for index, r := range t.Rows[:t.Tiles] {
		for q := range t.Blocks.Count {
			var sum vector
			for x := range t.Tail {
				if t.PerRow != 0 {
					sum[x] = t.Start[index]
				} else {
					sum[x] = t.Start[r.C&t.Resume+q*t.BlockC+x]
				}
			}
			for i := range t.Outer.Count {
				for j := range t.Inner.Count {
					sum = addTerm(sum, r.A+q*t.Blocks.A+i*t.Outer.A+j*t.Inner.A, q*t.Blocks.B+i*t.Outer.B+j*t.Inner.B)
				}
			}
			c := r.C + q*t.BlockC
			copy(t.C[c:c+t.Tail], sum[:])
		}
	}
}

func (t *Tile) dense(sum vector, a, b int) vector {
	s0, s1, s2, s3, s4, s5, s6, s7 := sum[0], sum[1], sum[2], sum[3], sum[4], sum[5], sum[6], sum[7]
	rest := t.B[b:]
	for _, v := range t.A[a : a+t.Depth] {
		w := (*vector)(rest)
		s0, s1, s2, s3 = s0+v*w[0], s1+v*w[1], s2+v*w[2], s3+v*w[3]
		s4, s5, s6, s7 = s4+v*w[4], s5+v*w[5], s6+v*w[6], s7+v*w[7]
		rest = rest[portableLanes:]
	}
	return vector{s0, s1, s2, s3, s4, s5, s6, s7}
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

func portableTransforms(m int) Transforms {
	return Transforms{
		In:  func(t *Transform) { t.portable(m+2, m+2) },
		Out: func(t *Transform) { t.portable(m, m+2) },
	}
}

func (t *Transform) portable(rows, cols int) {
	const widest = 8
	var half [widest * widest * portableLanes]float32
	for tile := range t.Tiles {
		for v := range t.Vectors {
			src := t.Src.Data[tile*t.Src.Next+v*portableLanes:]
			dst := t.Dst.Data[tile*t.Dst.Next+v*portableLanes:]
			for j := range cols {
				t.apply(half[j*portableLanes:], cols*portableLanes, rows, src[j*t.Src.Col:], t.Src.Row, cols)
			}
			for i := range rows {
				t.apply(dst[i*t.Dst.Row:], t.Dst.Col, rows, half[i*cols*portableLanes:], portableLanes, cols)
			}
		}
	}
}

// apply multiplies the matrix by one strided column of vectors.
func (t *Transform) apply(dst []float32, dstStep, rows int, src []float32, srcStep, cols int) {
	for i := range rows {
		var sum vector
		for j, factor := range t.Matrix[i*cols:][:cols] {
			if factor == 0 {
				continue // as in the assembly, where a NaN must not spread through a zero
			}
			for x, v := range (*vector)(src[j*srcStep:]) {
				sum[x] += factor * v
			}
		}
		*(*vector)(dst[i*dstStep:]) = sum
	}
}
