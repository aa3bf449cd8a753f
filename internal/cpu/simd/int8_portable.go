package simd

import (
	"encoding/binary"
	"math"
)

var byteOrder = binary.NativeEndian

var portableInt8 = &Int8Set{
	Name: "portable", Base: "portable", Lanes: portableLanes,
	Narrow: portableProduct(4), Wide: portableProduct(2),

	Copy: eachByte(1, 1, func(m *ByteMap, dst, a []byte, _ int) { dst[0] = a[0] ^ m.Flip[0] }),
	Widen: eachByte(2, 1, func(m *ByteMap, dst, a []byte, _ int) {
		byteOrder.PutUint16(dst, uint16(a[0]^m.Flip[0]))
	}),
	Interleave: [2]func(*ByteMap){
		eachByte(4, 1, func(m *ByteMap, dst, a []byte, _ int) {
			byteOrder.PutUint16(dst, uint16(a[0]))
			byteOrder.PutUint16(dst[2:], uint16(a[m.Step]))
		}),
		eachByte(4, 1, func(m *ByteMap, dst, a []byte, _ int) {
			dst[0], dst[1], dst[2], dst[3] = a[0], a[m.Step], a[2*m.Step], a[3*m.Step]
		}),
	},
	Zip:    eachByte(2, 1, func(m *ByteMap, dst, a []byte, b int) { dst[0], dst[1] = a[0], m.B.Data[b] }),
	Lookup: eachByte(1, 1, func(m *ByteMap, dst, a []byte, _ int) { dst[0] = m.Table.Values[a[0]] }),
	Add: eachByte(1, 1, func(m *ByteMap, dst, a []byte, b int) {
		dst[0] = m.Rounding.apply(fused(float32(a[0]), m.P, fused(float32(m.B.Data[b]), m.Q, m.R)))
	}),
	ToFloats: eachByte(4, 1, func(m *ByteMap, dst, a []byte, _ int) { putFloat(dst, (float32(a[0])-m.Q)*m.P) }),
	FromFloats: eachByte(1, 4, func(m *ByteMap, dst, a []byte, _ int) {
		x := math.Float32frombits(byteOrder.Uint32(a)) / m.P
		dst[0] = m.Rounding.apply(choice(math.IsNaN(float64(x)), 0, x))
	}),

	PoolMax: func(p *BytePool) { p.pool(true) }, PoolSum: func(p *BytePool) { p.pool(false) },

	WinogradIn: winogradInInt8,
	WinogradOut: []func(*Int8Tile){
		func(t *Int8Tile) { t.winogradOut(portableLanes) }, func(t *Int8Tile) { t.winogradOut(2 * portableLanes) },
	},
}

func fused(a, b, c float32) float32 { return float32(float64(a)*float64(b) + float64(c)) }

func putFloat(dst []byte, x float32) { byteOrder.PutUint32(dst, math.Float32bits(x)) }

func int16At(b []byte) int32 { return int32(int16(byteOrder.Uint16(b))) }

func (r *Rounding) apply(x float32) byte {
	return byte(max(math.RoundToEven(float64(min(x, r.High)))+float64(r.Zero[0]), float64(r.Low[0])))
}

// eachByte gives f the place of each element in Dst, in A and in B.
func eachByte(dstSize, srcSize int, f func(m *ByteMap, dst, a []byte, b int)) func(*ByteMap) {
	return func(m *ByteMap) {
		for i := range m.Rows {
			for x := range m.Columns {
				f(m, m.Dst.Data[i*m.Dst.Stride+x*dstSize:], m.A.Data[i*m.A.Stride+x*srcSize:], i*m.B.Stride+x)
			}
		}
	}
}

func portableProduct(terms int) Product {
	p := Product{Terms: terms, WeightSize: 4 / terms}
	for _, width := range []int{portableLanes, 2 * portableLanes} {
		p.Dense = append(p.Dense, []Int8Kernel{{1, func(t *Int8Tile) { t.multiply(terms, width, t.Depth, 0) }}})
		p.Depthwise = append(p.Depthwise, []Int8Kernel{{1, func(t *Int8Tile) { t.multiply(terms, width, 1, 4) }}})
	}
	return p
}

// multiply moves on in A by a step for each column.
func (t *Int8Tile) multiply(terms, width, depth, step int) {
	for _, r := range t.Rows[:t.Tiles] {
		weights := t.B
		for q := range t.Blocks {
			var sums [2 * portableLanes]int32
			for _, tap := range t.Taps {
				for k := range depth {
					inputs := t.A[r.A+q*t.BlockA+4*(tap+k):]
					for x := range width {
						if a, b := inputs[x*step:][:4], weights[4*x:][:4]; terms == 2 {
							sums[x] += int16At(a)*int16At(b) + int16At(a[2:])*int16At(b[2:])
						} else {
							sums[x] += int32(a[0])*int32(int8(b[0])) + int32(a[1])*int32(int8(b[1])) +
								int32(a[2])*int32(int8(b[2])) + int32(a[3])*int32(int8(b[3]))
						}
					}
					weights = weights[4*width:]
				}
			}
			t.store(r, q, sums[:])
		}
	}
}

func (t *Int8Tile) store(r Row, block int, sums []int32) {
	dst, size := t.C[r.C+block*t.BlockC:], 4
	if t.Form == AsBytes {
		size = 1
	}
	for x, sum := range sums[:t.Size/size] {
		column := block*t.BlockColumns + x
		if sum += t.Start[column]; t.Form == AsSums {
			byteOrder.PutUint32(dst[4*x:], uint32(sum))
		} else if y := fused(float32(sum), t.Scale[column], t.Offset[column]); t.Form == AsFloats {
			putFloat(dst[4*x:], y)
		} else {
			dst[x] = t.Rounding.apply(y)
		}
	}
}

func winogradInInt8(t *Int8Transform) {
	transform := func(a, b, c, d int32) [4]int32 { return [4]int32{a - c, b + c, c - b, b - d} }
	for _, r := range t.Rows {
		for x := 0; x < t.Vectors*4*portableLanes; x += 2 {
			var rows [4][4]int32
			for y := range rows {
				src := t.Src[r.A+4*y*t.SrcRow+x:]
				rows[y] = transform(int16At(src), int16At(src[4*t.SrcPixel:]), int16At(src[8*t.SrcPixel:]), int16At(src[12*t.SrcPixel:]))
			}
			for j := range 4 {
				for i, v := range transform(rows[0][j], rows[1][j], rows[2][j], rows[3][j]) {
					byteOrder.PutUint16(t.Dst[r.C+4*(4*i+j)*t.Plane+x:], uint16(v))
				}
			}
		}
	}
}

func (t *Int8Tile) winogradOut(width int) {
	transform := [2][4]int32{{0, 1, -1, -1}, {1, 1, 1, 0}}
	for pixel, r := range t.Rows[:4*t.Tiles] {
		var sums [2 * portableLanes]int32
		for x := range width {
			for i := range 16 {
				sums[x] += transform[pixel/2%2][i/4] * transform[pixel%2][i%4] * int32(byteOrder.Uint32(t.A[r.A+4*(i*width+x):]))
			}
			sums[x] >>= 2
		}
		t.store(r, 0, sums[:])
	}
}

func (p *BytePool) pool(maximum bool) {
	taps := p.Taps
	for i, count := range p.Counts {
		for x := range p.Columns {
			largest, sum := byte(0), float32(0)
			for _, r := range p.Rows {
				for _, t := range taps[:count] {
					v := p.Src[r.Offset+t.Offset+x]
					largest, sum = max(largest, v), fused(r.Weight*t.Weight, float32(int32(v)-p.Zero), sum)
				}
			}
			if maximum {
				p.Dst[i*p.DstStep+x] = largest
			} else {
				putFloat(p.Dst[i*p.DstStep+4*x:], sum*p.Scale)
			}
		}
		taps = taps[count:]
	}
}
