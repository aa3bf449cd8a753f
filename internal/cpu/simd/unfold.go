package simd

// Portable unfolds at any stride. Unlike the assembly it stops at the end of
// Src, so it also serves for the pieces that would read past it.
func (u *Unfold) Portable(lanes, stride int) {
	for i, from := range u.Rows {
		for _, p := range u.Pieces {
			dst, src := u.Dst[i*u.DstRow+p.Dst:][:lanes], u.Src[from+p.Src:]
			for x := 0; x < lanes && x*stride < len(src); x++ {
				dst[x] = src[x*stride]
			}
		}
	}
}
