package testutil

import (
	"math/rand/v2"

	"github.com/convtune/convtune/conv"
)

// ExtremeShapes returns valid shapes that have some fields at or near their limits.
func ExtremeShapes(seed uint64, count int) (shapes []conv.Shape) {
	const limit = 1 << 24
	r := rand.New(rand.NewPCG(seed, 0))
	for len(shapes) < count {
		values := map[string]int{}
		for _, name := range conv.Columns() {
			v := []int{1, 1, 1, 1, 1, 2, 3, 1 + r.IntN(1<<r.IntN(25)), limit - 1, limit}[r.IntN(10)]
			switch name {
			case "pb", "pr":
				v *= r.IntN(3) - 1
			case "ph", "pw":
				v *= r.IntN(2)
			case "transposed":
				v = r.IntN(2)
			case "oph", "opw":
				v = (v - 1) * values["transposed"]
			}
			values[name] = v
		}
		if s, err := conv.FromColumns(values); err == nil {
			shapes = append(shapes, s)
		}
	}
	return shapes
}
