package main

const pieceSize = 2 * word // of simd.Piece

// unfold writes an im2col kernel; see simd.Unfold.
func (k *kernel) unfold(stride int) {
	rows, rowsLeft, piece, piecesLeft := k.register(), k.register(), k.register(), k.register()
	src, dst, from, to := k.register(), k.register(), k.register(), k.register()
	ahead := k.register()
	k.get(rows, k.field("Rows"))
	k.get(rowsLeft, k.field("Rows").plus(word))
	k.get(dst, k.field("Dst"))
	k.loop("row", rowsLeft, func() {
		k.get(src, k.field("Src"))
		k.advance(src, rows.at(0))
		k.point(ahead, src.at(0))
		k.advance(ahead, k.field("Ahead"))
		k.get(piece, k.field("Pieces"))
		k.get(piecesLeft, k.field("Pieces").plus(word))
		k.loop("piece", piecesLeft, func() {
			k.get(from, piece.at(0))
			k.get(to, piece.at(word))
			for v := range stride {
				k.prefetch(addr{ahead, from, v * k.vectorSize()}, 2)
			}
			if stride == 1 {
				k.load(0, addr{base: src, index: from})
			} else {
				k.loadEvens(0, addr{base: src, index: from}, 1)
			}
			k.store(addr{base: dst, index: to}, 0)
			k.point(piece, piece.at(pieceSize))
		})
		k.point(rows, rows.at(word))
		k.advance(dst, k.field("DstRow"))
	})
}

// transpose writes a kernel for blocks of lanes rows by 4 columns; see
// simd.Transpose. Loading rows i, i+4, ... into the quads of vector i leaves
// only 4×4 transposes within quads, which need no shuffle across them.
func (k *kernel) transpose() {
	src, dst, srcRow, dstRow, left, p := k.register(), k.register(), k.register(), k.register(), k.register(), k.register()
	k.get(src, k.field("Src"))
	k.get(dst, k.field("Dst"))
	k.get(srcRow, k.field("SrcRow"))
	k.get(dstRow, k.field("DstRow"))
	k.get(left, k.field("Count"))
	k.loop("block", left, func() {
		k.walk(p, src, srcRow, k.lanes, func(i int, a addr) { k.loadQuad(vec(i%4), a, i/4) })
		for i := range vec(4) {
			k.zip(4+i, i&2, i&2+1, 1, i&1 == 1)
		}
		for i := range vec(4) {
			k.zip(i, 4+i/2, 6+i/2, 2, i&1 == 1)
		}
		k.walk(p, dst, dstRow, 4, func(i int, a addr) { k.store(a, vec(i)) })
		k.advance(src, k.field("SrcStep"))
		k.advance(dst, k.field("DstStep"))
	})
}

// walk visits n places, step elements apart from base on, using p as a pointer.
func (k *kernel) walk(p, base, step gpr, n int, visit func(i int, a addr)) {
	visit(0, base.at(0))
	for i := 1; i < n; i++ {
		next := addr{base: base, index: step}
		visit(i, next)
		if i < n-1 {
			k.point(p, next)
			base = p
		}
	}
}

// walkUpTo visits up to n places from p on, but no more than count, which is at least 1.
func (k *kernel) walkUpTo(p, step gpr, n int, count gpr, visit func(i int, a addr)) {
	done := k.newLabel("walked")
	k.walk(p, p, step, n, func(i int, a addr) {
		if i > 0 {
			k.jumpIfLess(count, i+1, done)
		}
		visit(i, a)
	})
	k.label(done)
}
