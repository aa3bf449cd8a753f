package simd

// Transpose sets dst[j*dstRow+i] = src[i*srcRow+j]. It goes through src in order,
// or through dst if alongDst: whichever is further from the cache. Blocks at the
// edges overlap their neighbours. It overwrites t.
func (s *Set) Transpose(t *Transpose, dst, src []float32, dstRow, srcRow, rows, cols int, alongDst bool) {
	const blockCols = 4
	for _, kernel := range s.Transposers {
		// Sixteen rows that share a cache set would evict each other.
		if rows < kernel.Rows || cols < blockCols || kernel.Rows > 8 && srcRow%512 == 0 {
			continue
		}
		t.DstRow, t.SrcRow = dstRow, srcRow
		outer, inner := blocks{rows, kernel.Rows, 1, srcRow}, blocks{cols, blockCols, dstRow, 1}
		if alongDst {
			outer, inner = inner, outer
		}
		t.DstStep, t.SrcStep = inner.size*inner.dst, inner.size*inner.src
		whole, last := inner.length/inner.size, inner.length-inner.size
		for i := 0; i < outer.length; i += outer.size {
			at := min(i, outer.length-outer.size)
			t.Dst, t.Src, t.Count = dst[at*outer.dst:], src[at*outer.src:], whole
			kernel.Run(t)
			if whole*inner.size < inner.length {
				t.Dst, t.Src, t.Count = t.Dst[last*inner.dst:], t.Src[last*inner.src:], 1
				kernel.Run(t)
			}
		}
		return
	}
	transposeNarrow(dst, src, dstRow, srcRow, rows, cols)
}

// transposeNarrow is for too few rows or columns to fill a block, such as an image's colours.
func transposeNarrow(dst, src []float32, dstRow, srcRow, rows, cols int) {
	switch {
	case rows == 2:
		a, b := src[:cols], src[srcRow:][:cols]
		for j := range a {
			*(*[2]float32)(dst[j*dstRow:]) = [2]float32{a[j], b[j]}
		}
	case rows == 3:
		a, b, c := src[:cols], src[srcRow:][:cols], src[2*srcRow:][:cols]
		for j := range a {
			to := (*[3]float32)(dst[j*dstRow:])
			to[0], to[1], to[2] = a[j], b[j], c[j]
		}
	case cols == 3:
		a, b, c := dst[:rows], dst[dstRow:][:rows], dst[2*dstRow:][:rows]
		for i := range a {
			from := (*[3]float32)(src[i*srcRow:])
			a[i], b[i], c[i] = from[0], from[1], from[2]
		}
	case rows < cols:
		for i := range rows {
			for j, v := range src[i*srcRow:][:cols] {
				dst[j*dstRow+i] = v
			}
		}
	default:
		for j := range cols {
			to := dst[j*dstRow:][:rows]
			for i := range to {
				to[i] = src[i*srcRow+j]
			}
		}
	}
}

// blocks is one direction of a transposition, with its steps in dst and src.
type blocks struct{ length, size, dst, src int }
