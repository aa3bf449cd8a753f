package simd

import "math"

func portableLoops() *Loops {
	l := &Loops{
		ResampleSum: func(r *Resample) { r.portable(false) }, ResampleMax: func(r *Resample) { r.portable(true) },
		ReduceSum: func(r *Reduce) { r.portable(false) }, ReduceMax: func(r *Reduce) { r.portable(true) },
		Deviations: [2]func(*Reduce){func(r *Reduce) { r.deviations(false) }, func(r *Reduce) { r.deviations(true) }},
		Interleave: map[int]func(*Interleave){2: func(m *Interleave) { m.portable(2) }, 3: func(m *Interleave) { m.portable(3) }},
	}
	for function := range l.Map {
		l.Map[function] = func(m *Map) {
			m.Each(portableLanes, func(a, b, c float32) float32 { return m.Constants.evaluate(function, a, b, c) })
		}
	}
	return l
}

func (k *Activation) evaluate(function int, a, b, c float32) float32 {
	switch function {
	case Copy:
		return a
	case Sqrt:
		return float32(math.Sqrt(float64(a)))
	case Exp:
		return float32(math.Exp(float64(a)))
	case Sigmoid:
		return 1 / (1 + float32(math.Exp(float64(-a))))
	case Mish:
		return a * float32(math.Tanh(math.Log1p(math.Exp(float64(a)))))
	case Sigmoidal:
		return k.Sigmoidal.at(a)
	case Add:
		return a + b
	case Sub:
		return a - b
	case Mul:
		return a * b
	case Div:
		return a / b
	case Max:
		return max(a, b)
	case Min:
		return min(a, b)
	case PReLU:
		return max(a, 0) + b*min(a, 0)
	case MulAdd:
		return a*b + c
	case Round:
		return float32(math.RoundToEven(float64(a)))
	case Floor:
		return float32(math.Floor(float64(a)))
	case Ceil:
		return float32(math.Ceil(float64(a)))
	case Equal:
		return choice(a == b, 1, 0)
	case Less:
		return choice(a < b, 1, 0)
	case LessOrEqual:
		return choice(a <= b, 1, 0)
	case Where:
		return choice(a != 0, b, c)
	case Quantize:
		steps := math.RoundToEven(float64(a / b))
		return min(max(choice(math.IsNaN(steps), 0, float32(steps))+c, k.P), k.Q)
	case Dequantize:
		return (a - c) * b
	}
	return k.apply(a)
}

func choice(test bool, yes, no float32) float32 {
	if test {
		return yes
	}
	return no
}

func (c Columns) count(lanes int) int { return c.Vectors*lanes + c.Tail }

// Each maps by any function, one element at a time. An operand without data is 0.
func (m *Map) Each(lanes int, function func(a, b, c float32) float32) {
	for i := range m.Rows {
		dst := m.Dst.Data[i*m.Dst.Stride:][:m.Columns.count(lanes)]
		for x := range dst {
			dst[x] = function(m.A.at(i, x), m.B.at(i, x), m.C.at(i, x))
		}
	}
}

func (o *Operand) at(i, x int) float32 {
	if o.Data == nil {
		return 0
	}
	return o.Data[i*o.Stride+x*o.Step]
}

func (r *Resample) portable(maximum bool) {
	taps := r.Taps
	for i, count := range r.Counts {
		dst := r.Dst[i*r.DstStep:][:r.Columns.count(portableLanes)]
		for x := range dst {
			dst[x] = r.Start
		}
		for _, row := range r.Rows {
			for _, tap := range taps[:count] {
				weight := row.Weight * tap.Weight
				for x, v := range r.Src[row.Offset+tap.Offset:][:len(dst)] {
					if maximum {
						dst[x] = max(dst[x], v)
					} else {
						dst[x] += weight * v
					}
				}
			}
		}
		taps = taps[count:]
	}
}

func (r *Reduce) portable(maximum bool) {
	for i := range r.Rows {
		row := r.Src.Data[i*r.Src.Stride:][:r.Columns.count(portableLanes)]
		result := float64(row[0]) // one sum of float32s would be less exact than the assembly's many
		for _, v := range row[1:] {
			if maximum {
				result = max(result, float64(v))
			} else {
				result += float64(v)
			}
		}
		r.Dst.Data[i*r.Dst.Stride] = float32(result)
	}
}

func (r *Reduce) deviations(squared bool) {
	for i := range r.Rows {
		sum := 0.0
		for _, v := range r.Src.Data[i*r.Src.Stride:][:r.Columns.count(portableLanes)] {
			deviation := v - r.Centres.Data[i*r.Centres.Stride]
			sum += float64(deviation * choice(squared, deviation, 1))
		}
		r.Dst.Data[i*r.Dst.Stride] = float32(sum)
	}
}

func (m *Interleave) portable(lines int) {
	for i := range m.Rows {
		for j := range lines {
			dst := m.Dst.Data[i*m.Dst.Stride+j:]
			for x, v := range m.Src.Data[i*m.Src.Stride+j*m.Distance:][:m.Length] {
				dst[x*lines] = v
			}
		}
	}
}
