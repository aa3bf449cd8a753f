package vector

import (
	"math"

	"github.com/convtune/convtune/internal/cpu/simd"
)

// Bytes is a function that reads or writes tensors of the type [Uint8]. A byte stands for (byte - Zero) * Scale.
type Bytes struct {
	Reads, Writes bool
	Scale         float32
	Zero          int
	Table         *simd.ByteTable // if it does both
}

func onBytes(b Bytes) *Function {
	return &Function{Activation: &simd.Activation{Kind: -1}, Bytes: b}
}

// FromBytes returns (a - zero) * scale.
func FromBytes(scale float32, zero int) *Function {
	return onBytes(Bytes{Reads: true, Scale: scale, Zero: zero})
}

// ToBytes returns the byte that is nearest to a/scale + zero. The zero point must be a byte too.
func ToBytes(scale float32, zero int) *Function {
	return onBytes(Bytes{Writes: true, Scale: scale, Zero: zero})
}

// Lookup returns values[a].
func Lookup(values *[256]byte) *Function {
	return onBytes(Bytes{Reads: true, Writes: true, Table: simd.NewByteTable(values)})
}

// AsBytes returns a buffer's memory as bytes.
func AsBytes(words []float32) []byte { return cast[byte](words) }

// AsInt32s returns a buffer's memory as int32s.
func AsInt32s(words []float32) []int32 { return cast[int32](words) }

// operand is [grid.data] for a view that may be of bytes.
func (g *grid) operand(t *Thread, i int, at *offsets, bytes bool) []float32 {
	if bytes {
		return cast[float32](g.bytes(t, i, at))
	}
	return g.data(t, i, at)
}

func (g *grid) bytes(t *Thread, i int, at *offsets) []byte {
	return AsBytes(t.Buffers[g.buffers[i]])[at[i]:]
}

// convert applies a function of bytes to the thread's mapping.
func (t *Thread) convert(f *Bytes) {
	m, b, set := &t.mapping, &t.byteMap, simd.ActiveInt8()
	dst, cols := m.Dst, m.Columns.Vectors*t.set.Lanes+m.Columns.Tail
	b.Dst, b.A = simd.ByteMatrix{Data: AsBytes(dst.Data), Stride: dst.Stride}, simd.ByteMatrix{Data: AsBytes(m.A.Data), Stride: m.A.Stride}
	switch {
	case f.Reads && f.Writes:
		b.Table = f.Table
		b.Run(set.Lookup, 1, 1, m.Rows, cols)
	case f.Reads:
		b.Dst.Stride, b.P, b.Q = 4*dst.Stride, f.Scale, float32(f.Zero)
		b.Run(set.ToFloats, 4, 1, m.Rows, cols)
	default:
		if m.A.Step != 1 || cap(m.A.Data) < (m.Rows-1)*m.A.Stride+cols+simd.Slack { // the kernel reads whole vectors
			m.Dst = Matrix{Data: Scratch[float32](t, m.Rows*cols+simd.Slack), Stride: cols}
			t.apply(Identity)
			b.A, m.Dst = simd.ByteMatrix{Data: AsBytes(m.Dst.Data), Stride: cols}, dst
		}
		b.A.Stride, b.P, b.Rounding = 4*b.A.Stride, f.Scale, simd.NewRounding(f.Zero, 0, math.MaxUint8)
		b.Run(set.FromFloats, 1, 4, m.Rows, cols)
	}
}

type byteCopyLoop struct{ grid }

// CopyBytes is [Copy] for bytes.
func CopyBytes(dst, src View) Loop {
	return &byteCopyLoop{newGrid(nest(dst, src), []View{dst, src}, 2*taskSize, 2*taskSize)}
}

func (l *byteCopyLoop) Run(t *Thread, task int) {
	b, m := l.block(task), &t.byteMap
	planes, rows, cols := axis{b.planes, l.plane.steps}, axis{b.rows, l.row.steps}, axis{b.cols, l.col.steps}
	matrix := func(i int, a axis) simd.ByteMatrix {
		return simd.ByteMatrix{Data: l.bytes(t, i, &b.at), Stride: a.steps[i]}
	}
	merges := cols.steps[0] == 1 && rows.steps[0] == cols.size && rows.steps[1] == 1 // a few lines
	if merges && cols.size == 2 {                                                    // as in ShuffleNet
		m.Dst, m.A, m.B = matrix(0, planes), matrix(1, planes), matrix(1, planes)
		m.B.Data = m.B.Data[cols.steps[1]:]
		m.Run(simd.ActiveInt8().Zip, 2, 1, planes.size, rows.size)
		return
	}
	for range planes.size {
		m.Dst, m.A = matrix(0, rows), matrix(1, rows)
		switch dst, src := m.Dst.Data, m.A.Data; {
		case cols.steps[0] == 1 && cols.steps[1] == 1:
			m.Run(simd.ActiveInt8().Copy, 1, 1, rows.size, cols.size)
		case merges && cols.size == 3: // colours
			mergeThree(dst, src[:rows.size], src[cols.steps[1]:], src[2*cols.steps[1]:])
		default:
			for i := range rows.size {
				for x := range cols.size {
					dst[i*rows.steps[0]+x*cols.steps[0]] = src[i*rows.steps[1]+x*cols.steps[1]]
				}
			}
		}
		b.at.add(&planes.steps, 1)
	}
}

func mergeThree(dst, a, b, c []byte) {
	b, c = b[:len(a)], c[:len(a)]
	pixels := cast[[3]byte](dst[:3*len(a)])[:len(a)]
	for i := range a {
		p := &pixels[i]
		p[0], p[1], p[2] = a[i], b[i], c[i]
	}
}

type bytePoolLoop struct {
	*resampleLoop
	source  *Bytes
	maximum bool
}

// ResampleBytes is [Resample] for what the bytes of src stand for. Their maxima are bytes too.
func ResampleBytes(set *simd.Set, dst, src View, source *Bytes, maximum bool, tables ...*Table) Loop {
	return &bytePoolLoop{Resample(set, dst, src, maximum, tables...).(*resampleLoop), source, maximum}
}

func (l *bytePoolLoop) Run(t *Thread, task int) {
	b, p, kernel, size := l.block(task), &t.bytePool, simd.ActiveInt8().PoolSum, 4
	if l.maximum {
		kernel, size = simd.ActiveInt8().PoolMax, 1
	}
	p.Taps, p.Counts = l.x.of(b.at[placeX], b.rows), l.x.counts[b.at[placeX]:][:b.rows]
	p.DstStep, p.Columns, p.Zero, p.Scale = size*l.row.steps[0], b.cols, int32(l.source.Zero), l.source.Scale
	for range b.planes {
		p.Dst, p.Src, p.Rows = AsBytes(l.operand(t, 0, &b.at, l.maximum)), l.bytes(t, 1, &b.at), l.y.of(b.at[placeY], 1)
		kernel(p)
		b.at.add(&l.plane.steps, 1)
	}
}
