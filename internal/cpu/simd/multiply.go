package simd

// Multiply runs t on the rows, in tiles of near-equal height: a last tile of one
// row would run at a fraction of the speed.
func (t *Tile) Multiply(kernels []func(*Tile), rows []Row) {
	if len(rows) <= len(kernels) {
		t.Rows, t.Tiles = rows, 1
		kernels[len(rows)-1](t)
		return
	}
	tiles := (len(rows) + len(kernels) - 1) / len(kernels)
	height, taller := len(rows)/tiles, len(rows)%tiles
	if taller > 0 {
		t.Rows, t.Tiles = rows, taller
		kernels[height](t)
	}
	t.Rows, t.Tiles = rows[taller*(height+1):], tiles-taller
	kernels[height-1](t)
}
