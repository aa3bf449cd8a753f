package simd

import "math"

func portableLoops() *Loops {
	l := &Loops{
		ResampleSum: func(r *Resample) { r.portable(false) }, ResampleMax: func(r *Resample) { r.portable(true) },
		RowProduct: (*RowProduct).portable, Move: (*Move).portable,
		Interleave: map[int]func(*Interleave){2: func(m *Interleave) { m.portable(2) }, 3: func(m *Interleave) { m.portable(3) }},
	}
	for function := range l.Map {
		l.Map[function] = func(m *Map) {
			m.Each(portableLanes, func(a, b, c float32) float32 { return m.Constants.evaluate(function, a, b, c) })
		}
	}
	for _, function := range []int{RowSum, RowMax, Softmax, Normalize} {
		l.Map[function] = func(m *Map) { m.eachRow(function) }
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
	case Log:
		return float32(math.Log(float64(a)))
	case Softplus:
		return max(a, 0) + float32(math.Log1p(math.Exp(-math.Abs(float64(a)))))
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
		return float32(float64(a)*float64(b) + float64(c)) // the product is exact
	case RectifiedMulAdd:
		return max(a*b+c, 0)
	case Round:
		return float32(math.RoundToEven(float64(a)))
	case Floor:
		return float32(math.Floor(float64(a)))
	case Ceil:
		return float32(math.Ceil(float64(a)))
	case Truncate:
		return float32(math.Trunc(float64(a)))
	case Binade:
		return math.Float32frombits(math.Float32bits(a) & math.Float32bits(CommonConstants.Infinity))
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

// eachRow sums in float64: one sum of float32s would be less exact than the assembly's many.
func (m *Map) eachRow(function int) {
	n := m.Columns.count(portableLanes)
	for i := range m.Rows {
		dst, largest, sum := m.Dst.Data[i*m.Dst.Stride:], m.A.at(i, 0), 0.0
		for x := range n {
			largest, sum = max(largest, m.A.at(i, x)), sum+float64(m.A.at(i, x))
		}
		switch mean, total := float32(sum/float64(n)), 0.0; function {
		case Softmax:
			for x := range n {
				dst[x] = float32(math.Exp(float64(m.A.at(i, x) - largest)))
				total += float64(dst[x])
			}
			for x := range n {
				dst[x] /= float32(total)
			}
		case Normalize:
			for x := range n {
				total += math.Pow(float64(m.A.at(i, x)-mean), 2)
			}
			deviation := float32(math.Sqrt(total/float64(n) + float64(m.Constants.P)))
			for x := range n {
				dst[x] = (m.A.at(i, x)-mean)/deviation*m.B.at(i, x) + m.C.at(i, x)
			}
		default:
			dst[0] = choice(function == RowMax, largest, float32(sum))
		}
	}
}

func (p *RowProduct) portable() {
	dst := p.Dst[:RowVectors*portableLanes]
	clear(dst)
	for k, a := range p.A[:p.Depth] {
		for x, b := range p.B[k*len(dst):][:len(dst)] {
			dst[x] += a * b
		}
	}
}

func (m *Move) portable() {
	for i := range m.Rows {
		for x := range m.Length {
			m.Dst.Data[i*m.Dst.Stride+x*m.Dst.Step] = m.Src.at(i, x)
		}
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
