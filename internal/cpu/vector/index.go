package vector

import "fmt"

// These loops follow indices that are computed in a run. Their views must be dense and row-major.

// single is a loop of one task.
type single func(*Thread)

func (single) Tasks() int             { return 1 }
func (s single) Run(t *Thread, _ int) { s(t) }

// Elements returns those of a dense view.
func (t *Thread) Elements(v View) []float32 { return t.Buffers[v.Buffer][v.Offset:][:Size(v.Dims)] }

// index checks a place among n, which counts from the end if negative.
func (t *Thread) index(value float32, n int) int {
	if i := float64(value); i >= float64(-n) && i < float64(n) {
		return (int(i) + n) % n
	}
	t.Err = fmt.Errorf("got the index %v, but has only %d to choose from", value, n)
	return 0
}

// Gather sets dst to the places of src along an axis that the indices name.
func Gather(dst, src, indices View, along int) Loop {
	n, inner := src.Dims[along], Size(src.Dims[along+1:])
	return single(func(t *Thread) {
		to := t.Elements(dst)
		for from := t.Elements(src); len(from) > 0; from = from[n*inner:] {
			for _, i := range t.Elements(indices) {
				to = to[copy(to[:inner], from[t.index(i, n)*inner:]):]
			}
		}
	})
}

// Scatter writes the updates to dst. Each row of the indices names a place along dst's first axes.
func Scatter(dst, indices, updates View) Loop {
	axes := indices.Dims[len(indices.Dims)-1]
	inner := Size(dst.Dims[axes:])
	return single(func(t *Thread) {
		places := t.Elements(indices)
		for from := t.Elements(updates); len(from) > 0; from, places = from[inner:], places[axes:] {
			at := 0
			for axis, i := range places[:axes] {
				at = at*dst.Dims[axis] + t.index(i, dst.Dims[axis])
			}
			copy(t.Elements(dst)[at*inner:], from[:inner])
		}
	})
}
